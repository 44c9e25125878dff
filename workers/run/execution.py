"""One execution of a node of the graph."""

import time
from functools import partial

from signallab.documents.nodes import Node, Send
from signallab.errors import LabError, located
from signallab.experiments.nodes import EmulatorNode
from workers.run.context import STEPS, Abandoned, Branch, Done, Run, Step
from workers.run.load import run_load
from workers.run.repeats import repeated
from workers.run.tracing import Engine


async def execute(run: Run, node: Node, branch: Branch) -> str | None:
    """Run a node, and return the output taken, or None if the branch ends here."""
    step = Step(run, node, branch)
    await step.begin()
    try:
        with located(node.id):
            done = await _perform(node, step)
    except Abandoned:
        return None
    except LabError as error:
        done = Done("", error=error.problem)
    step.end(done)
    return None if done.error else done.port or next(iter(node.outputs), None)


async def _perform(node: Node, step: Step) -> Done:
    if isinstance(node, Send) and node.load:
        return await run_load(node, step)
    if isinstance(node, Send) and node.repeat:
        return await repeated(partial(step.run.shared(Engine).perform, step), node.repeat, step)
    now = time.perf_counter()
    step.scope.due_s = now - step.run.shared(_first_times).setdefault(node.id, now)
    if node.in_journey or hasattr(node, "retry"):
        return await step.run.shared(Engine).perform(step)
    ready = node if node.renders_itself or isinstance(node, EmulatorNode) else step.render(node)
    return await STEPS[type(node)](ready, step)


def _first_times(_: Run) -> dict[str, float]:
    """For `run.shared`: when each node first ran, from which its waves are counted in a loop."""
    return {}
