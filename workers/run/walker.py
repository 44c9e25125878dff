"""The flow of a run: branches, joins, and the end."""

import asyncio
import time
from collections import defaultdict, deque
from functools import partial

from signallab.documents.nodes import Node, Send
from signallab.errors import LabError, located
from signallab.experiments.experiment import Edge
from signallab.experiments.nodes import EmulatorNode, End, Fork, Join, Start
from signallab.problems import problem
from workers.run.context import STEPS, Abandoned, Branch, Done, RunContext, Step
from workers.run.load import run_load
from workers.run.repeats import repeated
from workers.run.tracing import StepEngine

#: Parallel edges that meet without a join double the branches, so their number needs a limit.
MAX_BRANCHES = 4096


class Walker:
    """Follows the edges from the start, with a task for each parallel branch."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        #: For each join, the branches that wait on each of its edges, in the edges' order.
        self._joins: dict[str, dict[Edge, deque[Branch]]] = defaultdict(dict)
        for edge in run.task.experiment.edges:
            if isinstance(run.nodes[edge.to], Join):
                self._joins[edge.to][edge] = deque()
        self._branches = asyncio.TaskGroup()
        self._alive = 0
        self._end: Node | None = None

    async def walk(self) -> None:
        """Run every branch to its end, and then the end node. A failure is left in the run."""
        run = self._run
        start = next(node for node in run.nodes.values() if isinstance(node, Start))
        async with self._branches:
            self._begin(start, Branch())
        if run.failure:
            return
        for node_id, edges in self._joins.items():
            if any(edges.values()):
                absent = [edge.source for edge, waiting in edges.items() if not waiting]
                run.fail(problem("run.join_waiting", node=node_id, sources=absent))
                return
        if self._end:
            await execute(run, self._end, Branch())
        else:
            run.fail(problem("run.no_end"))

    def _begin(self, node: Node, branch: Branch) -> None:
        if self._alive == MAX_BRANCHES:
            self._run.fail(problem("run.too_many_branches", node=node.id, max=MAX_BRANCHES))
            return
        self._alive += 1
        self._branches.create_task(self._follow(node, branch), name=f"branch from {node.id}")

    async def _follow(self, node: Node, branch: Branch) -> None:
        while not self._run.failure:
            port = await execute(self._run, node, branch)
            if not port:
                break
            ports = node.outputs if isinstance(node, Fork) else (port,)
            edges = [edge for each in ports for edge in self._run.outgoing[node.id, each]]
            arrivals = [
                self._cross(edge, branch if len(edges) == 1 else branch.copy()) for edge in edges
            ]
            onward = [arrival for arrival in arrivals if arrival]
            if len(onward) != 1:
                for arrival in onward:
                    self._begin(*arrival)
                break
            node, branch = onward[0]
        self._alive -= 1

    def _cross(self, edge: Edge, branch: Branch) -> tuple[Node, Branch] | None:
        """Where the branch goes on, or None if it stays at a join or at the end."""
        node = self._run.nodes[edge.to]
        if isinstance(node, End):
            self._end = node
            return None
        if isinstance(node, Join):
            edges = self._joins[node.id]
            edges[edge].append(branch)
            if not all(edges.values()):
                return None
            branch = _merged([waiting.popleft() for waiting in edges.values()])
        return node, branch


async def execute(run: RunContext, node: Node, branch: Branch) -> str | None:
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
        return await repeated(partial(step.run.shared(StepEngine).perform, step), node.repeat, step)
    now = time.perf_counter()
    step.scope.due_s = now - step.run.shared(_first_times).setdefault(node.id, now)
    if node.in_journey or hasattr(node, "retry"):
        return await step.run.shared(StepEngine).perform(step)
    ready = node if node.renders_itself or isinstance(node, EmulatorNode) else step.render(node)
    return await STEPS[type(node)](ready, step)


def _first_times(_: RunContext) -> dict[str, float]:
    """For `run.shared`: when each node first ran.

    In a loop, its `wave` templates count from then.
    """
    return {}


def _merged(branches: list[Branch]) -> Branch:
    merged = Branch(since=min(branch.since for branch in branches))
    for branch in branches:
        merged.variables |= branch.variables
        merged.response = branch.response or merged.response
    return merged
