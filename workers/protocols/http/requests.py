"""A request as it goes out, which each version of HTTP writes in its own way, and its redirects."""

from collections.abc import Collection

from signallab.errors import LabError
from signallab.runtime import octets
from signallab.text import cut
from workers.engine.cookies import site_of
from workers.network.origins import Origin
from workers.protocols.http import credentials
from workers.protocols.http.urls import resolved

MAX_REDIRECTS = 10
REDIRECTS = frozenset((301, 302, 303, 307, 308))
#: These methods have a length even without a body.
WITH_BODY = (b"POST", b"PUT", b"PATCH")


class Header:
    """One header of a request. One that `is_steady` comes again in later requests."""

    def __init__(self, name: bytes, value: bytes, is_steady: bool = False) -> None:
        self.name = name
        self.value = value
        self.is_steady = is_steady
        #: As HTTP/1.1 writes it.
        self.line = octets.joined([name, b": ", value, b"\r\n"])
        #: As HPACK writes it, once HTTP/2 has needed that.
        self.hpack: bytes | None = None


class Prepared:
    """`target` is the path and the query, escaped. `Host` is the first of the `headers`."""

    def __init__(
        self, origin: Origin, method: bytes, target: bytes, headers: list[Header], body: bytes
    ) -> None:
        self.origin = origin
        self.method = method
        self.target = target
        self.headers = headers
        self.body = body
        #: The name and password that answer a Digest challenge, and whether one has come for it.
        self.digest: tuple[bytes, bytes] | None = None
        self.was_challenged = False
        #: A request that has a `Cookie` header of its own gets none from the jar.
        self.has_own_cookie = False
        #: The URL that its step asked for, and the redirects that have led from there to it:
        #: each as the request that met it, and its status.
        self.written_url = b""
        self.redirects: tuple[tuple[Prepared, int], ...] = ()
        self._http1: bytes | None = None

    @property
    def url(self) -> str:
        return f"{self.origin}{self.target.decode()}"

    def site(self) -> Origin:
        """The server as cookies know it, which is by the name in `Host`."""
        return site_of(self.origin, self.headers[0].value)

    def copy(self, headers: list[Header]) -> "Prepared":
        """The same request with other headers."""
        copy = Prepared(self.origin, self.method, self.target, headers, self.body)
        copy.digest, copy.was_challenged = self.digest, self.was_challenged
        copy.has_own_cookie, copy.redirects = self.has_own_cookie, self.redirects
        copy.written_url = self.written_url
        return copy

    def as_http1(self) -> bytes:
        """A hot path. The request must not change afterwards."""
        if self._http1 is None:
            self._http1 = self.written_for(b"", b"")
        return self._http1

    def written_for(self, origin: bytes, last_line: bytes) -> bytes:
        """In HTTP/1.1, with what a proxy needs before the target and after the headers."""
        pieces = [self.method, b" ", origin, self.target, b" HTTP/1.1\r\n"]
        for header in self.headers:
            pieces.append(header.line)
        pieces.append(last_line)
        pieces.append(b"\r\n")
        pieces.append(self.body)
        return octets.joined(pieces)


def redirected(
    request: Prepared,
    status: int,
    location: bytes,
    secrets: Collection[str] = (),
    rule: str = "usual",
) -> Prepared:
    """The request that follows an answer with one of the `REDIRECTS`.

    Another server gets no credentials, and no header that holds one of the `secrets`. `rule` is
    the request's `redirect_method`.
    """
    onward = request.copy(request.headers)
    try:
        onward.origin, onward.target = resolved(request.origin, request.target, location)
    except LabError:
        url = cut(location.decode(errors="replace"), 120)
        raise LabError("http.redirect_invalid", url=url) from None
    onward.redirects, onward.was_challenged = (*request.redirects, (request, status)), False
    if len(onward.redirects) > MAX_REDIRECTS:
        raise LabError("http.redirects", max=MAX_REDIRECTS, url=cut(onward.url, 120))
    if not credentials.same_server(request.origin, onward.origin):
        onward.headers = [Header(b"Host", onward.origin.authority.encode())]
        for header in request.headers:
            if not credentials.is_private(header.name.decode(), header.value.decode(), secrets):
                onward.headers.append(header)
        onward.digest, onward.has_own_cookie = None, False
    method = request.method
    drops_body = status == 303 or (status < 303 and (method == b"POST" or rule != "usual"))
    if drops_body and method != b"HEAD":
        headers, onward.headers = onward.headers, []
        for header in headers:
            if not header.name.lower().startswith(b"content-"):
                onward.headers.append(header)
        onward.method, onward.body = method if rule == "same" else b"GET", b""
        if onward.method in WITH_BODY:
            onward.headers.append(Header(b"Content-Length", b"0"))
    return onward
