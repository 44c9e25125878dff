"""What came back for a request."""

from collections.abc import Iterator

from signallab.errors import LabError
from signallab.problems import Problem
from signallab.runtime import octets
from signallab.text import cut
from workers.engine.outcomes import DENIED, outcome
from workers.network.routes import cause_of, transport_error

#: Checks see this much of a body, counted after decompression.
MAX_BODY = 32 * 2**20

RawHeaders = list[tuple[bytes, bytes]]


class BodySink:
    """Takes a body as it arrives, and keeps its first `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        #: How many bytes it has been given, kept or not.
        self.size = 0
        self._first = b""
        self._more: bytearray | None = None

    def feed(self, data: bytes) -> None:
        """A hot path."""
        room = self.limit - self.size
        if not self.size:
            self._first = octets.part(data, 0, room)
        elif room > 0 and self._more is None:
            self._more = bytearray(data[:room])
        elif room > 0 and self._more is not None:
            self._more += data[:room]
        self.size += len(data)

    def close(self, answer: "Answer") -> None:
        """The body has ended, or we have cut it off. Put what was kept into its answer."""
        if self._more is not None:
            self._first, self._more = self._first + self._more, None
        answer.body = self._first

    def drop(self, failure: "Answer") -> None:
        """The rest will not come, and the request ends with this failure."""


class Answer:
    """What a channel gives back for a request. One is made for each, so it is kept cheap."""

    def __init__(self, outcome: int, body: bytes = b"", error: Problem | None = None) -> None:
        self.init(outcome, body, error)

    def init(self, outcome: int, body: bytes, error: Problem | None) -> None:
        """A hot path calls `__new__` and then this. Compiled, that costs half as much."""
        self.outcome = outcome
        #: The message, or the beginning of the body.
        self.body = body
        #: The whole body's length, as it came.
        self.size = len(body)
        #: What went wrong, where the outcome's name does not say enough.
        self.error = error
        #: What takes the body, if the protocol has bodies.
        self.sink: BodySink | None = None
        #: By `clock`, when its latency began, and when its first and its last byte came. Whichever
        #: a channel leaves at 0 is taken from the step's own wait.
        self.began = self.first_at = self.ended = 0.0
        self.init_more()

    def init_more(self) -> None:
        """For a subclass on a hot path. Compiled, this costs far less than its own `__init__`."""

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
        """This much of `content`, for which no more than that is decompressed."""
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
        """The same as text, in which bytes that are not UTF-8 have become U+FFFD."""
        return self.content().decode(errors="replace")

    def is_truncated(self) -> bool:
        """Whether `content` lacks the body's end."""
        return len(self.body) < self.size


def whole_body(response: Answer) -> bytes:
    """Its `content`, for a check that would be wrong about a part. A hot path."""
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
