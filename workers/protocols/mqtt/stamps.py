"""How a load marks its messages, so that its subscribers can count and time them. No I/O.

A stamp is the load's token, then in hex the shard, the message's number in that shard, and the
microsecond at which it was sent. Version 5 has it as a user property, and 3.1.1 in the payload.
"""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from signallab.commands.snapshots import Published
from signallab.protocols.mqtt.packets import V5, Publish
from signallab.protocols.mqtt.topics import TopicTree, split_shared
from workers.engine.context import ShardContext

PROPERTY = "signallab"
_FORMAT = b"%s%04x%010x%014x"
_DIGITS = 4 + 10 + 14
#: `NumberSet` keeps 2 to the power of this many numbers in one integer.
_BLOCK_BITS = 10
_IN_BLOCK = (1 << _BLOCK_BITS) - 1
_FULL_BLOCK = (1 << (1 << _BLOCK_BITS)) - 1


class MessageStamp(NamedTuple):
    """The mark on a load's message: which shard sent it, its number there, and when."""

    shard: int
    number: int
    #: 0 for a message of the warm-up, which is counted but not timed.
    sent_us: int


def clock(*, cluster: bool) -> Callable[[], float]:
    """The processes of one machine share `perf_counter`. Machines share only the time of day."""
    return time.time if cluster else time.perf_counter


def stamped(message: Publish, version: int, token: bytes, stamp: tuple[int, int, int]) -> Publish:
    """A copy of a message with a stamp. A payload that is a JSON object stays one."""
    text, payload, properties = _FORMAT % (token, *stamp), message.payload, message.properties
    if version == V5:
        given = properties or {}
        pairs = [*given.get("user_properties", ()), (PROPERTY, text.decode())]
        properties = given | {"user_properties": pairs}
    elif payload.lstrip().startswith(b"{") and payload.rstrip().endswith(b"}"):
        members = payload.rstrip()[:-1].rstrip()
        comma = b"" if members.endswith(b"{") else b","
        payload = b'%s%s"signallab":"%s"}' % (members, comma, text)
    else:
        payload = b"%s signallab:%s" % (payload, text)
    return Publish(message.topic, payload, message.qos, message.retain, properties)


def stamp_of(message: Publish, token: bytes) -> MessageStamp | None:
    """The message's stamp, or None if the message is not from this load."""
    carrier = message.payload
    if message.properties:
        for name, value in message.properties.get("user_properties", ()):
            if name == PROPERTY:
                carrier = value.encode()
    at = carrier.rfind(token)
    digits = carrier[at + len(token) : at + len(token) + _DIGITS]
    if at < 0 or len(digits) < _DIGITS:
        return None
    try:
        return MessageStamp(int(digits[:4], 16), int(digits[4:14], 16), int(digits[14:], 16))
    except ValueError:
        return None


class NumberSet:
    """A set of message numbers, at about one bit each."""

    def __init__(self, packed: Iterable[tuple[int, bytes]] = ()) -> None:
        self._blocks = {block: int.from_bytes(bits) for block, bits in packed}

    def __len__(self) -> int:
        return sum(bits.bit_count() for bits in self._blocks.values())

    def add(self, number: int) -> bool:
        """Add a number, and return whether it is new. A hot path."""
        block = number >> _BLOCK_BITS
        before = self._blocks.get(block, 0)
        after = before | 1 << (number & _IN_BLOCK)
        # All full blocks share one integer, so a load without losses takes almost no memory.
        self._blocks[block] = _FULL_BLOCK if after == _FULL_BLOCK else after
        return after != before

    def discard(self, number: int) -> None:
        self._clear(number >> _BLOCK_BITS, 1 << (number & _IN_BLOCK))

    def discard_all(self, other: "NumberSet") -> None:
        for block in list(self._blocks):
            self._clear(block, other._blocks.get(block, 0))

    def packed(self) -> list[tuple[int, bytes]]:
        """What the constructor takes, in a form that can be sent."""
        size = (1 << _BLOCK_BITS) // 8
        return [(block, bits.to_bytes(size)) for block, bits in self._blocks.items()]

    def _clear(self, block: int, bits: int) -> None:
        rest = self._blocks.pop(block, 0) & ~bits
        if rest:
            self._blocks[block] = rest


class Stamper:
    """Stamps one shard's messages, and notes which of them the broker has not confirmed."""

    def __init__(self, context: ShardContext) -> None:
        plan = context.plan
        assert plan.load.subscribe
        self._filter: TopicTree[bool] = TopicTree()
        self._filter.put(split_shared(plan.load.subscribe.topic)[1], True)
        self._token = plan.token.encode()
        self._shard = context.shard
        self._observer = context.observer
        self._clock = clock(cluster=plan.load.cluster)
        self._count = 0
        #: The messages that the broker is not known to have taken.
        self.unconfirmed = NumberSet()

    def stamp(self, message: Publish, version: int) -> tuple[Publish, int | None]:
        """The message to send, and its number if the subscribers expect it. A hot path."""
        if not self._filter.match(message.topic):
            return message, None
        number, self._count = self._count, self._count + 1
        is_warm = time.perf_counter() >= self._observer.start + self._observer.warmup_s
        stamp = self._shard, number, int(self._clock() * 1e6) if is_warm else 0
        return stamped(message, version, self._token, stamp), number

    def published(self) -> Published:
        return Published(self._shard, self._count, self.unconfirmed.packed())
