"""What a socket has received, kept within limits until a wait takes it."""

import asyncio
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.protocols.osc import codec as osc
from signallab.runtime.tasks import Tasks
from signallab.templating.matching import Mode, payload_matcher
from signallab.text import as_text, cut
from workers.engine import payloads

MAX_MESSAGES = 1024
MAX_BYTES = 64 * 2**20


@dataclass(eq=False)
class Received:
    """One message in an inbox: its sender, its bytes and when it arrived."""

    peer: str
    data: bytes
    #: What the protocol adds to a wait's variable, such as `topic`.
    facts: dict[str, Any] = field(default_factory=dict)
    at: float = field(default_factory=time.perf_counter)
    #: The kernel's time of its arrival, where that is known.
    arrived: float = 0.0

    @cached_property
    def unread(self) -> list[osc.Message]:
        """Its OSC messages that no wait has taken."""
        return osc.decode(self.data) or []

    def summary(self) -> str:
        if self.unread:
            return summary(self.unread[0].plain())
        return summary(payloads.view(self.data, self.peer) | self.facts)


def summary(value: dict[str, Any]) -> str:
    """One short line for a message, from what a wait's variable holds of it."""
    if "address" in value:
        return cut(" ".join((value["address"], *map(as_text, value["args"]))))
    if "method" in value:
        return cut(f"{value['method']} {value['path']}")
    shown = value["text"] if "\ufffd" not in value["text"] else value["hex"]
    return cut(f"{value['topic']} {shown}" if "topic" in value else shown)


class Match(NamedTuple):
    """What a test returns for a message that it accepts: the value for the wait's variable."""

    value: dict[str, Any]
    #: Whether other messages of the same bundle remain for other waits.
    partial: bool = False


Test = Callable[[Received], Match | None]


def payload_test(mode: Mode, pattern: str) -> Test:
    """Make a test that accepts a message whose bytes match the pattern."""
    matches = payload_matcher(mode, pattern)

    def test(received: Received) -> Match | None:
        found = matches(received.data)
        if found is None:
            return None
        return Match(payloads.view(received.data, received.peer, found) | received.facts)

    return test


def message_test(mode: Mode, pattern: str) -> Test:
    """As for any payload, and the value also has `json`."""
    matches = payload_test(mode, pattern)

    def test(received: Received) -> Match | None:
        match = matches(received)
        return match and Match(match.value | {"json": payloads.json_of(match.value["text"])})

    return test


@dataclass(eq=False)
class PendingWait:
    """`outcome` gets the value of its match, or None if the inbox ends first."""

    test: Test
    since: float
    outcome: asyncio.Future[dict[str, Any] | None]
    matched: Received | None = None
    others: int = 0
    last_other: Received | None = None

    def consumes(self, received: Received) -> bool:
        if self.outcome.done() or received.at < self.since:
            return False
        match = self.test(received)
        if match is None:
            self.others += 1
            self.last_other = received
            return False
        self.matched = received
        self.outcome.set_result(match.value | {"ms": round((received.at - self.since) * 1000, 3)})
        return not match.partial


class Inbox:
    """When it is full the oldest message goes. A wait under way is offered every new one first."""

    def __init__(self, source: str, max_bytes: int = MAX_BYTES) -> None:
        self.source = source
        self._max_bytes = max_bytes
        self.dropped = 0
        #: Why nothing more will come.
        self.ended: Problem | None = None
        self._opened = time.perf_counter()
        self._kept: deque[Received] = deque()
        self._bytes = 0
        self._waits: list[PendingWait] = []

    def put(self, received: Received) -> None:
        if any(wait.consumes(received) for wait in self._waits):
            return
        self._kept.append(received)
        self._bytes += len(received.data)
        while len(self._kept) > MAX_MESSAGES or (
            self._bytes > self._max_bytes and len(self._kept) > 1
        ):
            self._bytes -= len(self._kept.popleft().data)
            self.dropped += 1

    def end(self, reason: Problem) -> None:
        """Nothing more will come: a wait that finds no match among the kept fails at once."""
        self.ended = reason
        for wait in self._waits:
            if not wait.outcome.done():
                wait.outcome.set_result(None)

    def begin(self, test: Test, since: float) -> PendingWait:
        """A wait for the first match that came after `since`, which its `ms` is counted from.

        It must be given to `finish`.
        """
        wait = PendingWait(
            test, max(since, self._opened), asyncio.get_running_loop().create_future()
        )
        received = next(filter(wait.consumes, self._kept), None)
        if received:
            self._kept.remove(received)
            self._bytes -= len(received.data)
        if self.ended and not wait.outcome.done():
            wait.outcome.set_result(None)
        self._waits.append(wait)
        return wait

    def finish(self, wait: PendingWait) -> None:
        self._waits.remove(wait)

    def failure(self, wait: PendingWait, timeout_ms: int) -> Problem:
        """Why a wait has found nothing."""
        counts: dict[str, Any] = {"count": wait.others, "dropped": self.dropped}
        counts["detail"] = wait.last_other and wait.last_other.summary()
        return self.ended or problem("wait.timeout", source=self.source, ms=timeout_ms, **counts)

    async def take(
        self, test: Test, since: float, timeout_ms: int, unless: asyncio.Event | None = None
    ) -> dict[str, Any]:
        """A whole wait. Raises `wait.timeout`, early if `unless` is set."""
        wait = self.begin(test, since)
        try:
            if not wait.outcome.done():
                async with Tasks() as tasks:
                    given_up = tasks.start("end", (unless or asyncio.Event()).wait())
                    ends: list[asyncio.Future[Any]] = [wait.outcome, given_up]
                    await asyncio.wait(
                        ends, timeout=timeout_ms / 1000, return_when=asyncio.FIRST_COMPLETED
                    )
        finally:
            self.finish(wait)
        if wait.outcome.done() and (value := wait.outcome.result()):
            return value
        raise LabError(self.failure(wait, timeout_ms))
