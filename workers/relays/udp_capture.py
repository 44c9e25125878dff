"""The UDP relay with a capture. It is a subclass, so that the plain relay pays nothing for it."""

import socket
from dataclasses import dataclass

from signallab.documents.relays import Direction
from signallab.network.addresses import Address
from signallab.results.packets import Packet
from workers.relays.capture import CapturedFlow, Ring, settle
from workers.relays.fates import DatagramFates
from workers.relays.udp import Downstream, Egress, UdpRelay


@dataclass(slots=True)
class _Noting:
    """One datagram's egress, which notes when its first copy has left."""

    egress: Egress
    packet: Packet

    @property
    def connection(self) -> CapturedFlow:
        return self.egress.connection

    def send(self, data: bytes) -> None:
        if self.packet.fate == "held":
            self.packet.fate = "dropped"  # In case the send raises.
        self.egress.send(data)
        if self.packet.fate != "forwarded":
            settle(self.packet, "forwarded")

    def recover(self) -> None:
        self.egress.recover()


class CapturingUdpRelay(UdpRelay):
    """Infers each datagram's fate from how the counts change, so the two always agree."""

    def __init__(self, listener: socket.socket, target: Address, seed: int, ring: Ring) -> None:
        super().__init__(listener, target, seed)
        self._ring = ring

    def close(self) -> None:
        super().close()
        self._ring.drop_held()

    def _relay(self, data: bytes, egress: Egress, fates: DatagramFates) -> None:
        direction: Direction = "down" if isinstance(egress, Downstream) else "up"
        packet = self._ring.note(egress.connection, direction, data)
        counts = fates.counts
        dropped, throttled = counts.dropped, counts.throttled
        duplicated, corrupted, reordered = counts.duplicated, counts.corrupted, counts.reordered
        super()._relay(data, _Noting(egress, packet), fates)
        if counts.throttled > throttled:
            settle(packet, "dropped", "throttled")
        elif counts.dropped > dropped and packet.fate == "held":
            settle(packet, "dropped")
        if counts.duplicated > duplicated:
            packet.faults.append("duplicated")
        if counts.corrupted > corrupted:
            packet.faults.append("corrupted")
        if counts.reordered > reordered:
            packet.faults.append("reordered")
