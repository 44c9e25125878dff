"""From a capture to what `traffic_read` and `traffic_packets` answer."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from msgspec.structs import replace

from signallab.commands.traffic import TrafficRead
from signallab.protocols.decoding import CapturedMessage
from signallab.results.packets import Capture, CapturedPacket, Packet, Traffic
from signallab.text import CUT, as_text, cut, to_hex
from signallab.traffic.decoding import Decoded, decode
from signallab.traffic.hiding import Mask, encoded_secrets, masked, withheld

#: A page ends once its packets hold this many bytes.
MAX_PAGE_BYTES = 1 << 20
#: The characters shown of a message's body or payload.
MAX_PAYLOAD = 4096
#: The bytes shown, as text and as hex, of a packet that completes no message.
PREVIEW_TEXT, PREVIEW_HEX = 1024, 64


def packets_after(capture: Capture, after: int, mask: Mask | None) -> Capture:
    """The raw packets after this number, masked. `mask` is None if the engine knows no secret."""
    capture, unsafe = _without_secrets(capture, mask)
    later = (packet for packet in capture.packets if packet.seq > after)
    packets = [withheld(packet) if packet.seq in unsafe else packet for packet in later]
    return replace(capture, packets=packets, openings={})


def page(capture: Capture, query: TrafficRead, mask: Mask | None) -> Traffic:
    """The packets that the query asks for, oldest first."""
    wanted = [packet for packet in capture.packets if _is_wanted(packet, query)]
    if not (query.contains or query.search):  # Then only one page's connections need decoding.
        wanted = wanted[-query.limit - 1 :] if query.newest else wanted[: query.limit + 1]
    capture, unsafe = _without_secrets(_needed_for(wanted, capture), mask)

    def found() -> Iterator[tuple[Packet, Decoded]]:
        left = {packet.seq for packet in wanted}
        for packet, decoded in decode(capture, query.decode):
            if not left:
                return
            if packet.seq not in left:
                continue
            left.remove(packet.seq)
            if packet.seq in unsafe:
                packet = withheld(packet)
            if query.contains and not _holds(packet, decoded, query.contains, mask):
                continue
            if not query.search or _is_found(packet, decoded, query, mask):
                yield packet, decoded

    matches = reversed(list(found())) if query.newest else found()
    shown: list[CapturedPacket] = []
    room = MAX_PAGE_BYTES
    for packet, decoded in islice(matches, query.limit):
        shown.append(_shown(packet, decoded, query.decode, mask))
        room -= len(packet.data)
        if room <= 0:
            break
    return Traffic(
        job_id=query.job_id,
        protocol=capture.protocol,
        listen=capture.listen,
        target=capture.target,
        total=capture.total,
        evicted=capture.evicted,
        packets=shown[::-1] if query.newest else shown,
        more=next(matches, None) is not None,
    )


def _without_secrets(capture: Capture, mask: Mask | None) -> tuple[Capture, set[int]]:
    """The masked capture, and the packets whose bytes must not be shown even so."""
    if mask is None:
        return capture, set()
    capture = masked(capture, mask)
    return capture, encoded_secrets(capture, mask) if capture.protocol == "tcp" else set()


def _is_wanted(packet: Packet, query: TrafficRead) -> bool:
    return (
        packet.seq > query.after
        and (query.before is None or packet.seq < query.before)
        and query.direction in (None, packet.direction)
        and query.connection in (None, packet.connection)
        and query.fate in (None, packet.fate, *packet.faults)
    )


def _needed_for(wanted: list[Packet], capture: Capture) -> Capture:
    """The packets needed to decode the wanted ones. For TCP, that is their whole connections."""
    if capture.protocol == "udp":
        return replace(capture, packets=wanted)
    numbers = {packet.connection for packet in wanted}
    return replace(
        capture, packets=[each for each in capture.packets if each.connection in numbers]
    )


def _holds(packet: Packet, decoded: Decoded, text: str, mask: Mask | None) -> bool:
    return text.encode() in packet.data or any(
        text in message.summary or text.encode() in _payload(message, mask)
        for message in decoded.messages
    )


def _is_found(packet: Packet, decoded: Decoded, query: TrafficRead, mask: Mask | None) -> bool:
    """Whether a person would see the text in the packet, or it has one of the marks."""
    if not {packet.direction, packet.event, packet.fate, *packet.faults}.isdisjoint(query.marks):
        return True
    texts = [packet.client, packet.data.decode(errors="replace")]
    if not decoded.messages:
        texts.append(to_hex(packet.data[:PREVIEW_HEX]))
    for message in decoded.messages:
        texts.append(f"{message.summary} {_payload(message, mask).decode(errors='replace')}")
        named = message.fields.get("headers", message.fields.items())
        texts += [f"{name}: {as_text(value)}" for name, value in named]
    wanted = query.search.lower()
    return any(wanted in text.lower() for text in texts)


def _payload(message: CapturedMessage, mask: Mask | None) -> bytes:
    return mask(message.payload()) if mask else message.payload()


def _shown(packet: Packet, decoded: Decoded, decoding: str, mask: Mask | None) -> CapturedPacket:
    data = packet.data
    shown = CapturedPacket(
        seq=packet.seq,
        ts=round(packet.at * 1000, 3),
        direction=packet.direction,
        connection=packet.connection,
        client=packet.client,
        event=packet.event or None,
        bytes=len(data),
        fate=packet.fate,
        faults=packet.faults,
        delay_ms=None if packet.delay_ms is None else round(packet.delay_ms, 3),
        passed=packet.passed,
        summary=packet.event,
    )
    if decoded.messages:
        shown.protocol = decoded.protocol
        shown.messages = [_fields(message, mask) for message in decoded.messages]
        lines = map(_line, decoded.messages, shown.messages)
        shown.summary = cut("; ".join(filter(None, (*lines, packet.event))))
    elif not packet.event:
        if decoding == "hex":
            shown.hex = to_hex(data)
        elif decoding == "text":
            shown.text = data.decode(errors="replace")
        else:
            shown.text = cut(data.decode(errors="replace"), PREVIEW_TEXT)
            shown.hex = to_hex(data[:PREVIEW_HEX]) + CUT * (len(data) > PREVIEW_HEX)
        shown.summary = cut(shown.text or shown.hex or "")
    return shown


def _fields(message: CapturedMessage, mask: Mask | None) -> dict[str, Any]:
    if not message.data:
        return message.fields
    payload, key = _payload(message, mask), message.payload_key
    text = cut(payload.decode(errors="replace"), MAX_PAYLOAD)
    return message.fields | {key: text, f"{key}_bytes": len(payload)}


def _line(message: CapturedMessage, fields: dict[str, Any]) -> str:
    return f"{message.summary} {fields.get(message.payload_key, '')}".strip()
