"""Sending at a rate, trying statuses again, and taking every request in a loop."""

import httpx
import pytest

from tests.engines import edges, fixed_port, last_step


def api(*responses):
    bind = f"127.0.0.1:{fixed_port()}"
    emulator = {"protocol": "http", "bind": bind, "routes": [{"path": "/", "responses": responses}]}
    return {"type": "emulator", "emulator": emulator}, {
        "type": "http",
        "request": {"url": f"http://{bind}/"},
    }


def test_a_wave_is_taken_at_each_due_time(engine, udp):
    receiver, target = udp
    node = {"type": "udp", "target": target, "text": "{{wave(ramp, hz=25, max=4, digits=0)}}"}
    result = engine.run(node | {"repeat": {"rate_hz": 100, "duration_ms": 60}})
    assert last_step(result, "udp").message_params["count"] == 6
    assert b"".join(receiver.recv(9) for _ in range(6)) == b"012301"


def test_a_rate_that_is_not_held_gets_a_warning(engine):
    emulator, request = api({"delay_ms": 100})
    result = engine.run(emulator, request | {"repeat": {"rate_hz": 100, "count": 2}})
    assert [each.code for each in last_step(result, "http").warnings] == ["repeat.late"]


@pytest.mark.parametrize(("attempts", "last"), [(2, 429), (4, 200)])
def test_a_listed_status_is_tried_again_and_the_last_answer_stands(engine, attempts, last):
    emulator, request = api({"status": 503}, {"status": 429}, {"status": 200}, {"status": 500})
    retry = {"attempts": attempts, "delay_ms": 0, "statuses": [429, 503]}
    result = engine.run(emulator, request | {"retry": retry})
    assert last_step(result, "http").message_params["status"] == last


def test_a_busy_loop_takes_every_request_in_order(engine, udp):
    receiver, target = udp
    bind = f"127.0.0.1:{fixed_port()}"
    run, events = engine.begin(
        {"type": "start"},
        {"type": "loop", "max": 5},
        {
            "type": "wait_http",
            "bind": bind,
            "since": "start",
            "timeout_ms": 30_000,
            "variable": "got",
        },
        {"type": "delay", "ms": 30},
        {"type": "udp", "target": target, "text": "{{got.path}}"},
        {"type": "end"},
        edges=edges("start>loop:body>wait_http:matched>delay>udp>loop:done>end"),
    )
    events.wait_for(node_id="wait_http", state="running")
    with httpx.Client(trust_env=False) as client:
        for number in range(5):
            client.get(f"http://{bind}/{number}")
    assert run.result().passed
    assert b"".join(receiver.recv(9) for _ in range(5)) == b"/0/1/2/3/4"
