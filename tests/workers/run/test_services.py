"""Emulators and relays as parts of a run."""

import base64

import msgspec
import pytest

from signallab.commands.jobs import JobsList
from signallab.errors import LabError
from tests.engines import fixed_port, last_step
from tests.workers.emulators.emulated import Emulated


def api(bind, body="ok"):
    routes = [{"path": "/*", "responses": [{"body": body}]}]
    return {
        "type": "emulator",
        "id": "api",
        "emulator": {"protocol": "http", "bind": bind, "routes": routes},
    }


def get(url, status):
    return {"type": "http", "request": {"url": url}}, {"type": "assert_status", "status": status}


def test_a_run_owns_its_emulator_and_reports_its_counts_and_outages(engine):
    url = "http://127.0.0.1:{{port}}"
    result = engine.run(
        api("127.0.0.1:{{port}}"),
        *get(url, 200),
        {"type": "emulator_state", "emulator": "api", "down": True},
        *get(url, 503),
        {"type": "emulator_state", "emulator": "api", "down": False},
        *get(url, 200),
        params={"port": str(fixed_port())},
    )
    assert result.error is None
    (record,) = result.emulators
    assert (record.node, record.counts.total, record.counts.down) == ("api", 3, 1)
    (outage,) = record.outages
    assert result.started_ms <= outage.from_ms <= outage.to_ms <= result.ended_ms + 1
    assert engine.call(JobsList()) == []


def test_an_emulators_chance_comes_from_the_runs_seed(engine):
    def body(seed):
        bind = f"127.0.0.1:{fixed_port()}"
        keep = {"type": "extract", "from": "body", "variable": "body"}
        result = engine.run(api(bind, "{{uuid}}"), *get(f"http://{bind}", 200), keep, seed=seed)
        return last_step(result, "extract").vars["body"]

    assert body(1) == body(1) != body(2)


def test_a_relay_node_forwards_and_changes_its_profile(engine):
    behind, front = (f"127.0.0.1:{fixed_port()}" for _ in range(2))
    result = engine.run(
        api(behind),
        {"type": "impairment", "id": "link", "protocol": "tcp", "listen": front, "target": behind},
        {"type": "impairment_change", "relay": "link", "profile": {"latency_ms": 30}},
        *get(f"http://{front}", 200),
    )
    assert result.error is None
    assert last_step(result, "http").ms >= 60
    assert [(each.node, len(each.phases)) for each in result.impairments] == [("link", 2)]


@pytest.mark.parametrize("field", ["emulator.bind", "listen"])
def test_a_taken_port_names_the_node_and_the_field(engine, closed_port, field):
    taken = str(Emulated(engine, "tcp").address)
    relay = {"type": "impairment", "protocol": "tcp", "listen": taken, "id": "api"}
    node = {**relay, "target": f"127.0.0.1:{closed_port}"} if field == "listen" else api(taken)
    with pytest.raises(LabError) as refused:
        engine.run(node)
    error = refused.value.problem
    assert (error.code, error.node, str(error.field)) == ("transport.address_in_use", "api", field)


def test_a_secret_sent_to_a_separate_emulator_is_masked_in_its_exchanges(engine):
    secret = "emu/s3cr3t value"
    engine.set_secret("EMULATED", secret)
    emulator = Emulated(engine, "http", fallback={"body": "{{request.body}}"})
    request = {
        "method": "POST",
        "url": emulator.url + "/?key={{urlencode(secret.EMULATED)}}",
        "headers": {"X-Key": "{{secret.EMULATED}}"},
        "body": '{"pad":"' + "x" * 170 + '","key":"{{secret.EMULATED}}"}',
        "auth": {"scheme": "basic", "username": "u", "password": "{{secret.EMULATED}}"},
    }
    assert engine.run({"type": "http", "request": request}).error is None

    (seen,) = emulator.read().exchanges
    data = seen.data
    assert data["headers"]["x-key"] == data["query"]["key"] == data["json"]["key"] == "••••"
    shown = msgspec.json.encode(seen)
    assert b"emu/" not in shown and b"s3cr" not in shown
    assert base64.b64encode(f"u:{secret}".encode()) not in shown
