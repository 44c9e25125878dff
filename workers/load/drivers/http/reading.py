"""Reading an answer under load, no further than a check needs."""

from functools import cached_property

from signallab.errors import LabError
from workers.load.answers import Answer, BodySink
from workers.protocols.http.bodies import (
    MAX_BODY,
    Decompressor,
    as_declared_text,
    charset_of,
    decompressed,
    header_values,
)


class LazyResponse:
    """What checks see. The headers are parsed, and the body is decoded, only if they ask."""

    def __init__(self, answer: Answer, took_s: float, limit: int = MAX_BODY) -> None:
        self.status = answer.outcome
        self.latency_ms = round(took_s * 1000, 3)
        self._answer = answer
        self._limit = limit

    @cached_property
    def headers(self) -> list[tuple[str, str]]:
        return [
            (name.decode(errors="replace"), value.decode(errors="replace"))
            for name, value in self._raw_headers
        ]

    @cached_property
    def body(self) -> str:
        content_type = b"".join(header_values(self._raw_headers, b"content-type")[-1:])
        return as_declared_text(content_type, self._plain[: self._limit])

    @property
    def truncated(self) -> bool:
        return len(self._plain) > self._limit or len(self._answer.body) < self._answer.size

    @cached_property
    def _raw_headers(self) -> list[tuple[bytes, bytes]]:
        return self._answer.headers()

    @cached_property
    def _plain(self) -> bytes:
        coding = b",".join(header_values(self._raw_headers, b"content-encoding"))
        return decompressed(coding, self._answer.body, self._limit + 1)


class Search(BodySink):
    """Looks for a text in a body of any length, as the answer's headers declare it."""

    def __init__(self, answer: Answer, text: str, limit: int) -> None:
        super().__init__(limit)
        headers = answer.headers()
        self.is_found = False
        self._decompressor = Decompressor(b",".join(header_values(headers, b"content-encoding")))
        self._tail = b""
        charset = charset_of(b"".join(header_values(headers, b"content-type")[-1:]))
        try:
            # Encoding nothing gives the byte-order mark, if the charset writes one.
            self._wanted = text.encode(charset).removeprefix("".encode(charset))
            self._is_hopeless = False
        except (LookupError, UnicodeError):
            self._is_hopeless = True

    def feed(self, data: bytes) -> None:
        super().feed(data)
        if self.is_found or self._is_hopeless:
            return
        try:
            for plain in self._decompressor.feed(data):
                seen = self._tail + plain
                self.is_found, self._tail = self._wanted in seen, seen[-len(self._wanted) :]
                if self.is_found:
                    return
        except LabError:  # The body is not what its headers say.
            self._is_hopeless = True
