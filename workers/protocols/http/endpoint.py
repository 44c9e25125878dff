"""An HTTP server that users connect to."""

from signallab.documents.tls import Tls
from signallab.errors import LabError
from signallab.protocols.http.request import HttpVersion
from workers.engine.channel import Channel
from workers.engine.connecting import open_channel
from workers.engine.context import Context
from workers.engine.endpoints import StreamEndpoint, packed, unpacked_tls
from workers.engine.user import User
from workers.network.origins import Origin
from workers.network.routes import after_redirect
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
) -> "HttpEndpoint":
    """The one endpoint for a server and the way to it, so that steps share a connection."""
    return context.shared(HttpEndpoint, origin, version, packed(tls), connect_to, reuse)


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

    def after_redirect(self, origin: Origin) -> "HttpEndpoint":
        """Where a request goes that was first sent here, and has been redirected."""
        if origin == self.origin:
            return self
        tls, connect_to = after_redirect(self._tls, self._connect_to, self.address, origin.address)
        return endpoint_of(self.context, origin, self._version, tls, connect_to, self._reuse)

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
        return Http1Channel(self.observer, self.target, reuse=self._reuse)
