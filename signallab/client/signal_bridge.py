"""How a front starts and asks the messenger's worker."""

import asyncio
from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Any, NamedTuple, TypeVar

from signallab.client import Client
from signallab.command_types import JobQuery
from signallab.commands.jobs import JobStop
from signallab.commands.messenger import (
    MessengerCall,
    MessengerRead,
    MessengerStart,
    MessengerWatch,
)
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.runtime.tasks import Tasks
from signallab.settings import MessengerSettings
from signallab.wire.link import Emit

R = TypeVar("R")

_DEATHS = ("worker.crashed", "worker.unresponsive", "engine.lost")


class MessageBatch(NamedTuple):
    """What one `receive` gives: the messages, and how many were lost before them."""

    messages: list[Any]
    dropped: int
    #: How many are still in the inbox.
    more: int
    warnings: list[Problem]


class Bridge:
    """Starts the worker at first use, and again if it has ended."""

    def __init__(self, client: Client, settings: MessengerSettings) -> None:
        self._client = client
        self._settings = settings
        self._job_id: int | None = None
        self._taken = 0
        self._is_loss_untold = False
        self._put_back: deque[MessageBatch] = deque()
        self._starting: asyncio.Task[Any] | None = None
        self._tasks = Tasks()

    async def start(self) -> int:
        """The worker's job id. Callers share one start, which outlives a cancelled caller."""
        while self._job_id is None:
            if self._starting is None or self._starting.done():
                self._starting = self._tasks.start("messenger", self._start())
            error = await asyncio.shield(self._starting)
            if error:
                raise error
        return self._job_id

    async def stop(self) -> None:
        """Stop the worker, if one runs. The next call starts another."""
        job_id, self._job_id = self._job_id, None
        if job_id is not None:
            await self._client.call(JobStop(job_id))

    async def call(self, method: str, params: dict[str, Any]) -> Any:
        """Make one JSON-RPC call to signal-cli, and return its result."""
        return await self._ask(lambda job_id: MessengerCall(job_id, method, params))

    async def watch(self, on_message: Emit) -> None:
        """Call `on_message` whenever a message comes, until cancelled."""
        await self._ask(MessengerWatch, on_message)

    async def receive(self, wait_s: float, fitting: Callable[[list[Any]], int]) -> MessageBatch:
        """Take as many envelopes as `fitting` says. A cancelled call takes none."""
        if self._put_back:
            again = self._put_back.popleft()
            waiting = sum(len(each.messages) for each in self._put_back)
            return again._replace(more=max(again.more, waiting))
        deadline = monotonic() + wait_s

        def read(job_id: int) -> MessengerRead:
            # The awaited message may be one of those lost, so report a loss without waiting.
            left_s = 0 if self._is_loss_untold else max(deadline - monotonic(), 0)
            return MessengerRead(job_id, self._taken, left_s)

        while True:
            mail = await self._ask(read, is_repeatable=True)
            # A call beside this one may have taken some of them meanwhile.
            first = max(mail.first, self._taken)
            fresh = mail.envelopes[first - mail.first :]
            if fresh or not mail.envelopes:
                messages, dropped = fresh[: fitting(fresh)], first - self._taken
                self._taken = first + len(messages)
                warnings = [problem("messenger.inbox_lost")] if self._is_loss_untold else []
                warnings += [mail.trouble] if mail.trouble else []
                self._is_loss_untold = False
                return MessageBatch(messages, dropped, max(mail.total - self._taken, 0), warnings)

    async def put_back(self, delivery: MessageBatch) -> None:
        """Have the next `receive` give this again, because its caller never got it."""
        if delivery.messages or delivery.dropped or delivery.warnings:
            self._put_back.append(delivery)

    async def _start(self) -> LabError | None:
        try:
            job = await self._client.call(MessengerStart(self._settings))
        except LabError as error:
            return error
        self._job_id, self._taken = job.id, 0
        return None

    async def _ask(
        self,
        query: Callable[[int], JobQuery[R]],
        on_event: Emit | None = None,
        *,
        is_repeatable: bool = False,
    ) -> R:
        """Ask the worker, and start a new one if it is gone.

        A worker that crashed may have done the query, so then only a repeatable one is asked again.
        """
        job_id = await self.start()
        try:
            return await self._ask_once(query(job_id), on_event)
        except LabError as error:
            was_never_asked = error.code == JobQuery.not_running
            if not (was_never_asked or (is_repeatable and error.code == "messenger.crashed")):
                raise
        return await self._ask_once(query(await self.start()), on_event)

    async def _ask_once(self, query: JobQuery[R], on_event: Emit | None) -> R:
        try:
            return await self._client.call(query, on_event)
        except LabError as error:
            if error.code in (JobQuery.not_running, *_DEATHS) and self._job_id == query.job_id:
                self._job_id, self._is_loss_untold = None, True
            if error.code not in _DEATHS:
                raise
            # The engine's own words point to job_logs, which the messenger's server lacks.
            how = error.problem.params.get("how", error.code)
            raise LabError("messenger.crashed", detail=how) from error
