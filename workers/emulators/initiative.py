"""What an emulator does of its own accord: a rule's `then`, and the document's `every`."""

import asyncio
import math
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

from signallab.documents import field_rules
from signallab.documents.emulators.base import Callback, Periodic
from signallab.documents.messages import Request
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.results.services import Outcome
from signallab.runtime.tasks import Tasks
from workers.emulators.content_types import type_of
from workers.emulators.exchanges import RawExchange, line
from workers.emulators.rules import Planned, Rule, Setting, state_test
from workers.protocols.http.client import exchange
from workers.protocols.http.connections import Connections

if TYPE_CHECKING:
    from workers.emulators.service import Service

#: uvloop's timers have steps of 1 ms, and a shorter one does not wait at all.
TIMER_STEP_S = 0.001
#: Exchanges whose `then` has not ended, and the size of what they will send.
MAX_FOLLOWED = 10_000
MAX_FOLLOWED_BYTES = 64 * 2**20
MAX_CALLS_AT_ONCE = 128
#: After a stall, `every` makes up for at most this much time.
MAX_CATCH_UP_S = 0.1


async def sleep_until(due: float) -> None:
    """Return once `perf_counter` reads `due`, and never before, as uvloop's timers may."""
    while (left := due - perf_counter()) > 0:
        await asyncio.sleep(max(left, TIMER_STEP_S))


class FollowUps:
    """Carries out rules' `then`, and notes each outcome in its exchange."""

    def __init__(self, service: "Service") -> None:
        self._service = service
        self._followed = self._bytes = 0
        self._calls = asyncio.Semaphore(MAX_CALLS_AT_ONCE)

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
        self._service.job.tasks.start("then", self._carry_out(exchange, planned, size))

    async def _carry_out(self, exchange: RawExchange, planned: list[Planned], size: int) -> None:
        try:
            # The task begins after the hit, so a delayed reply has been scheduled by now.
            await sleep_until(exchange.at + exchange.seconds)
            while exchange.pending:  # A stream's end has no due time, so look ever more rarely.
                await asyncio.sleep(
                    min(max((perf_counter() - exchange.at) / 50, TIMER_STEP_S), 0.1)
                )
            replied = perf_counter()
            async with Tasks() as calls:
                for (after_s, action), outcome in zip(planned, exchange.then or (), strict=True):
                    await sleep_until(replied + after_s)
                    if self._service.outages.fault:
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
            is_sent = self._service.speak(message, exchange)
        except LabError as error:
            self._end(outcome, error.problem)
        else:
            self._end(outcome, None if is_sent else problem("emulator.client_gone"))

    async def _call(self, call: Callback, outcome: Outcome) -> None:
        try:
            async with self._calls:
                # Nothing is kept from one call to the next, as clients may choose their URLs.
                connections = Connections(self._service.job.options)
                response = await exchange(_request(call), connections, None)
        except LabError as error:
            self._end(outcome, error.problem)
            return
        outcome.status, outcome.ms = response.status or None, response.latency_ms
        if response.status >= 400:
            self._end(outcome, problem("emulator.callback_refused", status=response.status))
        else:
            self._end(outcome, response.problem)

    def _end(self, outcome: Outcome, error: Problem | None) -> None:
        outcome.pending, outcome.error = False, error
        if error:
            self._service.ledger.then_failed += 1
        else:
            self._service.ledger.then_done += 1

    def _line(self, action: Any) -> str:
        if isinstance(action, Callback):
            return line(f"{action.method} {action.url}")
        return self._service.line_of(action)


def _size(action: Any) -> int:
    if isinstance(action, Callback):
        return len(action.url) + len(action.body or "")
    return len(action) if isinstance(action, bytes) else len(getattr(action, "payload", b""))


def _request(call: Callback) -> Request:
    """What a client sent may be in any field, so each is checked again."""
    field_rules.http_url(call.url, None)
    headers = list(call.headers)
    for name, value in headers:
        field_rules.header_name(name, None)
        field_rules.header_value(value, None)
    if call.body and not any(name.strip().lower() == "content-type" for name, _ in headers):
        headers.append(("Content-Type", type_of(call.body.encode())))
    return Request(
        method=call.method,
        url=call.url,
        headers=headers,
        body=call.body,
        timeout_ms=call.timeout_ms,
        tls=call.tls,
        reuse=False,
    )


class Ticker(Rule):
    """One entry of `every`. Its hits are the times at which somebody was there to send to."""

    def __init__(self, index: int, entry: Periodic, setting: Setting) -> None:
        # A negative number, so that no rule shares its random stream.
        super().__init__(-1 - index, setting)
        self.entry = entry
        self.error: Problem | None = None
        self._index = index
        self._render = setting.renderer(entry.send)  # type: ignore[attr-defined]
        self._is_ready = state_test(entry.when, setting)

    async def run(self, service: "Service") -> None:
        """Send at every period, counting from the start so that lateness cannot add up."""
        period = self.entry.ms / 1000
        due = perf_counter()
        while True:
            due += period
            await sleep_until(due)
            behind = perf_counter() - due
            if behind > MAX_CATCH_UP_S:
                due += math.floor(behind / period) * period
            if not service.outages.fault and (self._is_ready is None or self._is_ready()):
                self._send(service)
            await asyncio.sleep(0)  # Sending may take longer than the period.

    def _send(self, service: "Service") -> None:
        self.hits += 1
        is_sent = False
        try:
            is_sent = service.speak(self._render(self.scope({})), self.entry)
        except LabError as error:
            self.error = error.problem.at(field=("every", self._index, "send"))
        if not is_sent:
            self.hits -= 1


def tickers_of(entries: Sequence[Periodic], setting: Setting) -> list[Ticker]:
    """A ticker for each entry of a document's `every`."""
    return [Ticker(index, entry, setting) for index, entry in enumerate(entries)]
