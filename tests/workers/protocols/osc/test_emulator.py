"""Patterns in incoming addresses, and what the datagram devices do unasked."""

import pytest

from signallab.commands.emulators import EmulatorExchanges, EmulatorUpdate
from signallab.network.addresses import parse_target
from signallab.preparing.emulating import emulator_start
from signallab.preparing.sources import checked
from signallab.protocols.osc.codec import decode
from signallab.protocols.osc.emulator import OscRule
from workers.emulators.context import EmulatorContext
from workers.protocols.osc.packets import encode
from workers.protocols.osc.rules import CompiledOscRule, requests_in

ADDRESSES = ["/ch/1", "/ch/2", "/ch/2", "/ch/10", "/ch/1/mute", "/bus/*/mute"]


@pytest.mark.parametrize(
    ("pattern", "reached"),
    [
        ("/ch/*", ["/ch/1", "/ch/2", "/ch/10"]),
        ("/ch/?", ["/ch/1", "/ch/2"]),
        ("/ch/[!1]", ["/ch/2"]),
        ("/ch/{2,10}", ["/ch/2", "/ch/10"]),
        ("/*/1/mute", ["/ch/1/mute", "/bus/1/mute"]),
        ("/bus/*/mute", ["/bus/*/mute"]),
        ("/other/*", ["/other/*"]),
        ("/ch/[1", ["/ch/[1"]),
    ],
)
def test_a_pattern_reaches_each_address_once(pattern, reached):
    rules = [CompiledOscRule(1, OscRule(address), EmulatorContext({}, 1)) for address in ADDRESSES]
    assert [each[0].address for each in requests_in(encode(pattern), "", rules)] == reached


def start(engine, protocol, **document):
    job = engine.call(emulator_start({"protocol": protocol, "bind": "127.0.0.1:0"} | document)[0])
    return job, parse_target(job.params["local"])


def test_every_rule_that_a_pattern_reaches_answers(engine, udp):
    peer, _ = udp
    reply = {"address": "{{request.address}}/level"}
    job, local = start(engine, "osc", rules=[{"address": f"/ch/{n}", "reply": reply} for n in "12"])
    peer.sendto(encode("/ch/*"), local)
    assert [str(decode(peer.recv(99))[0]) for _ in range(2)] == ["/ch/1/level", "/ch/2/level"]
    found = engine.call(EmulatorExchanges(job.id))
    assert (found.counts.hits, found.exchanges[0].data["pattern"]) == ([1, 1], "/ch/*")


def test_an_osc_device_follows_up_and_takes_new_rules(engine, udp):
    peer, _ = udp
    rule = {"address": "/go", "then": [{"after_ms": 1, "send": {"address": "/done"}}]}
    job, local = start(engine, "osc", rules=[rule])
    peer.sendto(encode("/go"), local)
    assert peer.recv(99) == encode("/done")
    rules = [{"address": "/go", "reply": {"address": "/new"}}]
    document = {"protocol": "osc", "bind": "127.0.0.1:0", "rules": rules}
    engine.call(checked(EmulatorUpdate, jobId=job.id, emulator=document))
    peer.sendto(encode("/go"), local)
    assert peer.recv(99) == encode("/new")


@pytest.mark.parametrize("is_addressed", [True, False])
def test_a_udp_device_sends_telemetry_to_its_target_or_the_latest_sender(engine, udp, is_addressed):
    peer, own = udp
    send = {"kind": "text", "text": "tick {{counter}}"}
    _, local = start(engine, "udp", every=[{"ms": 10, "send": send, "to": own * is_addressed}])
    if not is_addressed:
        peer.sendto(b"hello", local)
    assert [peer.recv(99), peer.recv(99)] == [b"tick 1", b"tick 2"]
