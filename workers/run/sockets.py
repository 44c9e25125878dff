"""What a run listens on: its own ports, its emulators and brokers."""

import asyncio
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable
from contextlib import closing

from signallab.commands.emulators import Arrivals, EmulatorWatch
from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.network.addresses import Address, parse_bind
from signallab.protocols.osc.nodes import WaitOsc
from signallab.results.events import Event
from signallab.templating import compile_template
from workers.engine.inbox import Inbox, Received
from workers.protocols.osc.tcp import StreamPort
from workers.protocols.udp.sockets import Port
from workers.run.context import Run

_ANY_PORT = Address("0.0.0.0", 0)


class Sockets:
    """For `run.shared`. Nodes that name one address share one inbox."""

    def __init__(self, run: Run) -> None:
        #: The inbox of each node that waits, by its id.
        self.inboxes: dict[str, Inbox] = {}
        #: By a broker's port: what renews the subscriptions to it after an outage.
        self.renewals: dict[int, list[Callable[[], Awaitable[None]]]] = defaultdict(list)
        self._run = run
        self.shared: dict[Hashable, Inbox] = {}
        self._ports: dict[tuple[Inbox, Address], Port] = {}

    async def open_udp(self, node: nodes.Node, bind: Address) -> None:
        """Give the node an inbox for the datagrams at `bind`, through an emulator if
        one is there.
        """
        # Port 0 is a new port each time, so that two nodes cannot take each other's replies.
        key = ("udp", bind) if bind.port else node.id
        if key not in self.shared:
            inbox = self.shared[key] = Inbox(str(bind))
            emulator = self.emulator_on(bind, "osc", "udp")
            if emulator:
                await self.watch(emulator, inbox)
            else:
                inbox.source = str(self._port(inbox, bind).local)
        self.inboxes[node.id] = self.shared[key]

    async def open_osc_stream(self, node: WaitOsc, bind: Address) -> None:
        """Give the node an inbox for OSC over TCP at `bind`, through an emulator if one
        is there.
        """
        key = (node.transport, bind) if bind.port else node.id
        if key not in self.shared:
            inbox = self.shared[key] = Inbox(str(bind))
            emulator = self.emulator_on(bind, "osc", transport=node.transport)
            if emulator:
                await self.watch(emulator, inbox)
            else:
                port = StreamPort(bind, node.transport, inbox.put, inbox.end)
                await port.open()
                self._run.cleanup.callback(port.close)
                inbox.source = str(port.local)
        self.inboxes[node.id] = self.shared[key]

    def catch_up(self) -> None:
        """Read the datagrams that are waiting, so that none is taken for the next send's answer."""
        for port in self._ports.values():
            port.read()

    def reply_socket(self, node: nodes.Node, bind: Address, to: Address) -> socket.socket:
        """Where a message that expects a reply leaves from. The default also reaches IPv6."""
        if bind == _ANY_PORT and ":" in to.host:
            bind = Address("::", 0)
        return self._port(self.inboxes[node.id], bind).socket

    def _port(self, inbox: Inbox, bind: Address) -> Port:
        if (inbox, bind) not in self._ports:
            port = closing(Port(bind, inbox.put))
            self._ports[inbox, bind] = self._run.cleanup.enter_context(port)
        return self._ports[inbox, bind]

    def emulator_on(self, bind: Address, *protocols: str, transport: str = "udp") -> int | None:
        run = self._run
        for node_id, job_id in run.children.items():
            node = run.nodes[node_id]
            if isinstance(node, nodes.EmulatorNode) and node.emulator.protocol in protocols:
                theirs = compile_template(node.emulator.bind).render(run.scope(node))
                same_transport = getattr(node.emulator, "transport", "udp") == transport
                if same_transport and bind.port and parse_bind(theirs) == bind:
                    return job_id
        return None

    async def watch(self, emulator: int, inbox: Inbox) -> None:
        """Feed the inbox from an emulator's job, and return once that has begun."""
        job, begun = self._run.job, asyncio.Event()

        def take(batch: Event) -> None:
            assert isinstance(batch, Arrivals)
            begun.set()
            inbox.dropped += batch.dropped
            for each in batch.items:
                inbox.put(Received(each.peer, each.data, each.request or {}, each.at))

        async def watch() -> None:
            try:
                await job.call(EmulatorWatch(emulator), take)
            except LabError as error:
                inbox.end(error.problem)
            begun.set()

        job.tasks.start("watch", watch())
        await begun.wait()
