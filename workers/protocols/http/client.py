"""One HTTP exchange of a single send or a step, with its redirects and its login."""

import asyncio
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager

import h11
import httpx

from signallab.errors import LabError
from signallab.protocols.http.commands import HttpResponse
from signallab.protocols.http.request import Request
from signallab.text import cut
from workers.protocols.credentials import MAX_REDIRECTS
from workers.protocols.http.answers import Answer
from workers.protocols.http.bodies import MAX_BODY, header_values
from workers.protocols.http.connections import Connections, Head, OriginConnection, Unprocessed
from workers.protocols.http.cookies import CookieJar
from workers.protocols.http.destinations import Destination
from workers.protocols.http.digest import DigestLogin
from workers.protocols.http.requests import SAFE_METHODS, Prepared, RawHeaders, prepare, redirected
from workers.protocols.http.streams import allowed_s
from workers.protocols.network import transport_error, transport_errors

#: How often a request that the server says it did not process is sent again.
MAX_RESENDS = 10


class Trip:
    """The requests of one exchange, and the time that they spent waiting for the server.

    That time leaves out looking names up, and all that this process did meanwhile.
    """

    def __init__(self, connections: Connections, *, reuse: bool = True) -> None:
        self._connections = connections
        self._reuse = reuse
        self._earlier_s = 0.0
        self._connection: OriginConnection | None = None
        #: Whether a request was sent twice, because a kept connection closed without an answer.
        self.was_resent = False

    @property
    def seconds(self) -> float:
        """Up to the arrival of the latest bytes."""
        used = self._connection
        if used is None or not used.began:
            return self._earlier_s
        return self._earlier_s + max(used.socket.arrived - used.began, 0)

    @asynccontextmanager
    async def request(
        self, destination: Destination, prepared: Prepared, more: RawHeaders
    ) -> AsyncIterator[tuple[Head, OriginConnection]]:
        """Send a request, and lend its connection for reading the body."""
        server, is_whole = destination.origin.address, False
        with transport_errors(server, EOFError, httpx.HTTPError, h11.ProtocolError, UnicodeError):
            try:
                head = await self._send(destination, prepared, more)
                assert self._connection
                yield head, self._connection
                is_whole = True
            except httpx.RemoteProtocolError as error:
                if _is_early_end(error):
                    raise transport_error(EOFError(error), server) from error
                raise
            finally:
                self._release(destination, keep=is_whole and self._reuse)

    async def _send(self, destination: Destination, prepared: Prepared, more: RawHeaders) -> Head:
        resends = 0
        while True:
            is_new = resends > 0 or not self._reuse
            self._connection = used = await self._connections.take(destination, new=is_new)
            if not used.has_been_used:
                self._earlier_s += used.socket.setup_s
            received = used.socket.received
            try:
                return await used.send(prepared, more)
            except Unprocessed:
                if resends == MAX_RESENDS:
                    raise
            except (ConnectionError, EOFError, httpx.RemoteProtocolError):
                # A server may close an idle connection just as a request sets out on it.
                is_stale = used.has_been_used and used.socket.received == received
                if not is_stale or prepared.method not in SAFE_METHODS:
                    raise
                self.was_resent = True
            resends += 1
            self._release(destination, keep=False)

    def _release(self, destination: Destination, *, keep: bool) -> None:
        self._earlier_s = self.seconds
        if self._connection:
            self._connections.give_back(destination, self._connection, keep=keep)
        self._connection = None


def _is_early_end(error: httpx.RemoteProtocolError) -> bool:
    """httpx tells a connection that ended early from bad HTTP in words alone."""
    return str(error).startswith(("Server disconnected", "peer closed"))


async def exchange(
    request: Request,
    connections: Connections,
    jar: CookieJar | None,
    secrets: Collection[str] = (),
    body_limit: int = MAX_BODY,
) -> HttpResponse:
    """Send a request and follow its redirects. A failure of the network is in the response."""
    prepared = prepare(request)
    # This builds the TLS context, which is slow the first time and must not use up the time-out.
    Destination.of(request, prepared.origin).key()
    began = time.perf_counter()
    try:
        with transport_errors(prepared.origin.address):
            return await _Exchange(request, connections, jar, secrets, body_limit).run(prepared)
    except LabError as error:
        family, _, cause = error.code.partition(".")
        if family not in ("transport", "http"):
            raise
        return HttpResponse(
            ok=False,
            status=0,
            latency_ms=round((time.perf_counter() - began) * 1000, 3),
            cause=cause if family == "transport" else "failed",
            problem=error.problem,
        )


class _Exchange:
    def __init__(
        self,
        request: Request,
        connections: Connections,
        jar: CookieJar | None,
        secrets: Collection[str],
        body_limit: int,
    ) -> None:
        self._request = request
        self._trip = Trip(connections, reuse=request.reuse)
        self._jar = jar
        self._secrets = secrets
        self._body_limit = body_limit
        self._began = asyncio.get_running_loop().time()
        self._deadline = asyncio.timeout(allowed_s(request.timeout_ms, request.stream_max_ms))
        self._answer: Answer | None = None

    async def run(self, prepared: Prepared) -> HttpResponse:
        try:
            async with self._deadline:
                await self._follow(prepared)
        except TimeoutError:
            events = self._answer and self._answer.events
            if not events:
                raise
            if not self._request.stream_max_ms:
                raise LabError("http.stream_open", events=events.count) from None
            events.is_cut_off = True
        assert self._answer
        response = self._answer.response(round(self._trip.seconds * 1000, 3))
        if self._trip.was_resent:
            response.resent = True
        return response

    async def _follow(self, prepared: Prepared) -> None:
        first = prepared.origin
        for _ in range(MAX_REDIRECTS + 1):
            onward = await self._hop(
                Destination.of(self._request, first, prepared.origin), prepared
            )
            if onward is None:
                return
            prepared = onward
        raise LabError("http.redirects", max=MAX_REDIRECTS, url=cut(prepared.url, 120))

    async def _hop(
        self, destination: Destination, prepared: Prepared, login: DigestLogin | None = None
    ) -> Prepared | None:
        """Ask one URL, twice if it challenges us. Return the redirect, or None with the answer."""
        more = self._identity(prepared, login)
        async with self._trip.request(destination, prepared, more) as (head, connection):
            if self._jar is not None:
                cookies = header_values(head.headers, b"set-cookie")
                self._jar.keep(prepared.origin, prepared.target, cookies)
            locations = header_values(head.headers, b"location")
            onward = None
            if locations and self._request.follow_redirects:
                onward = redirected(prepared, head.status, locations[0], self._secrets)
            challenged = None if login else _login_for(prepared, head)
            if not (onward or challenged):
                await self._read(head, connection)
                return None
            while await connection.read() is not None:
                pass
        return onward or await self._hop(destination, prepared, challenged)

    def _identity(self, prepared: Prepared, login: DigestLogin | None) -> RawHeaders:
        cookie = signature = b""
        if self._jar is not None and not prepared.has_own_cookie:
            cookie = self._jar.header(prepared.origin, prepared.target)
        if login:
            signature = login.authorization(prepared.method, prepared.target, prepared.body)
        return [each for each in ((b"Cookie", cookie), (b"Authorization", signature)) if each[1]]

    async def _read(self, head: Head, connection: OriginConnection) -> None:
        self._answer = answer = Answer(head, self._request, self._body_limit)
        if answer.events and self._request.stream_max_ms:
            self._deadline.reschedule(self._began + self._request.stream_max_ms / 1000)
        while (data := await connection.read()) is not None:
            for count, plain in enumerate(answer.decompressor.feed(data), 1):
                answer.take(plain, self._trip.seconds)
                if answer.is_cut_off:
                    return
                if count % 16 == 0:  # A bomb must not keep the time-out from firing.
                    await asyncio.sleep(0)
        answer.finish(self._trip.seconds)


def _login_for(prepared: Prepared, head: Head) -> DigestLogin | None:
    if head.status != 401 or not prepared.digest:
        return None
    login = DigestLogin(prepared.digest)
    return login if login.accept(header_values(head.headers, b"www-authenticate")) else None
