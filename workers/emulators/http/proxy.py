"""Passes requests on to the real service, and keeps a recording of what it answered."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx

from signallab.addresses import Address, parse_url
from signallab.commands.emulators import page_of
from signallab.documents.emulators.http import MAX_BINARY_BODY
from signallab.documents.ports import leads_to
from signallab.errors import LabError
from signallab.options import EngineOptions
from signallab.results.services import Passage, Recording
from workers.emulators.http.replies import Head
from workers.emulators.http.requests import Request, content_of, url_of
from workers.protocols.http.bodies import decompressed
from workers.protocols.network import Route, find_route, transport_errors

MAX_PASSAGES = 10_000
MAX_RECORDED_BYTES = 64 * 2**20
MAX_CONNECTIONS = 256
#: How long the service may take to connect, or stay silent. A stream may go on for longer.
CONNECT_S = 10
SILENCE_S = 120

#: These describe one connection (RFC 9110, 7.6.1), and are not passed on.
_HOP_BY_HOP = frozenset(
    (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"te")
    + (b"trailer", b"transfer-encoding", b"upgrade", b"http2-settings")
)
_FAILURES = (httpx.HTTPError, httpx.InvalidURL)


class Recorder:
    """The first exchanges that were passed on whole. Those past the limits are only counted."""

    def __init__(self) -> None:
        self._passages: list[Passage] = []
        self._bytes = self._omitted = 0

    def add(self, url: str, request: Request, head: Head, body: bytes) -> None:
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
        if is_full or max(len(body), len(content)) > MAX_BINARY_BODY:
            self._omitted += 1
            return
        self._bytes += size
        method = request.method.decode()
        self._passages.append(
            Passage(method, url, headers, sent, head.status, head.headers, content)
        )

    def page(self, after: int) -> Recording:
        later = self._passages[after:]
        passages = page_of(later, MAX_PASSAGES)
        return Recording(passages, len(passages) < len(later), self._omitted)


class Upstream:
    """The service behind `proxy`, at the addresses that the fence let through."""

    def __init__(self, url: str, route: Route, recorder: Recorder) -> None:
        self.url = url
        self._base = httpx.URL(url)
        self._route = route
        self._recorder = recorder
        limits = httpx.Limits(max_connections=MAX_CONNECTIONS, keepalive_expiry=2)
        self._transport = httpx.AsyncHTTPTransport(verify=route.context or False, limits=limits)

    @classmethod
    async def of(
        cls, url: str, local: Address, options: EngineOptions, recorder: Recorder
    ) -> "Upstream":
        """Resolve the URL for an emulator that listens on `local`."""
        secure = url.lower().startswith("https")
        route = await find_route(parse_url(url, "http", "https"), options, secure=secure)
        if any(leads_to(address, local) for address in route.addresses):
            raise LabError("emulator.proxy_loop")
        return cls(url, route, recorder)

    @asynccontextmanager
    async def fetch(self, request: Request) -> AsyncIterator[tuple[Head, AsyncIterator[bytes]]]:
        """The service's answer, whose body is passed on as it arrives. Raises LabError."""
        with transport_errors(self._base.netloc.decode(), *_FAILURES):
            response = await self._route.attempt(lambda address: self._send(request, address))
        try:
            head = self._head(response)
            yield head, self._body(request, head, response)
        finally:
            await asyncio.shield(response.aclose())

    async def _send(self, request: Request, address: Address) -> httpx.Response:
        dropped = _HOP_BY_HOP | {b"host", b"expect", b"content-length"}
        headers = [(b"Host", self._base.netloc)]
        headers += [pair for pair in request.headers if pair[0].lower() not in dropped]
        target = (
            self._base.raw_path.partition(b"?")[0].rstrip(b"/") + url_of(request.target).encode()
        )
        timeout = httpx.Timeout(SILENCE_S, connect=CONNECT_S).as_dict()
        outgoing = httpx.Request(
            request.method.decode(),
            self._base.copy_with(host=address.host, port=address.port),
            headers=[(name, value.strip()) for name, value in headers],
            content=request.body,
            extensions={"target": target, "sni_hostname": self._base.host, "timeout": timeout},
        )
        try:
            return await self._transport.handle_async_request(outgoing)
        except httpx.ConnectError as error:
            raise OSError(str(error)) from error  # Which makes the route try its next address.

    def _head(self, response: httpx.Response) -> Head:
        origin, headers = self.url.rstrip("/"), []
        for name, value in response.headers.raw:
            text = value.decode(errors="replace")
            if name.lower() == b"location" and f"{text}/".startswith(f"{origin}/"):
                text = text.removeprefix(origin) or "/"  # So that the client stays with us.
            if name.lower() not in _HOP_BY_HOP:
                headers.append((name.decode(), text))
        return Head(response.status_code, headers)

    async def _body(
        self, request: Request, head: Head, response: httpx.Response
    ) -> AsyncIterator[bytes]:
        whole = bytearray()
        with transport_errors(self._base.netloc.decode(), *_FAILURES):
            async for piece in response.aiter_raw():
                if len(whole) <= MAX_BINARY_BODY:
                    whole += piece
                if len(whole) != head.length:
                    yield piece
                    continue
                # A client may leave as soon as it has the last byte, so that is recorded first.
                self._record(request, head, whole)
                yield piece
                return
        self._record(request, head, whole)

    def _record(self, request: Request, head: Head, body: bytearray) -> None:
        origin = f"{self._base.scheme}://{self._base.netloc.decode()}"
        self._recorder.add(origin + url_of(request.target), request, head, bytes(body))
