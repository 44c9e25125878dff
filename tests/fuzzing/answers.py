"""HTTP answers, sound and broken, and what the parser makes of them."""

import random
from typing import NamedTuple

from workers.engine.answers import BodySink
from workers.engine.channel import Waiter
from workers.protocols.http.http1 import Malformed, ResponseParser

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
_CHUNKED = [b"2\r\nok\r\n0\r\n\r\n", b"1;a=b\r\no\r\nA \nk123456789\n0\r\nX-Sum: 1\r\n\r\n"]


def some_answer(chance: random.Random) -> bytes:
    """About one in four is ordinary. The others are odd in a header, or damaged anywhere."""
    body = chance.choice([b"", b"ok", b"HTTP/1.1 200 OK\r\n\r\n", *_CHUNKED])
    headers = chance.choices(_HEADERS, k=chance.randrange(4))
    if body in _CHUNKED:
        headers.append(b"Transfer-Encoding: chunked")
    elif chance.random() < 0.9:
        headers.insert(chance.randrange(len(headers) + 1), b"Content-Length: %d" % len(body))
    data = bytearray(b"\r\n".join((chance.choice(_FIRST_LINES), *headers, b"", body)))
    for _ in range(chance.choice([0, 0, 1, 1, 3])):
        at, byte = (
            chance.randrange(len(data)),
            chance.choice([*b"\r\n :\t0\0", chance.randrange(256)]),
        )
        data[at : at + chance.randrange(2)] = bytes([byte]) * chance.randrange(2)
    return bytes(data)


class Parsed(NamedTuple):
    """`status` is a number, or the name of the failure."""

    status: int | str
    body: bytes = b""
    headers: tuple | list = ()
    cookies: tuple | list = ()
    keeps_alive: bool = False


class _Reader(Waiter):
    def body_sink(self, answer):
        return BodySink(1024)


def parsed(reads, has_body=True):
    """What comes of these reads, after which the server closes the connection."""
    parser = ResponseParser()
    parser.begin(_Reader(), has_body)
    try:
        if not (any(map(parser.feed, reads)) or parser.end()):
            return Parsed("reset")
    except Malformed:
        return Parsed("failed")
    answer = parser.answer
    cookies = answer.header_values(b"set-cookie") if answer.sets_cookie else []
    return Parsed(answer.outcome, answer.body, answer.headers(), cookies, parser.keeps_alive)
