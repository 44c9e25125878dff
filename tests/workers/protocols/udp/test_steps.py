import socket
import subprocess

import pytest

from bench.peers import program
from signallab.documents.messages import HexPayload, TextPayload
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.osc.parts import OscArg
from signallab.protocols.udp.commands import BroadcastConfig, BroadcastSend
from tests.engines import PATIENCE_S, edges, eventually, fixed_port, last_step
from tests.workers.protocols.calls import LONG, kept, refusal
from tests.workers.protocols.servers import udp_server
from workers.protocols.osc import packets as osc


def broadcast(target, payload):
    return BroadcastSend(BroadcastConfig(target=target, payload=payload))


def test_oscdump_reads_what_a_step_and_a_single_send_wrote(engine, tmp_path):
    port, dump = fixed_port(), tmp_path / "dump"
    target = f"127.0.0.1:{port}"
    args = [1, 2**40, 0.5, "n{{counter}}", True, None, {"type": "blob", "value": "de ad"}]

    def heard_a_single_send():
        assert engine.call(OscSend(target, "/one", [OscArg("double", 2.5)])) == 20
        return "/one d 2.500000" in dump.read_text()

    with (
        dump.open("w") as output,
        subprocess.Popen([program("oscdump"), "-L", str(port)], stdout=output) as oscdump,
    ):
        try:
            eventually(heard_a_single_send)
            engine.run({"type": "osc", "target": target, "address": "/all", "args": args})
            eventually(lambda: "/all" in dump.read_text())
        finally:
            oscdump.terminate()
    assert '/all ihfsTNb 1 1099511627776 0.500000 "n1" #T Nil [2b 0xde 0xad]' in dump.read_text()


def test_a_datagram_goes_to_each_target(engine):
    with udp_server() as one, udp_server() as other:
        targets = f"{one.target}; localhost:{other.port}"
        result = engine.call(broadcast(targets, HexPayload("DE:AD")))
        assert engine.run({"type": "udp", "target": targets, "text": "x" * 65_507}).passed
        for server in (one, other):
            seen = [server.seen.get(timeout=PATIENCE_S)[0] for _ in range(2)]
            assert seen == [b"\xde\xad", b"x" * 65_507]
    assert (result.targets, result.packets, result.bytes, result.errors) == (2, 2, 4, 0)
    assert result.resolved == [one.target, other.target] and one.target in result.summary


@pytest.mark.parametrize(
    ("command", "code"),
    [
        (lambda target: OscSend("nowhere", "/a"), "transport.target_invalid"),
        (lambda target: OscSend(target, "a"), "node.osc_address"),
        (lambda target: OscSend(target, "/a", [OscArg("int", 2**40)]), "node.osc_value"),
        (lambda target: broadcast(target, HexPayload("xyz")), "hex.invalid"),
        (lambda target: broadcast(target, TextPayload("x" * 65_508)), "node.too_long"),
        (lambda target: broadcast(f"{target}," * 1025, TextPayload()), "udp.too_many_targets"),
    ],
)
def test_a_wrong_single_send_is_refused(engine, command, code):
    with udp_server() as server:
        assert refusal(engine, command(server.target)).code == code


def test_a_reply_comes_back_to_the_port_that_the_message_left_from(engine):
    port = fixed_port()
    reply = {"mode": "regex", "pattern": r"level=(\d+)", "bind": f"127.0.0.1:{port}", **LONG}
    with udp_server(lambda _: [b"busy", b"level=42"]) as device:
        result = engine.run({"type": "udp", "target": device.target, "hex": "01", "reply": reply})
    assert device.seen.get_nowait() == (b"\x01", ("127.0.0.1", port))
    value = kept(result, "udp")
    assert value.pop("ms") > 0
    assert value == {
        "text": "level=42",
        "hex": b"level=42".hex(" "),
        "bytes": 8,
        "match": "42",
        "from": device.target,
    }


def test_the_default_reply_port_reaches_ipv6(engine):
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("this host has no IPv6 loopback")
    with udp_server(lambda data: [data], host="::1") as device:
        result = engine.run({"type": "udp", "target": device.target, "text": "6", "reply": LONG})
    assert kept(result, "udp")["from"] == device.target


def test_an_osc_reply_is_chosen_by_address_and_arguments(engine):
    answers = [osc.encode("/pong", [OscArg("int", number)]) for number in (1, 2)]
    reply = {"address": "/po?g", "args": [{"index": 0, "op": "gt", "value": "1"}], **LONG}
    with udp_server(lambda _: [b"not OSC", *answers]) as device:
        node = {"type": "osc", "target": device.target, "address": "/ping", "reply": reply}
        assert kept(engine.run(node), "osc")["args"] == [2]


def test_silence_fails_the_step_after_its_retries(engine):
    with udp_server() as device:
        node = {"type": "udp", "target": device.target, "reply": {"timeout_ms": 20}}
        result = engine.run(node | {"retry": {"attempts": 3, "delay_ms": 0}})
        eventually(lambda: device.seen.qsize() == 3)
    states = [step.state for step in result.steps if step.node_id == "udp"]
    assert states == ["running", "retry", "retry", "failed"]
    assert result.error.code == "wait.timeout"


def test_each_repeat_is_rendered_afresh_and_waits_for_its_own_reply(engine):
    repeat = {"count": 4, "interval_ms": 10}
    reply = {"mode": "contains", "pattern": "n{{counter}}", **LONG}
    with udp_server(lambda data: [data]) as device:
        node = {"type": "udp", "target": device.target, "text": "n{{counter}}"}
        result = engine.run(node | {"repeat": repeat, "reply": reply})
    assert [data for data, _ in device.seen.queue] == [b"n1", b"n2", b"n3", b"n4"]
    assert kept(result, "udp")["text"] == "n4" and last_step(result, "udp").ms >= 30


@pytest.mark.parametrize(("bind", "host"), [("127.0.0.1:0", "::1"), ("[::1]:0", "127.0.0.1")])
def test_a_reply_port_of_the_other_ip_version_is_named(engine, bind, host):
    with udp_server(host=host) as server:
        result = engine.run({"type": "udp", "target": server.target, "reply": {"bind": bind}})
    assert (result.error.code, result.error.params["target"]) == ("udp.other_family", server.target)


def test_a_reply_port_on_every_ipv6_address_also_reaches_ipv4(engine):
    reply = {"bind": "[::]:0", **LONG}
    with udp_server(lambda _: [b"ON"]) as server:
        result = engine.run({"type": "udp", "target": server.target, "reply": reply})
    assert kept(result, "udp")["text"] == "ON"


def test_a_node_keeps_its_own_port_on_every_branch_and_for_every_target(engine):
    with udp_server() as one, udp_server() as other:
        target = f"127.0.0.1:{{{{{one.port} + counter % 2 * ({other.port - one.port})}}}}"
        both = {"id": "both", "type": "udp", "target": target, "text": "both"}
        last = {"id": "last", "type": "udp", "target": one.target, "text": "last"}
        wires = edges("start>log>both>last>end", "start>both")
        nodes = {"type": "start"}, {"type": "log", "message": "-"}, both, last, {"type": "end"}
        assert engine.run(*nodes, edges=wires).passed
        seen = [server.seen.get(timeout=PATIENCE_S) for server in (one, one, one, other)]
    assert len(set(seen)) == len({sender for _, sender in seen}) == 2


def test_a_missing_reply_names_its_port_and_what_came_instead(engine):
    bind = f"127.0.0.1:{fixed_port()}"
    reply = {"mode": "contains", "pattern": "yes", "bind": bind, "timeout_ms": 50}
    error = engine.run({"type": "udp", "target": bind, "text": "no", "reply": reply}).error
    assert (error.code, error.field, error.detail) == ("wait.timeout", None, "no")
    assert error.params.items() >= {"source": bind, "ms": 50, "count": 1, "dropped": 0}.items()


def test_a_failure_elsewhere_ends_the_wait_for_a_reply(engine):
    fail = {"type": "assert_value", "value": "1", "expected": "2"}
    wires = edges("start>udp>end", "start>delay>assert_value>end")
    with udp_server() as device:
        ask = {"type": "udp", "target": device.target, "reply": {"timeout_ms": 120_000}}
        nodes = {"type": "start"}, ask, {"type": "delay", "ms": 20}, fail, {"type": "end"}
        result = engine.run(*nodes, edges=wires)
    assert (result.error.code, last_step(result, "udp").state) == ("assert.value", "running")
