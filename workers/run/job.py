"""A run's worker: open what the nodes need, walk the graph, and close it all."""

import asyncio
from contextlib import AsyncExitStack

import workers.run.steps.journeys  # noqa: F401  (Registers every step, and then journeys.)
from signallab.commands.runs import Walk
from signallab.commands.steering import TimeoutChange
from signallab.errors import LabError, located
from signallab.experiments.nodes import EmulatorNode, Impairment
from signallab.problems import problem
from signallab.runtime.discovery import modules_named
from signallab.runtime.tasks import Tasks
from signallab.wire.link import Emit
from workers.network.outside import OUTSIDE
from workers.run.context import OPENERS, RunContext
from workers.run.walker import Walker
from workers.runtime import JobContext

LOAD_ALLOWANCE_S = 5

# Importing these modules registers each protocol's waits and openers.
modules_named("workers.protocols", "steps")


class _Deadline:
    """A run's time-out, which moves when one of its loads is given another length."""

    def __init__(self, seconds: float, allowance_s: float) -> None:
        self._loop = asyncio.get_running_loop()
        self._counted_from = self._loop.time() + allowance_s
        self.passed: asyncio.Future[None] = self._loop.create_future()
        self._set(seconds)

    async def change(self, command: TimeoutChange, _: Emit) -> None:
        if not self.passed.done():
            self._timer.cancel()
            self._set(command.seconds)

    def _set(self, seconds: float) -> None:
        self.seconds = seconds
        self._timer = self._loop.call_at(self._counted_from + seconds, self.passed.set_result, None)


async def work(task: Walk, job: JobContext) -> None:
    """Run an experiment until it ends, times out or is stopped. Its failure is raised."""
    OUTSIDE.begin(task.exits)
    async with AsyncExitStack() as cleanup, Tasks() as tasks:
        run = RunContext(task, job, cleanup)
        walking = tasks.start("walk", _open_and_walk(run))
        stopping = tasks.start("stop", job.stopping.wait())
        # A load may fill the whole time-out, so its start and its last answers get some room.
        loads = any(getattr(node, "load", None) for node in run.nodes.values())
        deadline = _Deadline(task.timeout, LOAD_ALLOWANCE_S + task.teardown_s if loads else 0)
        job.answer(TimeoutChange, deadline.change)
        await asyncio.wait((walking, stopping, deadline.passed), return_when="FIRST_COMPLETED")
        if walking.done():
            walking.result()
        elif not stopping.done():
            run.fail(problem("run.timeout", seconds=deadline.seconds))
    if run.failure:
        raise LabError(run.failure)


async def _open_and_walk(run: RunContext) -> None:
    # Emulators and relays first, because a wait may share its port with one.
    services_first = sorted(
        run.nodes.values(), key=lambda node: not isinstance(node, EmulatorNode | Impairment)
    )
    try:
        for node in services_first:
            opener = OPENERS.get(type(node))
            if opener:
                with located(node.id):
                    await opener(node, run)
    except LabError as error:
        run.fail(error.problem)
        return
    run.job.ready(seed=run.task.seed)
    await Walker(run).walk()
