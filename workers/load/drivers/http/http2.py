"""An http node's requests on HTTP/2."""

from functools import lru_cache

from workers.load.channel import Waiter
from workers.load.multiplexing import Http2Answer, Lane, Pool
from workers.load.user import User
from workers.protocols.http.http2 import Field, field_of


class HttpLane(Lane):
    """It takes requests in HTTP/1.1's form, so that one driver serves both versions."""

    def __init__(
        self, pool: Pool, user: User, scheme: str, *, notes_cookies: bool, reuse: bool
    ) -> None:
        super().__init__(pool, user)
        self._scheme: Field = b":scheme", scheme.encode(), False
        self._notes_cookies = notes_cookies
        self._reuse = reuse
        #: The latest message and its translation. A load without `vary` sends one object for ever.
        self._message = b""
        self._translated: tuple[list[Field], bytes] = [], b""

    def send(self, message: bytes, waiter: Waiter) -> None:
        """A hot path."""
        if message is not self._message:
            head, _, body = message.partition(b"\r\n\r\n")
            line, _, headers = head.partition(b"\r\n")
            method, target, _ = line.split(b" ")
            fields = [(b":method", method, False), self._scheme, (b":path", target, False)]
            self._message, self._translated = message, (fields + _fields(headers), body)
            self.has_body = method != b"HEAD"
        self.begin(self._translated, waiter)

    def conclude(self, answer: Http2Answer) -> None:
        if self._notes_cookies and b"set-cookie" in self.named:
            answer.notable = True
        if not self._reuse:
            self.release()


@lru_cache(maxsize=256)
def _fields(lines: bytes) -> list[Field]:
    """`Host` is the first line, and so `:authority` comes before the ordinary headers."""
    return list(filter(None, map(_field, lines.split(b"\r\n"))))


@lru_cache(maxsize=4096)
def _field(line: bytes) -> Field | None:
    name, _, value = line.partition(b": ")
    return field_of(name, value)
