import ssl

import pytest
from websockets.exceptions import ConnectionClosedError, ConnectionClosedOK, InvalidStatus
from websockets.sync.client import connect

from signallab.preparing.emulating import emulator_url
from tests.engines import PATIENCE_S
from tests.workers.emulators.emulated import Emulated, read_to_end


def client(emulator, path="", **options):
    return connect(
        emulator_url(emulator.job) + path, proxy=None, open_timeout=PATIENCE_S, **options
    )


def heard(socket, count):
    return [socket.recv(PATIENCE_S) for _ in range(count)]


def test_a_conversation_over_tls(engine):
    rules = [
        {"mode": "contains", "pattern": "bye", "reply": {"hex": "06"}, "close": True},
        {"mode": "contains", "pattern": "{", "reply": "{{request.json.n + 1}}", "delay_ms": 20},
        {"reply": "{{request.text}}"},
    ]
    greeting = "hello {{request.query.who}}"
    server = Emulated(engine, "ws", tls=True, greeting=greeting, rules=rules, protocols=["b", "a"])
    trusting = ssl.create_default_context(cadata=server.job.params["ca"])
    with client(server, "/chat?who=ann", ssl=trusting, subprotocols=["a", "b"]) as socket:
        for message in ('{"n": 1}', ["in ", "pieces"], b"\x80\xfe", "bye", "unheard"):
            socket.send(message)
        assert heard(socket, 5) == ["hello ann", "2", "in pieces", b"\x80\xfe", b"\x06"]
        with pytest.raises(ConnectionClosedOK):
            socket.recv(PATIENCE_S)
        assert socket.subprotocol == "b"
    seen = server.read()
    assert (seen.counts.hits, seen.counts.failed) == ([1, 1, 2], 0)
    assert (seen.exchanges[0].data["path"], seen.exchanges[2].data["hex"]) == ("/chat", "80 fe")


def test_telemetry_begins_when_the_state_says(engine):
    server = Emulated(
        engine,
        "ws",
        rules=[{"set": {"on": True}, "reply": "started"}],
        every=[{"ms": 5, "when": [{"name": "on", "value": True}], "send": "tick {{counter}}"}],
    )
    with client(server) as asking, client(server) as other:
        assert asking.ping().wait(PATIENCE_S)
        asking.send("start")
        assert heard(asking, 3) == ["started", "tick 1", "tick 2"]
        assert heard(other, 2) == ["tick 1", "tick 2"]
        server.set_down()  # The clients need not read the rest before they close.
    assert server.read().counts.every[0] >= 2


def test_an_outage_drops_clients_and_refuses_new_ones(engine):
    server = Emulated(engine, "ws", greeting="hi")
    with client(server) as socket:
        assert heard(socket, 1) == ["hi"]
        server.set_down()
        with pytest.raises(ConnectionClosedError):
            socket.recv(PATIENCE_S)
    with pytest.raises(InvalidStatus, match="503"):
        client(server)
    assert server.read().counts.down == 1


@pytest.mark.parametrize("data", [b"GET / HTTP/1.1\r\nHost: x\r\n\r\n", b"nonsense\r\n\r\n"])
def test_what_is_no_websocket_is_closed_and_counted(engine, data):
    server = Emulated(engine, "ws")
    with server.connect() as plain:
        plain.sendall(data)
        assert b"101" not in read_to_end(plain)
    assert [each.error.code for each in server.read().exchanges] == ["emulator.request_invalid"]
