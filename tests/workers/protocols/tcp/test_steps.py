import asyncio
import socket
import struct
from contextlib import closing

import pytest

from signallab.protocols.tcp.nodes import Tcp
from signallab.settings import engine_options
from tests.engines import PATIENCE_S, edges, fixed_port, last_step
from tests.workers.protocols.calls import LONG, kept
from tests.workers.protocols.servers import read_all, tcp_server
from workers.engine.once import OnceContext, send_in
from workers.protocols.tcp import channel


def node(port, **more):
    return {"type": "tcp", "host": "127.0.0.1", "port": port, "variable": "reply", **LONG, **more}


def test_all_of_a_long_payload_is_written_and_silence_passes(engine):
    got = []
    with tcp_server(lambda peer: got.append(read_all(peer))) as server:
        result = engine.run(node(server.port, payload="x" * 3_000_000))
    assert got == [b"x" * 3_000_000]
    assert kept(result, "tcp")["bytes"] == 0


@pytest.mark.parametrize(
    ("size", "text"), [(10, "hi " + "y" * 10), (5000, f"hi {'y' * 1021}…")], ids=["ends", "cut"]
)
def test_an_answer_is_read_in_pieces_until_it_ends_or_is_cut(monkeypatch, size, text):
    def talk(peer):
        peer.sendall(b"hi ")
        peer.sendall(peer.recv(1) * size)

    async def exchange(server):
        with closing(OnceContext(engine_options())) as context:
            step = Tcp(id="", host=server.host, port=server.port, payload="y", variable="reply")
            return (await send_in(context, step, {})).scope.variables["reply"]

    monkeypatch.setattr(channel, "ANSWER_S", PATIENCE_S)
    with tcp_server(talk) as server:
        value = asyncio.run(exchange(server))
    assert (value["text"], value["from"]) == (text, server.target)


def test_a_refusal_and_a_reset_fail_the_step(engine, closed_port):
    def reset(peer):
        peer.recv(1)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()

    assert engine.run(node(closed_port)).error.code == "transport.refused"
    with tcp_server(reset) as server:
        result = engine.run(node(server.port, payload="x" * 3_000_000))
    assert result.error.code == "transport.reset"


def test_a_named_connection_carries_a_conversation(engine):
    def talk(peer):
        peer.sendall(b"220 hel")
        peer.sendall(b"lo\r\n")
        peer.sendall(b"noise\n250 " + peer.recv(9) + b"\n\x00\x02\x80\xfe")
        got.append(read_all(peer))

    got, line = [], {"delimiter": "lf", **LONG}
    framing = {"kind": "length", "size": 2}
    with tcp_server(talk) as server:
        same = {"type": "tcp", "host": "127.0.0.1", "port": server.port, "connection": "mail"}
        result = engine.run(
            same | {"id": "hello", "reply": line},
            same
            | {
                "id": "ask",
                "payload": "x",
                "reply": line | {"mode": "regex", "pattern": "^250 (.)"},
            },
            same | {"id": "bytes", "hex": "ff", "framing": framing, "reply": LONG, "close": True},
        )
    assert (kept(result, "hello")["text"], kept(result, "ask")["match"]) == ("220 hello", "x")
    assert (kept(result, "bytes")["hex"], got) == ("80 fe", [b"\x00\x01\xff"])


def test_a_late_answer_over_tls_is_waited_for_and_silence_fails(engine):
    rules = [{"mode": "contains", "pattern": "PING", "reply": "PONG", "delay_ms": 300}]
    emulator = {"protocol": "tcp", "bind": f"127.0.0.1:{fixed_port()}", "tls": True, "rules": rules}
    ask = node(int(emulator["bind"].split(":")[1]), tls={"verify": False}, payload="PING\n")
    result = engine.run(
        {"type": "emulator", "emulator": emulator},
        ask | {"id": "late", "reply": {"mode": "contains", "pattern": "PONG", **LONG}},
        ask | {"id": "unheeded", "payload": "?\n"},
        ask | {"id": "silent", "payload": "?\n", "reply": {"timeout_ms": 20}},
    )
    assert last_step(result, "late").vars["reply"]["ms"] >= 300
    assert [(each.node, each.code) for each in result.warnings] == [("unheeded", "tcp.no_answer")]
    assert (result.error.node, result.error.code) == ("silent", "wait.timeout")


def test_a_close_without_the_answer_says_what_came(engine):
    def refuse(peer):
        peer.sendall(b"ERR\n")
        peer.shutdown(socket.SHUT_WR)

    with tcp_server(refuse) as server:
        result = engine.run(node(server.port, reply={"mode": "contains", "pattern": "OK", **LONG}))
    assert (result.error.code, result.error.detail) == ("tcp.closed", "ERR\n")


def test_parallel_branches_take_turns_on_a_named_connection(engine):
    def echo_lines(peer):
        for line in peer.makefile("rb"):
            peer.sendall(line)

    flow = [{"type": each} for each in ("start", "fork", "join", "end")]
    wires = edges("start>fork:branch1>a>join>end", "fork:branch2>b>join")
    with tcp_server(echo_lines) as server:
        same = node(server.port, connection="c", reply={"delimiter": "lf", **LONG})
        asks = [same | {"id": name, "payload": f"{name}\n"} for name in "ab"]
        result = engine.run(*flow, *asks, edges=wires)
    assert ([kept(result, name)["text"] for name in "ab"], len(server.seen)) == (["a", "b"], 1)


def test_a_retry_after_silence_goes_on_with_the_named_connection(engine):
    def answer_the_second(peer):
        peer.sendall(b"half ")
        lines = peer.makefile("rb")
        lines.readline()
        peer.sendall(lines.readline())
        lines.read()

    reply, retry = {"delimiter": "lf", "timeout_ms": 200}, {"attempts": 10, "delay_ms": 0}
    with tcp_server(answer_the_second) as server:
        ask = node(server.port, connection="c", payload="x\n", reply=reply, retry=retry)
        result = engine.run(ask)
    assert (kept(result, "tcp")["text"], len(server.seen)) == ("half x", 1)
