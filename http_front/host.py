"""The lab host's engine: kept running, and owner of the work that clients ask for."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self, TypeVar

from http_front.events import Broadcast
from http_front.serving import log
from http_front.sharing import SharedRuns
from signallab.client import Client
from signallab.client.embedded import EmbeddedClient
from signallab.command_types import Command, Job
from signallab.commands.host import AppInfo, EventsWatch
from signallab.commands.jobs import JobsList, JobsStopAll, JobStarted
from signallab.errors import LabError
from signallab.problems import Problem, unexpected
from signallab.results.events import Event
from signallab.runtime.tasks import Tasks
from signallab.settings import EngineOptions
from signallab.wire.link import CALLER, Emit

R = TypeVar("R")
#: Takes each of the engine's events, and the reason whenever the engine is lost.
Listener = Callable[[Event | Problem], None]

#: Keeps a supervisor that dies as it starts from using a whole core.
RESTART_PAUSE_S = 0.5
#: How long stopped runs have to save their reports and answer their clients.
WIND_UP_S = 5


class Host(Client):
    """A client whose engine is started again as soon as it is lost."""

    def __init__(self, options: EngineOptions) -> None:
        self.options = options
        self.events = Broadcast()
        self.restarts = 0
        #: Calls run here and not in their request, so that they outlive a client that leaves.
        self.calls = Tasks()
        self.shared_runs = SharedRuns(self, self.calls)
        self._engine = EmbeddedClient(options)
        self._watch = Tasks()
        self._is_watching = asyncio.Event()
        self._listeners: list[Listener] = [self.shared_runs.take]
        self.is_stopping = False

    async def __aenter__(self) -> Self:
        self._watch.start("events", self._keep_engine())
        return self

    async def close(self) -> None:
        async with self._watch, self.calls:
            self.is_stopping = True
        await self._engine.close()

    async def call(self, command: Command[R], on_event: Emit | None = None) -> R:
        """Ask the engine, and log who started a job."""
        await self._is_watching.wait()  # No job may start on a supervisor whose events go unread.
        if self.is_stopping:
            raise LabError("engine.stopping")

        def log_start(job_id: int) -> None:
            log.info("Job %d started by %s (%s)", job_id, caller, command.command_name())

        def take(event: Event) -> None:
            if isinstance(event, JobStarted):
                log_start(event.job_id)
            if on_event:
                on_event(event)

        caller = CALLER.get()
        reply = await self._engine.call(command, take)
        if isinstance(reply, Job) and not command.read_only:
            log_start(reply.id)
        return reply

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        """Give a listener the engine's events for as long as the `with` block lasts."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def is_running(self, job_id: int) -> bool:
        """Whether the job runs. False also if the engine cannot be asked."""
        with suppress(LabError):
            return any(job.id == job_id for job in await self.call(JobsList()))
        return False

    async def answers_within(self, seconds: float) -> bool:
        """Whether the supervisor is alive and answers in time."""
        try:
            async with asyncio.timeout(seconds):
                await self.call(AppInfo())
        except (LabError, TimeoutError):
            return False
        return True

    async def wind_up(self) -> None:
        """Refuse new calls and stop the jobs, while their clients can still hear the results."""
        self.is_stopping = True
        with suppress(LabError, TimeoutError):
            async with asyncio.timeout(WIND_UP_S):
                await self._engine.call(JobsStopAll())
                await self.calls.finish()

    async def _keep_engine(self) -> None:
        """Watch the engine's events. Each new watch starts a supervisor if the last was lost."""
        while not self.is_stopping:
            self._is_watching.set()
            try:
                await self._engine.call(EventsWatch(), self._take)
            except Exception as error:  # Also a full /tmp, say, where its sockets go.
                self._is_watching.clear()
                reason = error.problem if isinstance(error, LabError) else unexpected(error)
                log.error("The supervisor is lost with its jobs, and starts again: %s", error)
                self.restarts += 1
                self.events.publish("server://restarted", {"error": reason})
                self._take(reason)
                await asyncio.sleep(RESTART_PAUSE_S)
        self._is_watching.set()

    def _take(self, news: Event | Problem) -> None:
        if isinstance(news, Event):
            self.events.take(news)
        for listener in self._listeners:
            listener(news)
