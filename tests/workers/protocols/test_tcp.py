import socket
import struct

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


def test_a_long_answer_is_cut_with_a_mark(engine):
    with tcp_server(lambda peer: (peer.sendall(b"y" * 5000), read_all(peer))) as server:
        value = kept(engine.run(node(server.port, payload="?")), "tcp")
    assert (value["text"], value["from"]) == ("y" * tcp.MAX_ANSWER + "…", server.target)


def test_a_refusal_and_a_reset_fail_the_step(engine, closed_port):
    def reset(peer):
        peer.recv(1)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.close()

    assert engine.run(node(closed_port)).error.code == "transport.refused"
    with tcp_server(reset) as server:
        result = engine.run(node(server.port, payload="x" * 3_000_000))
    assert result.error.code == "transport.reset"
