"""The UDP relay. It reads plain sockets in batches, which costs less than a transport's calls."""

import asyncio
import logging
import socket
from collections import OrderedDict
from collections.abc import Callable
from selectors import EVENT_READ, DefaultSelector
from time import perf_counter
from typing import Any

from signallab.addresses import Address
from signallab.documents.relays import Impairments
from signallab.templating import derive_seed
from workers.protocols.network import cause_of, family_of
from workers.protocols.udp import destination, widen_buffer
from workers.relays.fates import DatagramFates
from workers.relays.phases import Counts
from workers.relays.timetable import Timetable

MAX_IN_FLIGHT = 10_000
#: Past this many, the client that has been quiet longest loses its socket to the target.
MAX_CLIENTS = 10_000

_LARGEST = 65_535
#: Datagrams read before timers and other sockets get a turn.
_BATCH = 64

Send = Callable[[bytes], object]


class UdpRelay:
    def __init__(self, listener: socket.socket, target: Address, seed: int) -> None:
        self._listener = widen_buffer(listener)
        self._target = target
        self._seed = seed
        self._phase = 0
        self._loop = asyncio.get_running_loop()
        self._clients: OrderedDict[Any, socket.socket] = OrderedDict()
        # uvloop stops watching a socket for good at its first error, such as the target's port
        # being closed for a moment. So it watches this selector, which watches those sockets.
        self._upstreams = DefaultSelector()
        self._trouble: str | None = None
        self._in_flight: Timetable[tuple[Send, bytes, Counts]] = Timetable(_deliver)

    def impair(self, profile: Impairments, counts: Counts) -> None:
        """Each phase has streams of chance of its own, whatever traffic came before it."""
        if self._phase:
            self._catch_up()
        self._phase += 1
        self._outward, self._homeward = (
            DatagramFates(profile, derive_seed(self._seed, way, self._phase), counts)
            for way in ("outward", "homeward")
        )

    async def open(self) -> None:
        self._loop.add_reader(self._listener.fileno(), self._from_clients)
        self._loop.add_reader(self._upstreams.fileno(), self._from_target)

    def close(self) -> None:
        self._catch_up()
        for _, _, counts in self._in_flight.close():
            counts.heir.dropped += 1
        while self._clients:
            self._forget_a_client()
        for each in (self._listener, self._upstreams):
            self._loop.remove_reader(each.fileno())
            each.close()

    def _catch_up(self) -> None:
        """What has already arrived belongs to the phase that is ending."""
        for _ in range(MAX_IN_FLIGHT // _BATCH):
            if not self._from_clients():
                break

    def _from_clients(self) -> bool:
        """Whether more may be waiting. A hot path."""
        receive, fates = self._listener.recvfrom, self._outward
        self._in_flight.release_due()
        latest = None
        for _ in range(_BATCH):
            try:
                data, client = receive(_LARGEST)
            except OSError:
                return False
            if client != latest:
                try:
                    send, latest = self._socket_of(client).send, client
                except OSError as error:  # No descriptor, port or route.
                    self._drop(error, fates.counts)
                    latest = None  # Its socket may have been given up in the attempt.
                    continue
            self._relay(data, send, fates)
        return True

    def _from_target(self) -> None:
        """A hot path."""
        for key, _ in self._upstreams.select(0):
            receive, send = key.data
            for _ in range(_BATCH):
                try:
                    data = receive(_LARGEST)
                except OSError:
                    break
                self._relay(data, send, self._homeward)

    def _drop(self, error: OSError, counts: Counts) -> None:
        counts.received += 1
        counts.dropped += 1
        trouble = f"{self._target}: {cause_of(error)} ({error})"
        if trouble != self._trouble:
            logging.getLogger("signallab").warning("dropping datagrams: %s", trouble)
        self._trouble = trouble

    def _relay(self, data: bytes, send: Send, fates: DatagramFates) -> None:
        counts = fates.counts
        if fates.is_clean:
            counts.received += 1
            _deliver((send, data, counts))
            return
        now = perf_counter()
        for due, copy in fates.decide(data, now, MAX_IN_FLIGHT - len(self._in_flight)):
            if due > now:
                self._in_flight.add(due, (send, copy, counts))
            else:
                _deliver((send, copy, counts))

    def _socket_of(self, client: Any) -> socket.socket:
        if upstream := self._clients.get(client):
            self._clients.move_to_end(client)
            return upstream
        if len(self._clients) >= MAX_CLIENTS:
            self._forget_a_client()
        try:
            upstream = self._connected()
        except OSError:
            if not self._clients:
                raise
            self._forget_a_client()  # Its descriptor and its port may be what was lacking.
            upstream = self._connected()
        self._clients[client] = upstream
        answer = self._listener.sendto
        self._upstreams.register(
            upstream, EVENT_READ, (upstream.recv, lambda data: answer(data, client))
        )
        return upstream

    def _connected(self) -> socket.socket:
        upstream = widen_buffer(socket.socket(family_of(self._target), socket.SOCK_DGRAM))
        try:
            upstream.setblocking(False)
            upstream.connect(destination(upstream, self._target))
        except OSError:
            upstream.close()
            raise
        return upstream

    def _forget_a_client(self) -> None:
        _, upstream = self._clients.popitem(last=False)
        self._upstreams.unregister(upstream)
        upstream.close()


def _deliver(datagram: tuple[Send, bytes, Counts]) -> None:
    send, data, counts = datagram
    counts = counts.heir
    try:
        try:
            send(data)
        except ConnectionRefusedError:  # That is about an earlier datagram; this one has not left.
            send(data)
    except OSError:
        counts.dropped += 1
    else:
        counts.forwarded += 1
        counts.bytes += len(data)
