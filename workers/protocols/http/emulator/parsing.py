"""Reads the requests of one HTTP/1.1 connection, within limits. No I/O."""

from abc import ABC, abstractmethod

from httptools import HttpParserCallbackError, HttpParserError, HttpParserUpgrade, HttpRequestParser
from msgspec.structs import replace

from signallab.problems import Problem, problem
from signallab.runtime import accelerator
from workers.protocols.http.emulator.ordinary import ordinary_request
from workers.protocols.http.emulator.requests import MAX_BODY, MAX_SEEN_BODY, IncomingRequest

MAX_HEAD = 256 * 1024
#: Uncompiled, `ordinary_request` costs more than httptools.
_IS_COMPILED = accelerator.is_used()


class RequestReader(ABC):
    """Feed it with `parse`. httptools calls the `on_` methods, which are a hot path."""

    peer: str

    def __init__(self) -> None:
        #: None once nothing more will be read as a request.
        self.parser: HttpRequestParser | None = HttpRequestParser(self)
        self._target = b""
        self._headers: list[tuple[bytes, bytes]] = []
        self._body = bytearray()
        self._has_begun = self._has_head = self._has_continued = False
        self._unfinished_bytes = 0

    @abstractmethod
    def take(self, message: IncomingRequest) -> None:
        """Called with each request that is complete, or that has a `refusal`."""

    @abstractmethod
    def await_body(self, wants_continue: bool) -> None:
        """Called when a read ends in the middle of a body."""

    @property
    def is_part_way(self) -> bool:
        """Whether some of a request has arrived."""
        return self.parser is not None and self._has_begun

    def parse(self, data: bytes) -> None:
        """Take the next read. A hot path."""
        is_worth_trying = _IS_COMPILED and not self._has_begun
        request = ordinary_request(data, self.peer) if is_worth_trying else None
        if request is not None and self.parser:
            self.take(request)
        else:
            self.parse_fully(data)

    def parse_fully(self, data: bytes) -> None:
        """Read with httptools, which takes any request in any number of pieces."""
        while self.parser:
            self._unfinished_bytes += len(data)
            try:
                self.parser.feed_data(data)
            except HttpParserUpgrade as upgrade:
                data = self._without_upgrade() + data[upgrade.args[0] :]
                continue
            except HttpParserCallbackError:
                raise
            except HttpParserError as error:
                self.refuse(400, problem("emulator.request_invalid", detail=str(error)))
            if self._has_head:
                self._check_head()
            elif self._unfinished_bytes > MAX_HEAD:
                self.refuse(431, problem("emulator.too_large", max=MAX_HEAD))
            return

    def refuse(self, status: int, error: Problem) -> None:
        """Give up on the request under way, and on the connection."""
        if self.parser:
            request = replace(self._so_far(), refusal=(status, error))
            self.parser, self._body = None, bytearray()
            self.take(request)

    def on_message_begin(self) -> None:
        self._has_begun = True

    def on_url(self, piece: bytes) -> None:
        self._target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._has_head:  # What follows the body are trailers.
            self._headers.append((name, value))

    def on_headers_complete(self) -> None:
        self._has_head = True

    def on_body(self, piece: bytes) -> None:
        self._body += piece
        if len(self._body) > MAX_BODY:
            self.refuse(413, problem("emulator.too_large", max=MAX_BODY))

    def on_message_complete(self) -> None:
        parser = self.parser
        if parser is None or parser.should_upgrade():
            return
        body = b""
        if self._body:
            body, self._body = bytes(self._body), bytearray()
        request = IncomingRequest(
            parser.get_method(),
            self._target,
            self._headers,
            body,
            self.peer,
            parser.should_keep_alive(),
            parser.get_http_version() == "1.0",
        )
        self._target, self._headers = b"", []
        self._has_begun = self._has_head = self._has_continued = False
        self._unfinished_bytes = 0
        if not request.keep_alive:
            self.parser = None
        self.take(request)

    def _so_far(self) -> IncomingRequest:
        method = self.parser.get_method() if self.parser and self._target else b""
        body = bytes(self._body[:MAX_SEEN_BODY])
        return IncomingRequest(method, self._target, self._headers, body, self.peer)

    def _check_head(self) -> None:
        """While a body is incomplete: refuse it if it will be too large, or else wait for it."""
        if self.parser is None:
            return
        if self._has_continued:
            self.await_body(False)
            return
        self._has_continued = True
        head = self._so_far()
        if int(head.header(b"content-length") or 0) > MAX_BODY:
            self.refuse(413, problem("emulator.too_large", max=MAX_BODY))
            return
        expects = head.header(b"expect").lower() == b"100-continue"
        self.await_body(expects and self.parser.get_http_version() != "1.0")

    def _without_upgrade(self) -> bytes:
        """The request's head without its `Upgrade` header, for a new parser to read again.

        httptools skips the body of a request that offers an upgrade, as `curl --http2` does.
        """
        head = self._so_far()
        if self.parser and head.method == b"CONNECT":
            self.parser = None
            self.take(head)
        elif self.parser:
            self.parser = HttpRequestParser(self)
        self._target, self._headers = b"", []
        self._has_head, self._unfinished_bytes = False, 0
        lines = [b"%b: %b\r\n" % pair for pair in head.headers if pair[0].lower() != b"upgrade"]
        return b"%b %b HTTP/1.1\r\n%b\r\n" % (head.method, head.target, b"".join(lines))
