"""What a run listens on: its own ports, its emulators and brokers."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable

from signallab.commands.emulators import Arrivals, EmulatorWatch
from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.network.addresses import Address, parse_bind
from signallab.results.events import Event
from signallab.templating import compile_template
from workers.engine.inbox import Inbox, Received
from workers.run.context import RunContext


class Sockets:
    """For `run.shared`. Nodes that name one address share one inbox."""

    def __init__(self, run: RunContext) -> None:
        #: The inbox of each node that waits, by its id.
        self.inboxes: dict[str, Inbox] = {}
        #: By a broker's port: what renews the subscriptions to it after an outage.
        self.renewals: dict[int, list[Callable[[], Awaitable[None]]]] = defaultdict(list)
        self._run = run
        self._shared: dict[Hashable, Inbox] = {}
        #: For each UDP port, a function that reads the datagrams that are waiting there.
        self.readers: list[Callable[[], None]] = []

    async def inbox_at(
        self, node: nodes.Node, bind: Address, transport: str, *protocols: str
    ) -> Inbox | None:
        """Give the node the inbox of this port, and return it if the caller must open the port.

        That is not needed if another node has opened it, or if one of the run's emulators of
        `protocols` listens there and feeds the inbox.
        """
        # Port 0 is a new port each time, so that two nodes cannot take each other's replies.
        key = (transport, bind) if bind.port else node.id
        is_new = key not in self._shared
        inbox = self.inboxes[node.id] = self._shared.setdefault(key, Inbox(str(bind)))
        if is_new and (emulator := self._emulator_on(bind, transport, protocols)):
            await self.watch(emulator, inbox)
            return None
        return inbox if is_new else None

    def catch_up(self) -> None:
        """Read the datagrams that are waiting, so that none is taken for the next send's answer."""
        for read in self.readers:
            read()

    def _emulator_on(self, bind: Address, transport: str, protocols: tuple[str, ...]) -> int | None:
        run = self._run
        for node_id, job_id in run.children.items():
            node = run.nodes[node_id]
            if isinstance(node, nodes.EmulatorNode) and node.emulator.protocol in protocols:
                theirs = compile_template(node.emulator.bind).render(run.scope(node))
                same_transport = getattr(node.emulator, "transport", transport) == transport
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
