"""How a request ended: its outcome as a small number, and what came back."""

from msgspec import Struct

from signallab.errors import LabError
from signallab.problems import Problem
from workers.protocols.network import cause_of, transport_error

#: An outcome is an HTTP status, or a number below the lowest one that `outcome` has given a name.
OUTCOME_LIMIT = 1000
_FIRST_STATUS = 100
_names = [""]
_answers = set(range(_FIRST_STATUS, OUTCOME_LIMIT))

RawHeaders = list[tuple[bytes, bytes]]


def outcome(name: str, *, is_answer: bool = False) -> int:
    """The number for an outcome with this name, which `statuses` then shows."""
    if name not in _names:
        _names.append(name)
        assert len(_names) <= _FIRST_STATUS
    number = _names.index(name)
    if is_answer:
        _answers.add(number)
    return number


def name_of(number: int) -> str:
    """An outcome as `statuses` shows it."""
    return str(number) if number >= _FIRST_STATUS else _names[number]


def is_answer(number: int) -> bool:
    """Whether the target itself ended the request in this way."""
    return number in _answers


OK, UNEXPECTED = outcome("ok", is_answer=True), outcome("unexpected", is_answer=True)
#: A message that awaits no answer has left.
SENT = outcome("sent")
TIMEOUT, RESET, DENIED, FAILED = map(outcome, ("timeout", "reset", "denied", "failed"))
#: The connection had gone stale before the request reached it. It may have been done or not.
STALE = outcome("stale")
#: The target says that it did nothing with the request, which is therefore sent again.
UNPROCESSED = outcome("unprocessed")
#: This machine had no descriptor or port for it, so it never left.
NOT_SENT = outcome("not_sent")


class BodySink:
    """Takes a body that arrives in pieces, and keeps its beginning."""

    def __init__(self, limit: int) -> None:
        self.kept = b""
        self._limit = limit

    def feed(self, data: bytes) -> None:
        if len(self.kept) < self._limit:
            self.kept += data[: self._limit - len(self.kept)]


class Answer(Struct, gc=False):
    """What a channel gives back for a request. One is made for each, so it is kept cheap."""

    outcome: int
    #: The message, or the beginning of the body, as it came.
    body: bytes = b""
    #: The whole body's length.
    size: int = 0
    #: Whether the driver must see it even though its outcome is ok, as when it sets a cookie.
    notable: bool = False
    #: When its first byte came, by `perf_counter`, if that was before its last.
    first_at: float = 0
    #: What took the body, if that came in pieces.
    sink: BodySink | None = None
    #: What went wrong, where the outcome's name does not say enough.
    error: Problem | None = None
    #: When its latency began and ended, if not with the step's own wait. It must be `notable`.
    span: tuple[float, float] | None = None

    def headers(self) -> RawHeaders:
        return []


def failure_of(error: Exception, target: object) -> Answer:
    """The answer that stands for an error in connecting or sending."""
    known = error if isinstance(error, LabError) else transport_error(error, target)
    if known.code == "target.not_allowed":
        return Answer(DENIED, error=known.problem)
    return Answer(outcome(cause_of(error)), error=known.problem)
