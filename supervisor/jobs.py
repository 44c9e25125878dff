"""One job: its worker's life from the fork to the exit, and how it ended."""

import asyncio
import math
import signal
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, Generic, TypeVar

from msgspec.structs import asdict

from signallab.command_types import Command, Job, JobStart
from signallab.commands.jobs import Dismiss, EndedJob, EndState, LastState, Ready, Stop
from signallab.errors import LabError
from signallab.masking import RunMasker
from signallab.network.fence import Onward
from signallab.problems import Problem, problem, unexpected
from signallab.results.events import Event
from signallab.runtime.clock import now_ms
from signallab.runtime.tasks import Tasks
from signallab.text import how_it_ended
from signallab.wire import sockets
from signallab.wire.link import Emit, Link
from supervisor.processes import Process

#: How long a worker has after the request to stop, and then after SIGTERM.
STOP_GRACE_S = 1.0
TERM_GRACE_S = 0.3
#: The kinds of job that a teardown may send to, or through.
_SERVERS = ("emulator", "netsim")

R = TypeVar("R")


class RunningJob(Generic[R]):
    """A job and its worker. `ended` is set once its process and all its children are gone."""

    def __init__(
        self,
        info: Job,
        process: Process,
        link: Link,
        parent: "RunningJob[Any] | None",
        masker: RunMasker | None,
    ) -> None:
        self.info = info
        self.process = process
        self.link = link
        self.parent = parent
        #: Hides the credentials of the run that this job is, or belongs to.
        self.masker = masker
        #: For a relay or an emulator, the servers that it passes traffic on to.
        self.onward: list[Onward] = []
        #: For an emulator, the parameters that it has been given.
        self.params: dict[str, str] = {}
        self.children: set[RunningJob[Any]] = set()
        self._forked = asyncio.Event()
        self.connected = asyncio.Event()
        self.ended = asyncio.Event()
        self.missed_heartbeats = 0
        self.state: EndState = "finished"
        self.problems: list[Problem] = []
        self.reply: R | None = None
        self.last_state: bytes | None = None
        self._settled = asyncio.Event()
        self.is_ready = False
        self.has_task = False
        #: How much longer than other jobs it may take to stop.
        self.teardown_s = 0.0
        self._stopping = False
        self._tasks = Tasks()

    @property
    def id(self) -> int:
        return self.info.id

    @property
    def error(self) -> Problem | None:
        """The first reason why it failed, if it did."""
        return self.problems[0] if self.problems else None

    @property
    def is_ending(self) -> bool:
        """Whether it has been told to stop, has replied, or has exited."""
        return self._stopping or self.process.has_exited

    async def ready(self, *, stop_if_cancelled: bool = True) -> Job:
        """Wait until its ports are open, or raise what ended it first."""
        await (self._or_stop(self._settled) if stop_if_cancelled else self._settled.wait())
        if not self.is_ready:
            raise LabError(self.problems or [problem("job.stopped", job_id=self.id)])
        return self.info

    async def result(self) -> R | None:
        """Wait for its end, and give its reply or raise its error. Cancelling stops it."""
        await self._or_stop(self.ended)
        if self.problems:
            raise LabError(self.problems)
        return self.reply

    def stop(self, reason: Problem | None = None) -> None:
        """Ask it to stop, and kill it if it does not. With a reason, it ends as failed."""
        if self.is_ending:
            return
        self._stopping = True
        self._record("failed" if reason else "stopped", [reason] if reason else [])
        self._tasks.start("stop", self._tell(Stop()))

    def check_pulse(self, every_s: float) -> None:
        """Count a heartbeat as missed, and kill a worker that has missed too many."""
        if not self.process.pid or self.is_ending:
            return
        self.missed_heartbeats += 1
        if self.missed_heartbeats > sockets.MAX_MISSED_HEARTBEATS:
            seconds = math.ceil(sockets.MAX_MISSED_HEARTBEATS * every_s)
            hung = problem(
                "worker.unresponsive", job_id=self.id, kind=self.info.kind, seconds=seconds
            )
            self._record("crashed", [hung])
            self.process.signal(signal.SIGKILL)

    async def live(self, task: Command[R], on_event: Emit | None) -> None:
        """Fork the worker, hand over the task, and wait until it and its children have ended."""
        self.teardown_s = task.teardown_s
        async with self._tasks:
            try:
                await self.process.fork()
            except LabError as error:
                self._record("failed", error.problems)
            else:
                self.info.pid = self.process.pid
                self._forked.set()
                self._tasks.start("task", self._work(task, on_event))
                await self.process.wait()
                if not self._stopping:
                    self._record("crashed", [self._crash()])
            gone = self.error or problem("job.stopped", job_id=self.id)
            self.link.close(gone)
        await stop_together(self.children)

    def end(self) -> EndedJob:
        """Wake those who wait for it, and return its entry among the ended jobs."""
        self._settled.set()
        self.ended.set()
        return EndedJob(
            **asdict(self.info),
            state=self.state,
            ended_ms=now_ms(),
            exit=self.process.status,
            error=self.error,
        )

    async def _work(self, task: Command[R], on_event: Emit | None) -> None:
        def take(event: Event) -> None:
            if isinstance(event, Ready):
                self.info.params = event.params
                self.is_ready = True
                self._settled.set()
            if isinstance(event, LastState):
                self.last_state = event.msgpack
            elif on_event:
                on_event(event)

        await self.connected.wait()
        if self._stopping:  # It was stopped before it began, so it must send nothing.
            return
        self.has_task = True
        try:
            if isinstance(task, JobStart):  # The caller got its reply when the job was ready.
                await self.link.exchange(task, take)
            else:
                self.reply = await self.link.call(task, take)
        except LabError as error:
            self._record("failed", [each.at(job_id=self.id) for each in error.problems])
        except Exception as error:  # Such as an event that cannot be read. The job would hang.
            self._record("failed", [unexpected(error)])
        self._stopping = True
        # A worker stays until told to go, so that its exit can never overtake its reply.
        self._tasks.start("dismiss", self._tell(Dismiss()))

    async def _tell(self, request: Stop | Dismiss) -> None:
        await self._forked.wait()
        if not self.has_task:
            self.process.signal(signal.SIGKILL)
            return
        teardown_s = self.teardown_s if isinstance(request, Stop) else 0
        self._tasks.start("insist", self._insist(STOP_GRACE_S + teardown_s))
        with suppress(LabError):
            await self.link.call(request)

    async def _insist(self, after_s: float) -> None:
        await asyncio.sleep(after_s)
        self.process.signal(signal.SIGTERM)
        await asyncio.sleep(TERM_GRACE_S)
        self.process.signal(signal.SIGKILL)

    async def _or_stop(self, event: asyncio.Event) -> None:
        try:
            await event.wait()
        except asyncio.CancelledError:
            self.stop()
            raise

    def _record(self, state: EndState, problems: list[Problem]) -> None:
        """Note how the job ended, unless an earlier reason is already known."""
        if self.state == "finished":
            self.state = state
            self.problems = self.masker.mask(problems) if self.masker else problems

    def _crash(self) -> Problem:
        status = self.process.status
        how = "exit ?" if status is None else how_it_ended(status)
        last = next((line for line in reversed(self.process.output) if line.strip()), None)
        return problem(
            "worker.crashed", job_id=self.id, kind=self.info.kind, exit=status, how=how, detail=last
        )


async def stop_together(given: Iterable[RunningJob[Any]]) -> None:
    """Stop these jobs and wait for them. Emulators and relays stop after any journey's teardown."""
    jobs = list(given)
    if tearing_down := [job for job in jobs if job.teardown_s]:
        for job in jobs:
            if job.info.kind not in _SERVERS:
                job.stop()
        for job in tearing_down:
            await job.ended.wait()
    for job in jobs:
        job.stop()
    for job in jobs:
        await job.ended.wait()
