"""A run's UDP ports, which replies and waits may share, and the wait for a datagram."""

import socket
from contextlib import closing

from signallab.documents.nodes import Node, Send
from signallab.errors import LabError, located
from signallab.network.addresses import Address, parse_bind
from signallab.protocols.osc.nodes import Osc
from signallab.protocols.udp.nodes import Udp, WaitUdp
from workers.engine.inbox import Inbox, payload_test
from workers.engine.user import User
from workers.protocols.udp.channel import PacketQuery, RunReply
from workers.protocols.udp.sockets import Port
from workers.run.context import Done, RunContext, Step, opens, performs
from workers.run.sockets import Sockets
from workers.run.steps.waits import receive, wait
from workers.run.tracing import StepEngine, step_of

_ANY_PORT = Address("0.0.0.0", 0)


class Ports:
    """For `run.shared`. Nodes that name one address share one port and one inbox."""

    def __init__(self, run: RunContext) -> None:
        self._run = run
        self._sockets = run.shared(Sockets)
        self._ports: dict[tuple[Inbox, Address], Port] = {}

    async def open(self, node: Node, bind: Address) -> None:
        """Give the node an inbox for the datagrams at `bind`."""
        if inbox := await self._sockets.inbox_at(node, bind, "udp", "osc", "udp"):
            inbox.source = str(self._port(inbox, bind).local)

    def socket_for(self, node: Node, bind: Address, target: Address) -> socket.socket:
        """Where a datagram that expects a reply leaves from. The default also reaches IPv6."""
        if bind == _ANY_PORT and ":" in target.host:
            bind = Address("::", 0)
        return self._port(self._sockets.inboxes[node.id], bind).socket

    def _port(self, inbox: Inbox, bind: Address) -> Port:
        if (inbox, bind) not in self._ports:
            port = self._run.cleanup.enter_context(closing(Port(bind, inbox.put)))
            self._ports[inbox, bind] = port
            self._sockets.readers.append(port.read)
        return self._ports[inbox, bind]


class ReplyPort:
    """The `RunPort` of one node."""

    def __init__(self, node: Osc | Udp, run: RunContext) -> None:
        assert node.reply
        self.bind = parse_bind(node.reply.bind)
        self._reply = node.reply
        self._node = node
        self._run = run

    def socket_for(self, target: Address) -> socket.socket:
        return self._run.shared(Ports).socket_for(self._node, self.bind, target)

    def expect(self, user: User, query: PacketQuery, inbox: Inbox | None) -> None:
        tasks = self._run.shared(StepEngine).context.tasks
        user.wait_for(tasks.start("reply", self._receive(step_of(user), query, inbox)))

    async def _receive(self, step: Step, query: PacketQuery, inbox: Inbox | None) -> RunReply:
        reply = self._reply
        try:
            facts = await receive(step, query.test, reply.timeout_ms, reply.variable, inbox)
        except LabError as error:
            return RunReply({}, error.problem)
        return RunReply(facts)


@opens(Udp, Osc)
async def open_reply_port(node: Send, run: RunContext) -> None:
    """Open the port on which the node awaits a reply, if it awaits one."""
    assert isinstance(node, Udp | Osc)
    if node.reply and not node.load:
        with located(field=("reply", "bind")):
            port = run.shared(StepEngine).context.run_ports[node.id] = ReplyPort(node, run)
            if isinstance(node, Udp) or node.transport == "udp":
                await run.shared(Ports).open(node, port.bind)


@opens(WaitUdp)
async def open_port(node: WaitUdp, run: RunContext) -> None:
    """Listen before the first step, so that an early datagram is not lost."""
    with located(field="bind"):
        await run.shared(Ports).open(node, parse_bind(node.bind))


@performs(WaitUdp)
async def wait_udp(node: WaitUdp, step: Step) -> Done:
    """Wait for a datagram whose bytes match the node's pattern."""
    return await wait(node, step, payload_test(node.mode, node.pattern))
