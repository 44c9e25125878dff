"""The TCP relay. Each side of a connection queues what it read until the other side may have it."""

import asyncio
import logging
import socket
import struct
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from time import perf_counter
from typing import cast

from signallab.addresses import Address
from signallab.documents.relays import Impairments
from signallab.tasks import Tasks
from workers.protocols.network import cause_of
from workers.relays.fates import Bandwidth, ChunkFates, Mishap
from workers.relays.phases import Counts
from workers.relays.timetable import Timetable

CHUNK = 16 << 10
MAX_CONNECTIONS = 10_000
#: Reading pauses when one side, or the whole relay, holds this many bytes.
MAX_HELD = 8 << 20
MAX_HELD_IN_ALL = 256 << 20
CONNECT_S = 10
#: A client that has shut its half of a stalled connection may still be waiting for an answer.
STALL_LINGER_S = 120

#: Under a rate, a chunk leaves in pieces that take this long, so that it trickles.
_PIECE_S = 0.01
#: How much of a late timer's time the bandwidth makes up for.
_SLACK_S = 0.005


class _End(Enum):
    CLOSE = auto()
    RESET = auto()


@dataclass(slots=True)
class _Held:
    due: float
    data: bytes | _End
    counts: Counts
    #: How many of its first bytes have their turn at the bandwidth, which ends at `due`.
    booked: int = 0
    is_throttled: bool = False


class TcpRelay:
    def __init__(self, listener: socket.socket, target: Address, seed: int) -> None:
        self.seed = seed
        self.held = 0
        self.sides: set[_Side] = set()
        self.timetable: Timetable[_Side] = Timetable(_Side.wake)
        self._listener = listener
        self._target = target
        self._accepted = 0
        self._trouble: str | None = None
        self._tasks = Tasks()

    def impair(self, profile: Impairments, counts: Counts) -> None:
        self.profile, self.counts = profile, counts
        self.bandwidths = {way: Bandwidth(profile.rate_kbps) for way in ("outward", "homeward")}
        self.is_clean = not (
            profile.offline
            or any((profile.latency_ms, profile.jitter_ms, profile.rate_kbps))
            or any((profile.reset, profile.stall))
        )
        for side in list(self.sides):
            side.pump()

    async def open(self) -> None:
        self._server = await asyncio.get_running_loop().create_server(
            self._accept, sock=self._listener, backlog=socket.SOMAXCONN
        )

    def close(self) -> None:
        self._server.close()
        self._tasks.cancel()
        for side in list(self.sides):
            if side.holds_data():  # A plain close would pass a cut stream off as a whole one.
                side.reset_both()
        for side in list(self.sides):
            side.close()
        self.timetable.close()

    def _accept(self) -> "_Side":
        self._accepted += 1
        self.counts.connections += 1
        client, target = (_Side(self, way, self._accepted) for way in self.bandwidths)
        client.other, target.other = target, client
        self.sides |= {client, target}
        self._tasks.start("connect", self._connect(target))
        return client

    async def _connect(self, target: "_Side") -> None:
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
            target.reset_both()
            if trouble != self._trouble:
                logging.getLogger("signallab").warning("resetting clients: %s", trouble)
        self._trouble = trouble


class _Side(asyncio.Protocol):
    """The socket to the client or to the target, and the way from it to the `other`."""

    other: "_Side"
    transport: asyncio.Transport

    def __init__(self, relay: TcpRelay, way: str, number: int) -> None:
        self.queue: deque[_Held] = deque()
        self._relay = relay
        self._way = way
        self._fates = ChunkFates(relay.seed, way, number)
        self._held = 0
        self._waits = False
        #: One that we have closed stays connected until its last bytes are written.
        self._is_open = self._is_connected = self._is_writable = self._is_paused = False
        self._is_reset = self._is_lost = self._is_stalled = self._is_shut = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._is_open = self._is_connected = True
        if self._is_reset:
            self._reset()
        else:
            self.resume_writing()

    def pause_writing(self) -> None:
        self._is_writable = False

    def resume_writing(self) -> None:
        self._is_writable = self._is_open
        self.other.pump()

    def data_received(self, data: bytes) -> None:
        """A hot path."""
        relay, other = self._relay, self.other
        counts = relay.counts
        chunks = -(-len(data) // CHUNK)
        counts.received += chunks
        if self._is_stalled:
            counts.dropped += chunks
        elif relay.is_clean and not self.queue and other.takes_more():
            other.transport.write(data)
            counts.forwarded += chunks
            counts.bytes += len(data)
        else:
            now = perf_counter()
            for number in range(chunks):
                fate = self._fates.decide(relay.profile)
                if isinstance(fate, Mishap):
                    counts.dropped += chunks - number
                    self._suffer(fate)
                    return
                chunk = data[number * CHUNK : (number + 1) * CHUNK]
                self.queue.append(_Held(now + fate, chunk, counts))
                self._hold(len(chunk))
            self.pump()

    def eof_received(self) -> bool:
        if not self._is_stalled:
            self._pass_on(_End.CLOSE)
        elif self._way == "outward":
            self.other._reset()
            asyncio.get_running_loop().call_later(STALL_LINGER_S, self.close)
        else:
            self.close()
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self._is_connected = False
        if not self._is_open:
            self._relay.sides.discard(self)
            return
        self._is_open = self._is_writable = False
        self._is_lost = True
        if self.other._is_lost or (self._is_stalled and self._way == "outward"):
            self.reset_both()
        elif not self._is_stalled:
            self.other._drop_queue()
            self._pass_on(_End.RESET)

    def takes_more(self) -> bool:
        """A lost side's last bytes wait for no reader, or its reset might never follow them."""
        has_room = self._is_writable or (self._is_open and self.other._is_lost)
        return has_room and not self.transport.is_closing()

    def holds_data(self) -> bool:
        return bool(self.queue or (self._is_connected and self.transport.get_write_buffer_size()))

    def wake(self) -> None:
        self._waits = False
        self.pump()

    def pump(self) -> None:
        """Pass on what is due, in order, and read only while there is room to hold more."""
        relay, queue, now = self._relay, self.queue, perf_counter()
        bandwidth = relay.bandwidths[self._way]
        while queue and not self._waits and not relay.profile.offline and self.other.takes_more():
            held = queue[0]
            if held.due > now:
                self._waits = True
                relay.timetable.add(held.due, self)
            elif isinstance(held.data, _End):
                queue.popleft()
                self._end(held.data)
            elif bandwidth.bytes_per_s and not held.booked:
                held.booked = min(len(held.data), int(bandwidth.bytes_per_s * _PIECE_S))
                if bandwidth.free_at > held.due and not held.is_throttled:
                    held.is_throttled = True
                    held.counts.heir.throttled += 1
                held.due = bandwidth.carry(held.booked, max(held.due, now - _SLACK_S))
            else:
                self._forward(held, held.data)
        is_full = self._held > self._room(bandwidth)
        if is_full != self._is_paused and self._is_open and not self.transport.is_closing():
            self._is_paused = is_full
            (self.transport.pause_reading if is_full else self.transport.resume_reading)()

    def close(self) -> None:
        if self._is_connected:
            self._is_open = self._is_writable = False
            self.transport.close()
        else:
            self._relay.sides.discard(self)

    def reset_both(self) -> None:
        self._reset()
        self.other._reset()

    def _forward(self, held: _Held, data: bytes) -> None:
        size = held.booked or len(data)
        held.data, held.booked = data[size:], 0
        counts = held.counts.heir
        counts.bytes += size
        if not held.data:
            counts.forwarded += 1
            self.queue.popleft()
        self._hold(-size)
        self.other.transport.write(data[:size])

    def _room(self, bandwidth: Bandwidth) -> float:
        relay = self._relay
        if relay.held > MAX_HELD_IN_ALL:
            return 0
        if relay.profile.offline or not self.other._is_writable:
            return CHUNK
        if not bandwidth.bytes_per_s:
            return MAX_HELD
        under_way_s = (relay.profile.latency_ms + relay.profile.jitter_ms) / 1000 + 2 * _PIECE_S
        return min(MAX_HELD, CHUNK + bandwidth.bytes_per_s * under_way_s)

    def _hold(self, size: int) -> None:
        self._held += size
        self._relay.held += size

    def _pass_on(self, end: _End) -> None:
        relay = self._relay
        due = perf_counter() + relay.profile.latency_ms / 1000
        self.queue.append(_Held(due, end, relay.counts))
        self.pump()

    def _end(self, end: _End) -> None:
        self._is_shut = True
        if end is _End.RESET:
            self.reset_both()
        elif self.other._is_shut:
            self.close()
            self.other.close()
        else:
            self.other.transport.write_eof()

    def _suffer(self, mishap: Mishap) -> None:
        if mishap is Mishap.RESET:
            self._relay.counts.reset += 1
            self.reset_both()
            return
        self._relay.counts.stalled += 1
        for side in (self, self.other):
            side._is_stalled = True
            has_ended = side._is_shut or any(isinstance(each.data, _End) for each in side.queue)
            side._drop_queue()
            if has_ended:
                side.eof_received()

    def _drop_queue(self) -> None:
        for held in self.queue:
            held.counts.heir.dropped += isinstance(held.data, bytes)
        self.queue.clear()
        self._hold(-self._held)
        self.pump()

    def _reset(self) -> None:
        self._is_reset = True
        self._relay.sides.discard(self)
        if self._is_connected:
            self._is_open = self._is_connected = self._is_writable = False
            with suppress(OSError):  # Closing with no time to linger sends RST.
                self.transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
            self.transport.abort()
        self._drop_queue()
