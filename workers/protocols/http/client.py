"""One HTTP exchange, on connections of its own, so that its latency always means the same."""

import asyncio
import ssl
import time
import urllib.request
from collections.abc import Collection
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import anyio
import h11
import httpx
from msgspec import UNSET
from msgspec.structs import replace

from signallab.addresses import Address, parse_url
from signallab.commands.sends import HttpResponse
from signallab.documents.messages import DigestAuth, Request
from signallab.errors import LabError
from signallab.options import EngineOptions
from signallab.text import cut
from signallab.version import __version__
from workers.protocols import credentials
from workers.protocols.network import resolve, tls_context, transport_error, transport_errors

MAX_BODY = 256 * 1024

# A Digest challenge or a charset that httpx cannot use raises one of the last three.
_FAILURES = (
    httpx.HTTPError,
    httpx.InvalidURL,
    h11.ProtocolError,
    ValueError,
    LookupError,
    NotImplementedError,
)


def cookie_jar(*, keeps: bool = True) -> CookieJar:
    return CookieJar(None if keeps else DefaultCookiePolicy(allowed_domains=[]))


def cookie_header(jar: CookieJar, url: str) -> str | None:
    """The `Cookie` value that a request to this URL would carry."""
    probe = urllib.request.Request(str(httpx.URL(url)))
    jar.add_cookie_header(probe)
    return probe.get_header("Cookie")


async def exchange(
    request: Request, options: EngineOptions, jar: CookieJar, secrets: Collection[str] = ()
) -> HttpResponse:
    """Send a request and follow its redirects. A failure of the network is in the response."""
    # These load on first use, which must count neither as latency nor against the time-out.
    await anyio.sleep(0)
    if request.url.lower().startswith("https"):
        tls_context()
    hops = _Hops(options, jar)
    try:
        with transport_errors(parse_url(request.url, "http", "https")):
            async with asyncio.timeout(request.timeout_ms / 1000):
                return await hops.follow(request, secrets)
    except LabError as error:
        family, _, cause = error.code.partition(".")
        if family not in ("transport", "http"):
            raise
        return HttpResponse(
            ok=False,
            status=0,
            latency_ms=hops.ms,
            cause=cause if family == "transport" else "failed",
            problem=error.problem,
        )


class _Hops:
    def __init__(self, options: EngineOptions, jar: CookieJar) -> None:
        self._options = options
        self._jar = jar
        #: The time on the network so far, which leaves out the building of clients.
        self.ms = 0.0

    async def follow(self, request: Request, secrets: Collection[str]) -> HttpResponse:
        for _ in range(credentials.MAX_REDIRECTS + 1):
            response, onward = await self._hop(request)
            if onward is None:
                return replace(response, latency_ms=self.ms)
            request = _redirected(request, onward, secrets)
        raise LabError("http.redirects", max=credentials.MAX_REDIRECTS, url=cut(request.url, 120))

    async def _hop(self, request: Request) -> tuple[HttpResponse, httpx.Request | None]:
        target = parse_url(request.url, "http", "https")
        with transport_errors(target, *_FAILURES):
            outgoing = _built(request, self._jar)
            transport = _Fenced(target, self._options, tls=outgoing.url.scheme == "https")
            # httpx keeps no cookies itself, because it fails on one that is not ASCII.
            async with httpx.AsyncClient(
                transport=transport, cookies=cookie_jar(keeps=False), timeout=None, trust_env=False
            ) as client:
                began = time.perf_counter()
                try:
                    response = await client.send(outgoing, auth=_auth(request), stream=True)
                    for each in (*response.history, response):
                        httpx.Cookies(self._jar).extract_cookies(each)
                    return await _read(response), response.next_request
                except httpx.RemoteProtocolError as error:
                    # httpx tells a connection that ended early from bad HTTP in words alone.
                    if str(error).startswith(("Server disconnected", "peer closed")):
                        raise transport_error(EOFError(error), target) from error
                    raise
                finally:
                    self.ms = round(self.ms + (time.perf_counter() - began) * 1000, 3)


class _Fenced(httpx.AsyncHTTPTransport):
    """Connects to the address that the fence let through, under the name that the URL has."""

    def __init__(self, target: Address, options: EngineOptions, *, tls: bool) -> None:
        super().__init__(verify=tls_context() if tls else _unused_context(), trust_env=False)
        self._target = target
        self._options = options

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        address = await resolve(self._target, self._options)
        pinned = httpx.Request(
            request.method,
            request.url.copy_with(host=address.host),
            headers=request.headers,
            stream=request.stream,
            extensions={"sni_hostname": request.url.raw_host.decode()},
        )
        return await super().handle_async_request(pinned)


@cache
def _unused_context() -> ssl.SSLContext:
    """httpx wants one for plain HTTP too. This one trusts nobody, so it loads no certificates."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _built(request: Request, jar: CookieJar) -> httpx.Request:
    given = [(name.encode(), value.encode()) for name, value in credentials.tidy(request.headers)]
    headers = httpx.Headers(given, encoding="utf-8")
    headers.setdefault("Accept", "*/*")
    headers.setdefault("User-Agent", f"signallab/{__version__}")
    if authorization := credentials.authorization(request.auth):
        headers["Authorization"] = authorization
    if cookies := cookie_header(jar, request.url):
        headers.setdefault("Cookie", cookies)
    return httpx.Request(request.method, request.url, headers=headers, content=request.body)


def _auth(request: Request) -> httpx.Auth | None:
    """None lets httpx use a user and password in the URL."""
    if isinstance(request.auth, DigestAuth):
        return httpx.DigestAuth(request.auth.username, request.auth.password)
    return httpx.Auth() if credentials.authorization(request.auth) else None


def _redirected(request: Request, onward: httpx.Request, secrets: Collection[str]) -> Request:
    url, headers, auth, body = str(onward.url), request.headers, request.auth, request.body
    try:
        parse_url(url, "http", "https")
    except LabError:
        raise LabError("http.redirect_invalid", url=cut(url, 120)) from None
    if not credentials.same_server(request.url, url):
        headers, auth = credentials.for_strangers(headers, secrets), None
    if onward.method != request.method:
        about_body = ("content-", "transfer-encoding")
        headers = [each for each in headers if not each[0].strip().lower().startswith(about_body)]
        body = None
    return replace(request, method=onward.method, url=url, headers=headers, auth=auth, body=body)


async def _read(response: httpx.Response) -> HttpResponse:
    kept, size = bytearray(), 0
    async for chunk in response.aiter_bytes():
        kept += chunk[: MAX_BODY - len(kept)]
        size += len(chunk)
    text = kept.decode(response.encoding or "utf-8", errors="replace")
    return HttpResponse(
        ok=response.is_success,
        status=response.status_code,
        status_text=response.reason_phrase,
        latency_ms=0,
        headers=response.headers.multi_items(),
        body=text,
        body_hex=kept.hex() if "\ufffd" in text else UNSET,
        body_bytes=size,
        truncated=size > MAX_BODY,
    )
