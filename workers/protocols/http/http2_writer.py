"""Writes the frames that an HTTP/2 client sends, within the server's flow control. No I/O."""

from signallab.runtime import octets
from workers.protocols.http.hpack_encoder import HpackEncoder
from workers.protocols.http.http2_frames import (
    CONTINUATION,
    DATA,
    END_HEADERS,
    HEADERS,
    INITIAL_WINDOW,
    MAX_FRAME,
    PREFACE,
    TABLE_SIZE,
    USUAL_FRAME,
    USUAL_WINDOW,
)
from workers.protocols.http.requests import Prepared


class _Upload:
    """The part of a request's body that waits for the server to make room."""

    __slots__ = ("last_flags", "rest", "window")

    def __init__(self, body: bytes, window: int, last_flags: int) -> None:
        self.rest = memoryview(body)
        self.window = window
        self.last_flags = last_flags


class FrameWriter:
    """Collects one connection's frames, so that many requests can leave in one write."""

    def __init__(self) -> None:
        #: By the id of their stream.
        self.uploads: dict[int, _Upload] = {}
        self._outgoing = [PREFACE]
        self._encoder = HpackEncoder()
        #: How much the server lets us send: in all, on a new stream, and in one frame.
        self._window = self._stream_window = USUAL_WINDOW
        self._max_frame = USUAL_FRAME

    def take(self) -> bytes:
        """All that has collected, which the caller must now write."""
        data = octets.joined(self._outgoing)
        self._outgoing.clear()
        return data

    def frame(self, kind: int, flags: int, number: int, payload: bytes) -> None:
        """`number` is the id of its stream, or 0 for the connection. A hot path."""
        self._outgoing.append(octets.big_endian(len(payload) << 16 | kind << 8 | flags, 5))
        self._outgoing.append(octets.big_endian(number, 4))
        self._outgoing.append(payload)

    def head(self, number: int, request: Prepared, flags: int) -> None:
        """A hot path."""
        block, kind, start = self._encoder.encode(request), HEADERS, 0
        while len(block) - start > USUAL_FRAME:
            self.frame(kind, flags, number, block[start : start + USUAL_FRAME])
            kind, flags, start = CONTINUATION, 0, start + USUAL_FRAME
        self.frame(kind, flags | END_HEADERS, number, octets.part(block, start, len(block)))

    def body(self, number: int, body: bytes, last_flags: int) -> None:
        """As much as the server has room for. The rest follows as it makes room. A hot path."""
        size = len(body)
        if size <= USUAL_FRAME and size <= self._window and size <= self._stream_window:
            self._window -= size
            self.frame(DATA, last_flags, number, body)
        else:
            self.uploads[number] = _Upload(body, self._stream_window, last_flags)
            self._upload(number)

    def take_setting(self, name: int, value: int) -> None:
        """One of the server's. Call `widen` after the last."""
        if name == INITIAL_WINDOW:
            for upload in self.uploads.values():
                upload.window += value - self._stream_window
            self._stream_window = value
        elif name == MAX_FRAME:
            self._max_frame = min(max(value, USUAL_FRAME), 2**24 - 1)
        elif name == TABLE_SIZE:
            self._encoder.limit_table(value)

    def widen(self, number: int, more: int) -> None:
        """The server has made room on this stream, or with 0 on the connection."""
        if number == 0:
            self._window += more
            for waiting in list(self.uploads):
                if self._window <= 0:
                    break
                self._upload(waiting)
        elif number in self.uploads:
            self.uploads[number].window += more
            self._upload(number)

    def _upload(self, number: int) -> None:
        upload = self.uploads[number]
        while upload.rest:
            size = min(len(upload.rest), upload.window, self._window, self._max_frame)
            if size <= 0:
                return
            piece, upload.rest = upload.rest[:size], upload.rest[size:]
            upload.window -= size
            self._window -= size
            self.frame(DATA, 0 if upload.rest else upload.last_flags, number, bytes(piece))
        del self.uploads[number]
