import socket
import ssl

import pytest
import trustme

from signallab.errors import LabError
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


def test_bytes_stay_bytes_through_matches_templates_and_exchanges(engine):
    rules = [
        {"mode": "regex", "pattern": "^é=(.*)", "reply": "{{request.match}}"},
        {"mode": "binary", "pattern": r"^\x80(.)(.)", "reply": {"hex": "{{request.groups[1]}}"}},
        {"reply": "<{{request.text}}>"},
    ]
    device = Emulated(engine, "tcp", rules=rules, framing={"kind": "length", "size": 1})
    with device.connect() as client:
        client.sendall(b"\x05\xc3\xa9=\x80\xfe" + b"\x03\x80\n\xfe" + b"\x02\x80\xfe" + b"\x09half")
        client.shutdown(socket.SHUT_WR)
        assert read_to_end(client) == b"\x02\x80\xfe" + b"\x01\xfe" + b"\x04<\x80\xfe>"
    *_, echoed, unfinished = device.read().exchanges
    assert (echoed.data["hex"], echoed.data["text"]) == ("80 fe", r"\x80\xfe")
    assert unfinished.error.code == "emulator.request_unfinished"


def test_a_device_remembers_and_speaks_again_later(engine):
    later = [{"after_ms": 20, "send": "DONE {{state.level}}"}, {"send": "BUSY"}]
    rules = [
        says(
            "OK",
            mode="regex",
            pattern=r"^SET (\d+)",
            set={"level": "{{request.match}}"},
            then=later,
        )
        | {"delay_ms": 20},
        says("LOUD", when=[{"on": "state", "name": "level", "op": "gt", "value": 5}]),
        says("QUIET"),
    ]
    device = Emulated(engine, "tcp", rules=rules)
    with device.connect() as client, client.makefile("rb") as lines:
        client.sendall(b"GET\nSET 7\n")
        assert [lines.readline() for _ in range(4)] == [b"QUIET\n", b"OK\n", b"BUSY\n", b"DONE 7\n"]
        client.sendall(b"GET\n")
        assert lines.readline() == b"LOUD\n"
    assert [each.sent for each in device.read().exchanges[1].then] == ["BUSY", "DONE 7"]


def test_an_own_certificate_and_clients_that_must_show_one(engine):
    authority = trustme.CA()
    own, ca = authority.issue_cert("127.0.0.1"), authority.cert_pem.bytes().decode()
    tls = {"cert": own.cert_chain_pems[0].bytes().decode(), "client_ca": ca}
    with pytest.raises(LabError) as refused:
        Emulated(engine, "tcp", tls=tls | {"key": authority.private_key_pem.bytes().decode()})
    assert refused.value.code == "emulator.tls_invalid"
    device = Emulated(
        engine, "tcp", greeting="HI", tls=tls | {"key": own.private_key_pem.bytes().decode()}
    )

    def greeting():
        with context.wrap_socket(device.connect(), server_hostname="127.0.0.1") as client:
            try:
                return client.recv(9)
            except OSError:
                return b""

    context = ssl.create_default_context(cadata=ca)
    assert greeting() == b""
    authority.issue_cert("client").configure_cert(context)
    assert greeting() == b"HI\n"
