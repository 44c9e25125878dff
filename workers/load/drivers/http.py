"""HTTP/1.1 with keep-alive and without pipelining."""

import asyncio
import re
from collections.abc import Callable
from time import perf_counter
from urllib.parse import quote, urljoin, urlsplit

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from signallab.addresses import Address, parse_url
from signallab.documents import forms
from signallab.documents.messages import BearerAuth, DigestAuth
from signallab.documents.nodes import Http
from signallab.errors import LabError, problem
from signallab.text import cut
from signallab.version import __version__
from workers.load.driver import Connection, Driver
from workers.load.recorder import FAILED, RESET, WRONG_BODY
from workers.load.slots import Slot
from workers.protocols import credentials
from workers.protocols.network import tls_context

MAX_HEAD = 2**20
#: A connection that has carried nothing yet may have gone stale once it is this old.
_STALE_S = 0.5
_MAX_KNOWN = 16_384
_REDIRECTS = frozenset((301, 302, 303, 307, 308))
_URL_SAFE = "!$%&'()*+,/:;=?@[]^|~"
_needs_quoting = re.compile(rf"[^\w.{re.escape(_URL_SAFE)}-]", re.ASCII).search


class HttpDriver(Driver[Http]):
    async def prepare(self) -> None:
        request = self.node.request
        self.timeout_s = request.timeout_ms / 1000
        self.is_head = request.method == "HEAD"
        #: Whether a request may be sent again without the risk of its being done twice.
        self.is_safe = request.method in ("GET", "HEAD", "OPTIONS")
        #: The latest whole answer, its outcome and its body's size. Its like needs no parsing.
        self.known: tuple[bytes, int, int] = b"", 0, 0
        target = parse_url(request.url, "http", "https")
        self._address = await self.resolved(target, "request", "url")
        self._host = _ascii(target.host)
        self._tls = tls_context() if urlsplit(request.url).scheme == "https" else None
        self.build = self._builder(target)

    async def connect(self) -> Connection:
        loop, tls = asyncio.get_running_loop(), self._tls
        _, connection = await loop.create_connection(
            self._new_connection,
            *self._address,
            ssl=tls,
            server_hostname=self._host if tls else None,
        )
        return connection

    def _new_connection(self) -> "HttpConnection":
        if isinstance(auth := self.node.request.auth, DigestAuth):
            from workers.load.drivers.digest import DigestConnection  # It imports this module.

            return DigestConnection(self, auth)
        return HttpConnection(self)

    def _builder(self, target: Address) -> Callable[[], bytes]:
        request = self.node.request
        path, lines = self._path(), self._header_lines(target)
        body = self.text(request.body or "", "request", "body")
        method = request.method
        has_length = request.body is not None or method in ("POST", "PUT", "PATCH")
        fixed = "".join(line for line in lines if isinstance(line, str))
        varying = [line for line in lines if not isinstance(line, str)]

        def build() -> bytes:
            head = f"{method} {path()} HTTP/1.1\r\n{fixed}"
            for line in varying:
                head += line()
            if not has_length:
                return f"{head}\r\n".encode()
            content = body().encode()
            return f"{head}Content-Length: {len(content)}\r\n\r\n".encode() + content

        return build

    def _path(self) -> Callable[[], str]:
        first = self.node.request.url.strip()
        url = self.text(first, "request", "url")
        origin = first[: first.index("//") + 2 + len(urlsplit(first).netloc)]

        def path() -> str:
            before, _, rest = url().strip().partition(origin)
            if rest[:1] != "/" or before:
                if before or rest[:1] not in "?#":
                    raise LabError("load.cannot_vary", field=("request", "url"))
                rest = "/" + rest
            return quote(rest.partition("#")[0], _URL_SAFE) if _needs_quoting(rest) else rest

        return path

    def _header_lines(self, target: Address) -> list[str | Callable[[], str]]:
        """The request's own headers replace the usual ones, and its auth replaces them all."""
        request = self.node.request
        host = str(Address(self._host, target.port)).removesuffix(":443" if self._tls else ":80")
        usual = {"Host": host, "Accept": "*/*", "User-Agent": f"signallab/{__version__}"}
        usual |= self.plan.headers
        own: list[tuple[str, str | Callable[[], str]]] = []
        for position, (name, value) in enumerate(request.headers):
            path = ("request", "headers", position)
            own.append((name.strip(), self.text(value, *path) if self.varies(*path) else value))
        if authorization := credentials.authorization(request.auth):
            own = [each for each in own if each[0].lower() != "authorization"]
            if isinstance(request.auth, BearerAuth) and self.varies("request", "auth", "token"):
                token = self.text(request.auth.token, "request", "auth", "token")
                own.append(("Authorization", lambda: f"Bearer {token()}"))
            else:
                own.append(("Authorization", authorization))
        given = {name.lower() for name, _ in own}
        headers = [*(each for each in usual.items() if each[0].lower() not in given), *own]
        # The body is framed here, by its true length.
        ours = ("", "content-length", "transfer-encoding")
        return [_line(name, value) for name, value in headers if name.lower() not in ours]


def _line(name: str, value: str | Callable[[], str]) -> str | Callable[[], str]:
    if isinstance(value, str):
        return f"{name}: {value.strip()}\r\n"

    def line() -> str:
        text = value()
        if not text.isprintable():
            forms.header_value(text, None)
        return f"{name}: {text}\r\n"

    return line


def _ascii(host: str) -> str:
    return host if host.isascii() else host.encode("idna").decode()


class HttpConnection(Connection):
    def __init__(self, driver: HttpDriver) -> None:
        self._driver = driver
        self._recorder = driver.recorder
        self.headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []
        # The parser calls these two without entering Python.
        self.on_header = self.headers.__setitem__
        self.on_body = self._chunks.append
        self._parser = HttpResponseParser(self)
        self._stale_from = perf_counter() + _STALE_S
        #: Bytes of the answer so far, and of its body.
        self._size = self._body_size = 0
        self._status = 0
        self._complete = self._reusable = self._found = False
        self._tail = b""

    def data_received(self, data: bytes) -> None:
        """A hot path."""
        slot = self.slot
        if not (slot and slot.began):
            return self.fail(FAILED)
        known, outcome, body_size = self._driver.known
        if data == known and not self._size:
            self._recorder.received_bytes += body_size
            self._stale_from = 0
            return slot.finish(outcome)
        self._size += len(data)
        try:
            self._parser.feed_data(data)
        except HttpParserUpgrade:
            self._complete, self._reusable = True, False
        except HttpParserError as error:
            if not self._complete:
                return self._malformed(str(error))
            self._reusable = False
        if self._chunks:
            self._take_body()
        if self._complete:
            return self._conclude(data)
        return None if self._status or self._size < MAX_HEAD else self._malformed("endless head")

    def on_message_begin(self) -> None:
        self._reusable = False  # Also where more follows the answer than was asked for.
        if not self._complete:
            self.headers.clear()

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if not self._complete and (status >= 200 or status == 101):  # Others are interim.
            self._status = status
            if self._driver.is_head:
                self._complete = True
                self._reusable = self._parser.should_keep_alive() or self._promises_keep_alive()

    def on_message_complete(self) -> None:
        if self._status and not self._complete:
            self._complete, self._reusable = True, self._parser.should_keep_alive()

    def connection_lost(self, exc: Exception | None) -> None:
        slot = self.slot
        if not (slot and slot.began):
            self.fail(RESET)
        elif self._status and exc is None and self._ends_by_closing():
            self._conclude(b"")
        elif not self._size and self._driver.is_safe and slot.began > self._stale_from:
            # The new connection is younger than the request, so this happens once at most.
            self._recorder.tally.counts["resent"] += 1
            slot.disconnect()
            slot.send_on_new_connection()
        else:
            self.fail(RESET)

    def deliver(self, slot: Slot, outcome: int) -> None:
        slot.finish(outcome)

    def header(self, name: bytes) -> bytes | None:
        return next((value for key, value in self.headers.items() if key.lower() == name), None)

    def _ends_by_closing(self) -> bool:
        chunked = b"chunked" in (self.header(b"transfer-encoding") or b"").lower()
        return not chunked and self.header(b"content-length") is None

    def _promises_keep_alive(self) -> bool:
        """For HEAD, whose missing length the parser takes for a body that ends by closing."""
        closes = b"close" in (self.header(b"connection") or b"").lower()
        return not closes and self._parser.get_http_version() == "1.1"

    def _take_body(self) -> None:
        chunks, wanted = self._chunks, self._driver.contains
        size = sum(map(len, chunks))
        self._body_size += size
        self._recorder.received_bytes += size
        if wanted and not self._found:
            seen = b"".join((self._tail, *chunks))
            self._found, self._tail = wanted in seen, seen[-len(wanted) :]
        chunks.clear()

    def _conclude(self, last: bytes) -> None:
        driver, slot, outcome = self._driver, self.slot, self._status
        assert slot
        if outcome in _REDIRECTS:
            self._note_redirect()
        if driver.contains:
            if not self._found:
                outcome += WRONG_BODY
                self._recorder.warn(problem("load.body_unexpected", status=self._status))
            self._found, self._tail = False, b""
        if driver.is_head:  # The parser still waits for the body that the headers announced.
            self._parser = HttpResponseParser(self)
        if not self._reusable or (driver.is_head and self._body_size):
            slot.disconnect(politely=True)
        elif self._size == len(last) <= _MAX_KNOWN:
            driver.known = last, outcome, self._body_size
        self._size = self._body_size = self._status = 0
        self._complete = False
        self._stale_from = 0
        self.deliver(slot, outcome)

    def _note_redirect(self) -> None:
        expect = self._driver.plan.load.expect
        if (location := self.header(b"location")) and not (
            expect and self._status in expect.status
        ):
            onward = location.decode(errors="replace")
            if onward.startswith("/") and not onward.startswith("//"):
                onward = urljoin(self._driver.plan.target, onward)
            self._recorder.warn(problem("load.redirected", location=cut(onward)))

    def _malformed(self, detail: str) -> None:
        target = self._driver.plan.target
        self._recorder.warn(problem("transport.failed", target=target, detail=detail))
        self.fail(FAILED)


DRIVER = HttpDriver
