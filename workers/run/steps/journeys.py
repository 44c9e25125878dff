"""A journey that runs once, as one user of the engine. With a `load`, the shards run it."""

import asyncio
from contextlib import AsyncExitStack, suppress

from signallab.credentials.flows import credentials_in
from signallab.errors import LabError, located
from signallab.experiments import nodes
from signallab.experiments.nodes.journeys import nested_steps
from signallab.load.decisions import status_asserted
from signallab.load.feeding import Feeder
from signallab.problems import problem
from signallab.protocols.http.nodes import Http
from signallab.runtime.tasks import Tasks
from workers.engine.libraries import import_libraries
from workers.engine.once import FAILED, PASSED
from workers.engine.user import Do, Operation, User
from workers.run.context import OPENERS, Abandoned, Branch, Done, RunContext, Step, opens, performs
from workers.run.journey_run import JourneyRun
from workers.run.load import run_load
from workers.run.tracing import StepCompiler, StepEngine


@opens(nodes.Journey, nodes.Python, Http)
async def prepare_code(node: nodes.Node, _: RunContext) -> None:
    """Import the libraries of a node's code, unless it has a load, whose shards do that."""
    if not getattr(node, "load", None):
        await import_libraries(node)


@performs(nodes.Journey)
async def journey(node: nodes.Journey, step: Step) -> Done:
    """Run the journey's load, or without one, a single user's setup, pass and teardown."""
    if node.load:
        return await run_load(node, step)
    # Unpacking a large table takes a while, and other branches may be timing their steps.
    feeder = await asyncio.to_thread(Feeder, node)
    step.act()
    branch = Branch(dict(step.branch.variables), since=step.branch.since)

    def tell_rows() -> None:
        rows = {name: row for name, row in branch.variables.items() if name in node.data}
        step.run.tell_credentials(credentials_in(rows, step.run.task.flows))

    def begin_pass(user: User) -> None:
        user.scope.begin_pass(1)
        feeder.start_pass(user.scope)
        tell_rows()

    async with AsyncExitStack() as cleanup:
        own = JourneyRun(step.run, node, branch.variables, cleanup)
        for _, inner in nested_steps(node):
            opener = OPENERS.get(type(inner))
            if opener:
                with located(inner.id):
                    await opener(inner, own)
        engine = own.shared(StepEngine)
        engine.context.journey = node
        compiler = StepCompiler(engine, status_asserted(node))
        one_pass = Do(begin_pass, compiler.steps(node.steps, PASSED, FAILED))
        feeder.start_user(own.own_scope)
        tell_rows()
        program = compiler.steps(node.setup, one_pass, FAILED)
        visit = _Visit(node, step.run, Step(own, node, branch), own)
        await visit.make(program, compiler.teardown(node, PASSED) if node.teardown else None)
    return Done("step.journey")


class _Visit:
    """Runs the journey's one user. Its first failure fails the run, but only after the teardown."""

    def __init__(self, node: nodes.Journey, run: RunContext, step: Step, own: JourneyRun) -> None:
        self._node, self._run, self._step, self._own = node, run, step, own
        self._is_tearing_down = False

    async def make(self, program: Operation, teardown: Operation | None) -> None:
        run, own = self._run, self._own
        if run.failure:
            raise Abandoned
        run.on_failure.append(self._interrupt)
        try:
            if teardown:
                await self._to_the_end(program, teardown)
            else:
                await self._follow(program)
        finally:
            run.on_failure.remove(self._interrupt)
        if run.failure:
            raise Abandoned
        if failure := own.first_failure:
            run.fail(failure)
            if failure.node == self._node.id:
                raise LabError(failure)
            raise LabError("journey.step_failed", step=failure.node)

    def _interrupt(self) -> None:
        if not self._is_tearing_down:
            self._own.interrupt(self._run.failure or problem("run.stopped"))

    async def _follow(self, program: Operation) -> None:
        try:
            with suppress(Abandoned):
                await self._own.shared(StepEngine).follow(program, self._step)
        except LabError as error:
            self._own.fail(error.problem.at(self._node.id))

    async def _to_the_end(self, program: Operation, teardown: Operation) -> None:
        """A run is stopped by cancelling it, which must not cut the teardown short."""
        async with Tasks() as tasks:
            visiting = tasks.start("journey", self._with_teardown(program, teardown))
            try:
                await asyncio.shield(visiting)
            except asyncio.CancelledError:
                self._interrupt()
                await visiting
                raise

    async def _with_teardown(self, program: Operation, teardown: Operation) -> None:
        """As under load, a request that is interrupted is given half of the teardown's time."""
        node, own, loop = self._node, self._own, asyncio.get_running_loop()
        async with Tasks() as tasks:
            steps = tasks.start("steps", self._follow(program))
            interrupted = tasks.start("interrupted", own.failing.wait())
            await asyncio.wait((steps, interrupted), return_when=asyncio.FIRST_COMPLETED)
            deadline = loop.time() + node.teardown_s
            with suppress(TimeoutError):
                await asyncio.wait_for(steps, node.teardown_s / 2)
        self._is_tearing_down = True
        own.go_on()
        try:
            async with asyncio.timeout_at(deadline):
                await self._follow(teardown)
        except TimeoutError:
            own.fail(problem("journey.teardown_timeout", ms=node.teardown_ms).at(node.id))
