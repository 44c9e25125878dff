"""An HTTP server that users connect to."""

from signallab.documents.tls import Tls
from signallab.errors import LabError, located
from signallab.network.addresses import Address, parse_connect_to
from signallab.network.proxies import parse_proxy
from signallab.protocols.http.request import HttpVersion
from workers.engine.channel import Channel
from workers.engine.connecting import open_channel
from workers.engine.context import Context
from workers.engine.endpoints import StreamEndpoint, packed, unpacked_tls
from workers.engine.user import User
from workers.network.origins import Origin
from workers.network.proxies import login_line, resolve_beyond, tunnel_request
from workers.network.routes import NetworkRoute, after_redirect
from workers.protocols.http.channel import Http1Channel
from workers.protocols.http.lanes import Lane
from workers.protocols.http.multiplexing import Pool

#: What each version offers in a TLS handshake. "2" offers both, so that a server without HTTP/2
#: finishes the handshake and we can say what it lacks.
ALPN = {"1.1": ("http/1.1",), "2": ("h2", "http/1.1"), "auto": ("h2", "http/1.1")}


def endpoint_of(
    context: Context,
    origin: Origin,
    version: HttpVersion,
    tls: Tls | None,
    connect_to: str,
    reuse: bool = True,
    proxy: str = "",
) -> "HttpEndpoint":
    """The one endpoint for a server and the way to it, so that steps share a connection."""
    return context.shared(HttpEndpoint, origin, version, packed(tls), connect_to, reuse, proxy)


class HttpEndpoint(StreamEndpoint):
    """Opens HTTP/1.1 connections, or HTTP/2 streams, to one server. Get one with `endpoint_of`."""

    field = ("request", "url")

    def __init__(
        self,
        context: Context,
        origin: Origin,
        version: HttpVersion,
        tls: bytes,
        connect_to: str,
        reuse: bool,
        proxy: str,
    ) -> None:
        super().__init__(
            context,
            origin.address,
            secure=origin.secure,
            tls=unpacked_tls(tls),
            alpn=ALPN[version],
            connect_to=connect_to,
        )
        self.origin = origin
        self._version = version
        self._reuse = reuse
        #: With version "auto", this holds until the server has chosen HTTP/1.1.
        self._tries_http2 = version == "2" or (version == "auto" and origin.secure)
        self._pool: Pool | None = None
        self._written_proxy = proxy
        self._proxy = parse_proxy(proxy) if proxy.strip() else None
        #: A proxy is given a plain HTTP/1.1 request with its whole URL. Any other needs a tunnel.
        self._needs_tunnel = origin.secure or version == "2" or bool(connect_to.strip())
        self._beyond_proxy: list[Address] = []

    def first_hop(self) -> str:
        return str(self._proxy.address) if self._proxy else super().first_hop()

    async def find_route(self) -> NetworkRoute:
        proxy, context, target = self._proxy, self.context, self.address
        if proxy is None:
            return await super().find_route()
        with located(field=("request", "proxy")):
            route = await super().find_route()
        if self._connect_to.strip():
            target = parse_connect_to(self._connect_to, target.port)
        self._beyond_proxy = [
            await resolve_beyond(target, context.options, load=context.is_of_load)
        ]
        route.proxy = proxy.address
        route.tunnel_request = tunnel_request(proxy, target) if self._needs_tunnel else b""
        return route

    def destinations(self) -> list[Address]:
        return super().destinations() + self._beyond_proxy

    def after_redirect(self, origin: Origin, version: HttpVersion | None = None) -> "HttpEndpoint":
        """Where a request goes that was first sent here, and has been redirected."""
        if origin == self.origin:
            return self
        tls, connect_to = after_redirect(self._tls, self._connect_to, self.address, origin.address)
        version = version or self._version
        return endpoint_of(
            self.context, origin, version, tls, connect_to, self._reuse, self._written_proxy
        )

    async def connect(self, user: User) -> Channel:
        if self._tries_http2:
            try:
                return await Lane(self.pool(), id(user), reuse=self._reuse).open()
            except LabError as error:
                if error.code != "http.not_http2" or self._version == "2":
                    raise
                self._tries_http2 = False
        return await open_channel(await self.route(), self._new_channel, self.context)

    def pool(self) -> Pool:
        """Its HTTP/2 connections."""
        if self._pool is None or not self._reuse:
            self._pool = Pool(self, self.observer)
        return self._pool

    def _new_channel(self) -> Http1Channel:
        channel = Http1Channel(self.observer, self.target, reuse=self._reuse)
        if self._proxy and not self._needs_tunnel:
            channel.speak_to_proxy(str(self.origin).encode(), login_line(self._proxy))
        return channel
