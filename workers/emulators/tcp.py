"""The TCP device: messages between delimiters, answered in order."""

import asyncio
from collections.abc import Sequence
from time import perf_counter

from signallab.documents.emulators import TcpEmulator
from workers.emulators.connections import Connection, StreamService
from workers.emulators.exchanges import Kept, Shown
from workers.emulators.payloads import PayloadRule, Received, show_payloads
from workers.emulators.rules import Setting, consult
from workers.runtime import JobContext

MAX_MESSAGE = 64 * 1024
DELIMITERS = {"lf": b"\n", "crlf": b"\r\n", "cr": b"\r", "none": b""}


class Splitter:
    """Cuts a stream into messages, and skips the empty ones."""

    def __init__(self, delimiter: bytes) -> None:
        self._delimiter = delimiter
        self.rest = b""

    def feed(self, data: bytes) -> list[bytes]:
        lines = [data]
        if self._delimiter:
            *lines, self.rest = (self.rest + data).split(self._delimiter)
        if self._delimiter == b"\n":
            lines = [line.removesuffix(b"\r") for line in lines]
        if whole := len(self.rest) - len(self.rest) % MAX_MESSAGE:
            lines.append(self.rest[:whole])
            self.rest = self.rest[whole:]
        return [
            line[at : at + MAX_MESSAGE] for line in lines for at in range(0, len(line), MAX_MESSAGE)
        ]


class TcpService(StreamService):
    rules: Sequence[PayloadRule]

    def __init__(self, document: TcpEmulator, setting: Setting, job: JobContext) -> None:
        super().__init__(document, setting, job)
        self.rules = [PayloadRule(at, rule, setting) for at, rule in enumerate(document.rules, 1)]
        self.closing_rules = {at for at, rule in enumerate(document.rules, 1) if rule.close}
        self.delimiter = DELIMITERS[document.delimiter]
        self.greeting = document.greeting.encode()

    def connection(self) -> asyncio.Protocol:
        return TcpConnection(self)

    def no_request(self, peer: str) -> Received:
        return b"", peer

    def went_down(self) -> None:
        for connection in list(self.connections):
            connection.reset()

    def show(self, kept: Kept) -> Shown:
        return show_payloads(kept, self.rules)


class TcpConnection(Connection[bytes]):
    service: TcpService

    def __init__(self, service: TcpService) -> None:
        super().__init__(service)
        self._splitter = Splitter(service.delimiter)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if self.transport.is_closing():
            return
        if self.service.outages.fault:
            self.service.turn_away(self.peer)
            self.reset()
        elif self.service.greeting:
            self.write(self.service.greeting + self.service.delimiter)

    def data_received(self, data: bytes) -> None:
        for message in self._splitter.feed(data):
            self.take(message)

    def eof_received(self) -> bool:
        if self._splitter.rest:
            self.take(self._splitter.rest)
        return super().eof_received()

    def answer(self, message: bytes) -> None:
        service = self.service
        kept = service.ledger.keep(perf_counter(), (message, self.peer))
        rule = consult(service.rules, kept, service.ledger)
        if rule and rule.is_delayed:
            self.send_after(rule.delay_s(rule.timing), kept)
        elif rule:
            self.send(kept)

    def send(self, kept: Kept) -> None:
        kept.seconds = perf_counter() - kept.at
        if kept.reply is not None:
            self.write(kept.reply + self.service.delimiter)
        if kept.rule in self.service.closing_rules:
            self.close()
