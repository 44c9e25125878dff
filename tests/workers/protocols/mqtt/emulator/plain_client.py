"""An MQTT 3.1.1 client of plain bytes, which can also send what no library would."""

import socket
import uuid
from contextlib import suppress

from tests.engines import PATIENCE_S

USER, PASSWORD = "lab", "open sesame"
CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP, SUBACK, UNSUBACK = 2, 3, 4, 5, 6, 7, 9, 11
PINGRESP = 13


def field(text):
    return len(text.encode()).to_bytes(2) + text.encode()


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self.socket.makefile("rb")

    def close(self):
        self._stream.close()
        self.socket.close()

    def send(self, first, body=b""):
        size, length = len(body), b""
        while size > 127:
            size, low = divmod(size, 128)
            length += bytes([low | 128])
        self.socket.sendall(bytes([first]) + length + bytes([size]) + body)

    def read(self):
        """The next packet's type, flags and body, or None once the broker has closed."""
        with suppress(ConnectionResetError):
            if first := self._stream.read(1):
                size = shift = 0
                while (byte := self._stream.read(1)[0]) > 127:
                    size, shift = size | (byte & 127) << shift, shift + 7
                return first[0] >> 4, first[0] & 15, self._stream.read(size | byte << shift)
        return None

    def expect(self, kind):
        got, _, body = self.read()
        assert got == kind
        return body

    def connect(self, name=None, *, password=PASSWORD, will=None, keep_alive=0, flags=0b10):
        body = field(uuid.uuid4().hex if name is None else name)
        if will:
            flags, body = flags | 0b100, body + field(will) + field("gone")
        if password:
            flags, body = flags | 0b1100_0000, body + field(USER) + field(password)
        self.send(0x10, field("MQTT") + bytes([4, flags]) + keep_alive.to_bytes(2) + body)
        return self.expect(CONNACK)[1]

    def subscribe(self, topic_filter, qos=0):
        self.send(0x82, b"\0\1" + field(topic_filter) + bytes([qos]))
        assert self.expect(SUBACK) == b"\0\1" + bytes([qos])
        return self

    def publish(self, topic, payload="", qos=0, retain=False):
        self.send(0x30 | qos << 1 | retain, field(topic) + b"\0\7"[: qos * 2] + payload.encode())
        if qos:
            assert self.expect(PUBACK if qos == 1 else PUBREC) == b"\0\7"
        if qos == 2:
            self.send(0x62, b"\0\7")
            self.expect(PUBCOMP)

    def messages(self):
        """All that the broker has for it so far, as (topic, payload, qos, retain)."""
        self.send(0xC0)
        found = []
        while (packet := self.read())[0] != PINGRESP:
            found.append(_message(*packet))
        return found

    def message(self):
        return _message(*self.read())


def _message(kind, flags, body):
    assert kind == PUBLISH
    qos, end = flags >> 1 & 3, 2 + int.from_bytes(body[:2])
    return body[2:end].decode(), body[end + 2 * bool(qos) :].decode(), qos, bool(flags & 1)
