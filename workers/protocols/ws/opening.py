"""Opens a WebSocket within the fence, also when it is redirected."""

import re
from collections.abc import Callable
from functools import partial
from typing import TypeVar
from urllib.parse import urljoin

from websockets.exceptions import WebSocketException
from websockets.http11 import Response

from signallab.errors import LabError
from signallab.network.addresses import Address
from signallab.protocols.http.request import Request
from signallab.protocols.ws.nodes import WsConnect
from signallab.text import cut
from workers.engine.connecting import open_channel
from workers.engine.context import Context
from workers.engine.cookies import CookieJar
from workers.engine.endpoints import StreamEndpoint, packed, unpacked_tls
from workers.network.routes import after_redirect, transport_errors
from workers.protocols.http.digest import DigestLogin
from workers.protocols.http.plan import prepare
from workers.protocols.http.requests import REDIRECTS, Header, Prepared, redirected
from workers.protocols.ws.channel import WsChannel

C = TypeVar("C", bound=WsChannel)

# A WebSocket's URL and its web server's name the same place.
_as_http = partial(re.compile("(?i)^ws(?=s?:)").sub, "http")
_as_ws = partial(re.compile("(?i)^http(?=s?:)").sub, "ws")


class Opening:
    """One attempt to open a rendered node's WebSocket. `server` changes with each redirect."""

    def __init__(self, node: WsConnect, context: Context) -> None:
        self.node, self._context = node, context
        self._url = node.url.strip()
        self._request = handshake_of(node)
        if not any(name.strip().lower() == "accept" for name, _ in node.headers):
            # HTTP's usual `Accept` asks for a body, and an upgrade has none.
            headers = [each for each in self._request.headers if each.name != b"Accept"]
            self._request = self._request.copy(headers)
        #: Answers the Digest challenge that the request has met, if it has met one.
        self._digest: DigestLogin | None = None
        self._first = self._request.origin.address
        self.server = self._server()

    async def open(self, make: Callable[[Context, str, WsConnect], C], jar: CookieJar | None) -> C:
        """Connect and follow redirects, which withhold credentials as those of HTTP do.

        Each handshake has the cookies of the `jar`, which keeps those that its answer sets.
        """
        setup_s = 0.0
        while True:
            with transport_errors(self.server.address, WebSocketException, ValueError):
                new = partial(make, self._context, self._url, self.node)
                channel = await open_channel(await self.server.route(), new, self._context)
                try:
                    response = await channel.shake_hands(self._signed(self._with_cookies(jar)))
                except BaseException:
                    channel.close()
                    raise
                channel.setup_s = setup_s = setup_s + channel.setup_s
                if jar is not None and (cookies := response.headers.get_all("Set-Cookie")):
                    lines = [each.encode(errors="surrogateescape") for each in cookies]
                    jar.keep(self._request.site(), self._request.target, lines)
                if response.status_code == 101:
                    return channel
                channel.close()
                if not self._take_challenge(response):
                    self._redirect(response)

    def _with_cookies(self, jar: CookieJar | None) -> Prepared:
        """The request with its cookies. A load of one node has no jar, and sends the run's."""
        request, plan, cookie = self._request, self._context.plan, b""
        if jar is not None:
            cookie = jar.header(request.site(), request.target)
        elif plan and plan.cookie and request.origin.address == self._first:
            cookie = plan.cookie.encode()
        if not cookie or request.has_own_cookie:
            return request
        return request.copy([*request.headers, Header(b"Cookie", cookie)])

    def _take_challenge(self, response: Response) -> bool:
        """Whether to try again with Digest. A second challenge to one request is a refusal."""
        if response.status_code != 401 or self._request.digest is None or self._digest:
            return False
        self._digest = DigestLogin(*self._request.digest)
        offers = response.headers.get_all("WWW-Authenticate")
        return self._digest.accept(each.encode(errors="surrogateescape") for each in offers)

    def _signed(self, request: Prepared) -> Prepared:
        if self._digest is None:
            return request
        signature = self._digest.authorization(request.method, request.target, b"")
        return request.copy([*request.headers, Header(b"Authorization", signature)])

    def _redirect(self, response: Response) -> None:
        status, locations = response.status_code, response.headers.get_all("Location")
        if status not in REDIRECTS or not locations:
            body = cut(bytes(response.body).decode(errors="replace")) or None
            raise LabError("ws.refused", url=cut(self._url, 120), status=status, detail=body)
        before, self._url = self._request, _as_ws(urljoin(self._url, locations[0]))
        location = _as_http(self._url).encode(errors="surrogateescape")
        try:
            self._request = redirected(before, status, location, self._context.secrets)
            if before.origin.secure and not self._request.origin.secure:
                raise LabError("http.redirect_invalid")
        except LabError as error:
            error.problem.params["url"] = cut(self._url, 120)
            raise
        self.server, self._digest = self._server(), None

    def _server(self) -> StreamEndpoint:
        node, context, origin = self.node, self._context, self._request.origin
        tls, connect_to = after_redirect(node.tls, node.connect_to, self._first, origin.address)
        way = origin.address, origin.secure, packed(tls), connect_to
        # A load resolves a name once, and a run each time.
        return context.shared(_server, *way) if context.plan else _server(context, *way)


def handshake_of(node: WsConnect) -> Prepared:
    """The HTTP request of a rendered node, without the upgrade headers."""
    return prepare(Request(url=_as_http(node.url.strip()), headers=node.headers, auth=node.auth))


def _server(
    context: Context, address: Address, secure: bool, tls: bytes, connect_to: str
) -> StreamEndpoint:
    own = unpacked_tls(tls)
    return StreamEndpoint(context, address, secure=secure, tls=own, connect_to=connect_to)
