"""The connections of single sends and steps. Each carries one request at a time."""

import re
import time
from collections import deque
from collections.abc import AsyncIterator
from typing import Any, NamedTuple

import httpcore
import httpx

from signallab.errors import LabError
from signallab.settings.engine import EngineOptions
from workers.protocols.http.destinations import Destination
from workers.protocols.http.http2 import (
    MAX_HEAD,
    Http2Client,
    Http2Error,
    Loss,
    NotHttp2,
    Stream,
    request_fields,
)
from workers.protocols.http.requests import Prepared, RawHeaders
from workers.protocols.network import Route
from workers.protocols.timed_socket import TimedSocket

#: Past this many idle connections, one that has done its work is closed.
MAX_IDLE = 512

_is_refusal = re.compile(rb"(?s)(HTTP/1\.. 1.*?\n\r?\n)?HTTP/1\.. [3-5]").match


class Head(NamedTuple):
    """An answer up to its body."""

    version: str
    status: int
    reason: str
    headers: RawHeaders


class Unprocessed(ConnectionResetError):
    """The server did not process the request, so it may be sent again whatever its method."""


class OriginConnection:
    """Its methods raise OSError, EOFError, LabError or one of httpx's errors."""

    def __init__(self, socket: TimedSocket) -> None:
        self.socket = socket
        #: By `perf_counter`, when the latest request began to be written.
        self.began = 0.0
        self.has_been_used = False
        self.trailers: RawHeaders = []

    async def send(self, prepared: Prepared, more: RawHeaders) -> Head:
        """Send a request with `more` headers, and wait for its answer's head."""
        raise NotImplementedError

    async def read(self) -> bytes | None:
        """The next piece of the answer's body, or None at its end."""
        raise NotImplementedError

    def is_reusable(self) -> bool:
        raise NotImplementedError


class _Http1(httpcore.AsyncHTTP11Connection):
    """It accepts as long a head as a load does."""

    MAX_INCOMPLETE_EVENT_SIZE = MAX_HEAD


class Http1Connection(OriginConnection, httpx.AsyncHTTPTransport):
    """httpx's transport, on one socket that is open already rather than on a pool of its own."""

    def __init__(self, socket: TimedSocket) -> None:
        super().__init__(socket)
        origin = httpcore.Origin(b"http", b"connected", 80)
        self._http = _Http1(origin, _Network(self))
        self._pool = self._http  # type: ignore[assignment]
        self._response: httpx.Response | None = None
        self._pieces: AsyncIterator[bytes] | None = None

    async def send(self, prepared: Prepared, more: RawHeaders) -> Head:
        request = httpx.Request(
            prepared.method,
            "http://connected",
            headers=prepared.headers + more,
            stream=httpx.ByteStream(prepared.body),
            extensions={"target": prepared.target},
        )
        self.began = 0
        self._response = response = await self.handle_async_request(request)
        self._pieces = response.aiter_raw()
        version = response.http_version.removeprefix("HTTP/")
        return Head(version, response.status_code, response.reason_phrase, response.headers.raw)

    async def read(self) -> bytes | None:
        assert self._pieces
        return await anext(self._pieces, None)

    def is_reusable(self) -> bool:
        leftover, _ = self._http._h11_state.trailing_data
        return self._http.is_available() and not leftover and not self.socket.has_news()


class _Network(httpcore.AsyncNetworkStream):
    def __init__(self, connection: Http1Connection) -> None:
        self._connection = connection
        self._socket = connection.socket

    async def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        return await self._socket.read()

    async def write(self, buffer: bytes, timeout: float | None = None) -> None:
        """A server may refuse a long body before it has read it. httpx then reads the answer."""
        self._connection.began = self._connection.began or time.perf_counter()
        try:
            await self._socket.write(buffer, lambda: _is_refusal(self._socket.ahead[:1000]))
        except OSError as error:
            raise httpcore.WriteError from error

    async def aclose(self) -> None:
        self._socket.close()

    def get_extra_info(self, info: str) -> Any:
        return None


class _Answer(Stream):
    def __init__(self) -> None:
        super().__init__()
        self.pieces: deque[bytes] = deque()
        self.has_ended = False
        self.error: Exception | None = None

    def on_data(self, data: bytes) -> None:
        self.pieces.append(data)

    def on_end(self) -> None:
        self.has_ended = True

    def on_loss(self, loss: Loss, detail: str) -> None:
        errors = {Loss.UNPROCESSED: Unprocessed, Loss.RESET: EOFError}
        self.error = errors.get(loss, httpx.RemoteProtocolError)(detail)


class Http2Connection(OriginConnection):
    """It uses the load's HTTP/2, because httpx's loses the answers that follow a GOAWAY."""

    def __init__(self, socket: TimedSocket, server: str) -> None:
        super().__init__(socket)
        self._server = server
        self._client = Http2Client()
        self._answer = _Answer()

    async def send(self, prepared: Prepared, more: RawHeaders) -> Head:
        self._answer = answer = _Answer()
        answer.has_body = prepared.method != "HEAD"
        self._client.start(answer, prepared.target, request_fields(prepared, more), prepared.body)
        self.began = time.perf_counter()
        while not answer.status:
            await self._advance()
        headers = [(name, value) for name, value, _ in answer.fields if not name.startswith(b":")]
        return Head("2", answer.status, httpx.codes.get_reason_phrase(answer.status), headers)

    async def read(self) -> bytes | None:
        answer = self._answer
        while not (answer.pieces or answer.has_ended):
            await self._advance()
        if answer.pieces:
            return answer.pieces.popleft()
        self.trailers = [(name, value) for name, value, _ in answer.trailers or ()]
        return None

    def is_reusable(self) -> bool:
        while self.socket.has_news():
            if not self.socket.ahead:
                return False
            try:
                self._client.feed(bytes(self.socket.ahead))
            except Http2Error:
                return False
            self.socket.ahead.clear()
        return self._client.limit > 0 and not self._client.streams

    async def _advance(self) -> None:
        if self._answer.error:
            raise self._answer.error
        try:
            await self.socket.write(self._client.take_outgoing())
        except OSError:
            if not self.socket.has_news():  # Otherwise the server's last words say more.
                raise
        data = await self.socket.read()
        try:
            self._client.feed(data) if data else self._client.end()
        except NotHttp2 as error:
            raise LabError("http.not_http2", target=self._server, detail=str(error)) from None
        except Http2Error as error:
            raise httpx.RemoteProtocolError(f"HTTP/2: {error}") from None


class Connections:
    """Keeps connections open between requests. A request never waits for another's connection."""

    def __init__(self, options: EngineOptions, *, load: bool = False) -> None:
        """With `load`, they serve a load and stay within its narrower fence."""
        self._options = options
        self._load = load
        self._routes: dict[object, Route] = {}
        self._idle: dict[object, list[OriginConnection]] = {}
        self._idle_count = 0

    async def take(self, destination: Destination, *, new: bool) -> OriginConnection:
        """An idle connection that still works, unless a `new` one is asked for."""
        key = destination.key()
        idle = [] if new else self._idle.get(key, [])
        while idle:
            connection = idle.pop()
            self._idle_count -= 1
            if connection.is_reusable():
                return connection
            connection.socket.close()
        route = self._routes.get(key) or await destination.route(self._options, load=self._load)
        self._routes[key] = route
        try:
            socket = await TimedSocket.open(route)
        except BaseException:
            self._routes.pop(key, None)  # The name may have other addresses by now.
            raise
        try:
            if destination.speaks_http2(socket.protocol):
                return Http2Connection(socket, str(destination.origin))
        except LabError:
            socket.close()
            raise
        return Http1Connection(socket)

    def give_back(
        self, destination: Destination, connection: OriginConnection, *, keep: bool
    ) -> None:
        """Keep a connection for the next request if it can carry one, and else close it."""
        if keep and self._idle_count < MAX_IDLE and connection.is_reusable():
            connection.has_been_used = True
            self._idle.setdefault(destination.key(), []).append(connection)
            self._idle_count += 1
        else:
            connection.socket.close()

    def close(self) -> None:
        for idle in self._idle.values():
            for connection in idle:
                connection.socket.close()
        self._idle.clear()
        self._idle_count = 0
