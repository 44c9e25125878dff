"""A WebSocket client that stays within the fence, also when it is redirected."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.parse import urljoin

from websockets.asyncio import client
from websockets.datastructures import Headers, HeadersLike
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.typing import Subprotocol

from signallab.documents.field_rules import MAX_WS_MESSAGE
from signallab.errors import LabError
from signallab.network.addresses import Address, parse_url
from signallab.problems import Problem, problem
from signallab.protocols.ws.commands import WsClosed, WsConfig, WsHandshake
from signallab.runtime.clock import ms_since
from signallab.runtime.tasks import Tasks
from signallab.settings.engine import EngineOptions
from signallab.templating.matching import Mode
from signallab.text import cut
from signallab.version import __version__
from workers.engine import payloads
from workers.engine.inbox import Inbox, Match, Received, Test, payload_test
from workers.network.routes import (
    Route,
    after_redirect,
    find_route,
    tls_context,
    transport_errors,
)
from workers.protocols.http import credentials
from workers.protocols.http.requests import MAX_REDIRECTS

CLOSE_S = 2
SEND_S = 15
_REDIRECTS = (301, 302, 303, 307, 308)


class _Connection(client.ClientConnection):
    async def handshake(
        self, additional_headers: HeadersLike | None = None, user_agent_header: str | None = None
    ) -> None:
        """websockets would send its own `Host` beside the user's, which servers refuse."""
        request, given = self.protocol.connect(), Headers(additional_headers or ())
        for name in ("Host", "Authorization"):
            if name in given:
                request.headers.pop(name, None)
        self.protocol.connect = lambda: request  # type: ignore[method-assign]
        await super().handshake(additional_headers, user_agent_header)


class _OneHop(client.connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """websockets would follow it past the fence, and with every header."""
        return exc


async def connect(
    config: WsConfig, options: EngineOptions, *, load: bool = False, secrets: Collection[str] = ()
) -> tuple[client.ClientConnection, WsHandshake]:
    """Open a WebSocket and follow redirects, withholding credentials from any other server."""
    url, headers = config.url.strip(), credentials.tidy(config.headers)
    first = parse_url(url, "ws", "wss")
    if _is_secure(url):
        tls_context(config.tls)  # Built before the clock starts.
    began = time.perf_counter()
    deadline = asyncio.get_running_loop().time() + config.timeout_ms / 1000
    for _ in range(MAX_REDIRECTS + 1):
        target = parse_url(url, "ws", "wss")
        tls, connect_to = after_redirect(config.tls, config.connect_to, first, target)
        with transport_errors(target, WebSocketException, ValueError):
            try:
                async with asyncio.timeout_at(deadline):
                    route = await find_route(
                        target,
                        options,
                        secure=_is_secure(url),
                        tls=tls,
                        connect_to=connect_to,
                        load=load,
                    )
                    hop = partial(_hop, url, headers, config.protocols, route)
                    connection, address = await route.attempt(hop)
            except InvalidStatus as refusal:
                onward = _redirect(url, refusal)
            else:
                local = str(Address.of(connection.local_address or ("", 0)))
                protocol, ms = connection.subprotocol, ms_since(began)
                return connection, WsHandshake(url, str(address), local, protocol, ms)
        if not credentials.same_server(url, onward):
            headers = [each for each in headers if not credentials.is_private(*each, secrets)]
        url = onward
    raise LabError("http.redirects", max=MAX_REDIRECTS, url=cut(url, 120))


def _is_secure(url: str) -> bool:
    return url.lower().startswith("wss:")


async def _hop(
    url: str, headers: credentials.Headers, protocols: list[str], route: Route, address: Address
) -> tuple[client.ClientConnection, Address]:
    connection = await _OneHop(
        url.partition("#")[0].replace(" ", "%20"),
        host=address.host,
        port=address.port,
        ssl=route.context,
        server_hostname=route.server_name,
        proxy=None,
        create_connection=_Connection,
        additional_headers=headers,
        user_agent_header=f"signallab/{__version__}",
        subprotocols=[Subprotocol(each) for each in protocols] or None,
        compression=None,
        open_timeout=None,
        ping_interval=None,  # A link that a run cuts on purpose must not be closed from here.
        close_timeout=CLOSE_S,
        max_size=MAX_WS_MESSAGE,
    )
    return connection, address


def _redirect(url: str, refusal: InvalidStatus) -> str:
    response = refusal.response
    locations = response.headers.get_all("Location")
    if response.status_code not in _REDIRECTS or not locations:
        body = cut(bytes(response.body).decode(errors="replace")) or None
        raise LabError("ws.refused", url=cut(url, 120), status=response.status_code, detail=body)
    onward = urljoin(url, locations[0])
    if onward.startswith("http"):  # Web servers name the same place by its HTTP scheme.
        onward = "ws" + onward.removeprefix("http")
    try:
        parse_url(onward, "wss", *(() if _is_secure(url) else ("ws",)))
    except LabError:
        raise LabError("http.redirect_invalid", url=cut(onward, 120)) from None
    return onward


def message_test(mode: Mode, pattern: str) -> Test:
    """As for any payload, and the value also has `json`."""
    matches = payload_test(mode, pattern)

    def test(received: Received) -> Match | None:
        match = matches(received)
        return match and Match(match.value | {"json": payloads.json_of(match.value["text"])})

    return test


class WebSocket:
    """An open connection whose messages collect in `inbox`."""

    def __init__(
        self, connection: client.ClientConnection, handshake: WsHandshake, tasks: Tasks
    ) -> None:
        self.handshake = handshake
        self.inbox = Inbox(cut(handshake.url, 120))
        self._connection = connection
        tasks.start("receive", self._receive())

    async def send(self, message: str | bytes) -> int:
        """Send text or binary, and return its size in bytes."""
        data = message.encode() if isinstance(message, str) else message
        if len(data) > MAX_WS_MESSAGE:
            raise LabError("node.too_long", max=MAX_WS_MESSAGE, size=len(data))
        with transport_errors(self.handshake.peer):
            try:
                async with asyncio.timeout(SEND_S):
                    await self._connection.send(data, text=isinstance(message, str))
            except ConnectionClosed:
                raise LabError(self._closed_problem()) from None
        return len(data)

    async def close(
        self, code: int = 1000, reason: str = "", within_s: float = CLOSE_S
    ) -> WsClosed:
        """Close it if it is still open, and say how it ended."""
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(within_s):
                    await self._connection.close(code, reason)
        finally:
            self._connection.transport.abort()
        return self._closed()

    async def _receive(self) -> None:
        with suppress(ConnectionClosed):
            async for message in self._connection:
                kind = "text" if isinstance(message, str) else "binary"
                data = message.encode() if isinstance(message, str) else message
                self.inbox.put(Received(self.handshake.peer, data, {"kind": kind}))
        self.inbox.end(self._closed_problem())

    def _closed(self) -> WsClosed:
        protocol = self._connection.protocol
        theirs, ours = protocol.close_rcvd, protocol.close_sent
        lost = None if theirs else problem("transport.reset", target=self.handshake.peer)
        if theirs and (protocol.close_rcvd_then_sent or not ours):
            return WsClosed(int(theirs.code), theirs.reason, "server", None)
        if ours:
            return WsClosed(int(ours.code), ours.reason, "client", lost)
        return WsClosed(1006, "", "lost", lost)

    def _closed_problem(self) -> Problem:
        closed = self._closed()
        facts: dict[str, Any] = {"url": self.inbox.source, "close_code": closed.code}
        return problem("ws.closed", detail=closed.reason or None, **facts)
