"""Steps that only steer the run: forks, loops and branches."""

from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.templating.matching import compare_at
from signallab.text import cut
from workers.engine.checks import compared
from workers.run.context import Done, Step, performs


@performs(nodes.Start, nodes.End, nodes.Fork, nodes.Join)
async def pass_through(node: nodes.Node, _: Step) -> Done:
    """Only report the node. The walker does the forking and joining."""
    return Done(f"step.{node.type}")


@performs(nodes.Loop)
async def loop(node: nodes.Loop, step: Step) -> Done:
    """Begin another pass or leave. This runs on entering, and whenever the body leads back."""
    branch = step.branch
    passes = 0 if branch.passes is None else branch.passes + 1
    branch.passes = None
    if passes and node.until:
        until = step.render(node.until, ("until",))
        if compare_at(("until", "value"), until.value, until.op, until.expected):
            return Done("step.loop_done", {"count": passes}, "done")
    if passes < node.max:
        branch.passes = passes
        return Done("step.loop_pass", {"number": passes + 1, "max": node.max}, "body")
    if node.until is None:
        return Done("step.loop_done", {"count": passes}, "done")
    if not step.is_wired("limit"):
        raise LabError("loop.limit", field="max", max=node.max, value=cut(until.value, 60))
    return Done("step.loop_limit", {"max": node.max}, "limit")


@performs(nodes.BranchValue)
async def branch_value(node: nodes.BranchValue, _: Step) -> Done:
    """Leave by `yes` if the comparison holds, and else by `no`."""
    facts = compared(node.value, node.op, node.expected)
    if compare_at(("value",), node.value, node.op, node.expected):
        return Done("step.holds", facts, "yes")
    return Done("step.holds_not", facts, "no")


@performs(nodes.BranchStatus)
async def branch_status(node: nodes.BranchStatus, step: Step) -> Done:
    """Leave by `yes` if the latest response has this status, and else by `no`."""
    if step.branch.response is None:
        raise LabError("graph.needs_http")
    status = step.branch.response.status()
    if status == node.status:
        return Done("step.status_is", {"status": status}, "yes")
    return Done("step.status_is_not", {"status": status, "expected": node.status}, "no")
