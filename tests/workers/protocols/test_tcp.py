import asyncio
import socket
import struct

import pytest

from signallab.addresses import Address
from signallab.options import engine_options
from tests.engines import PATIENCE_S
from tests.workers.protocols.calls import LONG, kept
from tests.workers.protocols.servers import read_all, tcp_server
from workers.protocols import tcp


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
