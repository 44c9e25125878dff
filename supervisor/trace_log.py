"""The requests that a run with `trace` has made, kept within a limit."""

from collections import deque

from msgspec.structs import replace

from signallab.problems import Problem, problem
from signallab.results.traces import TracedMessage, TracedRequest
from signallab.text import cut

#: If a run makes more requests, the first and the last half of this number are kept.
MAX_TRACED = 200
#: Masking is slow. Once the bodies have this many characters in all, the others are cut short.
MAX_LONG_BODIES, SHORT_BODY = 262_144, 1024


class TraceLog:
    """Holds requests unmasked, since only a later step may reveal a value to be a credential."""

    def __init__(self) -> None:
        self._first: list[TracedRequest] = []
        self._latest: deque[TracedRequest] = deque(maxlen=MAX_TRACED // 2)
        self._count = 0

    def add(self, traced: TracedRequest) -> None:
        self._count += 1
        (self._first if self._count <= MAX_TRACED // 2 else self._latest).append(traced)

    def requests(self) -> list[TracedRequest]:
        """The kept requests. The latest keep their long bodies, because a failure comes last."""
        kept, room = [], MAX_LONG_BODIES
        for each in reversed([*self._first, *self._latest]):
            room -= len(each.request.body) + len(each.answer.body if each.answer else "")
            if room < 0:
                answer = each.answer and _shortened(each.answer)
                each = replace(each, request=_shortened(each.request), answer=answer)
            kept.append(each)
        return kept[::-1]

    def warnings(self) -> list[Problem]:
        """One, if requests were left out."""
        omitted = self._count - MAX_TRACED
        return [problem("trace.cut", omitted=omitted, max=MAX_TRACED)] if omitted > 0 else []


def _shortened(message: TracedMessage) -> TracedMessage:
    return replace(message, body=cut(message.body, SHORT_BODY))
