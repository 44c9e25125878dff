"""A load whose messages await no answer. They go out in batches, and need no users."""

import math
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np

from workers.engine.answers import Answer
from workers.engine.context import ShardContext
from workers.engine.driver import Batcher, Driver
from workers.engine.outcomes import SENT
from workers.engine.user import Outgoing, User
from workers.load.recorder import Recorder
from workers.load.sender import TURN_S, Sender

_BATCH = 128
#: How long to wait for a receiver that is not reading.
_FULL_S = 0.001


class BatchSender(Sender):
    """Builds the messages that are due, and gives them to the protocol's batcher."""

    def __init__(
        self, context: ShardContext, recorder: Recorder, driver: Driver, batcher: Batcher
    ) -> None:
        super().__init__(context, recorder, [driver])
        self._driver = driver
        self._batcher = batcher
        self._series = recorder.series(driver.node.id, is_timed=False)
        self._user = User(1, context.scope())

    async def open(self) -> None:
        load = self.context.plan.load
        slots = load.slots if load.concurrency != "auto" else 32
        if not load.profile.is_closed:
            slots = min(slots, load.profile.planned)
        await self._batcher.open(max(self.context.share_of(slots), 1))

    def tick(self, now: float) -> float:
        """A hot path."""
        pacer, turn_ends = self.pacer, now + TURN_S
        due = pacer.next_due(now)
        while due <= now < turn_ends:
            if not self._batcher.has_room():
                self.starved = True
                return now + _FULL_S
            dues, counters = pacer.take_many(now, _BATCH)
            self._send(dues, counters, now)
            now = perf_counter()
            due = pacer.next_due(now)
        if due == math.inf and not pacer.queue:
            pacer.stop(now)
        return due

    async def drain(self) -> None:
        await self._batcher.drain()

    def close(self) -> None:
        self._batcher.close()

    def _send(self, dues: list[float], counters: range, now: float) -> None:
        fixed = self._driver.fixed
        if fixed:
            messages = [fixed.message] * len(dues)
        else:
            messages = _built(self._driver, self._user, dues, counters, self.recorder.start)
        outcomes = self._batcher.send(messages)
        samples = np.zeros((len(dues), 6))
        samples[:, 0], samples[:, 1], samples[:, 3], samples[:, 4] = dues, now, now, SENT
        if outcomes.count(SENT) < len(outcomes):
            samples[:, 4] = [each if each == SENT else -each for each in outcomes]
            self._note_failures(messages, outcomes, now)
        self._series.samples += samples.tobytes()

    def _note_failures(self, messages: Sequence[Any], outcomes: list[int], now: float) -> None:
        driver, at_s = self._driver, now - self.recorder.start
        assert driver.endpoint
        for message, outcome in zip(messages, outcomes, strict=True):
            if outcome != SENT:
                request = Outgoing(driver.endpoint, message)
                self.recorder.evidence.failed(
                    driver.node.id, at_s, driver, request, Answer(outcome)
                )


def _built(
    driver: Driver, user: User, dues: list[float], counters: range, start: float
) -> list[Any]:
    """A hot path."""
    scope, counter, stride, messages = user.scope, counters.start, counters.step, []
    for due in dues:
        scope.begin(counter)
        scope.due_s, counter = due - start, counter + stride
        messages.append(driver.build_message(user))
    return messages
