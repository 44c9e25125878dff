"""The UDP device, which OSC's builds on. A hot path: its socket is drained in a loop."""

import socket
from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from time import perf_counter
from typing import Any

from signallab.commands.emulators import Arrival
from signallab.documents.emulators.base import Periodic
from signallab.errors import LabError, located
from signallab.experiments.ports import leads_to
from signallab.network.addresses import Address, parse_target
from signallab.protocols.osc.emulator import OscEmulator, OscPeriodic
from signallab.protocols.udp.emulator import UdpEmulator, UdpPeriodic, UdpRule
from workers.emulators.context import EmulatorContext, Render
from workers.emulators.exchanges import RawExchange, WordedExchange
from workers.emulators.payloads import CompiledPayloadRule, payload_renderer, show_payloads
from workers.emulators.rules import ReplyRule, consult
from workers.emulators.service import EmulatorService
from workers.network.routes import resolve, transport_error, transport_errors
from workers.protocols.udp import sockets as udp

Peer = tuple[Any, ...]


class DatagramService(EmulatorService):
    """What the UDP and OSC devices share. A reply goes to its rule's `to`, or to the sender."""

    socket_kind = socket.SOCK_DGRAM
    rules: Sequence[ReplyRule[bytes]]
    _latest_sender: Peer | None = None

    @abstractmethod
    def rule(self, number: int, rule: Any, context: EmulatorContext) -> ReplyRule[bytes]:
        """Compile one of the document's rules."""

    @abstractmethod
    def receive(self, now: float, data: bytes, peer: Peer) -> None:
        """Call `answer` for each request in a datagram."""

    async def configure(
        self, document: OscEmulator | UdpEmulator, context: EmulatorContext
    ) -> None:
        rules = [self.rule(at, rule, context) for at, rule in enumerate(document.rules, 1)]
        peers: dict[str, Peer] = {}
        for key in ("rules", "every"):
            for index, entry in enumerate(getattr(document, key)):
                if entry.to.strip() and entry.to not in peers:
                    with located(field=(key, index, "to")):
                        peers[entry.to] = await self._resolved(entry.to)
        self.rules, self._peers = rules, peers
        numbered = enumerate((rule.to for rule in document.rules), 1)
        self._to = {number: peers[to] for number, to in numbered if to in peers}

    async def open(self) -> None:
        udp.widen_buffer(self.socket)
        self.loop.add_reader(self.socket, self._drain)
        self.job.tasks.start("watches", self.watches.send_batches(_arrival, self.job.flushed))

    def close(self) -> None:
        self.loop.remove_reader(self.socket)
        self._drain()  # What a run sent in its last step still counts.
        self.socket.close()

    def answer(self, now: float, request: tuple[Any, ...]) -> None:
        """Keep one request, find its rule, and send the reply now or after its delay."""
        exchange = self.ledger.keep(now, request)
        if self.outages.fault:
            self.ledger.turn_away(exchange)
            return
        rule = consult(self.rules, exchange, self.ledger)
        if rule is None:
            return
        to = self._to.get(rule.number, request[1])
        if exchange.then:  # The rule may have been swapped by the time that these are sent.
            exchange.request = _Addressed(request)
            exchange.request.to = to
        if exchange.reply is None:
            return
        if rule.is_delayed:
            self.delay(exchange, rule.delay_s(rule.timing), partial(self._send, exchange, to))
        else:
            self._send(exchange, to)

    def speak(self, message: bytes, cause: RawExchange | Periodic) -> bool:
        if isinstance(cause, RawExchange):
            to = cause.request.to
        else:
            assert isinstance(cause, OscPeriodic | UdpPeriodic)
            to = self._peers.get(cause.to, self._latest_sender)
        if to is None:
            return False
        with transport_errors(Address.of(to)):
            self.socket.sendto(message, to)
        return True

    async def _resolved(self, to: str) -> Peer:
        target = await resolve(parse_target(to), self.job.options)
        if leads_to(target, self.local):
            raise LabError("emulator.reply_loop")
        with transport_errors(target):
            return udp.destination(self.socket, target)

    def _drain(self) -> None:
        for _ in range(udp.READS_PER_TURN):
            try:
                data, peer = self.socket.recvfrom(65_536)
            except BlockingIOError:
                return
            now, self._latest_sender = perf_counter(), peer
            if self.watches.emits:
                self.watches.offer(now, (data, peer), len(data))
            self.receive(now, data, peer)

    def _send(self, exchange: RawExchange, to: Peer) -> None:
        try:
            self.socket.sendto(exchange.reply, to)
        except OSError as error:
            self.ledger.fail(exchange, transport_error(error, Address.of(to)).problem)
        exchange.seconds = perf_counter() - exchange.at


class _Addressed(tuple[Any, ...]):
    """A request that also knows where its rule's `then` goes."""

    to: Peer


def _arrival(at: float, datagram: tuple[bytes, Peer]) -> Arrival:
    return Arrival(at, str(Address.of(datagram[1])), datagram[0])


class UdpService(DatagramService):
    """Matches and answers plain bytes."""

    def rule(self, number: int, rule: UdpRule, context: EmulatorContext) -> CompiledPayloadRule:
        return CompiledPayloadRule(number, rule, context)

    def receive(self, now: float, data: bytes, peer: Peer) -> None:
        self.answer(now, (data, peer))

    def renderer(self, send: Any) -> Render:
        return payload_renderer(send)

    def show(self, exchange: RawExchange) -> WordedExchange:
        return show_payloads(exchange)


SERVICE = UdpService
