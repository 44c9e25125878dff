"""Requests that await an answer: each slot has one connection, and one request on it at a time.

This is the hot path. A request costs no task, future, timer or dictionary.
"""

import asyncio
import errno
import math
import os
import resource
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from time import perf_counter
from typing import Any

import numpy as np

from signallab.errors import LabError, problem
from signallab.tasks import Tasks
from workers.load.driver import Connection, Driver
from workers.load.pacer import Pacer
from workers.load.queue import MAX_WAIT_S
from workers.load.recorder import SAMPLE, TIMEOUT, Recorder

#: For connecting before the start. Slots that have no connection by then connect when used.
CONNECTING_S = 3
_SWEEP_S = 0.02
#: Descriptors left for what is not a connection.
_SPARE = 8
_OUT_OF_DESCRIPTORS = (errno.EMFILE, errno.ENFILE, errno.ENOBUFS)
_OUT_OF_PORTS = (errno.EADDRNOTAVAIL, errno.EADDRINUSE)

_pack = SAMPLE.pack


class Slot:
    __slots__ = ("__weakref__", "_connecting", "_pool", "began", "connection", "due", "message")

    def __init__(self, pool: "Pool") -> None:
        self._pool = pool
        self._connecting: asyncio.Task[None] | None = None
        self.connection: Connection | None = None
        #: When its request was sent, or 0 while it has none.
        self.began = 0.0
        self.due = 0.0
        self.message = b""

    def finish(self, outcome: int) -> None:
        now = perf_counter()
        self._pool.samples.extend(_pack(self.due, self.began, now, outcome))
        self.take_next(now)

    def take_next(self, now: float) -> None:
        """Send the next request if it is due, or else stand by."""
        pool = self._pool
        if queue := pool.queue:
            due = queue.dues[queue.at]
            if due < now - MAX_WAIT_S:
                due = queue.catch_up(now)
            if due > now:
                return self.stand_by()
            counter = queue.first + queue.at * queue.stride
            queue.at += 1
        elif now < pool.end:
            due, counter = now, pool.counter
            pool.counter += pool.stride
        else:
            return self.stand_by()
        if (message := pool.fixed) is None:
            try:
                message = pool.driver.message(counter)
            except LabError as error:
                self.stand_by()
                return pool.fail(error)
            now = perf_counter()
        self.due, self.began, self.message = due, now, message
        if connection := self.connection:
            connection.write(message)
        else:
            self.send_on_new_connection()
        return None

    def stand_by(self) -> None:
        self.began = 0.0
        self._pool.idle.append(self)

    def send_on_new_connection(self) -> None:
        self._connecting = self._pool.tasks.start("connect", self._connect_and_send())

    async def connect(self) -> Connection:
        connection = await self._pool.driver.connect()
        if not connection.is_open:
            raise ConnectionResetError
        self.connection, connection.slot = connection, self
        return connection

    def disconnect(self, *, politely: bool = False) -> None:
        if connecting := self._connecting:
            self._connecting = None
            connecting.cancel()
        if connection := self.connection:
            self.connection = connection.slot = None
            connection.leave() if politely else connection.close()

    async def _connect_and_send(self) -> None:
        try:
            connection = await self.connect()
        except (OSError, LabError) as error:
            self._connecting = None
            if not self._pool.is_exhaustion(error):
                return self.finish(self._pool.driver.failure(error))
            if self._pool.queue:  # It never left this machine, so the target did not fail it.
                self._pool.recorder.miss(np.array([self.due]))
            return self.stand_by()
        self._connecting = None
        connection.write(self.message)
        return None


class Pool(Pacer):
    def __init__(
        self, driver: Driver[Any], recorder: Recorder, fail: Callable[[LabError], None]
    ) -> None:
        super().__init__(recorder, fail)
        assert driver.timeout_s
        self.driver = driver
        self.fixed = driver.fixed
        self.samples = recorder.samples
        self.tasks = Tasks()
        self.idle: deque[Slot] = deque()
        self._slots: list[Slot] = []
        self._timeout_s = driver.timeout_s
        self._next_sweep = 0.0

    async def open(self, connections: int) -> None:
        """Connect before the start, so that handshakes delay no request."""
        self._slots = [Slot(self) for _ in range(affordable(connections, self.recorder))]
        self.idle.extend(self._slots)
        waiting = deque(self._slots)

        async def connect_some() -> None:
            try:
                while waiting:
                    await waiting.popleft().connect()
            except (OSError, LabError):
                waiting.clear()  # The requests will meet the same, and be counted.

        with suppress(TimeoutError):
            async with asyncio.timeout(min(CONNECTING_S, self._timeout_s)), Tasks() as tasks:
                # Few at a time: a small server's backlog holds five.
                for _ in range(min(4 + connections // 64, 64)):
                    tasks.start("connect", connect_some())
                await tasks.finish()

    def tick(self, now: float) -> float:
        if now >= self._next_sweep:
            self._sweep(now)
        idle = self.idle
        for _ in range(len(idle)):
            if self.next_due(now) > now:
                break
            idle.popleft().take_next(now)
            now = perf_counter()
        due = self.next_due(now)
        if due == math.inf:
            return due if len(idle) == len(self._slots) else now + 0.001
        if not self.queue:
            return now + 0.005
        self.starved |= due <= now and not idle
        return min(max(due, now + 0.001), self._next_sweep)

    def close(self) -> None:
        for slot in self._slots:
            slot.disconnect(politely=not slot.began)

    def is_exhaustion(self, error: BaseException) -> bool:
        return note_exhaustion(error, self.recorder, (each.connection for each in self._slots))

    def _sweep(self, now: float) -> None:
        self._next_sweep = now + min(_SWEEP_S, self._timeout_s / 4)
        expired = now - self._timeout_s
        for slot in [each for each in self._slots if 0 < each.began < expired]:
            slot.disconnect()  # Its late answer must never count for the next request.
            slot.finish(TIMEOUT)


def affordable(connections: int, recorder: Recorder) -> int:
    """As many of these as the descriptor limit allows, once it is raised as far as it goes."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    used = len(os.listdir("/dev/fd")) + _SPARE  # noqa: PTH208
    if soft != resource.RLIM_INFINITY and soft < used + connections:
        wanted = used + connections
        with suppress(ValueError, OSError):
            raised = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (raised, hard))
            soft = raised
        if soft < wanted:
            connections = max(soft - used, 1)
            _out_of_descriptors(recorder, connections)
    return connections


def note_exhaustion(
    error: BaseException, recorder: Recorder, connections: Iterable[Connection | None]
) -> bool:
    """Whether this machine lacked the means to connect. If so, the load will say so."""
    number = getattr(error.__cause__ or error, "errno", None)
    if number in _OUT_OF_DESCRIPTORS:
        _out_of_descriptors(recorder, sum(map(bool, connections)))
    elif number in _OUT_OF_PORTS:
        recorder.tally.counts["exhausted"] += 1
        recorder.warn(problem("load.out_of_ports"))
    return number in _OUT_OF_DESCRIPTORS + _OUT_OF_PORTS


def _out_of_descriptors(recorder: Recorder, connections: int) -> None:
    recorder.tally.counts["exhausted"] += 1
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    recorder.warn(problem("load.out_of_descriptors", connections=connections, limit=limit))
