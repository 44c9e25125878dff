"""The HTTP client for requests that are not measured: a proxy's, webhooks and pushed metrics."""

from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Any

import anyio
import httpcore

from signallab.documents.tls import Tls
from signallab.network.addresses import Address
from signallab.settings import EngineOptions
from workers.network.origins import Origin
from workers.network.routes import NetworkRoute, find_route, transport_error, transport_errors
from workers.network.tls import tls_context
from workers.protocols.http.requests import Prepared

_ALPN = ("http/1.1",)
#: Past this many idle connections, one that has done its work is closed.
_MAX_IDLE = 512
_MAX_KEPT_BYTES = 65_536

# This imports anyio's asyncio backend, which would otherwise block the loop in the first request.
anyio.get_available_backends()


class Outbound:
    """httpcore's connections to one server, which go only where the fence lets them."""

    def __init__(self, origin: Origin, tls: Tls | None, options: EngineOptions) -> None:
        self.origin = origin
        self._network = _FencedNetwork(origin, tls, options)
        self._pool = httpcore.AsyncConnectionPool(
            ssl_context=tls_context(tls, _ALPN) if origin.secure else None,
            max_connections=None,
            max_keepalive_connections=_MAX_IDLE,
            network_backend=self._network,
        )

    async def route(self) -> NetworkRoute:
        return await self._network.route()

    async def send(self, request: Prepared) -> httpcore.Response:
        """Send exactly this request. The caller reads the answer within `errors`, and closes it."""
        scheme, host, port = self.origin
        outgoing = httpcore.Request(
            request.method,
            httpcore.URL(scheme=scheme, host=host, port=port, target=request.target),
            headers=[(each.name, each.value) for each in request.headers],
            content=request.body,
            extensions={"sni_hostname": (await self.route()).server_name},
        )
        with self.errors():
            return await self._pool.handle_async_request(outgoing)

    async def aclose(self) -> None:
        await self._pool.aclose()

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn httpcore's errors, and time-outs, into a `transport.` error."""
        with transport_errors(self.origin.address, httpcore.NetworkError, httpcore.ProtocolError):
            try:
                yield
            except httpcore.RemoteProtocolError as error:
                # Only its message tells a connection that ended early from bad HTTP.
                if str(error).startswith(("Server disconnected", "peer closed")):
                    raise transport_error(EOFError(error), self.origin.address) from error
                raise


async def exchange(
    request: Prepared, tls: Tls | None, options: EngineOptions
) -> tuple[httpcore.Response, bytes]:
    """Send a request on a new connection, and return the answer and the start of its body."""
    body = b""
    async with (
        aclosing(Outbound(request.origin, tls, options)) as server,
        aclosing(await server.send(request)) as answer,
    ):
        with server.errors():
            async for piece in answer.aiter_stream():
                body += piece[: _MAX_KEPT_BYTES - len(body)]
    return answer, body


class _FencedNetwork(httpcore.AnyIOBackend):
    def __init__(self, origin: Origin, tls: Tls | None, options: EngineOptions) -> None:
        self._origin, self._tls, self._options = origin, tls, options
        self._route: NetworkRoute | None = None

    async def route(self) -> NetworkRoute:
        self._route = self._route or await find_route(
            self._origin.address,
            self._options,
            secure=self._origin.secure,
            tls=self._tls,
            alpn=_ALPN,
        )
        return self._route

    async def connect_tcp(self, *_: Any, **__: Any) -> httpcore.AsyncNetworkStream:
        try:
            return await (await self.route()).attempt(self._connect)
        except OSError:
            self._route = None  # The name may have other addresses by now.
            raise

    async def _connect(self, address: Address) -> httpcore.AsyncNetworkStream:
        try:
            return await super().connect_tcp(*address)
        except httpcore.ConnectError as error:
            raise OSError(str(error)) from error
