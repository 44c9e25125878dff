"""Takes secrets out of a capture's bytes, before anything is decoded, searched or written."""

from collections import defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from signallab.documents.relays import Direction
from signallab.protocols.decoding import CapturedMessage
from signallab.results.packets import Capture, Packet
from signallab.traffic.decoding import decode

#: Overwrites the secrets in some bytes, and keeps their length.
Mask = Callable[[bytes], bytes]


def masked(capture: Capture, mask: Mask) -> Capture:
    """Mask a capture. A TCP stream is masked whole, since a secret can span two packets."""
    streams: defaultdict[object, list[Packet]] = defaultdict(list)
    for packet in capture.packets:
        streams[packet.stream if capture.protocol == "tcp" else packet.seq].append(packet)
    changed: dict[int, Packet] = {}
    for packets in streams.values():
        whole = b"".join(packet.data for packet in packets)
        hidden, start = mask(whole), 0
        if hidden != whole:
            for packet in packets:
                end = start + len(packet.data)
                changed[packet.seq], start = replace(packet, data=hidden[start:end]), end
    return replace(capture, packets=[changed.get(each.seq, each) for each in capture.packets])


def encoded_secrets(capture: Capture, mask: Mask) -> set[int]:
    """The packets of a masked capture whose message still gives a secret when it is decoded.

    Compression, HTTP's chunks and a WebSocket's masking key all hide one from a search of bytes.
    """
    unfinished: defaultdict[tuple[int, Direction], list[int]] = defaultdict(list)
    found: set[int] = set()
    for packet, decoded in decode(capture, "auto"):
        carriers = unfinished[packet.stream]
        carriers.append(packet.seq)
        if any(_holds_a_secret(message, mask) for message in decoded.messages):
            found.update(carriers)
        if not decoded.is_mid_message:
            carriers.clear()
        elif any(message.data for message in decoded.messages):
            del carriers[:-1]
    return found


def withheld(packet: Packet) -> Packet:
    """The packet with all its bytes overwritten."""
    return replace(packet, data=b"*" * len(packet.data))


def _holds_a_secret(message: CapturedMessage, mask: Mask) -> bool:
    if not message.is_encoded:
        return False
    content = message.payload() or message.summary.encode()
    return mask(content) != content
