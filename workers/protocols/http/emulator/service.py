"""The running HTTP emulator: its document, its recording, and its exchanges in words."""

import asyncio

from signallab.commands.emulators import Arrival, EmulatorRecording
from signallab.errors import LabError, located
from signallab.protocols.http.emulator import HttpEmulator
from signallab.results.services import Recording, SentAnswer
from signallab.wire.link import Emit
from workers.emulators.context import EmulatorContext
from workers.emulators.exchanges import LINE_LENGTH, RawExchange, WordedExchange, line, payload_line
from workers.protocols.http.bodies import decompressed
from workers.protocols.http.emulator.api import EmulatedApi
from workers.protocols.http.emulator.paths import segments
from workers.protocols.http.emulator.proxy import ProxiedService, ProxyRecorder
from workers.protocols.http.emulator.replies import HttpReply
from workers.protocols.http.emulator.requests import (
    MAX_SEEN_BODY,
    IncomingRequest,
    content_of,
    path_of,
    shown,
)
from workers.protocols.http.emulator.server import HttpServer
from workers.runtime import JobContext

#: The bytes shown of an answer's body. An exchange keeps a few more, so a longer one shows as cut.
SHOWN_OF_BODY = 2000


class HttpService(HttpServer):
    """Gives the server the `EmulatedApi` and the proxy that a document describes."""

    def __init__(self, document: HttpEmulator, context: EmulatorContext, job: JobContext) -> None:
        super().__init__(document, context, job)
        self._recorder = ProxyRecorder()
        self._stocked: set[str] = set()

    async def configure(self, document: HttpEmulator, context: EmulatorContext) -> None:
        upstream = None
        if document.proxy:
            with located(field="proxy"):
                upstream = ProxiedService(document, self.job.options, self._recorder)
                await upstream.check(self.local)
        # Thousands of routes take seconds to compile, and the old ones must go on answering.
        self.api = await asyncio.to_thread(EmulatedApi, document, context)
        if self.upstream:
            self.job.tasks.start("close", self.upstream.close())
        self.upstream = upstream
        self.rules = self.api.rules
        for each in self.api.resources:
            if each.resource.path not in self._stocked:
                each.stock()
        self._stocked |= {each.path for each in document.resources}

    def stock(self) -> None:
        self._stocked = {each.resource.path for each in self.api.resources}
        for each in self.api.resources:
            each.stock()

    async def open(self) -> None:
        await super().open()
        self.job.tasks.start("watches", self.watches.send_batches(_arrival, self.job.flushed))

    async def recording(self, query: EmulatorRecording, _: Emit) -> Recording:
        return self._recorder.page(query.after)

    def show(self, exchange: RawExchange) -> WordedExchange:
        request: IncomingRequest = exchange.request
        reply: HttpReply = exchange.reply or HttpReply(None)
        params = reply.matcher and reply.matcher.pattern.params(segments(path_of(request.target)))
        asked = f"{request.method.decode()} {request.target.decode(errors='replace')}"
        beginning = _beginning(reply, 4 * (LINE_LENGTH + 2))
        return WordedExchange(
            request.peer,
            line(asked.strip()),
            f"{reply.head.status} {payload_line(beginning)}".strip() if reply.head else None,
            shown(request, params or {}),
            reply.head.status if reply.head else None,
            reply.proxied,
            reply.miss and reply.miss(),
            _is_cut(request),
        )

    def answer_of(self, exchange: RawExchange) -> SentAnswer | None:
        reply: HttpReply | None = exchange.reply
        if not (reply and reply.head):
            return None
        has_body = reply.head.has_body and exchange.request.method != b"HEAD"
        body = _beginning(reply, SHOWN_OF_BODY + 1) if has_body else b""
        text = body[:SHOWN_OF_BODY].decode(errors="replace")
        return SentAnswer(reply.head.headers, text, cut=len(body) > SHOWN_OF_BODY)


def _is_cut(request: IncomingRequest) -> bool:
    """Whether its body, as it came or decompressed, was longer than an exchange shows."""
    if len(request.body) == MAX_SEEN_BODY:
        return request.header(b"content-length") != b"%d" % MAX_SEEN_BODY
    try:
        return len(content_of(request, MAX_SEEN_BODY + 1)) > MAX_SEEN_BODY
    except LabError:
        return False


def _beginning(reply: HttpReply, size: int) -> bytes:
    """The first bytes of a body, which may be compressed."""
    coding = reply.head.named.get("content-encoding", "").encode() if reply.head else b""
    try:
        return decompressed(coding, reply.body, size)
    except LabError:  # The document sends a body that is not what it declares, as it may.
        return reply.body[:size]


def _arrival(at: float, request: IncomingRequest) -> Arrival:
    seen = shown(request, {})
    return Arrival(at, request.peer, request.body[:MAX_SEEN_BODY], seen)


SERVICE = HttpService
