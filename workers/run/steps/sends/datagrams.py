"""Sending OSC and UDP, as steps and as single sends."""

import asyncio
import time
from collections import defaultdict
from contextlib import closing

from signallab.documents import nodes
from signallab.documents.field_rules import MAX_DATAGRAM
from signallab.errors import LabError, located
from signallab.network.addresses import Address, parse_bind, parse_target
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.osc.nodes import Osc
from signallab.protocols.osc.parts import Transport, messages_of
from signallab.protocols.udp.commands import BroadcastResult, BroadcastSend
from signallab.protocols.udp.nodes import Udp
from signallab.templating.hexadecimal import from_hex
from signallab.text import cut
from signallab.wording import wording
from workers.engine.inbox import payload_test
from workers.network.routes import count_send
from workers.protocols.osc import packets as osc
from workers.protocols.osc import tcp as osc_tcp
from workers.protocols.osc.waiting import osc_test
from workers.protocols.udp import sockets as udp
from workers.protocols.udp.multicast import check_groups
from workers.run.context import Done, Run, Step, opens, performs
from workers.run.sockets import Sockets
from workers.run.steps.sends.base import answers
from workers.run.steps.waits import receive
from workers.run.tracing import begin_action
from workers.runtime import JobContext


class _Outlets:
    """The run's sending sockets. Each node keeps its own, so a device sees one sender."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._senders: dict[str, udp.Sender] = {}
        self._resolved: dict[str, tuple[str, list[Address]]] = {}
        self._connections: dict[tuple[Address, Transport], osc_tcp.OscConnection] = {}
        self._connecting: defaultdict[Address, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._first_due: dict[str, float] = {}
        run.cleanup.callback(self._close)

    def sender(self, node: nodes.Node) -> udp.Sender:
        return self._senders.setdefault(node.id, udp.Sender())

    async def targets(self, node: Osc | Udp) -> list[Address]:
        """A name is looked up once, so that no lookup delays a send of a repeat."""
        if node.id not in self._resolved or self._resolved[node.id][0] != node.target:
            found = await udp.resolve_targets(node.target, self._run.job.options)
            self._resolved[node.id] = node.target, found
        return self._resolved[node.id][1]

    async def connection(self, node: Osc) -> osc_tcp.OscConnection:
        """The run's connection to this target. One that has closed is replaced."""
        target = parse_target(node.target)
        key = target, node.transport
        async with self._connecting[target]:
            if key not in self._connections or not self._connections[key].is_open:
                self._connections[key] = await osc_tcp.connect(*key, self._run.job.options)
            return self._connections[key]

    def due_time(self, step: Step) -> float:
        """The Unix time at which this send is due. Time tags from it are free of our jitter."""
        if not step.scope.due_s or step.node.id not in self._first_due:
            self._first_due[step.node.id] = time.time() - step.scope.due_s
        return self._first_due[step.node.id] + step.scope.due_s

    def _close(self) -> None:
        for sender in self._senders.values():
            sender.close()
        for connection in self._connections.values():
            connection.close()


@opens(Osc, Udp)
async def open_reply_port(node: nodes.Send, run: Run) -> None:
    """Open the UDP port on which the node awaits a reply, if it awaits one."""
    assert isinstance(node, Osc | Udp)
    if node.reply and not node.load and getattr(node, "transport", "udp") == "udp":
        with located(field=("reply", "bind")):
            await run.shared(Sockets).open_udp(node, parse_bind(node.reply.bind))


@performs(Osc)
async def send_osc(node: Osc, step: Step) -> Done:
    """Send a message or bundle over UDP or TCP, and wait for a reply if one is expected."""
    outlets, inbox = step.run.shared(_Outlets), None
    packet = osc.packet_of(node, outlets.due_time(step))
    if node.transport == "udp":
        target = await _send_datagram(node, packet, step)
    else:
        with located(field="target"):
            await count_send(parse_target(node.target), step.run.job.options)
            connection = await outlets.connection(node)
            begin_action(step)
            await connection.send(packet)
        inbox, target = connection.inbox, connection.inbox.source
    reply = node.reply
    if reply:
        test = osc_test(reply.address, reply.args)
        facts = await receive(step, test, reply.timeout_ms, reply.variable, inbox)
        return Done("step.received", facts)
    addresses = ", ".join(each.address for each in messages_of(node))
    return Done("step.osc", {"address": cut(addresses), "target": target})


@performs(Udp)
async def send_udp(node: Udp, step: Step) -> Done:
    """Send a datagram to each target, and wait for a reply if one is expected."""
    data = from_hex(node.hex) if node.hex else node.text.encode()
    target = await _send_datagram(node, data, step)
    reply = node.reply
    if reply:
        test = payload_test(reply.mode, reply.pattern)
        return Done("step.received", await receive(step, test, reply.timeout_ms, reply.variable))
    return Done("step.sent", {"count": len(data), "target": target})


async def _send_datagram(node: Osc | Udp, data: bytes, step: Step) -> str:
    """Send to each of the node's targets, and name them."""
    sockets, outlets = step.run.shared(Sockets), step.run.shared(_Outlets)
    bind = node.reply and parse_bind(node.reply.bind)
    with located(field="target"):
        targets = await outlets.targets(node)
        check_groups(node.multicast, targets)
        begin_action(step)
        for target in targets:
            await count_send(target, step.run.job.options, is_udp=True)
            via = sockets.reply_socket(node, bind, target) if bind else None
            await outlets.sender(node).send(data, target, node.multicast, via)
    return cut(", ".join(map(str, targets)))


@answers(OscSend)
async def send_osc_once(command: OscSend, job: JobContext) -> int:
    """Send from a new socket, and return the packet's size."""
    faults = list(command.faults())
    if faults:
        raise LabError(faults)
    packet = osc.packet_of(command, time.time())
    if command.transport == "udp":
        targets = await udp.resolve_targets(command.target, job.options)
        check_groups(command.multicast, targets)
        with closing(udp.Sender()) as sender:
            await sender.send(packet, targets[0], command.multicast)
    else:
        connecting = osc_tcp.connect(parse_target(command.target), command.transport, job.options)
        with closing(await connecting) as connection:
            await connection.send(packet)
    return len(packet)


@answers(BroadcastSend)
async def send_udp_once(command: BroadcastSend, job: JobContext) -> BroadcastResult:
    """Send to each target. Failures are counted, and are an error only if all fail."""
    data = command.config.payload.data()
    if len(data) > MAX_DATAGRAM:
        raise LabError("node.too_long", field="payload", max=MAX_DATAGRAM, size=len(data))
    targets = await udp.resolve_targets(command.config.target, job.options)
    check_groups(command.config.multicast, targets)
    reached, failures = [], []
    with closing(udp.Sender()) as sender:
        for target in targets:
            try:
                await sender.send(data, target, command.config.multicast)
                reached.append(str(target))
            except LabError as error:
                failures.append(error)
    if not reached:
        raise failures[0]
    sent = wording().text("step.sent", count=len(data), target=cut(", ".join(reached)))
    return BroadcastResult(
        targets=len(targets),
        packets=len(reached),
        bytes=len(data) * len(reached),
        errors=len(failures),
        resolved=[str(target) for target in targets],
        summary="; ".join((sent, *map(str, failures[:1]))),
    )
