"""Steps that wait for a message, and the sockets that they open before the run's first step."""

from typing import Any

from signallab.documents import nodes
from signallab.errors import LabError, located
from signallab.network.addresses import parse_bind
from signallab.protocols.osc.nodes import WaitOsc
from signallab.protocols.udp.nodes import WaitUdp
from workers.engine.inbox import Inbox, Test, payload_test, summary
from workers.protocols.osc.waiting import osc_test
from workers.run.context import Abandoned, Done, Run, Step, opens, performs
from workers.run.sockets import Sockets


@opens(WaitOsc, WaitUdp)
async def open_port(node: nodes.Wait, run: Run) -> None:
    """Listen before the first step, so that an early message is not lost."""
    assert isinstance(node, WaitOsc | WaitUdp)
    with located(field="bind"):
        if isinstance(node, WaitOsc) and node.transport != "udp":
            await run.shared(Sockets).open_osc_stream(node, parse_bind(node.bind))
        else:
            await run.shared(Sockets).open_udp(node, parse_bind(node.bind))


@performs(WaitOsc)
async def wait_osc(node: WaitOsc, step: Step) -> Done:
    """Wait for an OSC message whose address and arguments match the node's."""
    return await wait(node, step, osc_test(node.address, node.args))


@performs(WaitUdp)
async def wait_udp(node: WaitUdp, step: Step) -> Done:
    """Wait for a datagram whose bytes match the node's pattern."""
    return await wait(node, step, payload_test(node.mode, node.pattern))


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
