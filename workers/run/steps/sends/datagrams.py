"""Sending OSC and UDP, as steps and as single sends."""

from signallab.addresses import parse_bind
from signallab.commands import sends
from signallab.documents import nodes
from signallab.documents.forms import MAX_DATAGRAM
from signallab.errors import LabError, located
from signallab.text import cut, from_hex
from signallab.wording import wording
from workers.protocols import osc, udp
from workers.protocols.inbox import osc_test, payload_test
from workers.run.context import Done, Run, Step, opens, performs
from workers.run.sockets import Sockets
from workers.run.steps.sends.base import answers, begin_action
from workers.run.steps.waits import receive
from workers.runtime import JobContext


@opens(nodes.Osc, nodes.Udp)
async def open_reply_port(node: nodes.Send, run: Run) -> None:
    if isinstance(node, nodes.Osc | nodes.Udp) and node.reply and not node.load:
        with located(field=("reply", "bind")):
            await run.shared(Sockets).open_udp(node, parse_bind(node.reply.bind))


@performs(nodes.Osc)
async def send_osc(node: nodes.Osc, step: Step) -> Done:
    target = await _send_datagram(node, osc.encode(node.address, node.args), step)
    if reply := node.reply:
        test = osc_test(reply.address, reply.args)
        return Done("step.received", await receive(step, test, reply.timeout_ms, reply.variable))
    return Done("step.osc", {"address": cut(node.address), "target": target})


@performs(nodes.Udp)
async def send_udp(node: nodes.Udp, step: Step) -> Done:
    data = from_hex(node.hex) if node.hex else node.text.encode()
    target = await _send_datagram(node, data, step)
    if reply := node.reply:
        test = payload_test(reply.mode, reply.pattern)
        return Done("step.received", await receive(step, test, reply.timeout_ms, reply.variable))
    return Done("step.sent", {"count": len(data), "target": target})


async def _send_datagram(node: nodes.Osc | nodes.Udp, data: bytes, step: Step) -> str:
    """Send to each of the node's targets, and name them."""
    sockets, bind = step.run.shared(Sockets), node.reply and parse_bind(node.reply.bind)
    with located(field="target"):
        targets = await udp.resolve_targets(node.target, step.run.job.options)
        begin_action(step)
        for target in targets:
            await udp.send(data, target, sockets.reply_socket(node, bind, target) if bind else None)
    return cut(", ".join(map(str, targets)))


@answers(sends.OscSend)
async def send_osc_once(command: sends.OscSend, job: JobContext) -> int:
    data = osc.encode(command.address, command.args)
    (target,) = await udp.resolve_targets(command.target, job.options)
    await udp.send(data, target)
    return len(data)


@answers(sends.BroadcastSend)
async def send_udp_once(command: sends.BroadcastSend, job: JobContext) -> sends.BroadcastResult:
    """A target that fails is counted. It is an error only if all do."""
    data = command.config.payload.data()
    if len(data) > MAX_DATAGRAM:
        raise LabError("node.too_long", field="payload", max=MAX_DATAGRAM, size=len(data))
    targets = await udp.resolve_targets(command.config.target, job.options)
    reached, failures = [], []
    for target in targets:
        try:
            await udp.send(data, target)
            reached.append(str(target))
        except LabError as error:
            failures.append(error)
    if not reached:
        raise failures[0]
    sent = wording().text("step.sent", count=len(data), target=cut(", ".join(reached)))
    return sends.BroadcastResult(
        targets=len(targets),
        packets=len(reached),
        bytes=len(data) * len(reached),
        errors=len(failures),
        resolved=[str(target) for target in targets],
        summary="; ".join((sent, *map(str, failures[:1]))),
    )
