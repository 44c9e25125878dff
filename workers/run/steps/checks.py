"""Steps that check, extract from or branch on what the branch already has."""

from signallab.experiments import nodes
from signallab.text import as_text, cut
from workers import checks
from workers.run.context import Done, Step, performs
from workers.run.cookies import cookies


@performs(nodes.AssertStatus, nodes.AssertBody, nodes.AssertHeader, nodes.AssertLatency)
async def assert_response(node: nodes.ResponseReader, step: Step) -> Done:
    """Fail unless the latest response's status, body, header or latency is as expected."""
    return Done(*checks.check(node, step.response))


@performs(nodes.AssertValue)
async def assert_value(node: nodes.AssertValue, _: Step) -> Done:
    """Fail the step unless the node's value compares with the expected one as it says."""
    return Done("step.holds", checks.assert_value(node))


@performs(nodes.BranchValue)
async def branch_value(node: nodes.BranchValue, _: Step) -> Done:
    """Leave by `yes` if the comparison holds, and else by `no`."""
    held, facts = checks.compared(node)
    return Done("step.holds", facts, "yes") if held else Done("step.holds_not", facts, "no")


@performs(nodes.BranchStatus)
async def branch_status(node: nodes.BranchStatus, step: Step) -> Done:
    """Leave by `yes` if the latest response has this status, and else by `no`."""
    status = step.response.status
    if status == node.status:
        return Done("step.status_is", {"status": status}, "yes")
    return Done("step.status_is_not", {"status": status, "expected": node.status}, "no")


@performs(nodes.Extract)
async def extract(node: nodes.Extract, step: Step) -> Done:
    """Keep a part of the latest response in a variable."""
    value = checks.extracted(node, step.response, step.run.shared(cookies))
    step.keep(node.variable, value)
    return Done("step.extracted", {"name": node.variable, "value": cut(as_text(value))})
