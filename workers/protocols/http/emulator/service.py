"""The running HTTP emulator: its decisions, its proxy, its clock, and its exchanges in words."""

import asyncio
import logging
import time

from signallab.commands.emulators import Arrival, EmulatorRecording
from signallab.errors import LabError, located
from signallab.protocols.http.emulator import HttpEmulator
from signallab.results.services import Recording
from signallab.wire.link import Emit
from workers.emulators.connections import StreamService
from workers.emulators.exchanges import LINE_LENGTH, RawExchange, WordedExchange, line, payload_line
from workers.emulators.rules import EmulatorContext
from workers.protocols.http.bodies import decompressed
from workers.protocols.http.emulator import wire
from workers.protocols.http.emulator.api import Api
from workers.protocols.http.emulator.paths import segments
from workers.protocols.http.emulator.proxy import Recorder, Upstream
from workers.protocols.http.emulator.replies import Reply
from workers.protocols.http.emulator.requests import MAX_SEEN_BODY, Request, path_of, shown
from workers.protocols.http.emulator.server import HttpConnection
from workers.runtime import JobContext

SWEEP_S = 1


class HttpService(StreamService):
    """Serves an `Api` over HTTP/1.1, and ends connections that have stalled."""

    api: Api

    def __init__(self, document: HttpEmulator, context: EmulatorContext, job: JobContext) -> None:
        super().__init__(document, context, job)
        self.upstream: Upstream | None = None
        self.date = wire.date_line(time.time())
        #: What this turn of the loop has read.
        self.unparsed: list[tuple[HttpConnection, bytes]] = []
        #: The bytes of all large bodies that are still arriving.
        self.uploading = 0
        self._recorder = Recorder()
        self._stocked: set[str] = set()

    async def configure(self, document: HttpEmulator, context: EmulatorContext) -> None:
        upstream = None
        if document.proxy:
            with located(field="proxy"):
                upstream = Upstream(document, self.job.options, self._recorder)
                await upstream.check(self.local)
        # Thousands of routes take seconds to compile, and the old ones must go on answering.
        self.api = await asyncio.to_thread(Api, document, context)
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
        self.job.tasks.start("sweep", self._sweep())
        self.job.tasks.start("date", self._keep_date())
        self.job.tasks.start("watches", self.watches.send_batches(_arrival, self.job.flushed))

    def connection(self) -> asyncio.Protocol:
        return HttpConnection(self)

    async def recording(self, query: EmulatorRecording, _: Emit) -> Recording:
        return self._recorder.page(query.after)

    def parse_all(self) -> None:
        """Answer all queued reads. Doing so together, not between reads, is about a
        tenth faster.
        """
        unparsed, self.unparsed = self.unparsed, []
        for connection, data in unparsed:
            try:
                connection.parse(data)
            except Exception:  # As the loop would: a fault of ours costs one connection.
                logging.getLogger("signallab").exception("could not answer %s", connection.peer)
                connection.reset()

    def no_request(self, peer: str) -> Request:
        return Request(b"", b"", [], b"", peer)

    def show(self, exchange: RawExchange) -> WordedExchange:
        request: Request = exchange.request
        reply: Reply = exchange.reply or Reply(None)
        params = reply.matcher and reply.matcher.pattern.params(segments(path_of(request.target)))
        asked = f"{request.method.decode()} {request.target.decode(errors='replace')}"
        return WordedExchange(
            request.peer,
            line(asked.strip()),
            f"{reply.head.status} {_beginning(reply)}".strip() if reply.head else None,
            shown(request, params or {}),
            reply.head.status if reply.head else None,
            reply.proxied,
            reply.miss and reply.miss(),
        )

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_S)
            now = time.perf_counter()
            for connection in [each for each in self.connections if each.deadline < now]:
                connection.expire()

    async def _keep_date(self) -> None:
        while True:
            await asyncio.sleep(1.002 - time.time() % 1)
            self.date = wire.date_line(time.time())


def _beginning(reply: Reply) -> str:
    """One line for a body, which may be compressed, large or not text."""
    assert reply.head
    coding = reply.head.named.get("content-encoding", "").encode()
    try:
        beginning = decompressed(coding, reply.body, 4 * (LINE_LENGTH + 2))
    except LabError:  # The document sends a body that is not what it declares, as it may.
        beginning = reply.body
    return payload_line(beginning)


def _arrival(at: float, request: Request) -> Arrival:
    seen = shown(request, {})
    return Arrival(at, request.peer, request.body[:MAX_SEEN_BODY], seen)


SERVICE = HttpService
