import socket

import pytest

from tests.workers.emulators.emulated import Emulated, read_to_end


def says(text, **rule):
    return {"reply": {"kind": "text", "text": text}, **rule}


def test_a_conversation_keeps_its_order_and_ends_when_a_rule_says(engine):
    rules = [
        says("BYE", mode="contains", pattern="QUIT", close=True),
        says("SLOW", mode="contains", pattern="slow", delay_ms=30),
        says("{{request.match}}", mode="regex", pattern=r"^SAY (.*)"),
    ]
    device = Emulated(engine, "tcp", greeting="HI {{n}}", rules=rules, params={"n": "7"})
    with device.connect() as client:
        client.sendall(b"slow\r\n\n\xff\nSAY a\nQUIT\nSAY b\n")
        assert read_to_end(client) == b"HI 7\nSLOW\na\nBYE\n"
    counts = device.read().counts
    assert (counts.total, counts.unmatched, counts.hits) == (4, 1, [1, 1, 1])


@pytest.mark.parametrize(("delimiter", "reply"), [("crlf", b"<last>\r\n"), ("none", b"<last>")])
def test_what_a_client_sends_last_needs_no_delimiter(engine, delimiter, reply):
    device = Emulated(engine, "tcp", delimiter=delimiter, rules=[says("<{{request.text}}>")])
    with device.connect() as client:
        client.sendall(b"last")
        client.shutdown(socket.SHUT_WR)
        assert read_to_end(client) == reply


def test_a_client_that_stops_reading_is_paused_and_later_gets_everything(engine):
    device = Emulated(engine, "tcp", rules=[says("x" * 99_999)])
    with device.connect() as slow, device.connect() as other:
        slow.sendall(b"a\n" * 500)
        device.after(1)
        other.sendall(b"b\n")
        assert other.recv(1) == b"x"
        assert device.read(limit=1).counts.total < 400
        slow.shutdown(socket.SHUT_WR)
        assert len(read_to_end(slow)) == 500 * 100_000


def test_going_down_drops_connections_and_refuses_new_ones(engine):
    device = Emulated(engine, "tcp", greeting="HI")
    with device.connect() as client:
        assert client.recv(9) == b"HI\n"
        device.set_down()
        with pytest.raises(ConnectionResetError):
            client.recv(9)
    with pytest.raises(ConnectionResetError), device.connect() as client:
        client.recv(9)
    device.set_down(False)
    with device.connect() as client:
        assert client.recv(9) == b"HI\n"
    assert device.read().counts.down == 1
