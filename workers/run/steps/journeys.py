"""A journey that runs once, through the ordinary steps. With a `load`, the shards run it."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack

from signallab.errors import LabError, located
from signallab.experiments import nodes
from signallab.experiments.nodes.journeys import nested_steps
from signallab.journeys.decisions import chooser, rounds
from signallab.journeys.feeding import Feeder
from workers.run.attempts import execute
from workers.run.context import OPENERS, Abandoned, Branch, Done, Run, Step, performs
from workers.run.load import run_load
from workers.run.user import User


@performs(nodes.Journey)
async def journey(node: nodes.Journey, step: Step) -> Done:
    """Run the journey's load, or without one, a single user's setup and one pass."""
    if node.load:
        return await run_load(node, step)
    # Unpacking a large table takes a while, and other branches may be timing their steps.
    feeder = await asyncio.to_thread(Feeder, node)
    step.act()
    branch = Branch(dict(step.branch.variables), since=step.branch.since)
    async with AsyncExitStack() as cleanup:
        user = User(step.run, node, branch.variables, cleanup)
        for _, inner in nested_steps(node):
            opener = OPENERS.get(type(inner))
            if opener:
                with located(inner.id):
                    await opener(inner, user)
        feeder.start_user(user.own_scope)
        await _follow(node.setup, node, user, branch)
        user.own_scope.begin_pass(1)
        feeder.start_pass(user.own_scope)
        await _follow(node.steps, node, user, branch)
    return Done("step.journey")


@performs(nodes.Choose)
async def choose(node: nodes.Choose, step: Step) -> Done:
    """Draw one option by weight, and run its steps."""
    position = chooser(node)(step.scope)
    await _follow(node.options[position].steps, node, step.run, step.branch)
    return Done("step.chose", {"number": position + 1, "options": len(node.options)})


@performs(nodes.Group)
async def group(node: nodes.Group, step: Step) -> Done:
    """Run the group's steps for as many rounds as it asks for."""
    count = 0
    for _ in rounds(node)(step.scope):
        count += 1
        await _follow(node.steps, node, step.run, step.branch)
        await asyncio.sleep(0)  # Steps that never wait would keep the run from being stopped.
    return Done("step.group", {"rounds": count}) if count else Done("step.group_skipped")


async def _follow(
    steps: Sequence[nodes.Node], holder: nodes.Node, run: Run, branch: Branch
) -> None:
    """Run steps in order. When one fails, the node that holds them fails too."""
    for inner in steps:
        if run.failure:
            raise Abandoned
        if await execute(run, inner, branch) is None:
            failed = run.failure.node if run.failure else None
            if all(each.id != failed for _, each in nested_steps(holder)):
                raise Abandoned
            raise LabError("journey.step_failed", step=failed)
