"""The ring in which a relay keeps its latest traffic."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from time import time

from signallab.documents.relays import Direction
from signallab.network.addresses import Address
from signallab.results.packets import MAX_BYTES, MAX_PACKETS, OPENING_BYTES, Capture, Fate, Packet


@dataclass
class CapturedFlow:
    """A TCP connection or a UDP client, numbered from 1."""

    number: int
    client: Address | None = None
    #: The bytes that were captured in each direction.
    up: int = 0
    down: int = 0
    #: The client's first bytes, which identify the protocol even after the ring has dropped them.
    opening: bytes = b""

    @cached_property
    def shown(self) -> str:
        """The client's address as text, worked out once for all its packets."""
        return str(self.client)


class Ring:
    """The latest packets. When it is full, the oldest go."""

    def __init__(self, protocol: str, listen: Address, target: Address) -> None:
        self._about = (protocol, str(listen), str(target))
        self._packets: deque[Packet] = deque()
        #: The connection of each of those packets.
        self._connections: deque[CapturedFlow] = deque()
        self._bytes = 0
        self._total = 0

    def note(
        self,
        connection: CapturedFlow,
        direction: Direction,
        data: bytes = b"",
        *,
        event: str = "",
        fate: Fate = "held",
    ) -> Packet:
        """Keep what was just read. `settle` gives it its fate later. A hot path."""
        self._total += 1
        packet = Packet(
            self._total,
            time(),
            connection.number,
            connection.shown,
            direction,
            connection.up,
            connection.down,
            data,
            event,
            fate,
        )
        if direction == "up":
            if connection.up < OPENING_BYTES:
                connection.opening += data[: OPENING_BYTES - connection.up]
            connection.up += len(data)
        else:
            connection.down += len(data)
        packets = self._packets
        packets.append(packet)
        self._connections.append(connection)
        self._bytes += len(data)
        while self._bytes > MAX_BYTES or len(packets) > MAX_PACKETS:
            self._bytes -= len(packets.popleft().data)
            self._connections.popleft()
        return packet

    def contents(self) -> Capture:
        """The packets that are still kept, with the count of those that are not."""
        evicted = self._total - len(self._packets)
        openings = {each.number: each.opening for each in self._connections}
        return Capture(*self._about, self._total, evicted, list(self._packets), openings)

    def drop_held(self) -> None:
        """Mark the packets that are still delayed as dropped, because the relay has stopped."""
        for packet in self._packets:
            if packet.fate == "held":
                packet.fate = "dropped"


def settle(packet: Packet | None, fate: Fate, fault: str | None = None) -> None:
    """Note what became of a packet, if it was captured."""
    if packet:
        packet.fate = fate
        if fault:
            packet.faults.append(str(fault))
        if fate == "forwarded":
            packet.delay_ms = (time() - packet.at) * 1000
