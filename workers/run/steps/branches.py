"""Steps that branch on what the branch already has."""

from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.templating.matching import compare_at
from workers.engine.checks import compared
from workers.run.context import Done, Step, performs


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
