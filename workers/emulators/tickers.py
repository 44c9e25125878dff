"""A document's `every`: the messages that an emulator sends unasked, at a fixed period."""

import asyncio
import math
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

from signallab.documents.emulators.base import Periodic
from signallab.errors import LabError
from signallab.problems import Problem
from workers.alarm import sleep_until
from workers.emulators.context import EmulatorContext
from workers.emulators.outages import Outages
from workers.emulators.rule import Rule
from workers.emulators.rules import state_test

#: After a stall, `every` makes up for at most this much time.
MAX_CATCH_UP_S = 0.1


class Ticker(Rule):
    """One entry of `every`. A hit is a message that had somebody to go to."""

    def __init__(self, index: int, entry: Periodic, context: EmulatorContext) -> None:
        # A negative number, so that no rule shares its random stream.
        super().__init__(-1 - index, context)
        self.entry = entry
        self.error: Problem | None = None
        self._index = index
        self._render = context.renderer(entry.send)  # type: ignore[attr-defined]
        self._is_ready = state_test(entry.when, context)

    async def run(self, outages: Outages, speak: Callable[[Any, Periodic], bool]) -> None:
        """Send at every period, counting from the start so that lateness cannot add up."""
        period = self.entry.ms / 1000
        due = perf_counter()
        while True:
            due += period
            await sleep_until(due)
            behind = perf_counter() - due
            if behind > MAX_CATCH_UP_S:
                due += math.floor(behind / period) * period
            if not outages.fault and (self._is_ready is None or self._is_ready()):
                self._send(speak)
            await asyncio.sleep(0)  # Sending may take longer than the period.

    def _send(self, speak: Callable[[Any, Periodic], bool]) -> None:
        self.hits += 1
        is_sent = False
        try:
            is_sent = speak(self._render(self.scope({})), self.entry)
        except LabError as error:
            self.error = error.problem.at(field=("every", self._index, "send"))
        if not is_sent:
            self.hits -= 1


def tickers_of(entries: Sequence[Periodic], context: EmulatorContext) -> list[Ticker]:
    """A ticker for each entry of a document's `every`."""
    return [Ticker(index, entry, context) for index, entry in enumerate(entries)]
