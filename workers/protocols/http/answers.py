"""An HTTP answer of either version, which is read no further than a check needs. Hot paths."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from signallab.errors import LabError
from signallab.problems import Problem
from signallab.protocols.http.bodies import charset_of
from signallab.protocols.http.request import StreamKind
from workers.engine.answers import MAX_BODY, Answer, BodySink
from workers.protocols.http.bodies import Decompressor, as_declared_text, decompressed
from workers.protocols.http.streams import READERS

#: A kept stream is read in pieces of this size, since the first event is often enough.
_PIECE = 2048


class HttpAnswer(Answer):
    """Its `outcome` is its status. Each version supplies the headers."""

    def init_more(self) -> None:
        self.sets_cookie = False
        #: How `body` is compressed, if it is.
        self.coding = b""
        #: Whether `body` is text that we have put together, and so in no declared charset.
        self.is_our_text = False
        #: How it was read, if as a stream.
        self.stream: StreamKind | None = None
        #: The `Prepared` request that it answers.
        self.request: Any = None
        self._content: bytes | None = None
        self._is_cut = False

    def version(self) -> str:
        raise NotImplementedError

    def reason(self) -> str:
        raise NotImplementedError

    def content_type(self) -> bytes:
        values = [] if self.is_our_text else self.header_values(b"content-type")
        return values[-1] if values else b""

    def content(self) -> bytes:
        if self._content is None:
            plain = decompressed(self.coding, self.body, MAX_BODY + 1) if self.coding else self.body
            self._is_cut = len(plain) > MAX_BODY
            if self._is_cut:
                plain = plain[:MAX_BODY]
            self._content = self._as_utf8(plain)
        return self._content

    def beginning(self, size: int) -> bytes:
        if self._content is None and self.coding:
            # No charset takes more than four bytes for what is one in UTF-8.
            return self._as_utf8(decompressed(self.coding, self.body, 4 * size))[:size]
        return self.content()[:size]

    def events(self) -> Iterator[bytes]:
        is_sse = self.content_type().lower().startswith(b"text/event-stream")
        kind = self.stream or ("sse" if is_sse else None)
        if kind is None or self.is_our_text:
            return
        reader, content = READERS[kind](), self.content()
        for at in range(0, len(content), _PIECE):
            yield from reader.feed(content[at : at + _PIECE])
        yield from reader.finish()

    def url(self) -> str:
        return Answer.url(self) if self.request is None else str(self.request.url)

    def let_go(self, size: int) -> None:
        if self._content is not None and len(self._content) > size:
            self._content = self._content[:size]
        Answer.let_go(self, size)

    def _as_utf8(self, plain: bytes) -> bytes:
        content_type = self.content_type()
        if charset_of(content_type) == "utf-8":
            return plain
        return as_declared_text(content_type, plain).encode(errors="replace")

    def is_truncated(self) -> bool:
        self.content()
        return self._is_cut or (self.sink is not None and self.sink.size > self.sink.limit)


class BodySearch:
    """Looks for bytes in a body of any length."""

    def __init__(self, wanted: bytes | None) -> None:
        """None stands for a text that the body's charset cannot spell."""
        self.is_found = wanted == b""
        self._wanted = wanted
        self._tail = b""

    def feed(self, data: bytes) -> None:
        if self._wanted is not None and not self.is_found:
            seen = self._tail + data if self._tail else data
            self.is_found, self._tail = self._wanted in seen, seen[-len(self._wanted) :]


class PlainBody(BodySink):
    """Decompresses a body as it arrives, and looks for a text in all of it."""

    def __init__(self, limit: int, answer: HttpAnswer, wanted: bytes) -> None:
        BodySink.__init__(self, limit)
        self.failure: Problem | None = None
        self.search = BodySearch(_in_charset(wanted, answer.content_type()) if wanted else b"")
        self._decompressor = Decompressor(answer.coding) if answer.coding else None
        answer.coding = b""

    def feed(self, data: bytes) -> None:
        if self._decompressor is None:
            self._take(data)
        elif self.failure is None and not self._has_enough():
            try:
                for plain in self._decompressor.feed(data):
                    self._take(plain)
                    if self._has_enough():
                        break
            except LabError as error:
                self.failure = error.problem

    def _has_enough(self) -> bool:
        """Nothing reads any further, so the rest need not be decompressed."""
        return self.size > self.limit and self.search.is_found

    def _take(self, plain: bytes) -> None:
        BodySink.feed(self, plain)
        self.search.feed(plain)


@lru_cache(maxsize=64)
def _in_charset(text: bytes, content_type: bytes) -> bytes | None:
    charset = charset_of(content_type)
    try:
        # Encoding nothing gives the byte-order mark, if the charset writes one.
        return text.decode().encode(charset).removeprefix("".encode(charset))
    except (LookupError, UnicodeError):
        return None
