"""Writes captured packets as pcap or pcapng.

A relay sees payloads only, so the IP, TCP and UDP headers are made up. They show each client
talking straight to the target, whose port is what a reader picks its dissector by.
"""

import struct
from collections.abc import Iterator
from functools import lru_cache
from ipaddress import ip_address
from socket import IPPROTO_TCP, IPPROTO_UDP

from signallab.documents.relays import Direction
from signallab.network.addresses import parse_bind
from signallab.results.packets import Capture, Packet

_RAW_IP = 101
_LONGEST_FRAME = 2**18
_FIN, _SYN, _RST, _PUSH, _ACK = 1, 2, 4, 8, 16
#: The widest window scale, so that no reader finds a window full.
_SYN_OPTIONS = bytes((1, 3, 3, 14))
_HOPS = 64

_End = tuple[bytes, int]


class PcapWriter:
    """Gives a file's bytes, batch after batch. Only pcapng has comments, which name the fates."""

    def __init__(self, *, pcapng: bool) -> None:
        self._is_pcapng = pcapng
        #: For each half-closed connection, the direction that has closed.
        self._closed: dict[int, Direction] = {}

    def header(self) -> bytes:
        """The bytes with which the file begins."""
        if not self._is_pcapng:
            return struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, _LONGEST_FRAME, _RAW_IP)
        section = _block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
        return section + _block(1, struct.pack("<HHI", _RAW_IP, 0, _LONGEST_FRAME))

    def records(self, capture: Capture) -> bytes:
        """The bytes to append for a batch of packets."""
        return b"".join(
            self._record(packet, frame)
            for packet in capture.packets
            for frame in self._frames(packet, capture)
        )

    def _record(self, packet: Packet, frame: bytes) -> bytes:
        microseconds, sizes = round(packet.at * 1e6), (len(frame), len(frame))
        if not self._is_pcapng:
            return struct.pack("<4I", *divmod(microseconds, 10**6), *sizes) + frame
        body = struct.pack("<5I", 0, *divmod(microseconds, 2**32), *sizes) + _padded(frame)
        notes = ["dropped"] * (packet.fate == "dropped") + packet.faults
        if notes:
            comment = ", ".join(notes).encode()
            body += struct.pack("<HH", 1, len(comment)) + _padded(comment) + bytes(4)
        return _block(6, body)

    def _frames(self, packet: Packet, capture: Capture) -> Iterator[bytes]:
        client, target = _ends(packet.client, capture.target)
        is_up = packet.direction == "up"
        source, sink = (client, target) if is_up else (target, client)
        if capture.protocol == "udp":
            yield _datagram(source, sink, packet.data)
            return
        # A client may reuse its port, so each connection gets its own initial sequence number.
        first = packet.connection * 0x9E3779B1
        if packet.event == "open":
            yield _segment(client, target, first, 0, _SYN)
            yield _segment(target, client, first, first + 1, _SYN | _ACK)
            yield _segment(client, target, first + 1, first + 1, _ACK)
            return
        # A FIN uses up a sequence number, as a SYN does.
        closed = self._closed.get(packet.connection)
        up = first + 1 + packet.up + (closed == "up")
        down = first + 1 + packet.down + (closed == "down")
        flags = _ACK | {"close": _FIN, "reset": _RST}.get(packet.event, _PUSH)
        yield _segment(source, sink, *((up, down) if is_up else (down, up)), flags, packet.data)
        if packet.event == "close" and not closed and not packet.faults:
            self._closed[packet.connection] = packet.direction
        elif packet.event:
            self._closed.pop(packet.connection, None)


@lru_cache(maxsize=1024)
def _ends(client: str, target: str) -> tuple[_End, _End]:
    """Both ends, as packed IP and port. Beside an IPv6 address, an IPv4 one is mapped to IPv6."""
    addresses = parse_bind(client), parse_bind(target)
    ips = [ip_address(each.host).packed for each in addresses]
    if len(ips[0]) != len(ips[1]):
        ips = [(bytes(10) + b"\xff\xff" + ip)[-16:] for ip in ips]
    return (ips[0], addresses[0].port), (ips[1], addresses[1].port)


def _datagram(source: _End, sink: _End, data: bytes) -> bytes:
    head = struct.pack(">HHH", source[1], sink[1], 8 + len(data))
    return _ip_packet(source[0], sink[0], IPPROTO_UDP, head, data)


def _segment(source: _End, sink: _End, seq: int, ack: int, flags: int, data: bytes = b"") -> bytes:
    options = _SYN_OPTIONS if flags & _SYN else b""
    words = 5 + len(options) // 4
    numbers = seq % 2**32, ack % 2**32
    head = struct.pack(">HHIIBBH", source[1], sink[1], *numbers, words << 4, flags, 0xFFFF)
    return _ip_packet(source[0], sink[0], IPPROTO_TCP, head, bytes(2) + options + data)


def _ip_packet(source: bytes, sink: bytes, protocol: int, before: bytes, after: bytes) -> bytes:
    """The transport's checksum goes between `before` and `after`."""
    size = len(before) + 2 + len(after)
    covered = source + sink + struct.pack(">HH", protocol, size) + before + after
    payload = before + _checksum(covered) + after
    if len(source) == 16:
        return struct.pack(">IHBB", 6 << 28, size, protocol, _HOPS) + source + sink + payload
    head = struct.pack(">BBHIBB", 0x45, 0, min(20 + size, 0xFFFF), 0, _HOPS, protocol)
    return head + _checksum(head + source + sink) + source + sink + payload


def _checksum(data: bytes) -> bytes:
    """RFC 1071. The one's complement sum of 16-bit words is the whole number modulo 0xFFFF."""
    total = int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF
    return (0xFFFF - total).to_bytes(2)


def _padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 4)


def _block(kind: int, body: bytes) -> bytes:
    size = struct.pack("<I", len(body) + 12)
    return struct.pack("<I", kind) + size + body + size
