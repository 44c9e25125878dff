"""What came back for a request."""

from collections.abc import Iterator
from typing import Any

from signallab.errors import LabError
from signallab.problems import Problem
from signallab.runtime import octets
from signallab.text import cut
from workers.engine.outcomes import DENIED, outcome
from workers.network.routes import cause_of, transport_error

#: Checks see this much of a body, counted after decompression.
MAX_BODY = 32 * 2**20
#: Shorter pieces of a body are joined at once, since many tiny ones would waste memory.
_LONG_PIECE = 2048

RawHeaders = list[tuple[bytes, bytes]]


class BodySink:
    """Takes a body as it arrives, and keeps its first `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        #: How many bytes it has been given, kept or not.
        self.size = 0
        #: What has been kept: some long pieces, if there are any, and the latest.
        self._earlier: list[bytes] | None = None
        self._latest = b""

    def feed(self, data: bytes) -> None:
        """A hot path."""
        if self.size < self.limit:
            if len(self._latest) >= _LONG_PIECE:
                self._earlier = self._earlier or []
                self._earlier.append(self._latest)
                self._latest = b""
            self._latest += octets.part(data, 0, self.limit - self.size)
        self.size += len(data)

    def close(self, answer: "Answer") -> None:
        """The body has ended, or we have cut it off. Put what was kept into its answer."""
        if self._earlier is not None:
            self._latest, self._earlier = octets.joined([*self._earlier, self._latest]), None
        answer.body = self._latest

    def drop(self, failure: "Answer") -> None:
        """The rest will not come, and the request ends with this failure."""


class Answer:
    """What a channel gives back for a request. One is made for each, so it is kept cheap."""

    def __init__(self, outcome: int, body: bytes = b"", error: Problem | None = None) -> None:
        self.init(outcome, body, error)

    def init(self, outcome: int, body: bytes, error: Problem | None) -> None:
        """A hot path calls `__new__` and then this, which when compiled is twice as fast."""
        self.outcome = outcome
        #: The message, or the beginning of the body.
        self.body = body
        #: The whole body's length, as it came.
        self.size = len(body)
        #: What went wrong, where the outcome's name does not say enough.
        self.error = error
        #: What takes the body, if the protocol has bodies.
        self.sink: BodySink | None = None
        #: By `clock`, when its latency began, and when its first and its last byte came. If the
        #: channel leaves `began` or `ended` at 0, the operation that awaits it fills that in.
        self.began = self.first_at = self.ended = 0.0
        #: The body as parsed markup, while one extract after another reads it.
        self.trees: dict[object, Any] | None = None
        self.init_more()

    def init_more(self) -> None:
        """A subclass sets its own attributes here, which is far cheaper than in `__init__`."""

    @property
    def latency_ms(self) -> float:
        return round((self.ended - self.began) * 1000, 3)

    def status(self) -> int:
        """The HTTP status that checks see."""
        return self.outcome

    def headers(self) -> RawHeaders:
        return []

    def header_values(self, name: bytes) -> list[bytes]:
        """Every value of the header with this lower-case name."""
        return [value for key, value in self.headers() if key.lower() == name]

    def content(self) -> bytes:
        """The body that checks see: decompressed, up to `MAX_BODY`, and meant to be UTF-8."""
        return self.body

    def beginning(self, size: int) -> bytes:
        """The first bytes of `content`, without decompressing the rest."""
        return self.content()[:size]

    def events(self) -> Iterator[bytes]:
        """The data of each event, if the body is a stream of them."""
        return iter(())

    def url(self) -> str:
        """Where the request ended, after its redirects."""
        raise LabError("graph.needs_http")

    def let_go(self, size: int) -> None:
        """No check will read it again, so keep only this much of the body, for samples."""
        if len(self.body) > size:
            self.body, self.sink = self.body[:size], None

    def text(self) -> str:
        """`content` as text, in which bytes that are not UTF-8 have become U+FFFD."""
        return self.content().decode(errors="replace")

    def is_truncated(self) -> bool:
        """Whether `content` lacks the body's end."""
        return len(self.body) < self.size


def whole_body(response: Answer) -> bytes:
    """Its `content`, or a LabError if the end of that was cut off. A hot path."""
    if response.is_truncated():
        raise LabError("extract.body_cut", max_mib=MAX_BODY >> 20)
    return response.content()


def excerpt(response: Answer) -> str | None:
    """The beginning of the body, for an error's detail."""
    return cut(response.beginning(1000).decode(errors="replace")) or None


def failure_of(error: Exception, target: object) -> Answer:
    """The answer that stands for an error in connecting or sending."""
    known = error if isinstance(error, LabError) else transport_error(error, target)
    is_denied = known.code in ("target.not_allowed", "target.leads_outside")
    return Answer(DENIED if is_denied else outcome(cause_of(error)), error=known.problem)
