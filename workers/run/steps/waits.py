"""What the steps that wait for a message share."""

from typing import Any

from signallab.documents import nodes
from signallab.errors import LabError
from workers.engine.inbox import Inbox, Test, summary
from workers.run.context import Abandoned, Done, Step
from workers.run.sockets import Sockets


async def receive(
    step: Step, test: Test, timeout_ms: int, variable: str, inbox: Inbox | None = None
) -> dict[str, Any]:
    """Keep the first match since the branch's latest action or the start, and give its facts."""
    run = step.run
    inbox = inbox or run.shared(Sockets).inboxes[step.node.id]
    from_start = isinstance(step.node, nodes.Wait) and step.node.since == "start"
    try:
        value = await inbox.take(
            test, 0 if from_start else step.branch.since, timeout_ms, unless=run.failing
        )
    except LabError:
        if run.failure:
            raise Abandoned from None
        raise
    step.keep(variable, value)
    return {
        "message": summary(value),
        "peer": value["from"],
        "ms": value["ms"],
        "dropped": inbox.dropped,
    }


async def wait(node: nodes.Wait, step: Step, test: Test) -> Done:
    """The step of a node that waits for what its opener's inbox gets."""
    return Done("step.received", await receive(step, test, node.timeout_ms, node.variable))
