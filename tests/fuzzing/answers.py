"""HTTP answers, sound and broken, and what a load's channel makes of them, compiled or not."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from workers.load.answers import Answer, BodySink
from workers.load.drivers.http.channel import Http1Channel

Feed = Callable[[Http1Channel, bytes], object]

_FIRST_LINES = [b"HTTP/1.1 200 OK"] * 6 + [
    *(b"HTTP/1.1 %d Said" % status for status in (101, 103, 201, 204, 205, 302, 304, 404, 999)),
    *(b"HTTP/1.0 200 OK", b"HTTP/1.1 200", b"HTTP/1.1 200 ", b"HTTP/1.1 20 OK", b"HTTP/2 200"),
]
_HEADERS = [b"X-Request-Id: 7f3a", b"Date: Sat, 26 Dec 2026 10:00:00 GMT", b"X-Empty:"] * 4 + [
    *(b"Connection: keep-alive", b"connection: Close", b"Connection: keep-alive, Upgrade"),
    *(b"Proxy-Connection: close", b"Upgrade: h2c", b"Transfer-Encoding: chunked"),
    *(b"Set-Cookie: a=1", b"SET-COOKIE: b=\x01", b"X-Note: set-cookie", b"X-Long: a\r\n b"),
    *(b"Content-Length: 2", b"Content-Length:\t2", b"Content-Length: 2 ", b"Content-Length: +2"),
    *(b"X-Space : 1", b": nameless", b"X-Text: caf\xc3\xa9\t."),
]


def some_answer(chance: random.Random) -> bytes:
    """About one in four is ordinary. The others are odd in a header, or damaged anywhere."""
    body = chance.choice([b"", b"ok", b"2\r\nok\r\n0\r\n\r\n", b"HTTP/1.1 200 OK\r\n\r\n"])
    headers = chance.choices(_HEADERS, k=chance.randrange(4))
    if chance.random() < 0.9:
        headers.insert(chance.randrange(len(headers) + 1), b"Content-Length: %d" % len(body))
    data = bytearray(b"\r\n".join((chance.choice(_FIRST_LINES), *headers, b"", body)))
    for _ in range(chance.choice([0, 0, 1, 1, 3])):
        at, byte = (
            chance.randrange(len(data)),
            chance.choice([*b"\r\n :\t0\0", chance.randrange(256)]),
        )
        data[at : at + chance.randrange(2)] = bytes([byte]) * chance.randrange(2)
    return bytes(data)


class _Peer:
    """Stands for all that a channel talks to: its transport, its recorder and its waiter."""

    def __init__(self) -> None:
        self.seen: list[Any] = []
        self.resume: Callable[[Any], object] = self._answered
        self.write = self.close = self.abort = lambda *_: None
        self.is_closing = lambda: False

    def unsolicited(self, *, is_ambiguous: bool) -> None:
        self.seen.append("unsolicited")

    def body_sink(self, answer: Answer) -> BodySink:
        return BodySink(1024)

    def _answered(self, answer: Answer) -> None:
        cookies = [value for name, value in answer.headers() if name.lower() == b"set-cookie"]
        kept = cookies if answer.notable else []
        self.seen.append((answer.outcome, answer.body, answer.size, answer.headers(), kept))


def outcomes(feed: Feed, reads: Sequence[bytes], request: bytes = b"GET / ") -> list[Any]:
    """All that happens when these reads answer a request, and a plain answer follows another."""
    peer: Any = _Peer()
    channel = Http1Channel(peer, "target", notes_cookies=True, reuse=True)
    channel.connection_made(peer)
    channel.send(request, peer)
    for data in (*reads, None):
        if not channel.is_open:
            break
        if data is None and channel.waiter is None:
            channel.send(b"GET / ", peer)
            channel.data_received(b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\n!")
        elif data:
            feed(channel, data)
    return [*peer.seen, channel.is_open]
