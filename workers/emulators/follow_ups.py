"""A rule's `then`: the messages and webhooks that follow its reply."""

import asyncio
from collections.abc import Callable
from pkgutil import resolve_name
from time import perf_counter
from typing import Any

from signallab.documents.emulators.base import Callback
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.results.services import Outcome
from signallab.runtime.clock import ms_since
from signallab.runtime.tasks import Tasks
from workers.alarm import LOOP_TIMER_S, sleep_until
from workers.emulators.context import Planned
from workers.emulators.exchanges import Ledger, RawExchange, line
from workers.emulators.outages import Outages
from workers.runtime import JobContext

#: The limits on exchanges with an unfinished `then`, and on the bytes that those will send.
MAX_FOLLOWED = 10_000
MAX_FOLLOWED_BYTES = 64 * 2**20
MAX_CALLS_AT_ONCE = 128


class FollowUps:
    """Carries out rules' `then`, and notes each outcome in its exchange.

    `speak` sends a message of the emulator's protocol, and `line_of` describes one.
    """

    def __init__(
        self,
        job: JobContext,
        ledger: Ledger,
        outages: Outages,
        speak: Callable[[Any, RawExchange], bool],
        line_of: Callable[[Any], str],
    ) -> None:
        self._job, self._ledger, self._outages = job, ledger, outages
        self._speak, self._line_of = speak, line_of
        self._followed = self._bytes = 0
        self._calls = asyncio.Semaphore(MAX_CALLS_AT_ONCE)
        # Looked up by name: the protocols import this package, so it cannot import them.
        self._status_of = resolve_name("workers.protocols.http.emulator.webhooks:status_of")

    def follow(self, exchange: RawExchange, planned: list[Planned]) -> None:
        """Begin an exchange's `then`, or fail it if too many are already waiting."""
        outcomes = exchange.then = [
            Outcome(self._line(each.action), pending=True) for each in planned
        ]
        size = sum(_size(each.action) for each in planned)
        if self._followed == MAX_FOLLOWED or self._bytes + size > MAX_FOLLOWED_BYTES:
            for outcome in outcomes:
                self._end(outcome, problem("emulator.too_many_delayed", max=self._followed))
            return
        self._followed += 1
        self._bytes += size
        self._job.tasks.start("then", self._carry_out(exchange, planned, size))

    async def _carry_out(self, exchange: RawExchange, planned: list[Planned], size: int) -> None:
        try:
            # This task starts after the rule has answered, so `seconds` has the reply's delay.
            await sleep_until(exchange.at + exchange.seconds)
            while exchange.pending:  # A stream's end is unknown, so poll, less often as it goes on.
                await asyncio.sleep(
                    min(max((perf_counter() - exchange.at) / 50, LOOP_TIMER_S), 0.1)
                )
            replied = perf_counter()
            async with Tasks() as calls:
                for (after_s, action), outcome in zip(planned, exchange.then or (), strict=True):
                    await sleep_until(replied + after_s)
                    if self._outages.fault:
                        self._end(outcome, problem("emulator.down"))
                    elif isinstance(action, Callback):
                        calls.start("callback", self._call(action, outcome))
                    else:
                        self._send(action, exchange, outcome)
                await calls.finish()
        finally:
            self._followed -= 1
            self._bytes -= size

    def _send(self, message: Any, exchange: RawExchange, outcome: Outcome) -> None:
        try:
            is_sent = self._speak(message, exchange)
        except LabError as error:
            self._end(outcome, error.problem)
        else:
            self._end(outcome, None if is_sent else problem("emulator.client_gone"))

    async def _call(self, call: Callback, outcome: Outcome) -> None:
        async with self._calls:
            began = perf_counter()
            try:
                outcome.status = status = await self._status_of(call, self._job.options)
                error = (
                    problem("emulator.callback_refused", status=status) if status >= 400 else None
                )
            except LabError as failure:
                error = failure.problem
            outcome.ms = ms_since(began)
        self._end(outcome, error)

    def _end(self, outcome: Outcome, error: Problem | None) -> None:
        outcome.pending, outcome.error = False, error
        if error:
            self._ledger.then_failed += 1
        else:
            self._ledger.then_done += 1

    def _line(self, action: Any) -> str:
        if isinstance(action, Callback):
            return line(f"{action.method} {action.url}")
        return self._line_of(action)


def _size(action: Any) -> int:
    if isinstance(action, Callback):
        return len(action.url) + len(action.body or "")
    return len(action) if isinstance(action, bytes) else len(getattr(action, "payload", b""))
