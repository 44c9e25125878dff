"""What the broker keeps for one client id, also while that client is away. No I/O."""

import math
from collections import deque
from collections.abc import Callable
from typing import Protocol

from msgspec import Struct

from signallab.protocols.mqtt.codec import encode, encode_publish
from signallab.protocols.mqtt.packets import (
    FIRST_FAILURE,
    MAX_PACKET_ID,
    Filter,
    Publish,
    Pubrel,
    Reason,
)

#: The most bytes queued or unacknowledged for one subscriber. It misses further messages.
MAX_HELD_BYTES = 8 * 2**20
#: The same for all subscribers together.
MAX_ALL_HELD_BYTES = 2**30
#: The overhead that is counted for each queued message.
ENTRY_BYTES = 64
#: The most unacknowledged QoS 1 and 2 messages, unless the client asks for fewer.
MAX_IN_FLIGHT = 1024


class ClientConnection(Protocol):
    """The connection of a client that is present."""

    version: int
    #: The limits that its CONNECT set.
    max_in_flight: int
    max_packet_size: float
    #: False while the client is not reading what it is sent.
    has_room: bool

    def send(self, data: bytes) -> None: ...

    def dismiss(self, reason: Reason) -> None:
        """End the connection, and tell a version 5 client why."""


class Holdings:
    """What all sessions share: the clock, the bytes queued, and the count of missed messages."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.clock = clock
        self.bytes = 0
        self.missed = 0


class Held(Struct, gc=False):
    """A subscriber's copy of a message. `cost` counts against the limits until it is delivered."""

    message: Publish
    cost: int
    expires_at: float = math.inf
    #: At QoS 2: the client has it, and only its PUBCOMP is missing.
    is_released: bool = False


class BrokerSubscription(Struct):
    """One session's topic filter, with its options and its MQTT 5 identifier if it has one."""

    session: "BrokerSession"
    options: Filter
    identifier: int | None = None


def size_of(message: Publish) -> int:
    """About how many bytes a message holds."""
    size = len(message.topic) + len(message.payload)
    return size + len(str(message.properties)) if message.properties else size


class BrokerSession:
    """Subscriptions, the messages on their way to the client, and its will."""

    def __init__(self, client_id: str, holdings: Holdings) -> None:
        self.client_id = client_id
        self.connection: ClientConnection | None = None
        self.peer = ""
        #: How long it outlives its connection.
        self.expiry_s: float = 0
        self.left_at = 0.0
        self.will: Publish | None = None
        self.subscriptions: dict[str, BrokerSubscription] = {}
        #: The ids of the client's QoS 2 messages that were routed and still await their PUBREL.
        self.unreleased: set[int] = set()
        self.waiting: deque[Held] = deque()
        self._in_flight: dict[int, Held] = {}
        self._holdings = holdings
        self._bytes = 0
        self._last_id = 0

    def resume(self, connection: ClientConnection) -> None:
        """Send again what was not acknowledged, within the limits of the new connection."""
        self.connection = connection
        for held in self._in_flight.values():
            held.message.duplicate = True
        self.waiting.extendleft(reversed(self._in_flight.values()))
        self._in_flight.clear()
        self.send_waiting()

    def deliver(self, held: Held) -> None:
        """Send a message, keep it for later, or count it as missed."""
        holdings = self._holdings
        if self.connection is None and not held.message.qos:
            return
        if (
            self._bytes + held.cost > MAX_HELD_BYTES
            or holdings.bytes + held.cost > MAX_ALL_HELD_BYTES
        ):
            holdings.missed += 1
            return
        self._bytes += held.cost
        holdings.bytes += held.cost
        self.waiting.append(held)
        self.send_waiting()

    def send_waiting(self) -> None:
        connection, waiting = self.connection, self.waiting
        while waiting and connection and connection.has_room:
            if waiting[0].message.qos and len(self._in_flight) >= connection.max_in_flight:
                return
            held = waiting.popleft()
            message = held.message
            data = self._packet(held, connection.version)
            if data and len(data) <= connection.max_packet_size:
                if message.qos:
                    self._in_flight[message.packet_id] = held
                else:
                    self._free(held.cost)
                connection.send(data)
            else:
                self._free(held.cost)
                self._holdings.missed += bool(data)

    def take_receipt(self, packet_id: int, reason: int) -> Pubrel | None:
        """A PUBREC has come. Returns its answer, unless the client has refused the message."""
        if reason >= FIRST_FAILURE:
            self.complete(packet_id)
            return None
        if packet_id not in self._in_flight:
            return Pubrel(packet_id, Reason.PACKET_IDENTIFIER_NOT_FOUND)
        self._in_flight[packet_id].is_released = True
        return Pubrel(packet_id)

    def complete(self, packet_id: int) -> None:
        """Forget a message whose PUBACK or PUBCOMP has come."""
        if packet_id in self._in_flight:
            self._free(self._in_flight.pop(packet_id).cost)
            self.send_waiting()
            return
        # After a reconnect, a client may acknowledge what has not been sent again yet.
        for at, held in enumerate(self.waiting):
            if not held.message.duplicate:
                return
            if held.message.packet_id == packet_id:
                del self.waiting[at]
                self._free(held.cost)
                return

    def end(self) -> None:
        self._free(self._bytes)

    def _packet(self, held: Held, version: int) -> bytes | None:
        """What to send for a message now, or None if it has expired before its first sending."""
        message = held.message
        if held.is_released:
            return encode(Pubrel(message.packet_id), version)
        if held.expires_at < math.inf and not message.duplicate:
            left_s = held.expires_at - self._holdings.clock()
            if left_s <= 0:
                return None
            remaining = {"message_expiry_interval": math.ceil(left_s)}
            message.properties = (message.properties or {}) | remaining
        while message.qos and (not message.packet_id or message.packet_id in self._in_flight):
            self._last_id = message.packet_id = self._last_id % MAX_PACKET_ID + 1
        return encode_publish(message, version)

    def _free(self, size: int) -> None:
        self._bytes -= size
        self._holdings.bytes -= size
