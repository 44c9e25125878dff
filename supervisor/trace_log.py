"""The requests that a run with `trace` has made, kept within a limit."""

from collections import deque

from signallab.problems import Problem, problem
from signallab.results.traces import TracedRequest

#: Of more requests, half as many are kept from the beginning and from the end.
MAX_TRACED = 200


class TraceLog:
    """It holds them unmasked. Only a later step may show that an answer's value is a credential."""

    def __init__(self) -> None:
        self._first: list[TracedRequest] = []
        self._latest: deque[TracedRequest] = deque(maxlen=MAX_TRACED // 2)
        self._count = 0

    def add(self, traced: TracedRequest) -> None:
        self._count += 1
        (self._first if self._count <= MAX_TRACED // 2 else self._latest).append(traced)

    def requests(self) -> list[TracedRequest]:
        return [*self._first, *self._latest]

    def warnings(self) -> list[Problem]:
        """One, if requests were left out."""
        omitted = self._count - MAX_TRACED
        return [problem("trace.cut", omitted=omitted, max=MAX_TRACED)] if omitted > 0 else []
