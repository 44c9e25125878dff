"""Collects an answer's body, and times its events if it is a stream."""

from array import array

import httpx
from msgspec import UNSET

from signallab.errors import LabError
from signallab.protocols.http.commands import HttpResponse, StreamTimes
from signallab.protocols.http.request import Request
from workers.protocols.http.bodies import MAX_BODY, Decompressor, as_declared_text, header_values
from workers.protocols.http.connections import Head
from workers.protocols.http.streams import READERS

#: The pauses between a stream's events are taken from its first this many.
MAX_TIMED_EVENTS = 1_000_000


class EventTimes:
    """When the events of one stream came, in seconds from its request's start."""

    def __init__(self, most: int | None) -> None:
        self.count = 0
        self.is_cut_off = False
        self._most = most
        self._times = array("d")

    def add(self, at_s: float) -> None:
        self.count += 1
        self.is_cut_off = self.count == self._most
        if self.count <= MAX_TIMED_EVENTS:
            self._times.append(at_s)

    def summary(self) -> StreamTimes:
        return StreamTimes.of(self._times, self.count, cut_off=self.is_cut_off)


class Answer:
    """Counts the whole body and keeps its first `limit` bytes."""

    def __init__(self, head: Head, request: Request, limit: int) -> None:
        self.head = head
        self._limit = limit
        self._kept = bytearray()
        self._size = 0
        self._is_truncated = False
        coding = b",".join(header_values(head.headers, b"content-encoding"))
        self.decompressor = Decompressor(coding)
        # An answer that refuses the request is no stream, and its body says why.
        kind = request.stream if 200 <= head.status < 300 else None
        self._reader = READERS[kind]() if kind else None
        self._keeps_events = kind == "openai"
        self.events = EventTimes(request.stream_max_events) if kind else None

    @property
    def is_cut_off(self) -> bool:
        return bool(self.events and self.events.is_cut_off)

    def take(self, plain: bytes, at_s: float) -> None:
        """Take a piece of the body, decompressed."""
        self._size += len(plain)
        if not self._keeps_events:
            self._keep(plain)
        if self._reader:
            self._take_events(self._reader.feed(plain), at_s)

    def finish(self, at_s: float) -> None:
        if self._reader:
            self._take_events(self._reader.finish(), at_s)

    def response(self, latency_ms: float) -> HttpResponse:
        head, kept = self.head, bytes(self._kept)
        content_type = b"".join(header_values(head.headers, b"content-type")[-1:])
        text = as_declared_text(b"" if self._keeps_events else content_type, kept)
        return HttpResponse(
            ok=200 <= head.status < 300,
            status=head.status,
            status_text=head.reason,
            version=head.version,
            latency_ms=latency_ms,
            headers=httpx.Headers(head.headers).multi_items(),
            body=text,
            body_hex=kept.hex() if "\ufffd" in text or self._needs_exact(text, kept) else UNSET,
            body_bytes=self._size,
            truncated=self._is_truncated,
            stream=self.events.summary() if self.events else UNSET,
        )

    def _needs_exact(self, text: str, kept: bytes) -> bool:
        """A download is saved as it came, in whatever charset."""
        return self._limit > MAX_BODY and text.encode(errors="replace") != kept

    def _keep(self, data: bytes) -> None:
        room = self._limit - len(self._kept)
        self._kept += data[:room]
        self._is_truncated |= len(data) > room

    def _take_events(self, events: list[bytes], at_s: float) -> None:
        assert self._reader and self.events
        for event in events:
            self.events.add(at_s)
            if self._keeps_events:
                self._keep(event)
            if self.events.is_cut_off:
                return
        if self._reader.failure:
            raise LabError(self._reader.failure)
