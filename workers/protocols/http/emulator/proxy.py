"""Passes requests on to the real service, and keeps a recording of what it answered."""

import asyncio
import string
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from itertools import starmap
from urllib.parse import quote

from signallab.commands.emulators import page_of
from signallab.errors import LabError
from signallab.experiments.ports import leads_to
from signallab.network.addresses import Address
from signallab.protocols.http.emulator import MAX_BINARY_BODY, HttpEmulator
from signallab.results.services import Passage, Recording
from signallab.settings import EngineOptions
from workers.engine.answers import RawHeaders
from workers.network.origins import origin_of
from workers.protocols.http.bodies import decompressed
from workers.protocols.http.emulator.replies import Head
from workers.protocols.http.emulator.requests import IncomingRequest, content_of, url_of
from workers.protocols.http.outbound import Outbound
from workers.protocols.http.requests import Header, Prepared
from workers.protocols.http.urls import target_of

MAX_PASSAGES = 10_000
MAX_RECORDED_BYTES = 64 * 2**20
#: How long the service may stay silent. A stream may go on for longer.
SILENCE_S = 120

#: These describe one connection (RFC 9110, 7.6.1), and are not passed on.
_HOP_BY_HOP = frozenset(
    (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te")
    + (b"trailer", b"transfer-encoding", b"upgrade", b"http2-settings")
)


class ProxyRecorder:
    """Records proxied exchanges until its limits are reached, and then only counts them."""

    def __init__(self) -> None:
        self._passages: list[Passage] = []
        self._bytes = self._omitted = 0

    def add(self, url: str, request: IncomingRequest, head: Head, body: bytes) -> None:
        """Keep one exchange with its bodies decompressed, if there is room."""
        try:
            coding = head.named.get("content-encoding", "").encode()
            content, sent = decompressed(coding, body, MAX_BINARY_BODY + 1), content_of(request)
        except LabError:
            self._omitted += 1
            return
        headers = [(key.decode(), value.decode(errors="replace")) for key, value in request.headers]
        size = len(url) + len(content) + len(sent)
        size += sum(len(key) + len(value) for key, value in headers + head.headers)
        is_full = len(self._passages) == MAX_PASSAGES or self._bytes + size > MAX_RECORDED_BYTES
        if is_full or max(len(body), len(content), len(sent)) > MAX_BINARY_BODY:
            self._omitted += 1
            return
        self._bytes += size
        method = request.method.decode()
        self._passages.append(
            Passage(method, url, headers, sent, head.status, head.headers, content)
        )

    def page(self, after: int) -> Recording:
        """The exchanges that follow the first `after`, as many as fit into one reply."""
        later = self._passages[after:]
        passages = page_of(later, MAX_PASSAGES)
        return Recording(passages, len(passages) < len(later), self._omitted)


class ProxiedService:
    """The real service that a document's `proxy` names."""

    def __init__(
        self, document: HttpEmulator, options: EngineOptions, recorder: ProxyRecorder
    ) -> None:
        self._url = document.proxy.rstrip("/")
        self._service = Outbound(origin_of(document.proxy), document.proxy_tls, options)
        self._prefix = target_of(document.proxy.encode()).partition(b"?")[0].rstrip(b"/")
        self._recorder = recorder
        self._under_way = 0
        self._is_idle = asyncio.Event()
        self._is_idle.set()

    async def check(self, local: Address) -> None:
        """Refuse a service that is outside the fence, or is the emulator on `local` itself."""
        route = await self._service.route()
        if any(leads_to(address, local) for address in route.addresses):
            raise LabError("emulator.proxy_loop")

    async def close(self) -> None:
        """Close its connections, once the requests under way have ended."""
        await self._is_idle.wait()
        await self._service.aclose()

    @asynccontextmanager
    async def fetch(
        self, request: IncomingRequest
    ) -> AsyncIterator[tuple[Head, AsyncIterator[bytes]]]:
        """The service's answer, whose body is passed on as it arrives. Raises LabError."""
        self._under_way += 1
        self._is_idle.clear()
        try:
            with self._service.errors():
                async with asyncio.timeout(SILENCE_S):
                    answer = await self._service.send(self._prepared(request))
            async with aclosing(answer):
                head = self._head(answer.status, answer.headers)
                yield head, self._body(request, head, answer.aiter_stream())
        finally:
            self._under_way -= 1
            if not self._under_way:
                self._is_idle.set()

    def _prepared(self, request: IncomingRequest) -> Prepared:
        origin = self._service.origin
        dropped = _HOP_BY_HOP | {b"host", b"expect", b"content-length"}
        headers = [(b"Host", origin.authority.encode())]
        headers += [
            (key, each.strip()) for key, each in request.headers if key.lower() not in dropped
        ]
        if request.body or request.header(b"content-length"):
            headers.append((b"Content-Length", b"%d" % len(request.body)))
        target = self._prefix + quote(url_of(request.target), safe=string.punctuation).encode()
        return Prepared(
            origin, request.method, target, list(starmap(Header, headers)), request.body
        )

    def _head(self, status: int, received: RawHeaders) -> Head:
        headers = []
        for name, value in received:
            text = value.decode(errors="replace")
            if name.lower() == b"location" and f"{text}/".startswith(f"{self._url}/"):
                text = text.removeprefix(self._url) or "/"  # Keeps the client on the proxy.
            if name.lower() not in _HOP_BY_HOP:
                headers.append((name.decode(), text))
        return Head(status, headers)

    async def _body(
        self, request: IncomingRequest, head: Head, pieces: AsyncIterator[bytes]
    ) -> AsyncIterator[bytes]:
        # A client may leave as soon as it has the last byte, so the recording is made before that.
        whole, is_recorded = bytearray(), False
        while True:
            with self._service.errors():
                async with asyncio.timeout(SILENCE_S):
                    piece = await anext(pieces, None)
            if piece and len(whole) <= MAX_BINARY_BODY:
                whole += piece
            if not is_recorded and (piece is None or len(whole) == head.length):
                is_recorded = True
                url = f"{self._service.origin}{url_of(request.target)}"
                self._recorder.add(url, request, head, bytes(whole))
            if piece is None:
                return
            yield piece
