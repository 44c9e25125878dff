"""A journey that runs once, as one user of the engine. With a `load`, the shards run it."""

import asyncio
from contextlib import AsyncExitStack

from signallab.credentials.flows import credentials_in
from signallab.errors import located
from signallab.experiments import nodes
from signallab.experiments.nodes.journeys import nested_steps
from signallab.journeys.decisions import status_asserted
from signallab.journeys.feeding import Feeder
from workers.engine.once import FAILED, PASSED, Do
from workers.engine.user import User
from workers.run.context import OPENERS, Branch, Done, Step, performs
from workers.run.journey_run import JourneyRun
from workers.run.load import run_load
from workers.run.tracing import Engine, StepCompiler


@performs(nodes.Journey)
async def journey(node: nodes.Journey, step: Step) -> Done:
    """Run the journey's load, or without one, a single user's setup and one pass."""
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
        engine = own.shared(Engine)
        compiler = StepCompiler(engine, status_asserted(node))
        one_pass = Do(begin_pass, compiler.steps(node.steps, PASSED, FAILED))
        feeder.start_user(own.own_scope)
        tell_rows()
        await engine.follow(compiler.steps(node.setup, one_pass, FAILED), Step(own, node, branch))
    return Done("step.journey")
