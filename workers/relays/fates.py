"""What becomes of each datagram and chunk. Free of I/O: the time is an argument, in seconds."""

from collections.abc import Callable
from enum import StrEnum
from functools import cached_property
from random import Random

from signallab.documents.relays import Direction, OneWay
from signallab.templating import derive_seed
from workers.relays.phases import Counts

#: A datagram that would wait longer than this for the bandwidth is throttled.
MAX_QUEUE_S = 1.0
SHORTEST_REORDER_S = 0.02
#: The names that seed each direction's random stream. Changing them changes what a seed gives.
SEEDED_AS: dict[Direction, str] = {"up": "outward", "down": "homeward"}


class Bandwidth:
    """One direction of a link that carries so many bytes a second, one after another."""

    def __init__(self, rate_kbps: float) -> None:
        self.bytes_per_s = rate_kbps * 125
        self.free_at = 0.0

    def carry(self, size: int, ready_at: float) -> float:
        """Reserve the link for these bytes, and return when the last of them is through."""
        self.free_at = max(self.free_at, ready_at) + size / self.bytes_per_s
        return self.free_at


class DatagramFates:
    """Decides what happens to the datagrams of one direction under one profile."""

    def __init__(self, profile: OneWay, seed: int, counts: Counts) -> None:
        self.counts = counts
        self.is_clean = not profile.has(
            *("latency_ms", "jitter_ms", "rate_kbps", "offline", "loss", "duplicate", "corrupt"),
            *("reorder", "burst_start", "drop_first", "drop_every"),
        )
        self._drops_by_count = profile.has("drop_first", "drop_every")
        self._seen = 0
        self._profile = profile
        self._chance = Random(seed).random
        self._bandwidth = Bandwidth(profile.rate_kbps)
        self._latency = profile.latency_ms / 1000
        self._jitter = profile.jitter_ms / 1000
        self._in_burst = False

    def decide(self, data: bytes, now: float, room: int) -> list[tuple[float, bytes]]:
        """The copies to send, with their due times. At most `room` more fit. A hot path."""
        profile, counts, chance = self._profile, self.counts, self._chance
        counts.received += 1
        if (
            (self._drops_by_count and self._is_counted_out())
            or profile.offline
            or (profile.burst_start and self._bursts())
            or chance() < profile.loss
        ):
            counts.dropped += 1
            return []
        # Every random draw comes before throttling, so that timing cannot shift later fates.
        copies = []
        corrupted = reordered = 0
        for _ in (1, 2) if profile.duplicate and chance() < profile.duplicate else (1,):
            copy, delay = data, self._latency
            if profile.corrupt and chance() < profile.corrupt and data:
                copy = _flipped(data, int(chance() * len(data) * 8))
                corrupted += 1
            if self._jitter:
                delay += chance() * self._jitter
            if profile.reorder and chance() < profile.reorder:
                delay += max(self._latency, SHORTEST_REORDER_S)
                reordered += 1
            copies.append((now + delay, copy))
        if len(copies) > room or self._bandwidth.free_at > now + MAX_QUEUE_S:
            counts.throttled += 1
            return []
        counts.duplicated += len(copies) - 1
        counts.corrupted += corrupted
        counts.reordered += reordered
        if profile.rate_kbps:
            wait = self._bandwidth.carry(len(data), now) - now
            return [(due + wait, copy) for due, copy in copies]
        return copies

    def _is_counted_out(self) -> bool:
        self._seen += 1
        first, every = self._profile.drop_first, self._profile.drop_every
        return self._seen <= first or (every > 0 and self._seen % every == 0)

    def _bursts(self) -> bool:
        """Gilbert's model: each datagram of a burst is its last with the chance 1 / length."""
        if not self._in_burst and self._chance() >= self._profile.burst_start:
            return False
        self._in_burst = self._chance() * self._profile.burst_length >= 1
        return True


def _flipped(data: bytes, bit: int) -> bytes:
    changed = bytearray(data)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


class Mishap(StrEnum):
    """What the relay did to a whole connection, by the name of its count."""

    RESET = "reset"
    STALL = "stalled"
    CUT = "cut"
    REFUSAL = "refused"


class ChunkFates:
    """Decides what happens to the chunks of one direction of a TCP connection."""

    def __init__(self, seed: int, *stream: object) -> None:
        self._seed = seed
        self._stream = stream

    @cached_property
    def _chance(self) -> Callable[[], float]:
        """Made on first use: seeding costs as much as relaying a request."""
        return Random(derive_seed(self._seed, *self._stream)).random

    def decide(self, profile: OneWay) -> float | Mishap:
        """The next chunk's delay, or what ends the connection instead."""
        if profile.reset and self._chance() < profile.reset:
            return Mishap.RESET
        if profile.stall and self._chance() < profile.stall:
            return Mishap.STALL
        jitter = profile.jitter_ms and self._chance() * profile.jitter_ms
        return (profile.latency_ms + jitter) / 1000
