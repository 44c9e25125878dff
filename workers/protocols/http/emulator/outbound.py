"""The HTTP client with which an emulator passes requests on and calls webhooks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpcore
import httpx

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


class Outbound(httpx.AsyncHTTPTransport):
    """httpx's connections to one server, which go only where the fence lets them."""

    def __init__(self, origin: Origin, tls: Tls | None, options: EngineOptions) -> None:
        self._network = _FencedNetwork(origin, tls, options)
        # httpx has no public way to choose how it connects.
        self._pool = httpcore.AsyncConnectionPool(
            ssl_context=tls_context(tls, _ALPN) if origin.secure else None,
            max_connections=None,
            max_keepalive_connections=_MAX_IDLE,
            network_backend=self._network,
        )
        self.origin = origin

    async def route(self) -> NetworkRoute:
        return await self._network.route()

    async def send(self, request: Prepared) -> httpx.Response:
        """Exactly this request. The caller reads the answer within `errors`, and closes it."""
        server_name = (await self.route()).server_name
        with self.errors():
            return await self.handle_async_request(
                httpx.Request(
                    request.method.decode(),
                    str(self.origin),
                    headers=[(each.name, each.value) for each in request.headers],
                    stream=httpx.ByteStream(request.body),
                    extensions={"target": request.target, "sni_hostname": server_name},
                )
            )

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn httpx's errors, and time-outs, into a `transport.` error."""
        with transport_errors(self.origin.address, httpx.HTTPError):
            try:
                yield
            except httpx.RemoteProtocolError as error:
                # httpx tells a connection that ended early from bad HTTP in words alone.
                if str(error).startswith(("Server disconnected", "peer closed")):
                    raise transport_error(EOFError(error), self.origin.address) from error
                raise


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
