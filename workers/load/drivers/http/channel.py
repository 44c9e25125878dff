"""An HTTP/1.1 connection, with keep-alive and without pipelining."""

import os
from contextlib import suppress
from time import perf_counter

from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

from signallab.problems import problem
from workers.load.answers import FAILED, RESET, STALE, Answer
from workers.load.channel import Channel, Waiter
from workers.load.drivers.http.heads import Http1Answer, tidied
from workers.load.recorder import Recorder
from workers.protocols.http.bodies import header_values

MAX_HEAD = 2**20
#: A connection that has carried nothing yet may have gone stale once it is this old.
_STALE_S = 0.5


class Http1Channel(Channel):
    """Sends one request at a time, and parses its answer.

    With `notes_cookies`, an answer that sets one is `notable`.
    """

    def __init__(
        self, recorder: Recorder, target: str, *, notes_cookies: bool, reuse: bool
    ) -> None:
        super().__init__(recorder)
        self._target = target
        self._notes_cookies = notes_cookies
        self._reuse = reuse
        self._message = b""
        self._chunks: list[bytes] = []
        # The parser calls this without entering Python.
        self.on_body = self._chunks.append
        self._parser = self._new_parser()
        self._stale_from = perf_counter() + _STALE_S
        #: The answer under way, once it has outlasted one read.
        self.partial: Http1Answer | None = None
        self._status = 0
        #: How many of the chunks belong to the answer, once it is complete.
        self._own_chunks = 0
        self._is_complete = self._is_reusable = self._has_extra = self._is_untidy = False

    def send(self, message: bytes, waiter: Waiter) -> None:
        self.waiter, self._message = waiter, message
        self.write(message)

    def data_received(self, data: bytes) -> None:
        """A hot path."""
        waiter = self.waiter
        if waiter is None:
            self._unasked(data)
        elif self.partial is None:
            if not self._feed(data, data):
                return
            if self._is_complete:
                self._conclude_whole(data)
            else:
                self.partial = Http1Answer(0, first_at=perf_counter(), raw=data)
                self._go_on(self.partial, waiter)
        else:
            partial = self.partial
            if not self._status:
                partial.raw += data
            if self._feed(data, partial.raw):
                self._go_on(partial, waiter)

    def answer_received(self, status: int, body: bytes, sets_cookie: bool, data: bytes) -> None:
        """The accelerator has found one whole, ordinary answer in `data`. A hot path."""
        waiter = self.waiter
        if waiter is None or self.partial is not None or not self._reuse:
            self.data_received(data)
            return
        self.waiter, self._stale_from = None, 0
        notable = sets_cookie and self._notes_cookies
        waiter.resume(Http1Answer(status, body, len(body), notable, 0, None, None, None, data))

    def answer_so_far(self) -> Answer | None:
        return self.partial

    def on_message_begin(self) -> None:
        self._has_extra = self._is_complete

    def on_headers_complete(self) -> None:
        status = self._parser.get_status_code()
        if not self._is_complete and (status >= 200 or status == 101):  # Others are interim.
            self._status = status

    def on_message_complete(self) -> None:
        if self._status and not self._is_complete:
            self._is_complete, self._is_reusable = True, self._parser.should_keep_alive()
            self._own_chunks = len(self._chunks)

    def connection_lost(self, exc: Exception | None) -> None:
        if isinstance(exc, OSError) and self.waiter and self.partial is None:
            self._read_last_words()
        self.is_open, partial = False, self.partial
        if self.waiter is None:
            return
        if partial is None:
            self.deliver(Answer(STALE if perf_counter() > self._stale_from else RESET))
        elif self._status and exc is None and _ends_by_closing(partial):
            self._conclude(partial)
        else:
            self.deliver(Answer(RESET))

    def _read_last_words(self) -> None:
        """A server may refuse a long body and close. Our write then fails before we have read."""
        own = self.transport.get_extra_info("socket")
        self.is_open = False
        if own is not None:  # It is gone by now with TLS, and so are the keys.
            with suppress(OSError):
                data = os.read(own.fileno(), MAX_HEAD)
                if data.startswith(b"HTTP/"):
                    self.data_received(data)

    def _new_parser(self) -> HttpResponseParser:
        parser = HttpResponseParser(self)
        parser.set_dangerous_leniencies(
            lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        return parser

    def _feed(self, data: bytes, raw: bytes) -> bool:
        """Parse more of the answer, which so far is `raw`. False if it has failed."""
        try:
            if self._is_untidy:
                self._feed_tidied(raw)
            else:
                self._parser.feed_data(data)
        except HttpParserUpgrade:
            self._is_complete, self._is_reusable, self._own_chunks = True, False, 0
        except HttpParserError as error:
            if self._is_complete:
                self._is_reusable = False
            elif self._status or self._is_untidy or not b"HTTP/".startswith(raw.lstrip()[:5]):
                self._malformed(str(error))
                return False
            else:
                self._is_untidy = True
                return self._feed(data, raw)
        return True

    def _feed_tidied(self, raw: bytes) -> None:
        whole = tidied(raw)
        if whole is not None:
            self._parser = self._new_parser()
            try:
                self._parser.feed_data(whole)
            finally:
                self._is_untidy = not self._status

    def _conclude_whole(self, data: bytes) -> None:
        """The usual case: one read held the whole answer."""
        chunks = self._chunks
        body = b"".join(chunks[: self._own_chunks])
        chunks.clear()
        self._conclude(Http1Answer(self._status, body, len(body), False, 0, None, None, None, data))

    def _go_on(self, partial: Http1Answer, waiter: Waiter) -> None:
        """A part of the answer has come."""
        if not self._status:
            if len(partial.raw) > MAX_HEAD:
                self._malformed("endless head")
            return
        if partial.sink is None:
            partial.outcome = self._status
            partial.sink = waiter.body_sink(partial)
            if self._message.startswith(b"HEAD ") and not self._is_complete:
                self._end_bodiless(partial)
        chunks = self._chunks[: self._own_chunks] if self._is_complete else self._chunks[:]
        self._chunks.clear()
        for chunk in chunks:
            partial.size += len(chunk)
            partial.sink.feed(chunk)
        if self._is_complete:
            self._conclude(partial)

    def _end_bodiless(self, partial: Http1Answer) -> None:
        """The parser still waits for the body that the headers of an answer to HEAD announce."""
        closes = b"close" in b"".join(header_values(partial.headers(), b"connection")).lower()
        keeps_alive = self._parser.should_keep_alive() or (
            not closes and self._parser.get_http_version() == "1.1"
        )
        self._is_complete, self._is_reusable = True, keeps_alive and not self._chunks
        self._own_chunks, self._parser = 0, self._new_parser()

    def _conclude(self, answer: Http1Answer) -> None:
        if answer.sink:
            answer.body, self.partial = answer.sink.kept, None
        if self._notes_cookies:
            head = answer.raw if answer.sink else answer.raw[: len(answer.raw) - answer.size]
            answer.notable = b"set-cookie" in head.lower()
        waiter, self.waiter = self.waiter, None
        if self._has_extra:
            self.recorder.unsolicited(is_ambiguous=True)
        if self._has_extra or not (self._is_reusable and self._reuse):
            self.release()
        self._status = self._stale_from = 0
        self._is_complete = False
        assert waiter
        waiter.resume(answer)

    def _unasked(self, data: bytes) -> None:
        """A server may say 408 as it closes an idle connection. Anything else is one too many."""
        if self.is_open and data[8:12] != b" 408":
            self.recorder.unsolicited(is_ambiguous=True)
        self.close()

    def _malformed(self, detail: str) -> None:
        error = problem("transport.failed", target=self._target, detail=detail)
        self.fail(Answer(FAILED, error=error))


def _ends_by_closing(answer: Answer) -> bool:
    headers = answer.headers()
    chunked = b"chunked" in b"".join(header_values(headers, b"transfer-encoding")).lower()
    return not chunked and not header_values(headers, b"content-length")
