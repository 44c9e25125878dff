"""An http node's requests on HTTP/2."""

from functools import lru_cache

from workers.load.channel import Waiter
from workers.load.multiplexing import Http2Answer, Lane, Parts, Pool
from workers.load.user import User
from workers.protocols.http.http2 import Field, field_of


class HttpLane(Lane):
    """It takes requests in HTTP/1.1's form, so that one driver serves both versions."""

    def __init__(
        self, pool: Pool, user: User, scheme: str, *, notes_cookies: bool, reuse: bool
    ) -> None:
        super().__init__(pool, user)
        self._scheme = scheme.encode()
        self._notes_cookies = notes_cookies
        self._reuse = reuse
        #: The latest message and its translation. A load without `vary` sends one object for ever.
        self._message = b""
        self._translated: Parts = b"", [], b""

    def send(self, message: bytes, waiter: Waiter) -> None:
        """A hot path."""
        if message is not self._message:
            head, _, body = message.partition(b"\r\n\r\n")
            method, target, rest = head.split(b" ", 2)
            self._message = message
            self._translated = target, _fields(method, self._scheme, rest), body
            self.has_body = method != b"HEAD"
        self.begin(self._translated, waiter)

    def conclude(self, answer: Http2Answer) -> None:
        if self._notes_cookies and self.header(b"set-cookie") is not None:
            answer.notable = True
        if not self._reuse:
            self.release()


@lru_cache(maxsize=256)
def _fields(method: bytes, scheme: bytes, rest: bytes) -> list[Field]:
    """`rest` follows the target. `Host` is its first header, so `:authority` is in its place."""
    headers = filter(None, map(_field, rest.split(b"\r\n")[1:]))
    return [(b":method", method, False), (b":scheme", scheme, False), *headers]


@lru_cache(maxsize=4096)
def _field(line: bytes) -> Field | None:
    name, _, value = line.partition(b": ")
    return field_of(name, value)
