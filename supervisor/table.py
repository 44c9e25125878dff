"""The job table: starts workers, routes their frames, and remembers how they ended."""

import asyncio
import itertools
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from signallab import sockets
from signallab.clock import now_ms
from signallab.commands.base import Command, Job
from signallab.commands.jobs import EndedJob, JobEnded
from signallab.commands.sends import ServeSends
from signallab.errors import LabError
from signallab.link import Emit, Link
from signallab.options import EngineOptions
from signallab.tasks import Tasks
from signallab.text import cut
from supervisor.jobs import RunningJob
from supervisor.processes import Process

MAX_ENDED = 100

R = TypeVar("R")
Transmit = Callable[[bytes, bytes], Awaitable[None]]
AnswerFor = Callable[[int, Command[Any], Emit], Awaitable[Any]]


class Remains(NamedTuple):
    job: EndedJob
    output: list[str]


class JobTable:
    def __init__(
        self,
        folder: str,
        options: EngineOptions,
        transmit: Transmit,
        answer: AnswerFor,
        publish: Emit,
    ) -> None:
        self.running: dict[int, RunningJob[Any]] = {}
        self.ended: OrderedDict[int, Remains] = OrderedDict()
        self.crashes = 0
        #: How often all jobs were told to stop, for whoever was about to start one.
        self.sweeps = 0
        self._folder = folder
        self._options = options
        self._transmit = transmit
        self._answer = answer
        self._publish = publish
        self._ids = itertools.count(1)
        self._tasks = Tasks()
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
    ) -> RunningJob[R]:
        """Fork a worker for the task. `worker` names the module whose `work` does it."""
        if self._closing:
            raise LabError("engine.stopping")
        # The sender is the engine's own, so it takes no job's place.
        others = sum(job.info.kind != ServeSends.kind for job in self.running.values())
        if others >= self._options.max_jobs and kind != ServeSends.kind:
            raise LabError("job.too_many", max=self._options.max_jobs)
        number = next(self._ids)
        options = msgspec.msgpack.encode(self._options)
        try:
            process = Process(worker, sockets.endpoint(self._folder), number, options)
        except (OSError, EOFError) as error:
            raise LabError("engine.fork_failed", detail=str(error)) from error
        info = Job(
            id=number,
            kind=kind,
            label=cut(label),
            started_ms=now_ms(),
            pid=process.pid,
            parent=parent.id if parent else None,
        )
        link = Link(partial(self._transmit, b"%d" % number), partial(self._answer, number))
        job: RunningJob[R] = RunningJob(info, process, link, parent)
        self.running[number] = job
        if parent:
            parent.children.add(job)
        self._tasks.start(f"job {number}", self._see_through(job, task, on_event))
        return job

    def feed(self, identity: bytes, frame: bytes) -> None:
        if job := self.running.get(int(identity)):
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

    async def watch_pulses(self) -> None:
        """Count beats missed, not time passed, so that a pause of our own kills nobody."""
        while True:
            await asyncio.sleep(sockets.HEARTBEAT_S)
            for job in self.running.values():
                if not job.process.exited.done():
                    job.check_pulse()

    async def stop_all(self) -> None:
        self.sweeps += 1
        jobs = list(self.running.values())
        # Parents first, so that none takes its children's end for a failure.
        for job in jobs:
            job.stop()
        for job in jobs:
            await job.ended.wait()

    async def close(self) -> None:
        self._closing = True
        await self.stop_all()

    async def _see_through(
        self, job: RunningJob[R], task: Command[R], on_event: Emit | None
    ) -> None:
        await job.live(task, on_event)
        del self.running[job.id]
        if job.parent:
            job.parent.children.discard(job)
        self.ended[job.id] = Remains(job.end(), job.process.output)
        if len(self.ended) > MAX_ENDED:
            self.ended.popitem(last=False)
        self.crashes += job.state == "crashed"
        self._publish(JobEnded(job.id, job.info.kind, job.error))
