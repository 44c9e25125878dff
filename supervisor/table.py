"""The job table: starts workers, routes their frames, and remembers how they ended."""

import asyncio
import itertools
import resource
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import msgspec

from signallab.command_types import Command, Job
from signallab.commands.jobs import Briefing, EndedJob, JobEnded
from signallab.commands.sends import ServeSends
from signallab.errors import LabError
from signallab.masking import RunMasker
from signallab.runtime.clock import now_ms
from signallab.runtime.tasks import Tasks
from signallab.settings import EngineOptions
from signallab.text import cut
from signallab.wire import sockets
from signallab.wire.link import CALLER, Emit, Link
from supervisor.forks import Forks
from supervisor.jobs import RunningJob, stop_together
from supervisor.processes import Process

MAX_ENDED = 100
#: The last states of ended jobs may take this much together. The oldest are let go first.
MAX_LAST_STATES = 128 * 2**20
#: A job takes its output, its lifeline and its ZeroMQ connection, and a run also its report.
DESCRIPTORS_PER_JOB = 4
#: For the supervisor's own sockets, and for the files that it opens for a moment.
SPARE_DESCRIPTORS = 40

R = TypeVar("R")
Transmit = Callable[[bytes, bytes], Awaitable[None]]
AnswerFor = Callable[[int, Command[Any], Emit], Awaitable[Any]]


@dataclass
class Remains:
    """What is kept of a job that has ended."""

    job: EndedJob
    output: list[str]
    last_state: bytes | None


class JobTable:
    """The running jobs by id, and what is kept of the latest that ended."""

    def __init__(
        self,
        folder: str,
        options: EngineOptions,
        forks: Forks,
        transmit: Transmit,
        answer: AnswerFor,
        publish: Emit,
    ) -> None:
        self.running: dict[int, RunningJob[Any]] = {}
        self.ended: OrderedDict[int, Remains] = OrderedDict()
        self.crashes = 0
        self._folder = folder
        self.options = options
        self._forks = forks
        self._transmit = transmit
        self._answer = answer
        self._publish = publish
        # Fewer than one job a millisecond starts, so a later engine's ids begin above all of ours.
        self._ids = itertools.count(now_ms() if options.lasting_job_ids else 1)
        self._tasks = Tasks()
        self._preparing: set[asyncio.Timeout] = set()
        self._warmed: set[str] = set()
        self._closing = False

    def start(
        self,
        task: Command[R],
        *,
        worker: str,
        kind: str,
        label: str,
        parent: RunningJob[Any] | None = None,
        on_event: Emit | None = None,
        masker: RunMasker | None = None,
    ) -> RunningJob[R]:
        """Fork a worker for the task. `worker` names the module whose `work` does it."""
        self._check_room(kind)
        masker = parent.masker if parent else masker
        number = next(self._ids)
        briefing = Briefing(sockets.endpoint(self._folder), number, self.options)
        process = Process(self._forks, worker, msgspec.json.encode(briefing))
        info = Job(
            id=number,
            kind=kind,
            label=cut(masker.mask(label) if masker else label),
            started_ms=now_ms(),
            parent=parent.id if parent else None,
            started_by=parent.info.started_by if parent else CALLER.get(),
        )
        link = Link(partial(self._transmit, b"%d" % number), partial(self._answer, number))
        job: RunningJob[R] = RunningJob(info, process, link, parent, masker)
        self.running[number] = job
        if parent:
            parent.children.add(job)
        self._tasks.start(f"job {number}", self._see_through(job, task, on_event))
        return job

    @asynccontextmanager
    async def preparing(self, code: str) -> AsyncIterator[None]:
        """For slow work before a start. Stopping all jobs ends it with this error."""
        deadline = asyncio.timeout(None)
        try:
            async with deadline:
                self._preparing.add(deadline)
                yield
        except TimeoutError:
            if not deadline.expired():
                raise
        finally:
            self._preparing.discard(deadline)
        if deadline.when() is not None:
            raise LabError(code)

    def warm_up(self, worker: str) -> None:
        """Have the forkserver import a kind of worker that will be needed in a moment."""
        if worker not in self._warmed:
            self._warmed.add(worker)
            with suppress(OSError):  # The start itself will say what is wrong.
                self._forks.request(worker)

    def feed(self, identity: bytes, frame: bytes) -> None:
        """Hand a worker's frame to its job. Any frame counts as a heartbeat."""
        job = self.running.get(int(identity))
        if job:
            job.missed_heartbeats = 0
            job.connected.set()
            job.link.feed(frame)

    def not_running(self, number: int, code: str) -> LabError:
        """The error for a job that cannot be asked, with what became of it."""
        if number in self.running:
            return LabError("job.wrong_kind", job_id=number, kind=self.running[number].info.kind)
        if number in self.ended:
            job = self.ended[number].job
            return LabError(
                code, job_id=number, state=job.state, detail=job.error and job.error.code
            )
        return LabError(code, job_id=number, state="unknown")

    def check_pulses(self) -> None:
        """Count missed heartbeats and not time, so that no job is killed after we were paused."""
        self._forks.check_pulse()
        for job in self.running.values():
            job.check_pulse(self.options.heartbeat_s)

    async def stop_all(self) -> None:
        """Stop every job and every start that is being prepared, and wait for their ends."""
        for deadline in self._preparing:
            if deadline.when() is None:
                deadline.reschedule(0)
        # Parents come first, because a parent fails if a child ends before it.
        await stop_together(self.running.values())

    async def close(self) -> None:
        """Stop everything, refuse new jobs, and dismiss the forkserver."""
        self._closing = True
        await self.stop_all()
        self._forks.dismiss()

    def _check_room(self, kind: str) -> None:
        if self._closing:
            raise LabError("engine.stopping")
        # The sender is the engine's own, so it takes no job's place.
        others = sum(job.info.kind != ServeSends.kind for job in self.running.values())
        if others >= self.options.max_jobs and kind != ServeSends.kind:
            raise LabError("job.too_many", max=self.options.max_jobs)
        # ZeroMQ aborts the process if it has no descriptor to accept with, so refuse in time.
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        with_sender = others + 1 if kind == ServeSends.kind else others + 2
        if SPARE_DESCRIPTORS + DESCRIPTORS_PER_JOB * with_sender > limit:
            needed = SPARE_DESCRIPTORS + DESCRIPTORS_PER_JOB * (self.options.max_jobs + 1)
            raise LabError("engine.descriptors", limit=limit, needed=needed)

    def _forget_the_oldest(self) -> None:
        if len(self.ended) > MAX_ENDED:
            self.ended.popitem(last=False)
        size = 0
        for remains in reversed(self.ended.values()):
            size += len(remains.last_state or b"")
            if size > MAX_LAST_STATES:
                remains.last_state = None

    async def _see_through(
        self, job: RunningJob[R], task: Command[R], on_event: Emit | None
    ) -> None:
        await job.live(task, on_event)
        del self.running[job.id]
        if job.parent:
            job.parent.children.discard(job)
        self.ended[job.id] = Remains(job.end(), job.process.output, job.last_state)
        job.last_state = None
        self._forget_the_oldest()
        self.crashes += job.state == "crashed"
        self._publish(JobEnded(job.id, job.info.kind, job.error))
