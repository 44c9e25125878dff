"""Sweeps, bundles, TCP and multicast, against liblo and python-osc."""

import math
import socket
import struct
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from pythonosc.osc_bundle import OscBundle
from pythonosc.tcp_client import SimpleTCPClient

from bench.peers import program
from signallab.commands.emulators import EmulatorExchanges
from signallab.commands.jobs import JobsList
from signallab.commands.sends import Listen
from signallab.errors import LabError
from signallab.network.addresses import parse_target
from signallab.preparing.emulating import emulator_start
from signallab.preparing.sources import checked
from signallab.protocols.osc.codec import decode
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.osc.parts import time_of
from tests.cli_front.terminal import signallab
from tests.engines import PATIENCE_S, edges, eventually, fixed_port, last_step
from workers.protocols.osc.packets import bundled, encode

ECHO = {"address": "/ping", "reply": {"address": "/pong", "args": ["{{request.args[0]}}"]}}
#: From Linux's <linux/in.h>.
IP_RECVTTL = 12


@contextmanager
def oscdump(engine, folder, transport="udp"):
    """liblo's receiver. Gives its address, and a function for the lines that it has printed."""
    port, dump = fixed_port(), folder / "dump"
    url = f"osc.{transport[:3]}://:{port}"

    def is_listening():
        try:
            engine.call(OscSend(f"127.0.0.1:{port}", "/ready", transport=transport))
        except LabError:
            return False
        return "/ready" in dump.read_text()

    def lines():
        return [line.split() for line in dump.read_text().splitlines() if "/ready" not in line]

    with (
        dump.open("w") as output,
        subprocess.Popen([program("oscdump"), "-L", url], stdout=output) as process,
    ):
        try:
            eventually(is_listening)
            yield f"127.0.0.1:{port}", lines
        finally:
            process.kill()


def test_liblo_receives_ten_seconds_of_a_sine_from_one_command(engine, tmp_path):
    wave = "{{wave(sine, hz=0.5, min=0, max=1)}}"
    with oscdump(engine, tmp_path) as (target, lines):
        ended = signallab("send", "osc", target, "/fader", wave, "--rate", 60, "--for", 10)
        assert ended.code == 0
        eventually(lambda: len(lines()) >= 600)
    assert {tuple(line[1:3]) for line in lines()} == {("/fader", "f")}
    expected = [0.5 + math.sin(math.pi * number / 60) / 2 for number in range(600)]
    assert [float(line[3]) for line in lines()] == pytest.approx(expected, abs=2e-6)


@pytest.mark.parametrize("transport", ["udp", "tcp-slip", "tcp-length"])
def test_liblo_reads_our_bundles(engine, tmp_path, transport):
    # 192 and 219 are the bytes that SLIP escapes.
    bundle = [{"address": "/a", "args": [192, 219]}, {"address": "/b", "args": ["go"]}]
    node = {"type": "osc", "bundle": bundle, "transport": transport}
    with oscdump(engine, tmp_path, transport) as (target, lines):
        assert engine.run(node | {"target": target, "time_tag": "2020-01-01T00:00:00.5Z"}).passed
        eventually(lambda: len(lines()) == 2)
    tag = "e1b65f80.80000000"
    assert lines() == [[tag, "/a", "ii", "192", "219"], [tag, "/b", "s", '"go"']]


def test_a_sweeps_time_tags_lie_on_its_grid_and_come_from_one_port(engine, udp):
    receiver, target = udp
    node = {"type": "osc", "target": target, "address": "/a", "time_tag": "+2s"}
    before = time.time()
    assert engine.run(node | {"repeat": {"rate_hz": 200, "count": 5}}).passed
    packets, senders = zip(*(receiver.recvfrom(99) for _ in range(5)), strict=True)
    times = [OscBundle(packet).timestamp for packet in packets]
    assert before + 2 <= times[0] <= time.time() + 2
    assert [each - times[0] for each in times] == pytest.approx(
        [0, 0.005, 0.01, 0.015, 0.02], abs=1e-5
    )
    assert len(set(senders)) == 1


@pytest.mark.parametrize("unix_time", [None, 1_600_000_000.25, 2_200_000_000.5])
def test_a_time_tag_is_read_back_also_after_2036(unix_time):
    nested = bundled([bundled([encode("/a")], None)], unix_time)
    assert decode(nested)[0].time_tag == unix_time


@pytest.mark.parametrize("text", ["500", "+5", "2030-01-01T00:00:00", "1700000000000", "soon"])
def test_an_unclear_time_tag_is_refused(text):
    with pytest.raises(LabError, match="not a time tag"):
        time_of(text, 0)


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, "node.required"),
        ({"address": "/a", "bundle": [{"address": "/b"}]}, "osc.bundle_or_address"),
        ({"address": "/a", "transport": "tcp-slip", "multicast": {"ttl": 2}}, "osc.udp_only"),
        ({"address": "/a", "multicast": {"ttl": 2}}, "udp.not_multicast"),
    ],
)
def test_fields_that_would_do_nothing_are_refused(engine, udp, fields, code):
    with pytest.raises(LabError) as refusal:
        engine.call(checked(OscSend, target=udp[1], **fields))
    assert refusal.value.code == code


def device(engine, transport, *rules):
    document = {"protocol": "osc", "bind": "127.0.0.1:0", "transport": transport, "rules": rules}
    return engine.call(emulator_start(document)[0])


@pytest.mark.parametrize(("transport", "mode"), [("tcp-slip", "1.1"), ("tcp-length", "1.0")])
def test_our_device_answers_over_tcp(engine, transport, mode):
    local = device(engine, transport, ECHO).params["local"]
    with SimpleTCPClient(*parse_target(local), mode=mode) as client:
        client.send_message("/ping", "theirs")
        assert next(client.get_messages(PATIENCE_S)).params == ["theirs"]
    ask = {"type": "osc", "target": local, "transport": transport, "address": "/ping"}
    ask["reply"] = {"address": "/pong", "timeout_ms": 30_000}
    result = engine.run(ask | {"args": ["one"]}, ask | {"args": ["two"], "id": "again"})
    assert last_step(result, "again").vars["reply"]["args"] == ["two"]


def test_a_run_keeps_one_connection_and_a_wrong_framing_is_named(engine):
    job = device(engine, "tcp-slip")
    send = {"type": "osc", "target": job.params["local"], "address": "/a"}
    slip = send | {"transport": "tcp-slip"}
    engine.run(slip, slip, send | {"transport": "tcp-length"})
    eventually(lambda: engine.call(EmulatorExchanges(job.id)).counts.total == 3)
    exchanges = engine.call(EmulatorExchanges(job.id)).exchanges
    assert len({each.peer for each in exchanges if not each.error}) == 1
    assert [each.error.params["theirs"] for each in exchanges if each.error] == ["tcp-length"]


def test_a_closed_tcp_port_is_an_error(engine, closed_port):
    with pytest.raises(LabError) as refusal:
        engine.call(OscSend(f"127.0.0.1:{closed_port}", "/a", transport="tcp-slip"))
    assert refusal.value.code == "transport.refused"


@pytest.mark.parametrize("with_emulator", [False, True])
def test_a_wait_takes_what_liblo_sends_over_tcp(engine, with_emulator):
    port = {"bind": f"127.0.0.1:{fixed_port()}", "transport": "tcp-length"}
    emulator = {"type": "emulator", "emulator": {"protocol": "osc", **port}}
    wait = {"type": "wait_osc", **port, "address": "/cue", "timeout_ms": 30_000}
    run, events = engine.begin(*[emulator] * with_emulator, wait)
    events.wait_for(node_id="wait_osc", state="running")
    subprocess.run([program("oscsend"), f"osc.tcp://{port['bind']}", "/cue", "i", "7"], check=True)
    assert last_step(run.result(), "wait_osc").vars["reply"]["args"] == [7]


def test_listen_hears_liblo_over_tcp(engine):
    heard = engine.submit(Listen("127.0.0.1:0", seconds=30, max=1, transport="tcp-length"))
    [local] = eventually(
        lambda: [job.params["local"] for job in engine.call(JobsList()) if job.params]
    )
    subprocess.run([program("oscsend"), f"osc.tcp://{local}", "/cue", "s", "go"], check=True)
    assert heard.result().received[0]["osc"][0]["args"] == [{"type": "str", "value": "go"}]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the TTL in Linux's way")
@pytest.mark.parametrize(("interface", "ttl"), [("lo", 0), ("127.0.0.1", 7)])
def test_multicast_leaves_by_its_interface_with_its_ttl(engine, interface, ttl):
    group = "239.255.77.1"
    with socket.socket(type=socket.SOCK_DGRAM) as member:
        member.settimeout(PATIENCE_S)
        member.bind((group, 0))
        joined = socket.inet_aton(group) + socket.inet_aton("127.0.0.1")
        member.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, joined)
        member.setsockopt(socket.IPPROTO_IP, IP_RECVTTL, 1)
        fields = {"target": f"{group}:{member.getsockname()[1]}", "address": "/a"}
        fields["multicast"] = {"interface": interface, "ttl": ttl}
        engine.call(checked(OscSend, **fields))
        assert engine.run({"type": "osc", **fields}).passed
        for _ in range(2):
            _, [(_, _, hops)], _, (sender, _) = member.recvmsg(99, 99)
            assert (struct.unpack("i", hops), sender) == ((ttl,), "127.0.0.1")
        with pytest.raises(LabError, match=r"lo \(127.0.0.1\)"):
            engine.call(checked(OscSend, **fields | {"multicast": {"interface": "nowhere"}}))


def test_parallel_branches_share_a_connection_and_each_gets_its_reply(engine):
    job = device(engine, "tcp-length", ECHO)
    ask = {"type": "osc", "target": job.params["local"], "transport": "tcp-length"}
    ask |= {"address": "/ping", "args": ["{{node.id}}"]}
    ask["reply"] = {"args": [{"index": 0, "value": "{{node.id}}"}], "timeout_ms": 30_000}
    nodes = {"type": "start"}, ask | {"id": "a"}, ask | {"id": "b"}, {"type": "end"}
    result = engine.run(*nodes, edges=edges("start>a>end", "start>b>end"))
    replies = [last_step(result, node).vars["reply"] for node in "ab"]
    assert [(each["args"], each["from"]) for each in replies] == [
        ([node], job.params["local"]) for node in "ab"
    ]
    assert len({each.peer for each in engine.call(EmulatorExchanges(job.id)).exchanges}) == 1


def test_a_device_that_hangs_up_fails_the_reply_and_is_connected_to_again(engine):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_S)
        ask = {"type": "osc", "target": f"127.0.0.1:{server.getsockname()[1]}", "address": "/a"}
        ask |= {"transport": "tcp-length", "reply": {"timeout_ms": 30_000}}
        run, _ = engine.begin(ask | {"retry": {"attempts": 2, "delay_ms": 0}})
        for echoes in (False, True):
            with server.accept()[0] as connection:
                connection.sendall(connection.recv(99) * echoes)
        result = run.result()
    assert [step.error.code for step in result.steps if step.error] == ["transport.reset"]
    assert last_step(result, "osc").vars["reply"]["address"] == "/a"


def test_a_single_send_waits_until_the_system_has_all_of_a_large_packet(engine):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        server.settimeout(PATIENCE_S)
        target, args = f"127.0.0.1:{server.getsockname()[1]}", ["x" * 1_000_000]
        command = checked(OscSend, target=target, address="/a", args=args, transport="tcp-length")
        sending = engine.submit(command)
        with server.accept()[0] as connection, connection.makefile("rb") as stream:
            received = stream.read()
    assert sending.result() == len(received) - 4 == 1_000_012
