"""The HTTP emulator's connections. A hot path: no task, future or timer unless a delay asks."""

import asyncio
import logging
from time import perf_counter

from httptools import HttpParserCallbackError, HttpParserError, HttpParserUpgrade, HttpRequestParser
from msgspec.structs import replace

from signallab.commands.emulators import Arrival
from signallab.documents.emulators import HttpEmulator
from signallab.errors import LabError, Problem, problem
from workers.emulators.connections import Connection, StreamService
from workers.emulators.exchanges import Kept, Shown, line
from workers.emulators.http.matching import segments
from workers.emulators.http.requests import MAX_SEEN_BODY, Request, headers_of, path_of, view
from workers.emulators.http.responses import CLOSE, KEEP_ALIVE, Answer, failure, unavailable
from workers.emulators.http.routes import Router
from workers.emulators.rules import Setting
from workers.runtime import JobContext

MAX_BODY = 2**20
MAX_HEAD = 256 * 1024
#: For a whole request head, for the next piece of a body, and for a client to read.
PATIENCE_S = 30
#: How long the fault `timeout` holds a connection.
HOLD_S = 120
SWEEP_S = 1
#: A larger read may be followed by more at once, so it cannot wait without weakening back-pressure.
_SMALL_READ = 16 * 1024


class HttpService(StreamService):
    def __init__(self, document: HttpEmulator, setting: Setting, job: JobContext) -> None:
        super().__init__(document, setting, job)
        self.router = Router(document, setting)
        self.rules = self.router.rules
        #: What this turn of the loop has read.
        self.unparsed: list[tuple[HttpConnection, bytes]] = []

    async def open(self) -> None:
        await super().open()
        self.job.tasks.start("sweep", self._sweep())
        self.job.tasks.start("watches", self.watches.send_batches(_arrival, self.job.flushed))

    def connection(self) -> asyncio.Protocol:
        return HttpConnection(self)

    def parse_all(self) -> None:
        """Answering in one go, not between the system's reads, is about a tenth faster."""
        unparsed, self.unparsed = self.unparsed, []
        for connection, data in unparsed:
            try:
                connection.parse(data)
            except Exception:  # As the loop would: a fault of ours costs one connection.
                logging.getLogger("signallab").exception("could not answer %s", connection.peer)
                connection.reset()

    def no_request(self, peer: str) -> Request:
        return Request(b"", b"", [], b"", peer)

    def show(self, kept: Kept) -> Shown:
        request: Request = kept.request
        method, params = request.method.decode(), None
        if kept.rule:
            given = segments(path_of(request.target))
            params = self.router.rules[kept.rule - 1].matcher.params(method, given)
        asked = line(f"{method} {request.target.decode(errors='replace')}".strip())
        answer: Answer | None = kept.reply
        reply = answer and line(f"{answer.status} {answer.body.decode(errors='replace')}".strip())
        status = answer.status if answer else None
        return Shown(request.peer, asked, reply or None, view(request, params or {}), status)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_S)
            now = perf_counter()
            for connection in [each for each in self.connections if each.deadline < now]:
                connection.expire()


def _arrival(at: float, request: Request) -> Arrival:
    return Arrival(at, request.peer, request.body[:MAX_SEEN_BODY], view(request, {}))


class HttpConnection(Connection[Request]):
    service: HttpService

    def __init__(self, service: HttpService) -> None:
        super().__init__(service)
        self.deadline = perf_counter() + PATIENCE_S
        #: None once nothing more will be read as a request.
        self._parser: HttpRequestParser | None = HttpRequestParser(self)
        self._target = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._body = bytearray()
        self._has_head = self._has_continued = self._is_only_listening = False
        self._unfinished_bytes = 0

    def data_received(self, data: bytes) -> None:
        service = self.service
        if not service.unparsed:
            service.loop.call_soon(service.parse_all)
        service.unparsed.append((self, data))
        if len(data) > _SMALL_READ:
            service.parse_all()

    def parse(self, data: bytes) -> None:
        while self._parser:
            self._unfinished_bytes += len(data)
            try:
                self._parser.feed_data(data)
            except HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]
                continue
            except HttpParserCallbackError:
                raise
            except HttpParserError as error:
                self._refuse(400, problem("emulator.request_invalid", detail=str(error)))
            if self._has_head:
                self._await_body()
            elif self._unfinished_bytes > MAX_HEAD:
                self._refuse(431, problem("emulator.too_large", max=MAX_HEAD))
            return

    def eof_received(self) -> bool:
        self.service.parse_all()
        if self._target:
            self._refuse(400, problem("emulator.request_unfinished"))
        return super().eof_received() and not self._is_only_listening

    def expire(self) -> None:
        if self.transport.get_write_buffer_size():
            self.service.fail(self.peer, problem("emulator.not_reading", seconds=PATIENCE_S))
            self.reset()
        elif self._parser and (self._target or self._unfinished_bytes) and not self.holds:
            self._refuse(408, problem("emulator.request_unfinished"))
        else:
            self.close()

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        self._has_head = True

    def on_body(self, piece: bytes) -> None:
        self._body += piece
        if len(self._body) > MAX_BODY:
            self._refuse(413, problem("emulator.too_large", max=MAX_BODY))

    def on_message_complete(self) -> None:
        parser = self._parser
        if parser is None or parser.should_upgrade():
            return
        body = b""
        if self._body:
            body, self._body = bytes(self._body), bytearray()
        request = Request(
            parser.get_method(),
            self._target,
            self._headers,
            body,
            self.peer,
            parser.should_keep_alive(),
        )
        self._target, self._headers = b"", []
        self._has_head = self._has_continued = False
        self._unfinished_bytes = 0
        if not request.keep_alive:
            self._parser = None
        if self.holds:
            self.take(request)
        else:
            self.answer(request)

    def answer(self, message: Request) -> None:
        service, now = self.service, perf_counter()
        ledger = service.ledger
        kept = ledger.keep(now, message)
        self.deadline = now + PATIENCE_S
        if message.body:
            kept.request = replace(message, body=message.body[:MAX_SEEN_BODY])
        if message.refusal:
            ledger.fail(kept, message.refusal[1])
            kept.reply = failure(*message.refusal)
            return self.send(kept)
        if service.watches.emits:
            service.watches.offer(now, message, len(message.body))
        if service.outages.fault:
            ledger.turn_away(kept, service.outages.fault)
            if kept.fault == "unavailable":
                kept.reply = unavailable(service.outages.retry_after(service.now_ms()))
            return self.send(kept)

        rule, params = service.router.find(message)
        rule.hits += 1
        if rule.number:
            kept.rule = rule.number
        else:
            ledger.unmatched += 1
        responder = rule.only or rule.responder()
        kept.fault = fault = responder.fault
        if fault is None or fault == "malformed":
            try:
                kept.reply = responder.fixed or responder.render(
                    rule.scope(view(message, params, responder.parts))
                )
            except LabError as error:
                ledger.fail(kept, error.problem)
                kept.reply = failure(500, error.problem)
        if not responder.is_delayed or fault == "timeout":
            return self.send(kept)
        delay = rule.delay_s(responder.response)
        self.deadline += delay
        return self.send_after(delay, kept)

    def send(self, kept: Kept) -> None:
        request, answer = kept.request, kept.reply
        kept.seconds = perf_counter() - kept.at
        if answer is None:
            if kept.fault == "reset":
                self.reset()
            else:
                self._listen_until_closed(HOLD_S)
            return
        wire = answer.head if request.method == b"HEAD" else answer.wire
        if request.keep_alive and not answer.closes:
            self.write(wire)
            return
        self.write(wire.replace(KEEP_ALIVE, CLOSE, 1))
        if request.refusal and not self.transport.is_closing():
            # Closing on a client that is still sending would reset it before it reads why.
            self.transport.write_eof()
            self._listen_until_closed(PATIENCE_S)
        else:
            self.close()

    def _listen_until_closed(self, seconds: float) -> None:
        """Answer nothing more, and discard what comes, until the client leaves or time is up."""
        self.holds += 1
        self._parser = None
        self._is_only_listening = True
        self.backlog.clear()
        self.deadline = perf_counter() + seconds
        self.transport.resume_reading()

    def _so_far(self) -> Request:
        method = self._parser.get_method() if self._parser and self._target else b""
        return Request(method, self._target, self._headers, bytes(self._body), self.peer)

    def _refuse(self, status: int, error: Problem) -> None:
        if self._parser:
            request = replace(self._so_far(), refusal=(status, error))
            self._parser = None
            self.take(request)

    def _await_body(self) -> None:
        self.deadline = max(self.deadline, perf_counter() + PATIENCE_S)
        if self._has_continued or self._parser is None:
            return
        self._has_continued = True
        headers = headers_of(self._so_far())
        if int(headers.get("content-length", "0")) > MAX_BODY:
            self._refuse(413, problem("emulator.too_large", max=MAX_BODY))
        elif headers.get("expect", "").lower() == "100-continue" and not self.holds:
            self.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _without_upgrade(self) -> bytes:
        """httptools skips the body of a request that offers an upgrade, as `curl --http2` does.

        So its head is given back without the offer, for a new parser to read once more.
        """
        head = self._so_far()
        if self._parser and head.method == b"CONNECT":
            self._parser = None
            self.take(head)
        elif self._parser:
            self._parser = HttpRequestParser(self)
        self._target, self._headers = b"", []
        self._has_head, self._unfinished_bytes = False, 0
        lines = [b"%b: %b\r\n" % pair for pair in head.headers if pair[0].lower() != b"upgrade"]
        return b"%b %b HTTP/1.1\r\n%b\r\n" % (head.method, head.target, b"".join(lines))
