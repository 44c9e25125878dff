import socket
import subprocess
import time

import pytest
from pythonosc.osc_bundle_builder import OscBundleBuilder
from pythonosc.osc_message import OscMessage
from pythonosc.osc_message_builder import build_msg

from bench.peers import program
from signallab.commands.emulators import EmulatorWatch
from signallab.errors import LabError
from tests.engines import PATIENCE_S, Engine, Events, fixed_port
from tests.workers.emulators.emulated import Emulated

ECHO = {"reply": {"kind": "text", "text": "{{request.text}}"}}


def test_oscsend_is_answered_at_the_address_in_to(engine):
    with socket.socket(type=socket.SOCK_DGRAM) as desk:
        desk.bind(("127.0.0.1", 0))
        desk.settimeout(PATIENCE_S)
        values = {"float": "{{request.args[0]}}", "int": "{{counter}}", "bool": "on", "long": ""}
        args = [{"type": kind, "value": value} for kind, value in values.items()]
        rule = {
            "address": "/fader/*",
            "args": [{"index": 0, "op": "gt", "value": "0.2"}],
            "reply": {"address": "/ack{{request.address}}", "args": args},
            "to": "127.0.0.1:{{port}}",
        }
        device = Emulated(engine, "osc", rules=[rule], params={"port": str(desk.getsockname()[1])})
        for level in ("0.1", "0.5"):
            command = [program("oscsend"), *map(str, device.address), "/fader/3", "f", level]
            subprocess.run(command, check=True)
        data, sender = desk.recvfrom(2048)

    reply = OscMessage(data)
    assert (reply.address, reply.params) == ("/ack/fader/3", [0.5, 1, True, 0])
    assert sender == device.address
    seen = device.after(2)
    assert (seen.counts.unmatched, seen.counts.hits) == (1, [1])
    assert (seen.exchanges[1].request, seen.exchanges[1].reply) == (
        "/fader/3 0.5",
        "/ack/fader/3 0.5 1 true 0",
    )


def test_each_message_of_a_bundle_is_matched_alone_and_garbage_is_unmatched(engine):
    reply = {"address": "/pong", "args": [{"type": "int", "value": "{{request.args[0]}}"}]}
    device = Emulated(engine, "osc", rules=[{"address": "/ping", "reply": reply}])
    bundle = OscBundleBuilder(time.time() + 3600)
    for address, value in (("/ping", 1), ("/other", 2), ("/ping", "word"), ("/ping", 3)):
        bundle.add_content(build_msg(address, value))
    with device.datagrams() as client:
        client.send(b"\xff\x00 not OSC")
        client.send(bundle.build().dgram)
        assert [OscMessage(client.recv(99)).params for _ in range(2)] == [[1], [3]]
    seen = device.read()
    counts = seen.counts
    assert (counts.total, counts.unmatched, counts.failed, counts.hits) == (5, 2, 1, [3])
    assert seen.exchanges[0].request.startswith("ff 00")
    assert seen.exchanges[3].error.code == "node.osc_value"


def test_udp_rules(engine):
    rules = [
        {"mode": "contains", "pattern": "quiet"},
        {"mode": "hex", "pattern": "ff 01", "reply": {"kind": "hex", "hex": "06 {{request.hex}}"}},
        {
            "mode": "regex",
            "pattern": r"^GET (\w+)",
            "reply": {"kind": "text", "text": "{{request.match}}=1"},
        },
    ]
    device = Emulated(engine, "udp", rules=rules)
    with device.datagrams() as client:
        for data in (b"GET quiet", b"", b"\xff\x01", b"GET level"):
            client.send(data)
        assert [client.recv(99), client.recv(99)] == [b"\x06\xff\x01", b"level=1"]
    seen = device.read()
    assert [each.rule for each in seen.exchanges] == [1, None, 2, 3]
    assert seen.exchanges[3].data["match"] == "level"


def test_a_device_that_is_down_is_silent_but_still_watched(engine):
    device, batches = Emulated(engine, "udp", rules=[ECHO]), Events()
    watching = engine.submit(EmulatorWatch(device.job.id), batches.put)
    batches.wait_for(items=[])
    device.set_down()
    with device.datagrams() as client:
        client.send(b"lost")
        assert batches.get(timeout=PATIENCE_S).items[0].data == b"lost"
        device.set_down(False)
        client.send(b"heard")
        assert client.recv(99) == b"heard"
    counts = device.read().counts
    assert (counts.total, counts.down, counts.hits) == (2, 1, [1])
    watching.cancel()


def test_delayed_replies_wait_and_are_limited(engine):
    rules = [{"mode": "contains", "pattern": "soon", "delay_ms": 50, **ECHO}]
    device = Emulated(engine, "udp", rules=[*rules, {"delay_ms": 60_000, **ECHO}])
    with device.datagrams() as client:
        began = time.perf_counter()
        client.send(b"soon")
        assert client.recv(99) == b"soon" and time.perf_counter() - began >= 0.05
        for sent in range(1, 1031):
            client.send(b"late")
            if sent % 103 == 0:  # No more at once than any socket's buffer holds.
                seen = device.after(sent + 1)
    assert (seen.counts.failed, seen.exchanges[-1].error.code) == (6, "emulator.too_many_delayed")


def test_to_must_be_inside_the_fence(tmp_path, closed_port):
    with Engine(tmp_path, allow_targets=["127.0.0.2"]) as fenced, pytest.raises(LabError) as error:
        Emulated(fenced, "udp", rules=[{**ECHO, "to": f"127.0.0.1:{closed_port}"}])
    assert (error.value.code, str(error.value.problem.field)) == (
        "target.not_allowed",
        "rules[0].to",
    )


def test_a_reply_cannot_go_to_the_device_itself(engine):
    own = f"127.0.0.1:{fixed_port()}"
    with pytest.raises(LabError) as caught:
        Emulated(engine, "udp", bind=own, rules=[{"reply": {"kind": "text"}, "to": own}])
    assert (caught.value.code, caught.value.problem.field.key) == ("emulator.reply_loop", "to")
