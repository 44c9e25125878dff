"""The UDP relay. It reads plain sockets in batches, which costs less than a transport's calls."""

import asyncio
import itertools
import logging
import socket
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any, Protocol

from signallab.documents.relays import Impairments
from signallab.network.addresses import Address
from signallab.templating import derive_seed
from workers.network.routes import cause_of, family_of
from workers.protocols.udp.sockets import destination, widen_buffer
from workers.relays.capture import CapturedFlow
from workers.relays.fates import SEEDED_AS, DatagramFates
from workers.relays.phases import Counts
from workers.relays.timetable import Timetable

MAX_IN_FLIGHT = 10_000
#: Past this many, the client that has been quiet longest loses its socket to the target.
MAX_CLIENTS = 10_000

_LARGEST = 65_535
#: Datagrams read before timers and other sockets get a turn.
_BATCH = 64


@dataclass(slots=True)
class Downstream:
    """Sends to one client, through the relay's listening socket."""

    send: Callable[[bytes], object]
    connection: CapturedFlow

    def recover(self) -> None:
        """Nothing to do: the listening socket is not connected, so it gets no refusals."""


class Upstream:
    """A client's own socket to the target. Calls `read(self)` when answers are waiting.

    After any error on the socket, the caller must call `recover`.
    """

    def __init__(
        self, target: Address, connection: CapturedFlow, read: Callable[["Upstream"], None]
    ) -> None:
        self.connection = connection
        self._socket = own = widen_buffer(socket.socket(family_of(target), socket.SOCK_DGRAM))
        try:
            own.setblocking(False)
            own.connect(destination(own, target))
        except OSError:
            own.close()
            raise
        self.send, self.receive = own.send, own.recv
        self._read = read
        self._loop = asyncio.get_running_loop()
        self._is_recovering = False
        self._watch()

    def recover(self) -> None:
        """Watch the socket again. uvloop stops at its first error, such as a refusal."""
        if not self._is_recovering:
            self._is_recovering = True
            self._loop.call_soon(self._watch)

    def close(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()

    def _watch(self) -> None:
        self._is_recovering = False
        descriptor = self._socket.fileno()
        if descriptor >= 0:
            self._loop.remove_reader(descriptor)
            self._loop.add_reader(descriptor, self._read, self)


class Egress(Protocol):
    """Where a datagram leaves: towards the target or towards a client."""

    @property
    def connection(self) -> CapturedFlow:
        """The client that the datagram belongs to, for the capture."""

    @property
    def send(self) -> Callable[[bytes], object]:
        """The function that sends one datagram. It may raise OSError."""

    def recover(self) -> None:
        """Make the egress usable again after an error."""


class UdpRelay:
    """Forwards each client's datagrams from a socket of its own, so that answers find it."""

    def __init__(self, listener: socket.socket, target: Address, seed: int) -> None:
        self._listener = widen_buffer(listener)
        self._target = target
        self._seed = seed
        self._phase = 0
        self._loop = asyncio.get_running_loop()
        self._clients: OrderedDict[Any, Upstream] = OrderedDict()
        self._numbers = itertools.count(1)
        self._trouble: str | None = None
        self._in_flight: Timetable[tuple[Egress, bytes, Counts]] = Timetable(_deliver)

    def impair(self, profile: Impairments, counts: Counts) -> None:
        """Begin a phase. It gets new random streams, so earlier traffic cannot shift its fates."""
        if self._phase:
            self._catch_up()
        self._phase += 1
        self._up_fates, self._down_fates = (
            DatagramFates(
                profile.going(direction), derive_seed(self._seed, way, self._phase), counts
            )
            for direction, way in SEEDED_AS.items()
        )

    async def open(self) -> None:
        """Begin to read. Calling it again changes nothing."""
        self._loop.add_reader(self._listener.fileno(), self._from_clients)

    def close(self) -> None:
        """Stop relaying. Datagrams that are still delayed count as dropped."""
        self._catch_up()
        for _, _, counts in self._in_flight.close():
            counts.heir.dropped += 1
        while self._clients:
            self._forget_a_client()
        self._loop.remove_reader(self._listener.fileno())
        self._listener.close()

    def _catch_up(self) -> None:
        """Relay what has already arrived, so that it counts in the phase that is ending."""
        for _ in range(MAX_IN_FLIGHT // _BATCH):
            if not self._from_clients():
                break

    def _from_clients(self) -> bool:
        """Relay a batch of datagrams, and say whether more may be waiting. A hot path."""
        receive, fates = self._listener.recvfrom, self._up_fates
        self._in_flight.release_due()
        latest = None
        for _ in range(_BATCH):
            try:
                data, client = receive(_LARGEST)
            except OSError:
                return False
            if client != latest:
                try:
                    upstream, latest = self._upstream_of(client), client
                except OSError as error:  # No descriptor, port or route.
                    self._drop(error, fates.counts)
                    latest = None  # The attempt may have closed the previous client's socket.
                    continue
            self._relay(data, upstream, fates)
        return True

    def _from_target(self, client: Downstream, upstream: Upstream) -> None:
        for _ in range(_BATCH):
            try:
                data = upstream.receive(_LARGEST)
            except BlockingIOError:
                return
            except OSError:
                upstream.recover()
                return
            self._relay(data, client, self._down_fates)

    def _drop(self, error: OSError, counts: Counts) -> None:
        counts.received += 1
        counts.dropped += 1
        trouble = f"{self._target}: {cause_of(error)} ({error})"
        if trouble != self._trouble:
            logging.getLogger("signallab").warning("dropping datagrams: %s", trouble)
        self._trouble = trouble

    def _relay(self, data: bytes, egress: Egress, fates: DatagramFates) -> None:
        counts = fates.counts
        if fates.is_clean:
            counts.received += 1
            _deliver((egress, data, counts))
            return
        now = perf_counter()
        for due, copy in fates.decide(data, now, MAX_IN_FLIGHT - len(self._in_flight)):
            if due > now:
                self._in_flight.add(due, (egress, copy, counts))
            else:
                _deliver((egress, copy, counts))

    def _upstream_of(self, client: Any) -> Upstream:
        upstream = self._clients.get(client)
        if upstream:
            self._clients.move_to_end(client)
            return upstream
        if len(self._clients) >= MAX_CLIENTS:
            self._forget_a_client()
        answer = self._listener.sendto
        connection = CapturedFlow(next(self._numbers), Address.of(client))
        read = partial(self._from_target, Downstream(lambda data: answer(data, client), connection))
        try:
            upstream = Upstream(self._target, connection, read)
        except OSError:
            if not self._clients:
                raise
            self._forget_a_client()  # That frees a descriptor and a port.
            upstream = Upstream(self._target, connection, read)
        self._clients[client] = upstream
        return upstream

    def _forget_a_client(self) -> None:
        self._clients.popitem(last=False)[1].close()


def _deliver(datagram: tuple[Egress, bytes, Counts]) -> None:
    egress, data, counts = datagram
    counts = counts.heir
    try:
        try:
            egress.send(data)
        except OSError:  # The error may be an earlier datagram's, so try this one again.
            egress.recover()
            egress.send(data)
    except OSError:
        counts.dropped += 1
    else:
        counts.forwarded += 1
        counts.bytes += len(data)
