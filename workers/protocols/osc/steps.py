"""The wait for an OSC message."""

from signallab.errors import located
from signallab.network.addresses import parse_bind
from signallab.protocols.osc.nodes import WaitOsc
from workers.protocols.osc.packets import osc_test
from workers.protocols.osc.tcp import StreamPort
from workers.protocols.udp.steps import Ports
from workers.run.context import Done, RunContext, Step, opens, performs
from workers.run.sockets import Sockets
from workers.run.steps.waits import wait


@opens(WaitOsc)
async def open_port(node: WaitOsc, run: RunContext) -> None:
    """Listen before the first step, so that an early message is not lost."""
    with located(field="bind"):
        bind = parse_bind(node.bind)
        if node.transport == "udp":
            await run.shared(Ports).open(node, bind)
        elif inbox := await run.shared(Sockets).inbox_at(node, bind, node.transport, "osc"):
            port = StreamPort(bind, node.transport, inbox.put, inbox.end)
            await port.open()
            run.cleanup.callback(port.close)
            inbox.source = str(port.local)


@performs(WaitOsc)
async def wait_osc(node: WaitOsc, step: Step) -> Done:
    """Wait for an OSC message whose address and arguments match the node's."""
    return await wait(node, step, osc_test(node.address, node.args))
