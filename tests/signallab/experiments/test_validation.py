import copy
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import msgpack

from signallab.errors import LabError
from signallab.experiments.experiment import Experiment
from signallab.experiments.validation import fitting_timeout, validate
from signallab.library.bundle import template, template_names
from signallab.wording import wording
from tests.engines import document, edges

GET = {"type": "http", "request": {"url": "http://127.0.0.1/"}}
LOAD = {"profile": {"shape": "constant", "rate": 10, "duration_ms": 1000}}
SET = {"type": "tcp", "host": "a", "port": 1, "variable": "v"}
USE = {"type": "log", "message": "{{v}}"}
KINDS = {
    "start": {"type": "start"},
    "end": {"type": "end"},
    "fork": {"type": "fork"},
    "join": {"type": "join"},
    "loop": {"type": "loop", "max": 2},
    "until": {"type": "loop", "max": 2, "until": {"value": "{{v}}", "op": "empty"}},
    "if": {"type": "branch_value", "value": "1", "expected": "1"},
    "wait": {"type": "wait_udp", "bind": "127.0.0.1:1", "variable": "v"},
    "get": GET,
    "check": {"type": "assert_status", "status": 200},
    "set": SET,
    "use": USE,
}


def wired(*wires):
    """A document of the nodes that the wires name: one of KINDS, or else a log line."""
    connections = edges(*wires)
    names = dict.fromkeys(name for edge in connections for name in (edge["from"], edge["to"]))
    nodes = [{"id": name, **KINDS.get(name, {"type": "log", "message": ""})} for name in names]
    return document(*nodes, edges=connections)


def problems(given, **options):
    try:
        validate(given, **options)
    except LabError as error:
        assert all(wording().knows(each.code) for each in error.problems)
        assert " ? " not in str(error) and "“?”" not in str(error)
        return error.problems
    return []


def codes(given, **options):
    return [each.code for each in problems(given, **options)]


@pytest.mark.parametrize(
    ("wires", "expected"),
    [
        (["start>a>b>a", "b>end"], ["graph.cycle"]),
        (["start>end", "a>end"], ["graph.unreachable"]),
        (["start>a", "start>end"], ["graph.outputs_required"]),
        (["start>a:yes>end", "a>end"], ["graph.port_unexpected"]),
        (["start>end", "start>end"], ["doc.connection_duplicate"]),
        (["start>a>end", "a>start"], ["graph.start_input", "graph.cycle"]),
        (["a>end"], ["doc.start_end_count"]),
        (["start>if:yes>end"], ["graph.outputs_required"]),
        (["start>loop:body>a>loop:done>end"], []),
        (["start>loop:body>if:yes>a>loop:done>end", "if:no>loop"], []),
        (["start>loop:body>a>end", "loop:done>end"], ["loop.no_return"]),
        (["start>loop:body>if:yes>loop:done>end", "if:no>end"], ["loop.body_leaves"]),
        (["start>loop:body>a>loop:done>end", "a>b>loop"], ["loop.body_parallel"]),
        (["start>loop:body>a>loop:done>end", "start>a"], ["loop.body_entered"]),
        (["start>loop:body>join>loop:done>end"], ["loop.body_unsupported"]),
        (["start>loop:body>a>loop:done>b>loop", "b>end"], ["graph.cycle"]),
        (["start>check>end"], ["graph.needs_http"]),
        (["start>if:yes>get>check>end", "if:no>check"], ["graph.needs_http"]),
        (["start>fork:branch1>get>join>check>end", "fork:branch2>join"], []),
        (["start>use>set>end"], ["name.unknown"]),
        (["start>if:yes>set>use>end", "if:no>use"], ["name.not_on_every_path"]),
        (["start>fork:branch1>set>join>use>end", "fork:branch2>join"], []),
        (["start>fork:branch1>set>end", "fork:branch2>use>end"], ["name.unknown"]),
        (["start>wait:matched>use>end", "wait:timeout>end"], []),
        (["start>wait:matched>end", "wait:timeout>use>end"], ["name.unknown"]),
        (["start>until:body>set>until:done>use>end"], []),
        (
            ["start>loop:body>if:yes>set>loop:done>use>end", "if:no>loop"],
            ["name.not_on_every_path"],
        ),
        (["start>until:body>a>until:done>end"], ["name.unknown"]),
    ],
)
def test_wiring(wires, expected):
    assert codes(wired(*wires)) == expected


def emulator(protocol, bind, **more):
    return {"type": "emulator", "emulator": {"protocol": protocol, "bind": bind, **more}}


def relay(listen, target):
    return {"type": "impairment", "listen": f"127.0.0.1:{listen}", "target": f"localhost:{target}"}


def replying(body):
    return emulator("http", "127.0.0.1:1", routes=[{"path": "/", "responses": [{"body": body}]}])


@pytest.mark.parametrize(
    ("nodes", "code", "field"),
    [
        ([{"type": "delay"}], "node.required", "ms"),
        ([{"type": "delay", "ms": 86_400_001}], "node.range", "ms"),
        ([{"type": "delay", "ms": "soon"}], "node.not_integer", "ms"),
        ([{"type": "dleay", "ms": 1}], "node.choice", "type"),
        ([{"type": "delay", "ms": 1, "retry": {}}], "node.retry_unsupported", "retry"),
        ([KINDS["wait"] | {"repeat": {}}], "node.repeat_unsupported", "repeat"),
        ([KINDS["wait"] | {"load": LOAD}], "node.load_unsupported", "load"),
        ([GET | {"load": LOAD, "retry": {}}], "node.load_alone", "load"),
        ([GET | {"repeat": {"count": 400}}], "node.repeat_too_long", "repeat"),
        ([{"type": "http", "request": {}}], "node.required", "url"),
        ([{"type": "http", "request": {"url": "localhost:80"}}], "node.url_invalid", "url"),
        ([{"type": "wait_udp", "bind": "localhost:1"}], "node.bind_invalid", "bind"),
        ([KINDS["wait"] | {"mode": "regex", "pattern": "(?=a)"}], "regex.invalid", "pattern"),
        ([KINDS["wait"] | {"mode": "hex", "pattern": "abc"}], "hex.invalid", "pattern"),
        ([KINDS["wait"] | {"variable": "uuid"}], "name.reserved", "variable"),
        ([{"type": "osc", "target": "a:1", "address": "ping"}], "node.osc_address", "address"),
        ([{"type": "udp", "target": "a:1;b"}], "transport.target_invalid", "target"),
        ([{"type": "udp", "target": "a:1", "text": "é" * 40_000}], "node.too_long", "text"),
        ([{"type": "mqtt", "host": "a", "topic": "a/+"}], "node.topic_wildcard", "topic"),
        ([SET, {"type": "wait_mqtt", "host": "a", "topic": "{{v}}"}], "node.params_only", "topic"),
        ([{"type": "log", "message": "{{secret.NONE}}"}], "secret.missing", "message"),
        ([{"type": "ws_send", "connection": "a"}], "ws.connection_unknown", "connection"),
        ([{"type": "emulator_state", "emulator": "start"}], "emulator.node_unknown", "emulator"),
        ([{"type": "impairment_change", "relay": "a"}], "impair.relay_unknown", "relay"),
        (
            [emulator("http", "0.0.0.0:1"), emulator("tcp", "127.0.0.1:1")],
            "emulator.bind_taken",
            "bind",
        ),
        ([KINDS["wait"], relay(1, 2)], "impair.bind_taken", "listen"),
        ([relay(1, 2), relay(2, 1)], "impair.loop", "target"),
        ([replying("{{secret.KEY}}")], "emulator.secret", "body"),
        ([replying("{{reqest.path}}")], "name.unknown", "body"),
    ],
)
def test_a_problem_names_its_node_and_field(nodes, code, field):
    [problem] = problems(document(*nodes))
    assert (problem.code, problem.field.key) == (code, field)
    assert problem.node


def test_order_matters_for_sockets_and_responses():
    send = {"type": "ws_send", "connection": "ws_connect"}
    assert codes(document(send, {"type": "ws_connect", "url": "ws://a"})) == ["ws.connection_after"]
    assert codes(document(GET, GET | {"load": LOAD}, KINDS["check"])) == ["graph.needs_http"]


def test_waits_share_a_port_with_an_emulator_and_protocols_do_not_clash():
    shared = [emulator("osc", "127.0.0.1:1"), emulator("http", "127.0.0.1:1"), KINDS["wait"]]
    assert codes(document(*shared, {"type": "wait_http", "bind": "127.0.0.1:1"})) == []


def test_every_problem_comes_at_once():
    request = {"url": "{{api}}", "timeout_ms": 0, "headers": [["A", "1"], ["B", "x\r\nC: y"]]}
    found = problems(document({"type": "http", "request": request}, {"type": "delay"}, name=""))
    assert {(each.code, str(each.field)) for each in found} == {
        ("doc.name_required", "name"),
        ("name.unknown", "request.url"),
        ("node.range", "request.timeout_ms"),
        ("node.header_invalid", "request.headers[1]"),
        ("node.required", "ms"),
    }


def test_a_value_is_the_default_then_the_profiles_then_the_override():
    given = document(
        {"type": "udp", "target": "{{a}}"},
        params={"a": "h:1", "b": "1", "c": "1"},
        profiles=[
            {"name": "Two", "values": {"b": "2", "c": "2"}},
            {"name": "Bad", "values": {"a": "h"}},
        ],
        profile="Two",
    )
    plan = validate(given, overrides={"c": "3"})
    assert plan.params == {"a": "h:1", "b": "2", "c": "3"}
    assert [(name, each.code) for name, each in plan.profile_issues] == [
        ("Bad", "transport.target_invalid")
    ]
    assert validate(given, profile="").params["b"] == "1"
    assert codes(given, profile="Bad") == ["transport.target_invalid"]
    assert codes(given, profile="Three") == ["profile.unknown"]
    assert codes(given, overrides={"d": "1"}) == ["run.override_unknown"]


def test_a_load_must_fit_the_time_out():
    hour = document(GET | {"load": {"profile": {"shape": "max", "duration_ms": 3_600_000}}})
    assert codes(hour, timeout=300) == ["load.too_long"]
    assert codes(hour, timeout=fitting_timeout(hour)) == []


def test_work_grows_no_faster_than_the_document():
    """Counts Python's calls, which a busy machine does not change."""

    def calls(size):
        nodes = [
            SET | {"variable": f"v{at + 1}", "payload": f"{{{{v{at}}}}}"} for at in range(size - 2)
        ]
        given, count = document(*nodes, params={"v0": ""}), 0

        def note(*_):
            nonlocal count
            count += 1

        sys.setprofile(note)
        try:
            validate(given)
        finally:
            sys.setprofile(None)
        return count

    calls(3)
    assert calls(1024) < 4.4 * calls(256)
    assert codes(document(*[{"type": "join"}] * 1025)) == ["doc.node_count"]


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from(["{{", "{{api}}", "start", "end", "loop", "body", "\ud800", "[", 10**30]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=3,
)


def places(value):
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(inner, dict | list):
            yield from places(inner)


TEMPLATES = [template(name) for name in template_names()]


@settings(max_examples=600)
@given(st.data())
def test_any_document_gives_a_plan_or_worded_problems(data):
    mutated = copy.deepcopy(data.draw(st.sampled_from(TEMPLATES)))
    slots = list(places(mutated))
    for at in data.draw(st.lists(st.integers(0, len(slots) - 1), min_size=1, max_size=3)):
        holder, key = slots[at]
        holder[key] = data.draw(VALUES)
    try:
        experiment = validate(mutated).experiment
    except LabError as error:
        assert all(wording().knows(each.code) for each in error.problems)
    else:
        assert msgpack.decode(msgpack.encode(experiment), type=Experiment) == experiment


@pytest.mark.parametrize("name", ["start", "end"])
def test_a_step_may_have_the_id_that_a_supplied_node_would_get(name):
    journey = {"id": "shop", "type": "journey", "steps": [{"id": name, "type": "delay", "ms": 1}]}
    experiment = validate({"name": "ids", "nodes": [journey]}).experiment
    assert f"{name}_" in [node.id for node in experiment.nodes]
