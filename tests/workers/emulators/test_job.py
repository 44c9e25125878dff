"""Whatever clients send, and however they leave, an emulator goes on without a word in its log."""

import random
import socket
import struct
from contextlib import suppress

import pytest

from signallab.commands.jobs import JobLogs
from tests.workers.emulators.emulated import Emulated, read_to_end

_ECHO = {"rules": [{"reply": {"kind": "text", "text": "{{request.text}}"}}]}
_OSC_REPLY = {"address": "{{request.address}}", "args": ["{{request.args}}"]}
_MQTT_REPLY = {"topic": "r/{{request.topic}}", "payload": "{{request.json}}"}
#: For each protocol, an emulator that uses what it is sent, and a good conversation to damage.
CASES = {
    "http": (
        {"fallback": {"body": "{{request}}"}, "cors": True, "resources": [{"path": "/a b"}]},
        b'PUT /a%20b?c=d HTTP/1.1\r\nContent-Length: 7\r\nExpect: 100-continue\r\n\r\n{"a":1}'
        b"GET / HTTP/1.1\r\nConnection: upgrade\r\nUpgrade: h2c\r\n\r\n"
        b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n",
    ),
    "tcp": (_ECHO, b"one\r\ntwo\n" * 20),
    "ws": (
        _ECHO,
        b"GET /a?b HTTP/1.1\r\nHost: c\r\nUpgrade: websocket\r\nConnection: upgrade\r\n"
        b"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
        + b"\x01\x81\0\0\0\0a\x89\x80\0\0\0\0\x80\x81\0\0\0\0b\x82\x81\0\0\0\0\xfe"
        * 8,
    ),
    "mqtt": (
        {"rules": [{"topic": "#", "reply": _MQTT_REPLY}]},
        b"\x10\x13\0\4MQTT\4\6\0\0\0\1c\0\1w\0\1x\x82\6\0\1\0\1#\2"
        b"\x35\7\0\1t\0\2{}\x62\2\0\2\x50\2\0\1\xa2\5\0\3\0\1#\xc0\0\xe0\0",
    ),
    "udp": (_ECHO, b"PING"),
    "osc": ({"rules": [{"address": "/*", "reply": _OSC_REPLY}]}, b"/a\0\0,fs\0?\0\0\0ab\0\0"),
}


def damaged(data, chance):
    data = bytearray(data)
    for _ in range(chance.randrange(3)):
        data[chance.randrange(len(data))] = chance.choice((0, 1, 255, chance.randrange(256)))
    return bytes(data[: chance.randrange(1, 3 * len(data))])


def send(emulator, data, *, abruptly=False):
    if emulator.job.params["protocol"] in ("udp", "osc"):
        with emulator.datagrams() as client:
            client.send(data)
            emulator.read(limit=1)  # So that no more wait than a socket's buffer holds.
        return b""
    with emulator.connect() as client, suppress(OSError):
        client.sendall(data)
        if abruptly:
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        else:
            client.shutdown(socket.SHUT_WR)
            return read_to_end(client)
    return b""


@pytest.mark.parametrize("protocol", CASES)
def test_damaged_traffic(engine, protocol):
    document, conversation = CASES[protocol]
    emulator, chance = Emulated(engine, protocol, **document), random.Random(4)
    for _ in range(150):
        send(emulator, damaged(conversation, chance), abruptly=chance.random() < 0.3)
    total = emulator.read().counts.total
    send(emulator, conversation)
    last = emulator.after(total + 1).exchanges[-1]
    assert last.reply and not last.error
    assert [
        line for line in engine.call(JobLogs(emulator.job.id)).lines if "ready" not in line
    ] == []
