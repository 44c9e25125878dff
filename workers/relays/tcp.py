"""The TCP relay: accepts clients, and connects each to the target."""

import asyncio
import logging
import socket

from signallab.documents.relays import DIRECTIONS, Impairments
from signallab.network.addresses import Address
from workers.network.routes import cause_of
from workers.relays.capture import CapturedFlow, Ring
from workers.relays.fates import Mishap
from workers.relays.listener import Listener
from workers.relays.phases import Counts
from workers.relays.sides import ConnectionTable, RelayLane, Side

MAX_CONNECTIONS = 10_000
CONNECT_S = 10


class TcpRelay(ConnectionTable):
    """Each connection is two `Side`s, which do the forwarding."""

    def __init__(
        self, listener: socket.socket, target: Address, seed: int, capture: Ring | None = None
    ) -> None:
        super().__init__(seed, capture)
        self._listener = Listener(listener, self._accept)
        self._lanes = [RelayLane(each, is_captured=capture is not None) for each in DIRECTIONS]
        self._target = target
        self._accepted = 0
        self._trouble: str | None = None

    def impair(self, profile: Impairments, counts: Counts) -> None:
        """Begin a phase, for the open connections too. Call `open` afterwards."""
        self.profile, self.counts = profile, counts
        for lane in self._lanes:
            lane.impair(profile.going(lane.direction))
        for side in self.sides:
            side.begin_phase()
        for side in list(self.sides):
            side.pump()

    async def open(self) -> None:
        """Take new connections, unless the profile refuses them."""
        await self._listener.set(listening=not self.profile.refuse)

    def cut(self) -> int:
        """Cut every open connection, and say how many there were."""
        return sum(side.cut() for side in list(self.sides) if side.is_client)

    def close(self) -> None:
        """Stop listening, and end every connection."""
        self._listener.close()
        self.tasks.cancel()
        for side in list(self.sides):
            if side.holds_data():  # A plain close would pass a cut stream off as a whole one.
                side.reset_both()
        for side in list(self.sides):
            side.close()
        self.timetable.close()

    def admit(self, client: Side) -> None:
        self.counts.connections += 1
        self.sides |= {client, client.other}
        client.note_opening()
        if self.counts.refused < self.profile.refuse_first:
            client.suffer(Mishap.REFUSAL)
        else:
            client.begin_phase()
            self.tasks.start("connect", self._connect(client.other))

    def _accept(self) -> Side:
        self._accepted += 1
        connection = CapturedFlow(self._accepted)
        client, target = (Side(self, lane, connection) for lane in self._lanes)
        client.other, target.other = target, client
        return client

    async def _connect(self, target: Side) -> None:
        trouble = None
        if len(self.sides) > 2 * MAX_CONNECTIONS:
            trouble = f"more than {MAX_CONNECTIONS} connections"
        else:
            try:
                async with asyncio.timeout(CONNECT_S):
                    loop = asyncio.get_running_loop()
                    await loop.create_connection(lambda: target, *self._target)
            except OSError as error:
                trouble = f"{self._target}: {cause_of(error)} ({error})"
        if trouble:
            target.give_up()
            if trouble != self._trouble:
                logging.getLogger("signallab").warning("resetting clients: %s", trouble)
        self._trouble = trouble
