"""Captures made without a relay, and real protocols' bytes to put in them."""

from signallab.commands.traffic import TrafficRead
from signallab.network.addresses import Address
from signallab.traffic.reading import page
from workers.relays.capture import CapturedFlow, Ring

GET = b"GET /a?b=1 HTTP/1.1\r\nHost: x\r\n\r\n"
UPGRADE = b"GET /ws HTTP/1.1\r\nHost: x\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"
SWITCHED = b"HTTP/1.1 101 Switching\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n"


def answer(body, *headers):
    head = "".join(f"{each}\r\n" for each in (*headers, f"Content-Length: {len(body)}"))
    return f"HTTP/1.1 200 OK\r\n{head}\r\n".encode() + body


def captured(*steps, protocol="tcp", client="10.0.0.1", port=80):
    """Each step is a direction with bytes or an event's name, on one connection."""
    ring = Ring(protocol, Address("127.0.0.1", 1), Address("10.0.0.2", port))
    connection = CapturedFlow(1, Address(client, 50_000))
    for direction, what in steps:
        content = {"event": what} if isinstance(what, str) else {"data": what}
        ring.note(connection, direction, fate="forwarded", **content)
    return ring.contents()


def in_pieces(direction, data, size):
    return [(direction, data[at : at + size]) for at in range(0, len(data), size)]


def shown(capture, mask=None, **query):
    return page(capture, TrafficRead(1, **{"limit": 1000} | query), mask)


def messages(capture, mask=None, **query):
    found = (each for packet in shown(capture, mask, **query).packets for each in packet.messages)
    return [each for each in found if each.get("complete", True)]
