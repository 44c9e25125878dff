"""OSC's bundles, waves, TCP and multicast under load, and datagrams that leave in batches."""

import socket
import sys
import time

import pytest

from signallab.commands.emulators import EmulatorExchanges
from signallab.preparing.emulating import emulator_start
from signallab.protocols.osc.codec import decode
from tests.engines import PATIENCE_S, Engine, eventually
from tests.workers.load.targets import constant, flat_out


def sent_load(engine, node):
    load = engine.run(node | {"id": "load"}).loads["load"]
    assert load.failed == 0
    return load


def test_batched_datagrams_that_differ_arrive_whole_and_in_order(engine, udp):
    receiver, target = udp
    load = flat_out(ms=30_000, count=150, vary=True, processes=1)
    sent_load(engine, {"type": "udp", "target": target, "text": "n{{counter}}", "load": load})
    assert [receiver.recv(999) for _ in range(150)] == [b"n%d" % n for n in range(1, 151)]


@pytest.mark.parametrize("switch", [True, {"type": "bool", "value": "{{pick(true)}}"}])
def test_a_bundles_wave_and_time_tag_follow_the_due_times(engine, udp, switch):
    receiver, target = udp
    bundle = [{"address": "/ch/{{counter}}", "args": ["{{wave(ramp, hz=25)}}", switch]}]
    node = {"type": "osc", "target": target, "bundle": bundle, "time_tag": "+1s"}
    before = time.time()
    load = sent_load(engine, node | {"load": constant(100, ms=100, vary=True, processes=1)})
    messages = [decode(receiver.recv(99))[0] for _ in range(load.sent)]
    first = messages[0].time_tag
    assert before + 1 <= first <= time.time() + 1
    assert [(str(each), round(each.time_tag - first, 4)) for each in messages] == [
        (f"/ch/{n + 1} {n % 4 / 4} true", n / 100) for n in range(10)
    ]


@pytest.mark.parametrize("transport", ["tcp-slip", "tcp-length"])
@pytest.mark.parametrize("reply", [None, {"address": "/pong", "timeout_ms": 30_000}])
def test_a_device_gets_every_message_over_tcp(engine, transport, reply):
    rules = [{"address": "/ping", "reply": reply and {"address": "/pong"}}]
    device = {"protocol": "osc", "bind": "127.0.0.1:0", "transport": transport, "rules": rules}
    job = engine.call(emulator_start(device)[0])
    node = {"type": "osc", "target": job.params["local"], "transport": transport, "reply": reply}
    load = flat_out(ms=30_000, count=500, concurrency=4, processes=1)
    result = sent_load(engine, node | {"address": "/ping", "args": [192], "load": load})
    assert (result.sent, result.p50_ms is not None) == (500, bool(reply))
    eventually(lambda: engine.call(EmulatorExchanges(job.id, limit=1)).counts.hits == [500])


@pytest.mark.skipif(sys.platform != "linux", reason="multicast on the loopback interface")
def test_a_load_leaves_by_the_chosen_interface(tmp_path):
    group = "239.255.77.2"
    with (
        Engine(tmp_path, allow_targets=[group]) as engine,
        socket.socket(type=socket.SOCK_DGRAM) as member,
    ):
        member.settimeout(PATIENCE_S)
        member.bind((group, 0))
        joined = socket.inet_aton(group) + socket.inet_aton("127.0.0.1")
        member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, joined)
        node = {"type": "udp", "target": f"{group}:{member.getsockname()[1]}", "text": "on"}
        node["multicast"] = {"interface": "lo", "ttl": 0}
        sent_load(engine, node | {"load": flat_out(ms=30_000, count=20, processes=1)})
        received = [member.recvfrom(99) for _ in range(20)]
    assert {(data, sender[0]) for data, sender in received} == {(b"on", "127.0.0.1")}
