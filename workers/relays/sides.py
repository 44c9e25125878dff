"""The two sockets of a relayed TCP connection. Each queues what it has read until that is due."""

import asyncio
import fcntl
import socket
import struct
import sys
import termios
from abc import ABC, abstractmethod
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from time import perf_counter
from typing import cast

from signallab.documents.relays import CutBy, Direction, Impairments, OneWay
from signallab.network.addresses import Address
from signallab.results.packets import Packet
from signallab.runtime.tasks import Tasks
from workers.relays.capture import CapturedFlow, Ring, settle
from workers.relays.fates import SEEDED_AS, Bandwidth, ChunkFates, Mishap
from workers.relays.phases import Counts
from workers.relays.timetable import Timetable

CHUNK = 16 << 10
#: Reading pauses when one side, or the whole relay, holds this many bytes.
MAX_HELD = 8 << 20
MAX_HELD_IN_ALL = 256 << 20
#: A client that has shut its half of a stalled connection may still be waiting for an answer.
STALL_LINGER_S = 120

#: Under a rate limit, a chunk is sent in pieces that take this long, so that it flows evenly.
_PIECE_S = 0.01
#: If a timer fires late, the bandwidth makes up for at most this much lost time.
_SLACK_S = 0.005
#: How long a cut waits for the peer to take what was written before it.
_DELIVERY_S = 10

_LONGEST_PAUSE_S = 0.05
_SO_NWRITE = 0x1024  # From macOS's <sys/socket.h>.


class _End(StrEnum):
    CLOSE = "close"
    RESET = "reset"


@dataclass(slots=True)
class _Held:
    """A chunk, or the end of the stream, that waits in a side's queue until it is due."""

    due: float
    data: bytes | _End
    counts: Counts
    #: Its entry in the capture, if there is one.
    packet: Packet | None
    #: How many of its first bytes have been reserved on the bandwidth. They are through at `due`.
    booked: int = 0
    is_throttled: bool = False


class RelayLane:
    """One direction of the relay under the present profile. All connections share it."""

    def __init__(self, direction: Direction, *, is_captured: bool) -> None:
        self.direction = direction
        self._is_captured = is_captured

    def impair(self, faults: OneWay) -> None:
        """Apply a new profile's faults to this direction."""
        self.faults = faults
        self.bandwidth = Bandwidth(faults.rate_kbps)
        #: Whether reads can be forwarded at once, because nothing impairs or captures them.
        self.is_clean = not self._is_captured and not faults.has(
            *("latency_ms", "jitter_ms", "rate_kbps", "offline"),
            *("reset", "stall", "cut_after_bytes", "slice_bytes"),
        )


class ConnectionTable(ABC):
    """The open connections of a TCP relay, and what all their sides share."""

    profile: Impairments
    counts: Counts

    def __init__(self, seed: int, capture: Ring | None) -> None:
        self.seed = seed
        self.capture = capture
        #: The bytes in the queues of all sides together.
        self.held = 0
        self.sides: set[Side] = set()
        self.timetable: Timetable[Side] = Timetable(Side.wake)
        self.tasks = Tasks()

    @abstractmethod
    def admit(self, client: "Side") -> None:
        """Connect a client that has just been accepted to the target, or refuse it."""


class Side(asyncio.Protocol):
    """The socket to the client or to the target, with the queue from it to the `other`."""

    other: "Side"
    transport: asyncio.Transport

    def __init__(self, relay: ConnectionTable, lane: RelayLane, connection: CapturedFlow) -> None:
        self.queue: deque[_Held] = deque()
        self.is_client = lane.direction == "up"
        self._relay = relay
        self._lane = lane
        self._connection = connection
        self._fates = ChunkFates(relay.seed, SEEDED_AS[lane.direction], connection.number)
        self._held = 0
        self._waits = False
        #: The bytes forwarded in this phase, which are counted only under `cut_after_bytes`.
        self._passed = 0
        self._next_slice_at = 0.0
        self._timed_cut: asyncio.TimerHandle | None = None
        #: The fault that has hit the connection. From then on, what arrives is discarded.
        self._mishap: Mishap | None = None
        #: A side that we have closed is no longer open, but is connected until its last write is
        #: done.
        self._is_open = self._is_connected = self._is_writable = self._is_paused = False
        self._is_reset = self._is_lost = self._is_shut = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._is_open = self._is_connected = True
        if self.is_client:
            self._relay.admit(self)
        if self._is_reset:
            self._reset()
        else:
            self.resume_writing()

    def note_opening(self) -> None:
        """Tell the capture who the client is."""
        capture = self._relay.capture
        if capture:
            # A client that has already gone has no address any more.
            peer = self.transport.get_extra_info("peername") or ("0.0.0.0", 0)
            self._connection.client = Address.of(peer)
            capture.note(self._connection, "up", event="open", fate="forwarded")

    def begin_phase(self) -> None:
        """Restart the counts of `cut_after_bytes` and `cut_after_ms` for a new profile."""
        if self._next_slice_at:  # Do not wait for the old profile's gap between slices.
            self._waits = False
        self._passed, self._next_slice_at = 0, 0.0
        self._cancel_timed_cut()
        profile = self._relay.profile
        if self.is_client and profile.cut_after_ms is not None:
            seconds = (profile.cut_after_ms + 1) / 1000  # The loop's timers can be 1 ms early.
            loop = asyncio.get_running_loop()
            self._timed_cut = loop.call_later(seconds, self.cut)

    def pause_writing(self) -> None:
        self._is_writable = False

    def resume_writing(self) -> None:
        self._is_writable = self._is_open
        self.other.pump()

    def data_received(self, data: bytes) -> None:
        """Forward at once if nothing impairs it, or else queue it in chunks. A hot path."""
        relay, other = self._relay, self.other
        counts = relay.counts
        chunks = -(-len(data) // CHUNK)
        counts.received += chunks
        if self._lane.is_clean and not self.queue and not self._mishap and other.takes_more():
            other.transport.write(data)
            counts.forwarded += chunks
            counts.bytes += len(data)
            return
        now, capture, direction = perf_counter(), relay.capture, self._lane.direction
        for start in range(0, len(data), CHUNK):
            chunk = data[start : start + CHUNK]
            packet = capture.note(self._connection, direction, chunk) if capture else None
            fate = self._mishap or self._fates.decide(self._lane.faults)
            if isinstance(fate, Mishap):
                counts.dropped += 1
                settle(packet, "dropped", fate)
                if not self._mishap:
                    self.suffer(fate)
            else:
                self.queue.append(_Held(now + fate, chunk, counts, packet))
                self._hold(len(chunk))
        self.pump()

    def eof_received(self) -> bool:
        """Pass the close on behind the queued data, and keep the other direction open."""
        if not self._mishap:
            self._pass_on(_End.CLOSE)
        elif self._mishap is Mishap.STALL and self.is_client:
            self.other._reset()
            asyncio.get_running_loop().call_later(STALL_LINGER_S, self.close)
        elif self._mishap is Mishap.STALL:
            self.close()
        return True

    def connection_lost(self, error: Exception | None) -> None:
        self._is_connected = False
        if not self._is_open:
            self._leave()
            return
        self._is_open = self._is_writable = False
        self._is_lost = True
        if self.other._is_lost or (self._mishap is Mishap.STALL and self.is_client):
            self.reset_both()
        elif not self._mishap:
            self.other._drop_queue()
            self._pass_on(_End.RESET)

    def takes_more(self) -> bool:
        """Whether to write to this side now.

        If the other side is lost, its last bytes ignore back-pressure. Otherwise the reset that is
        queued behind them might never be sent.
        """
        has_room = self._is_writable or (self._is_open and self.other._is_lost)
        return has_room and not self.transport.is_closing()

    def holds_data(self) -> bool:
        """Whether any bytes are still queued or unsent."""
        return bool(self.queue or (self._is_connected and self.transport.get_write_buffer_size()))

    def wake(self) -> None:
        """Called by the timetable when the head of the queue is due."""
        self._waits = False
        self.pump()

    def pump(self) -> None:
        """Pass on what is due, in order, and read only while there is room to hold more."""
        relay, queue, now = self._relay, self.queue, perf_counter()
        faults, bandwidth = self._lane.faults, self._lane.bandwidth
        while queue and not self._waits and not faults.offline and self.other.takes_more():
            held = queue[0]
            if held.due > now or self._next_slice_at > now:
                self._waits = True
                relay.timetable.add(max(held.due, self._next_slice_at), self)
            elif isinstance(held.data, _End):
                queue.popleft()
                settle(held.packet, "forwarded")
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
            if is_full:
                self.transport.pause_reading()
            else:
                self.transport.resume_reading()

    def close(self) -> None:
        """Close in good order, after what has been written."""
        if self._is_connected:
            self._is_open = self._is_writable = False
            self.transport.close()
        else:
            self._leave()

    def reset_both(self) -> None:
        """Reset the client and the target, and drop what is queued."""
        self._reset()
        self.other._reset()

    def give_up(self) -> None:
        """Reset the client, because this side could not connect to the target."""
        if self._relay.capture and not self._is_reset:
            self._relay.capture.note(self._connection, "down", event="reset", fate="forwarded")
        self.reset_both()

    def suffer(self, mishap: Mishap) -> None:
        """Stall the connection, or reset it."""
        self._record_mishap(mishap, None if mishap is Mishap.STALL else "reset")
        for side in (self, self.other):
            has_ended = side._is_shut or any(isinstance(each.data, _End) for each in side.queue)
            side._drop_queue()
            if mishap is not Mishap.STALL:
                side._reset()
            elif has_ended:
                side.eof_received()

    def cut(self, *, once_delivered: bool = False) -> bool:
        """End the connection on both sides. False if it was ending already."""
        if (
            self._mishap is Mishap.CUT
            or self._is_reset
            or not (self._is_open or self.other._is_open)
        ):
            return False
        by = self._relay.profile.cut_by
        self._record_mishap(Mishap.CUT, by)
        for side in (self, self.other):
            side._drop_queue()
            if not side._is_open:
                side._reset()
            elif by == "close" or (once_delivered and side is self.other):
                self._relay.tasks.start("cut", side._end_once_delivered(by))
            else:
                side._reset()
        return True

    def _record_mishap(self, mishap: Mishap, end: CutBy | None) -> None:
        relay = self._relay
        self._mishap = self.other._mishap = mishap
        setattr(relay.counts, mishap, getattr(relay.counts, mishap) + 1)
        if relay.capture and end:
            packet = relay.capture.note(self._connection, "down", event=end, fate="forwarded")
            packet.faults.append(mishap.value)

    async def _end_once_delivered(self, by: CutBy) -> None:
        """Wait first: a reset discards unsent bytes, and so does a close with unread input."""
        await _until_delivered(self.transport)
        if by == "close":
            self.close()
        else:
            self._reset()

    def _forward(self, held: _Held, data: bytes) -> None:
        faults = self._lane.faults
        size = held.booked or len(data)
        if faults.slice_bytes:
            size = min(size, faults.slice_bytes)
            self._next_slice_at = perf_counter() + faults.slice_gap_ms / 1000
        if faults.cut_after_bytes is not None:
            size = min(size, faults.cut_after_bytes - self._passed)
            self._passed += size
        held.data, held.booked = data[size:], held.booked and held.booked - size
        counts = held.counts.heir
        counts.bytes += size
        if not held.data:
            counts.forwarded += 1
            self.queue.popleft()
            if held.packet:
                settle(held.packet, "forwarded", "throttled" if held.is_throttled else None)
        self._hold(-size)
        self.other.transport.write(data[:size])
        if self._passed == faults.cut_after_bytes:
            self.cut(once_delivered=True)

    def _room(self, bandwidth: Bandwidth) -> float:
        """How many bytes this side may hold before it stops reading."""
        faults = self._lane.faults
        if self._relay.held > MAX_HELD_IN_ALL:
            return 0
        if faults.offline or faults.slice_bytes or not self.other._is_writable:
            return CHUNK
        if not bandwidth.bytes_per_s:
            return MAX_HELD
        under_way_s = (faults.latency_ms + faults.jitter_ms) / 1000 + 2 * _PIECE_S
        return min(MAX_HELD, CHUNK + bandwidth.bytes_per_s * under_way_s)

    def _hold(self, size: int) -> None:
        self._held += size
        self._relay.held += size

    def _pass_on(self, end: _End) -> None:
        relay, lane, packet = self._relay, self._lane, None
        if relay.capture:
            packet = relay.capture.note(self._connection, lane.direction, event=end.value)
        due = perf_counter() + lane.faults.latency_ms / 1000
        self.queue.append(_Held(due, end, relay.counts, packet))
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

    def _drop_queue(self) -> None:
        for held in self.queue:
            held.counts.heir.dropped += isinstance(held.data, bytes)
            if held.packet:
                if isinstance(held.data, bytes) and len(held.data) < len(held.packet.data):
                    held.packet.passed = len(held.packet.data) - len(held.data)
                settle(held.packet, "dropped", self._mishap)
        self.queue.clear()
        self._hold(-self._held)
        self.pump()

    def _leave(self) -> None:
        self._relay.sides.discard(self)
        self._cancel_timed_cut()

    def _cancel_timed_cut(self) -> None:
        if self._timed_cut:
            self._timed_cut.cancel()

    def _reset(self) -> None:
        self._is_reset = True
        self._leave()
        if self._is_connected:
            self._is_open = self._is_connected = self._is_writable = False
            with suppress(OSError):  # Closing with no time to linger sends RST.
                self.transport.get_extra_info("socket").setsockopt(
                    socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
                )
            self.transport.abort()
        self._drop_queue()


async def _until_delivered(transport: asyncio.Transport) -> None:
    """Wait until the peer has acknowledged everything. There is no event for it, so this polls."""
    deadline, pause = perf_counter() + _DELIVERY_S, 0.001
    while not transport.is_closing() and perf_counter() < deadline:
        own = transport.get_extra_info("socket")
        if not transport.get_write_buffer_size() and not _unacknowledged(own):
            return
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_S)


def _unacknowledged(own: socket.socket) -> int:
    if sys.platform == "darwin":
        return own.getsockopt(socket.SOL_SOCKET, _SO_NWRITE)
    return int.from_bytes(fcntl.ioctl(own.fileno(), termios.TIOCOUTQ, bytes(4)), sys.byteorder)
