"""The HTTP/1.1 server. A hot path: no task, future or timer unless the reply asks for one."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from time import perf_counter
from typing import Any

from msgspec.structs import replace

from signallab.errors import LabError
from signallab.problems import problem
from signallab.protocols.http.emulator import HttpEmulator
from workers.alarm import sleep_until
from workers.emulators.connections import EmulatorConnection, StreamService
from workers.emulators.context import EmulatorContext
from workers.emulators.exchanges import RawExchange
from workers.protocols.http.emulator import cors, wire
from workers.protocols.http.emulator.api import EmulatedApi
from workers.protocols.http.emulator.parsing import RequestReader
from workers.protocols.http.emulator.proxy import ProxiedService
from workers.protocols.http.emulator.replies import Head, HttpReply, failure
from workers.protocols.http.emulator.requests import (
    MAX_SEEN_BODY,
    MAX_WATCHED_BODY,
    IncomingRequest,
)
from workers.runtime import JobContext

#: The time-out for a whole request head, for the next piece of a body, and for a client to read.
PATIENCE_S = 30
#: How long the fault `timeout` holds a connection.
HOLD_S = 120
#: A larger read is parsed at once: more may follow, and waiting would weaken back-pressure.
_SMALL_READ = 16 * 1024
#: How much of a streamed or a large answer its exchange keeps.
_KEPT_OF_BODY = 2048
#: The most bytes of unfinished request bodies, on all connections together.
MAX_UPLOADING = 2**30
#: How often connections are checked against their deadlines.
SWEEP_S = 1


class HttpServer(StreamService):
    """The state that all connections share, and their time-outs. A subclass sets `api`."""

    api: EmulatedApi

    def __init__(self, document: HttpEmulator, context: EmulatorContext, job: JobContext) -> None:
        super().__init__(document, context, job)
        self.upstream: ProxiedService | None = None
        self.date = wire.date_line(time.time())
        #: The reads of this turn of the loop, which `parse_all` will answer.
        self.unparsed: list[tuple[HttpConnection, bytes]] = []
        #: The bytes of all large bodies that are still arriving.
        self.uploading = 0

    async def open(self) -> None:
        await super().open()
        self.job.tasks.start("sweep", self._sweep())
        self.job.tasks.start("date", self._keep_date())

    def connection(self) -> asyncio.Protocol:
        return HttpConnection(self)

    def parse_all(self) -> None:
        """Answer all queued reads. That is about a tenth faster than answering between reads."""
        unparsed, self.unparsed = self.unparsed, []
        for connection, data in unparsed:
            try:
                connection.parse(data)
            except Exception:  # As the loop would: a fault of ours costs one connection.
                logging.getLogger("signallab").exception("could not answer %s", connection.peer)
                connection.reset()

    def no_request(self, peer: str) -> IncomingRequest:
        return IncomingRequest(b"", b"", [], b"", peer)

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_S)
            now = perf_counter()
            for connection in [each for each in self.connections if each.deadline < now]:
                connection.expire()

    async def _keep_date(self) -> None:
        while True:
            await asyncio.sleep(1.002 - time.time() % 1)
            self.date = wire.date_line(time.time())


class HttpConnection(EmulatorConnection[IncomingRequest], RequestReader):
    """One client: reads its requests, and writes or streams their replies in order."""

    service: HttpServer

    def __init__(self, service: HttpServer) -> None:
        EmulatorConnection.__init__(self, service)
        RequestReader.__init__(self)
        self.deadline = perf_counter() + PATIENCE_S
        self._is_only_listening = False
        self._uploading = 0
        self._streaming: asyncio.Task[None] | None = None
        self._drained: asyncio.Event | None = None

    def data_received(self, data: bytes) -> None:
        """Queue the read. The service parses all reads of this turn of the loop together."""
        service = self.service
        if not service.unparsed:
            service.loop.call_soon(service.parse_all)
        service.unparsed.append((self, data))
        if len(data) > _SMALL_READ:
            service.parse_all()

    def eof_received(self) -> bool:
        self.service.parse_all()
        if self._target:
            self.refuse(400, problem("emulator.request_unfinished"))
        return super().eof_received() and not self._is_only_listening

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._body = bytearray()
        self._count_upload()
        if self.owed and self.owed.reply:
            _keep_beginning(self.owed)
        if self._streaming:
            self._streaming.cancel()
            if self.owed:
                self.owed.pending = False

    def pause_writing(self) -> None:
        super().pause_writing()
        self._drained = asyncio.Event()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._drained:
            self._drained.set()

    def expire(self) -> None:
        """End a connection whose `deadline` has passed."""
        if self.transport.get_write_buffer_size():
            self.service.fail(self.peer, problem("emulator.not_reading", seconds=PATIENCE_S))
            self.reset()
        elif self.is_part_way and not self.holds:
            self.refuse(408, problem("emulator.request_unfinished"))
        else:
            self.close()

    def await_body(self, wants_continue: bool) -> None:
        self.deadline = max(self.deadline, perf_counter() + PATIENCE_S)
        if wants_continue and not self.holds:
            self.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self._count_upload()
        if self._uploading and self.service.uploading > MAX_UPLOADING:
            self.refuse(503, problem("emulator.uploads_full", max_mib=MAX_UPLOADING // 2**20))

    def _count_upload(self) -> None:
        size = len(self._body) if len(self._body) > MAX_SEEN_BODY else 0
        self.service.uploading += size - self._uploading
        self._uploading = size

    def take(self, message: IncomingRequest) -> None:
        """Answer a request, unless an earlier one is still being answered."""
        if self.holds:
            super().take(message)
            return
        service, now = self.service, perf_counter()
        self.deadline = now + PATIENCE_S
        if service.watches.emits and not message.refusal:
            watched = replace(message, body=message.body[:MAX_WATCHED_BODY])
            service.watches.offer(now, watched, len(watched.body))
        if message.refusal:
            reply = failure(*message.refusal)
        elif service.outages.fault:
            retry = service.outages.retry_after(service.now_ms())
            reply = service.api.respond_while_down(message, service.outages.fault, retry)
        else:
            reply = service.api.respond(message)

        ledger, exchange = service.ledger, RawExchange(now, message, reply.rule, reply)
        ledger.total += 1
        ledger.ring.append(exchange)
        if len(message.body) > MAX_SEEN_BODY:
            exchange.request = replace(message, body=message.body[:MAX_SEEN_BODY])
            self._count_upload()
        head = reply.head
        if reply.is_plain and head and message.keep_alive and message.method != b"HEAD":
            wire_format = head.wire_format or wire.wire_format(head)
            if wire_format and not self.transport.is_closing():
                size = len(reply.body)
                self.transport.write(wire_format % (service.date, size, reply.body))
                if size > MAX_SEEN_BODY:
                    _keep_beginning(exchange)
                exchange.seconds = perf_counter() - now
                return
        self._carry_out(exchange, message, reply)

    answer = take  # Requests from the backlog take the same path. An alias saves a call for each.

    def _carry_out(self, exchange: RawExchange, request: IncomingRequest, reply: HttpReply) -> None:
        ledger = self.service.ledger
        exchange.fault, exchange.down, exchange.error = reply.fault, reply.down, reply.error
        ledger.down += reply.down
        ledger.failed += reply.error is not None
        ledger.unmatched += reply.miss is not None or reply.proxied
        if reply.then:
            self.service.context.follow(exchange, reply.then)
            exchange.reply = replace(reply, then=None)  # A webhook may hold a whole upload.
        if reply.proxied:
            assert self.service.upstream
            self._begin_stream(exchange, self._pass_on(exchange, request, self.service.upstream))
        elif reply.delay_s:
            self.deadline += reply.delay_s
            self.send_after(reply.delay_s, exchange)
        else:
            self.send(exchange)

    def send(self, exchange: RawExchange) -> None:
        """Write a reply that the fast path in `take` could not, or carry out its fault."""
        request: IncomingRequest = exchange.request
        reply: HttpReply = exchange.reply
        head = reply.head
        exchange.seconds = perf_counter() - exchange.at
        if head is None:
            self._break_off(exchange)
            return
        if reply.pieces:
            self._begin_stream(exchange, self._stream(exchange, head, _timed(reply.pieces), None))
            return
        length = len(reply.body)
        if request.method == b"HEAD" and not length and head.length:
            length = head.length
        closes = head.closes or not request.keep_alive
        data = wire.encoded(head, self.service.date, length, chunked=False, closes=closes)
        self.write(data + reply.body if head.has_body and request.method != b"HEAD" else data)
        if length > MAX_SEEN_BODY:
            _keep_beginning(exchange)
        if request.refusal and not self.transport.is_closing():
            self._count_upload()
            # Closing on a client that is still sending would reset it before it reads why.
            if self.transport.can_write_eof():
                self.transport.write_eof()
            self._listen_until_closed(PATIENCE_S)
        elif closes:
            self.finish(exchange)

    def _begin_stream(self, exchange: RawExchange, work: Coroutine[Any, Any, None]) -> None:
        self.owe(exchange)
        self.deadline = math.inf
        self._streaming = self.service.job.tasks.start("stream", work)

    async def _pass_on(
        self, exchange: RawExchange, request: IncomingRequest, upstream: ProxiedService
    ) -> None:
        service = self.service
        try:
            async with upstream.fetch(request) as (head, body):
                head = cors.allowing(head, request) if service.api.has_cors else head
                await self._stream(exchange, head, body, head.length)
        except LabError as error:
            status = 504 if error.code == "transport.timeout" else 502
            reply = exchange.reply = replace(failure(status, error.problem), proxied=True)
            if service.api.has_cors and reply.head:
                reply.head = cors.allowing(reply.head, request)
            service.ledger.fail(exchange, error.problem)
            self.send(exchange)
            self._end_stream(exchange)

    async def _stream(
        self, exchange: RawExchange, head: Head, body: AsyncIterator[bytes], length: int | None
    ) -> None:
        request: IncomingRequest = exchange.request
        reply = exchange.reply = replace(exchange.reply, head=head, pieces=None, then=None)
        has_body = head.has_body and request.method != b"HEAD"
        chunked = length is None and not request.is_http_10
        closes = head.closes or not request.keep_alive or (length is None and not chunked)
        self.write(wire.encoded(head, self.service.date, length, chunked=chunked, closes=closes))
        sent = 0
        try:
            if has_body or reply.proxied:
                async for data in body:
                    reply.body += data[: max(_KEPT_OF_BODY - sent, 0)]
                    sent += len(data)
                    self.write(wire.chunk(data) if chunked and data else data)
                    if sent == length:  # A client that leaves now has its whole answer.
                        self.owed, exchange.pending = None, False
                        exchange.seconds = perf_counter() - exchange.at
                    else:
                        await self._drain()
        except LabError as error:
            # The status has been sent, so only a reset can tell the client.
            self.service.ledger.fail(exchange, error.problem)
            self.reset()
        if exchange.fault in ("reset", "timeout"):
            self._break_off(exchange)
        else:
            self.write(wire.LAST_CHUNK if chunked and has_body else b"")
            if closes:
                self.finish(exchange)
        self._end_stream(exchange)

    async def _drain(self) -> None:
        if self._drained and not self._drained.is_set():
            self.deadline = perf_counter() + PATIENCE_S
            await self._drained.wait()
            self.deadline = math.inf

    def _end_stream(self, exchange: RawExchange) -> None:
        self._streaming = None
        exchange.pending, exchange.seconds = False, perf_counter() - exchange.at
        if not self._is_only_listening:
            self.deadline = perf_counter() + PATIENCE_S
        self.settle(exchange)

    def _break_off(self, exchange: RawExchange) -> None:
        if exchange.fault == "reset":
            self.reset()
        else:
            self._listen_until_closed(HOLD_S)

    def _listen_until_closed(self, seconds: float) -> None:
        """Answer nothing more, and discard what comes, until the client leaves or time is up."""
        self.holds += 1
        self.parser = None
        self._is_only_listening = True
        self.backlog.clear()
        self.deadline = perf_counter() + seconds
        self.transport.resume_reading()


def _keep_beginning(exchange: RawExchange) -> None:
    exchange.reply = replace(exchange.reply, body=exchange.reply.body[:_KEPT_OF_BODY], pieces=None)


async def _timed(pieces: Iterator[bytes | float]) -> AsyncIterator[bytes]:
    """Yield each piece when it is due, counting from the start so that lateness cannot add up."""
    due = perf_counter()
    for piece in pieces:
        if isinstance(piece, bytes):
            yield piece
        else:
            due += piece
            await sleep_until(due)
