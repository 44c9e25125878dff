"""The broker as an emulator: its port, its rules, its outages and its exchanges."""

import asyncio
from collections.abc import Sequence
from functools import partial
from time import perf_counter

from msgspec.structs import replace

from signallab.documents.emulators.base import Periodic
from signallab.errors import LabError
from signallab.problems import problem
from signallab.protocols.mqtt.codec import library
from signallab.protocols.mqtt.emulator import MqttAnswer, MqttEmulator, Retained
from signallab.protocols.mqtt.packets import (
    V5,
    V311,
    Connack,
    Connect,
    Publish,
    Reason,
    Suback,
    Subscribe,
)
from signallab.protocols.mqtt.parts import payload_of
from signallab.results.services import EmulatorCounts
from workers.emulators.connections import StreamService
from workers.emulators.context import EmulatorContext, Render
from workers.emulators.exchanges import RawExchange, WordedExchange
from workers.emulators.rules import consult
from workers.protocols.mqtt.emulator.broker import EmulatedBroker
from workers.protocols.mqtt.emulator.connection import BrokerConnection
from workers.protocols.mqtt.emulator.rules import (
    ClientPacket,
    CompiledMqttRule,
    message_line,
    message_renderer,
    shown,
)
from workers.protocols.mqtt.emulator.sessions import BrokerSession
from workers.runtime import JobContext

SWEEP_S = 0.25


class MqttService(StreamService):
    """Runs the broker on a port, with the document's login, retained messages and rules."""

    rules: Sequence[CompiledMqttRule]

    def __init__(self, document: MqttEmulator, context: EmulatorContext, job: JobContext) -> None:
        super().__init__(document, context, job)
        for version in (V311, V5):  # Now, so that the first client does not wait for the import.
            library(version)
        self.broker = EmulatedBroker(perf_counter, self._publish_will)
        self._login: tuple[str, bytes] | None = None
        self._given: list[Retained] = []

    async def configure(self, document: MqttEmulator, context: EmulatorContext) -> None:
        """An update retains only the messages that are new, so what clients retained stays."""
        rules = [CompiledMqttRule(at, rule, context) for at, rule in enumerate(document.rules, 1)]
        for each in document.retained:
            if each not in self._given:
                self.broker.retain(Publish(each.topic, payload_of(each), each.qos, retain=True))
        self.rules, self._given = rules, document.retained
        self._login = (document.username, document.password.encode()) if document.username else None

    def renderer(self, send: MqttAnswer) -> Render:
        return message_renderer(send)

    def speak(self, message: Publish, cause: RawExchange | Periodic) -> bool:
        if isinstance(cause, RawExchange):
            message = _correlated(message, cause.request.packet)
        is_heard = self.broker.route(message)
        if message.retain:
            self.broker.retain(message)
        return is_heard or message.retain

    def line_of(self, message: Publish) -> str:
        return message_line(message)

    async def open(self) -> None:
        await super().open()
        self.job.tasks.start("sweep", self._sweep())

    def close(self) -> None:
        self.went_down()
        super().close()

    def connection(self) -> asyncio.Protocol:
        return BrokerConnection(service=self, host=self)

    def no_request(self, peer: str) -> ClientPacket:
        return ClientPacket(None, "", peer)

    def went_down(self) -> None:
        for client in list(self.connections):
            if client.session and not client.has_left:
                client.session.will = None  # A broker that is down publishes nothing.
            client.transport.abort()
            client.leave()

    def show(self, exchange: RawExchange) -> WordedExchange:
        return shown(exchange.request, exchange.match, exchange.reply)

    def admits(self, connect: Connect, peer: str) -> Reason:
        if self.outages.fault:
            self.turn_away(peer)
            return Reason.SERVER_UNAVAILABLE
        if self._login and self._login != (connect.username, connect.password or b""):
            self.fail(peer, problem("emulator.login_refused"))
            return Reason.NOT_AUTHORIZED
        return Reason.SUCCESS

    def saw(
        self, session: BrokerSession, packet: Connect | Subscribe, answer: Connack | Suback
    ) -> None:
        self.events.keep(
            perf_counter(), ClientPacket(packet, session.client_id, session.peer, answer)
        )

    def take(self, session: BrokerSession, message: Publish) -> Reason:
        """A hot path."""
        exchange = self.ledger.keep(
            perf_counter(), ClientPacket(message, session.client_id, session.peer)
        )
        is_heard = self._route(exchange, message, session)
        rule = consult(self.rules, exchange, self.ledger)
        if rule is None:
            return Reason.SUCCESS if is_heard else Reason.NO_MATCHING_SUBSCRIBERS
        if exchange.reply is not None:
            reply = _correlated(exchange.reply, message)
            if rule.is_delayed:
                send = partial(self._route, exchange, reply)
                self.delay(exchange, rule.delay_s(rule.timing), send)
            else:
                self._route(exchange, reply)
        return Reason.SUCCESS

    def _route(
        self, exchange: RawExchange, message: Publish, sender: BrokerSession | None = None
    ) -> bool:
        is_heard = self.broker.route(message, sender)
        if message.retain:
            try:
                self.broker.retain(message)
            except LabError as error:
                self.ledger.fail(exchange, error.problem)
        exchange.seconds = perf_counter() - exchange.at
        return is_heard

    def _publish_will(self, session: BrokerSession, will: Publish) -> None:
        seen = ClientPacket(will, session.client_id, session.peer, is_will=True)
        self._route(self.events.keep(perf_counter(), seen), will)

    def _counts(self) -> EmulatorCounts:
        return replace(super()._counts(), missed=self.broker.holdings.missed)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_S)
            if not self.outages.fault:
                self.broker.sweep()
            now = perf_counter()
            for client in list(self.connections):
                if now - client.heard_at > client.patience_s:
                    client.dismiss(Reason.KEEP_ALIVE_TIMEOUT)
                    client.transport.abort()


def _correlated(reply: Publish, request: Publish) -> Publish:
    """In version 5 a response carries its request's correlation data."""
    if request.properties and "correlation_data" in request.properties:
        return replace(
            reply, properties={"correlation_data": request.properties["correlation_data"]}
        )
    return reply


SERVICE = MqttService
