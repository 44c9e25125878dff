import asyncio
import socket
import struct

import pytest

from signallab.network.addresses import Address
from signallab.settings.engine import engine_options
from tests.engines import PATIENCE_S, fixed_port, last_step
from tests.workers.protocols.calls import LONG, kept
from tests.workers.protocols.servers import read_all, tcp_server
from workers.protocols.tcp import client as tcp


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

    async def exchange(target):
        client = await tcp.Client.connect(target, None, engine_options())
        try:
            await client.write(b"y")
            return await client.whatever_comes(0)
        finally:
            await client.close()

    monkeypatch.setattr(tcp, "ANSWER_S", PATIENCE_S)
    with tcp_server(talk) as server:
        target = Address(server.host, server.port)
        value = asyncio.run(exchange(target))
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
