"""The OSC device, over UDP or TCP."""

import asyncio
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from signallab.commands.emulators import Arrival
from signallab.documents.field_rules import MAX_DATAGRAM
from signallab.errors import LabError
from signallab.protocols.osc import emulator as osc_emulator
from signallab.protocols.osc.emulator import OscEmulator
from workers.emulators.context import EmulatorContext, Render
from workers.emulators.dialogues import Dialogue, DialogueService
from workers.emulators.exchanges import RawExchange, WordedExchange
from workers.emulators.service import EmulatorService
from workers.protocols.osc.packets import largest_packet
from workers.protocols.osc.rules import (
    CompiledOscRule,
    osc_line,
    osc_renderer,
    requests_in,
    show_osc,
)
from workers.protocols.osc.tcp import Framing
from workers.protocols.udp.emulator import DatagramService, Peer
from workers.runtime import JobContext


class OscUdpService(DatagramService):
    """The OSC device over UDP."""

    rules: Sequence[CompiledOscRule]

    def rule(
        self, number: int, rule: osc_emulator.OscRule, context: EmulatorContext
    ) -> CompiledOscRule:
        return CompiledOscRule(number, rule, context)

    def receive(self, now: float, data: bytes, peer: Peer) -> None:
        for request in requests_in(data, peer, self.rules):
            self.answer(now, request)

    def renderer(self, send: Any) -> Render:
        return osc_renderer(send, MAX_DATAGRAM)

    def line_of(self, message: bytes) -> str:
        return osc_line(message)

    def show(self, exchange: RawExchange) -> WordedExchange:
        return show_osc(exchange)


class OscTcpService(DialogueService):
    """It answers on the connection that asked, and sends `every` to all that are open."""

    document: OscEmulator
    rules: Sequence[CompiledOscRule]  # type: ignore[assignment]

    async def configure(self, document: Any, context: EmulatorContext) -> None:
        self.rules = [
            CompiledOscRule(at, rule, context) for at, rule in enumerate(document.rules, 1)
        ]
        self.closing_rules = set()

    async def open(self) -> None:
        await super().open()
        self.job.tasks.start("watches", self.watches.send_batches(_arrival, self.job.flushed))

    def connection(self) -> asyncio.Protocol:
        return _OscConnection(self)

    def renderer(self, send: Any) -> Render:
        return osc_renderer(send, largest_packet(self.document.transport))

    def greeting(self, request: dict[str, Any]) -> None:
        return None

    def line_of(self, message: bytes) -> str:
        return osc_line(message)

    def show(self, exchange: RawExchange) -> WordedExchange:
        return show_osc(exchange)


def _arrival(at: float, packet: tuple[bytes, str]) -> Arrival:
    return Arrival(at, packet[1], packet[0])


class _OscConnection(Dialogue):
    service: OscTcpService

    def __init__(self, service: OscTcpService) -> None:
        super().__init__(service)
        self._framing = Framing(service.document.transport)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.begin_unless_down()

    def data_received(self, data: bytes) -> None:
        service = self.service
        try:
            for packet in self._framing.feed(data):
                if service.watches.emits:
                    service.watches.offer(perf_counter(), (packet, self.peer), len(packet))
                for request in requests_in(packet, self.peer, service.rules):
                    self.take(request)
        except LabError as error:
            service.fail(self.peer, error.problem)
            self.close()

    def say(self, message: bytes) -> None:
        self.write(self._framing.wrap(message))


def _service(document: Any, context: EmulatorContext, job: JobContext) -> EmulatorService:
    kind = OscUdpService if document.transport == "udp" else OscTcpService
    return kind(document, context, job)


SERVICE = _service
