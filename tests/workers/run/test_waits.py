import socket
import subprocess

import pytest

from bench.peers import program
from tests.engines import edges, fixed_port, last_step
from tests.workers.protocols.calls import LONG, http, kept, run_refusal
from tests.workers.protocols.servers import bundle, http_server, send_datagrams, udp_server

START, END = {"type": "start"}, {"type": "end"}


@pytest.fixture
def port():
    return fixed_port()


@pytest.fixture
def bind(port):
    return f"127.0.0.1:{port}"


def wait(kind, bind, **more):
    return {"type": f"wait_{kind}", "bind": bind, **LONG, **more}


def test_wait_osc_takes_what_oscsend_sent(engine, port, bind):
    tests = [{"index": 1, "op": "ge", "value": "0.5"}]
    running, events = engine.begin(wait("osc", bind, address="/fader/[0-9]", args=tests))
    events.wait_for(node_id="start")
    for level in ("0.25", "0.7"):
        command = [program("oscsend"), "127.0.0.1", str(port), "/fader/3", "sf", "up", level]
        subprocess.run(command, check=True)
    value = kept(running.result(), "wait_osc")
    assert set(value) == {"address", "args", "from", "ms"}
    assert (value["address"], value["args"]) == ("/fader/3", ["up", 0.7])


def test_each_message_of_a_bundle_counts_once(engine, port, bind):
    waits = [wait("osc", bind, id=name, address=f"/{name}") for name in "ba"]
    running, events = engine.begin(*waits, wait("osc", bind, id="again", timeout_ms=20))
    events.wait_for(node_id="start")
    send_datagrams(port, bundle(b"/a\0\0", b"/b\0\0"))
    error = running.result().error
    assert (error.node, error.code) == ("again", "wait.timeout")


def test_a_wait_sees_what_came_since_the_latest_action_and_not_before(engine, bind):
    first, second = ({"type": "udp", "target": bind, "text": text} for text in ("old", "new"))
    result = engine.run(first, second, {"type": "delay", "ms": 20}, wait("udp", bind))
    assert kept(result, "wait_udp")["text"] == "new"


def test_a_time_out_counts_the_other_messages_or_takes_its_output(engine, bind):
    send = {"type": "udp", "target": f"{bind},{bind}", "text": "no"}
    waiting = wait("udp", bind, mode="contains", pattern="yes", timeout_ms=50)
    error = engine.run(send, waiting).error
    assert (error.code, error.params["count"], error.params["dropped"]) == ("wait.timeout", 2, 0)
    wires = edges("start>udp>wait_udp:timeout>log>end", "wait_udp:matched>end")
    result = engine.run(START, send, waiting, {"type": "log", "message": "-"}, END, edges=wires)
    assert result.passed and last_step(result, "log").state == "passed"
    assert "Other messages: 2" in last_step(result, "wait_udp").detail


def test_a_retried_wait_matches_what_comes_later(engine, port, bind):
    retry = {"attempts": 10, "delay_ms": 50, "backoff": "exponential"}
    running, events = engine.begin(wait("udp", bind, timeout_ms=10, retry=retry))
    events.wait_for(state="retry")
    send_datagrams(port, b"late")
    assert kept(running.result(), "wait_udp")["text"] == "late"


def test_a_reply_and_a_wait_share_their_port(engine, bind):
    with udp_server(lambda _: [b"first", b"second"]) as device:
        ask = {"type": "udp", "target": device.target, "reply": {"bind": bind, **LONG}}
        result = engine.run(ask, wait("udp", bind))
    assert [kept(result, node)["text"] for node in ("udp", "wait_udp")] == ["first", "second"]


def test_a_failure_elsewhere_ends_a_wait(engine, bind):
    fail = {"type": "assert_value", "value": "1", "expected": "2"}
    wires = edges("start>wait_udp:matched>end", "start>assert_value>end")
    result = engine.run(START, wait("udp", bind, timeout_ms=120_000), fail, END, edges=wires)
    assert result.error.code == "assert.value"
    assert last_step(result, "wait_udp").state == "running"


@pytest.mark.parametrize("kind", ["udp", "http"])
def test_a_taken_port_stops_the_run_before_any_traffic(engine, kind):
    with http_server() as web, udp_server() as device:
        taken = device.target if kind == "udp" else web.target
        error = run_refusal(engine, http(web.url), wait(kind, taken))
    assert (error.code, error.node, web.seen) == ("transport.address_in_use", f"wait_{kind}", [])


def test_the_port_is_free_again_after_the_run(engine, port, bind):
    assert engine.run({"type": "udp", "target": bind}, wait("udp", bind)).passed
    with socket.socket(type=socket.SOCK_DGRAM) as again:
        again.bind(("127.0.0.1", port))


def test_a_wait_reads_the_runs_device_emulator(engine, bind):
    rules = [{"address": "/ping", "reply": {"address": "/pong"}}]
    result = engine.run(
        {"type": "emulator", "emulator": {"protocol": "osc", "bind": "{{at}}", "rules": rules}},
        {"type": "osc", "target": bind, "address": "/ping", "args": [5], "reply": LONG},
        wait("osc", bind),
        params=[{"name": "at", "value": bind}],
    )
    assert kept(result, "osc")["address"] == "/pong" and kept(result, "wait_osc")["args"] == [5]


@pytest.mark.parametrize("emulated", [False, True])
def test_wait_http_reads_the_runs_emulator_or_answers_204(engine, bind, emulated):
    emulator = {"protocol": "http", "bind": bind, "fallback": {"status": 202}}
    when = [{"on": "json", "name": "$.n", "op": "gt", "value": "1"}]
    call = http(f"http://{bind}/hooks/a%20b?q=1", method="POST", body='{"n": {{counter}}}')
    result = engine.run(
        *[{"type": "emulator", "emulator": emulator}] * emulated,
        call | {"repeat": {"count": 2, "interval_ms": 10}},
        {"type": "assert_status", "status": 202 if emulated else 204},
        wait("http", bind, method="POST", path="/hooks/:id", when=when),
    )
    value = kept(result, "wait_http", "request")
    assert (value["params"], value["query"], value["json"]) == ({"id": "a b"}, {"q": "1"}, {"n": 2})
    assert {"method", "path", "headers", "body", "from", "ms"} < set(value)
    assert len(result.emulators) == emulated
