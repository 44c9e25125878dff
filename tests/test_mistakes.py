"""Mistakes that a model made on first meeting the product. Each answer leads to the right call."""

import pytest

from signallab.commands.emulators import EmulatorStart
from signallab.errors import LabError
from signallab.experiments.validation import validate
from signallab.protocols.http.emulator import HttpEmulator
from signallab.wording import wording
from tests.engines import document, fixed_port

GET = {"type": "http", "request": {"url": "http://127.0.0.1/"}}
RELAY = {"type": "impairment", "listen": "127.0.0.1:1", "target": "127.0.0.1:2"}


def api(*routes, **more):
    emulator = {"protocol": "http", "bind": "127.0.0.1:0", "routes": routes}
    return {"type": "emulator", "emulator": emulator, **more}


@pytest.mark.parametrize(
    ("given", "advice"),
    [
        (document({"type": "http", "url": "http://a"}), ["ignored: url.", "are: method, url,"]),
        ({"name": "a", "steps": [GET]}, ["ignored: steps."]),
        (
            document(GET, edges=[{"source": "a", "target": "b"}]),
            ["from", "ignored: source, target"],
        ),
        (
            document(api({"path": "/", "body": "a"})),
            ["responses", "ignored: body.", "are: status,"],
        ),
        (
            document(GET | {"load": {"rate": 10}}),
            ["load.profile", "are: shape, rate, duration_ms."],
        ),
        (document(GET | {"load": {"thresholds": {"p95_ms": 5}}}), ["are: metric, op, value"]),
        (document({"type": "log", "message": "{{env.PASSWORD}}"}), ["secret.NAME"]),
        (document(GET, {"type": "log", "message": "{{response.body}}"}), ["extract node"]),
        (document(api({"path": "/users/{id}", "responses": [{}]})), ["write :name"]),
    ],
)
def test_a_refusal_shows_the_right_shape(given, advice):
    with pytest.raises(LabError) as caught:
        validate(given)
    assert [part for part in advice if part not in str(caught.value)] == []


def test_a_fault_that_the_protocol_lacks_is_a_warning_unless_a_preset_brought_it():
    change = {"type": "impairment_change", "relay": "impairment", "profile": {"loss": 1}}
    [warning] = validate(document(RELAY | {"protocol": "tcp", "profile": "wifi"}, change)).warnings
    assert warning.node == "impairment_change"
    assert "ignores: loss. Its own faults are: reset, stall, " in wording().problem(warning)


def test_an_unknown_key_gets_no_far_fetched_hint():
    [warning] = validate(document(GET | {"expect": 200})).warnings
    assert "nearest" not in warning.params


def test_an_emulator_on_port_0_can_be_addressed_and_a_missing_part_lists_the_others(engine):
    result = engine.run(
        api({"path": "/login", "responses": [{"body": {"token": "a"}}]}, variable="api"),
        {"type": "http", "request": {"url": "{{api.url}}/login"}},
        {"type": "extract", "variable": "token", "from": "json", "expr": "$.access"},
    )
    assert "The keys there are: token." in wording().problem(result.error)


def test_a_wait_that_times_out_shows_what_came_instead(engine):
    address = f"127.0.0.1:{fixed_port()}"
    result = engine.run(
        {"type": "osc", "target": address, "address": "/pong", "args": [7]},
        {"type": "wait_osc", "bind": address, "address": "/ack", "timeout_ms": 300},
    )
    assert (result.error.code, result.error.detail) == ("wait.timeout", "/pong 7")


def test_a_taken_port_names_the_job_that_holds_it(engine):
    first = engine.call(EmulatorStart(HttpEmulator(bind="127.0.0.1:0")))
    with pytest.raises(LabError, match=f"Job {first.id} holds it"):
        engine.call(EmulatorStart(HttpEmulator(bind=first.params["local"])))
