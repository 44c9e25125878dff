"""What the TCP device and the WebSocket server share: a greeting, and answers in order."""

from abc import abstractmethod
from collections.abc import Sequence
from time import perf_counter
from typing import Any

from signallab.documents.emulators.base import Periodic
from signallab.documents.messages import TextPayload
from signallab.errors import LabError
from signallab.protocols.tcp.emulator import TcpEmulator
from signallab.protocols.ws.emulator import WsEmulator
from workers.emulators.connections import EmulatorConnection, StreamService
from workers.emulators.context import EmulatorContext, Render
from workers.emulators.exchanges import RawExchange, WordedExchange
from workers.emulators.payloads import (
    CompiledPayloadRule,
    PayloadRequest,
    payload_renderer,
    show_payloads,
)
from workers.emulators.rule import Rule
from workers.emulators.rules import consult
from workers.runtime import JobContext

#: A client with this much unread misses what is sent unasked.
MAX_UNREAD = 2**20
_GREETING_NUMBER = -1000


class DialogueService(StreamService):
    """An emulator that greets each client, and answers its messages by payload rules."""

    rules: Sequence[CompiledPayloadRule]

    def __init__(
        self, document: TcpEmulator | WsEmulator, context: EmulatorContext, job: JobContext
    ) -> None:
        super().__init__(document, context, job)
        #: The clients that can be sent to, by their address.
        self.listeners: dict[str, Dialogue] = {}

    async def configure(self, document: TcpEmulator | WsEmulator, context: EmulatorContext) -> None:
        rules = [
            CompiledPayloadRule(at, rule, context, self.renderer)
            for at, rule in enumerate(document.rules, 1)
        ]
        greeting = document.greeting
        self._greeting = greeting and greeting != TextPayload() and self.renderer(greeting)
        self._greeter = Rule(_GREETING_NUMBER, context)
        self.rules = rules
        self.closing_rules = {at for at, rule in enumerate(document.rules, 1) if rule.close}

    def renderer(self, send: Any) -> Render:
        return payload_renderer(send)

    def speak(self, message: bytes, cause: RawExchange | Periodic) -> bool:
        if isinstance(cause, RawExchange):
            asker = self.listeners.get(cause.request[1])
            return asker is not None and asker.say_unasked(message)
        return sum(each.say_unasked(message) for each in list(self.listeners.values())) > 0

    def greeting(self, request: dict[str, Any]) -> bytes | None:
        """The greeting for a new client, whose number is the template's `counter`."""
        self._greeter.hits += 1
        return self._greeting(self._greeter.scope(request)) if self._greeting else None

    def no_request(self, peer: str) -> PayloadRequest:
        return b"", peer

    def went_down(self) -> None:
        for connection in list(self.connections):
            connection.reset()

    def show(self, exchange: RawExchange) -> WordedExchange:
        return show_payloads(exchange)


class Dialogue(EmulatorConnection[PayloadRequest]):
    """One client's connection."""

    service: DialogueService

    def __init__(self, service: DialogueService) -> None:
        super().__init__(service)
        self._ends_after_reply = False

    @abstractmethod
    def say(self, message: bytes) -> None:
        """Frame a message and write it. Raises LabError if it cannot be framed."""

    def say_unasked(self, message: bytes) -> bool:
        """Send a message of a `then` or an `every`. False if the client is gone or not reading."""
        if self.transport.is_closing():
            return False
        if self.transport.get_write_buffer_size() > MAX_UNREAD:
            self.service.ledger.missed = (self.service.ledger.missed or 0) + 1
            return False
        self.say(message)
        return True

    def begin(self, handshake: dict[str, Any]) -> None:
        """Greet the client, which from now on also gets what is sent unasked."""
        self.service.listeners[self.peer] = self
        try:
            greeting = self.service.greeting({"from": self.peer} | handshake)
            if greeting is not None:
                self.say(greeting)
        except LabError as error:
            self.service.fail(self.peer, error.problem.at(field="greeting"))

    def begin_unless_down(self) -> None:
        """Begin a dialogue that has no handshake, or reset it if the emulator is down."""
        if self.transport.is_closing():
            return
        if self.service.outages.fault:
            self.service.turn_away(self.peer)
            self.reset()
        else:
            self.begin({})

    def end(self, exchange: RawExchange) -> None:
        """End the connection, because a rule with `close` has answered."""
        self.finish(exchange)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self.service.listeners.get(self.peer) is self:
            del self.service.listeners[self.peer]

    def answer(self, message: PayloadRequest) -> None:
        service = self.service
        exchange = service.ledger.keep(perf_counter(), message)
        rule = consult(service.rules, exchange, service.ledger)
        self._ends_after_reply = exchange.rule in service.closing_rules
        if rule and rule.is_delayed:
            self.send_after(rule.delay_s(rule.timing), exchange)
        elif rule:
            self.send(exchange)

    def send(self, exchange: RawExchange) -> None:
        exchange.seconds = perf_counter() - exchange.at
        if exchange.reply is not None:
            try:
                self.say(exchange.reply)
            except LabError as error:
                exchange.reply = None
                self.service.ledger.fail(exchange, error.problem)
        if self._ends_after_reply:
            self.end(exchange)
