"""Where a request's connection goes, and which HTTP it speaks."""

from collections.abc import Hashable
from typing import NamedTuple

from signallab.documents.tls import Tls
from signallab.errors import LabError
from signallab.protocols.http.request import HttpVersion, Request
from signallab.settings.engine import EngineOptions
from workers.protocols.http.requests import ALPN, Origin
from workers.protocols.network import Route, after_redirect, find_route
from workers.protocols.tls import tls_context


class Destination(NamedTuple):
    """Requests with the same destination can share connections."""

    origin: Origin
    version: HttpVersion = "1.1"
    tls: Tls | None = None
    connect_to: str = ""

    @classmethod
    def of(cls, request: Request, first: Origin, origin: Origin | None = None) -> "Destination":
        """For a request to `first`, or for the `origin` to which it has been redirected."""
        origin = origin or first
        tls, connect_to = after_redirect(
            request.tls, request.connect_to, first.address, origin.address
        )
        return cls(origin, request.version, tls, connect_to)

    def key(self) -> Hashable:
        if not self.origin.secure:
            return self.origin, self.version, self.connect_to
        context = tls_context(self.tls, ALPN[self.version])
        return self.origin, context, self.tls and self.tls.server_name, self.connect_to

    async def route(self, options: EngineOptions, *, load: bool = False) -> Route:
        return await find_route(
            self.origin.address,
            options,
            secure=self.origin.secure,
            tls=self.tls,
            alpn=ALPN[self.version],
            connect_to=self.connect_to,
            load=load,
        )

    def speaks_http2(self, agreed: str | None) -> bool:
        """Given what TLS agreed on. Without TLS only "2" is HTTP/2, by prior knowledge."""
        if self.version == "2" and self.origin.secure and agreed != "h2":
            raise LabError("http.not_http2", target=str(self.origin))
        return agreed == "h2" or self.version == "2"
