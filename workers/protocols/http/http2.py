"""The client's side of one HTTP/2 connection (RFC 9113), without I/O.

Bytes from the server go into `feed`, and what is to be sent comes from `take_outgoing`. A
library's general state machine costs ten times as much for each request.
"""

from enum import Enum
from struct import error as StructError

from signallab.runtime import octets
from workers.protocols.http import http2_frames as frames
from workers.protocols.http.hpack_decoder import Field, HpackDecoder, HpackError
from workers.protocols.http.http1 import MAX_HEAD
from workers.protocols.http.http2_frames import (
    DATA,
    END_HEADERS,
    END_STREAM,
    HEADERS,
    LARGEST,
    NUMBER,
    PADDED,
    PRIORITY,
    SETTING,
    SETTINGS,
    USUAL_FRAME,
    Http2Error,
    NotHttp2,
)
from workers.protocols.http.http2_writer import FrameWriter
from workers.protocols.http.requests import Prepared

#: How much a server may send before we ask for more, for each stream and for all together.
STREAM_WINDOW = 2**24
CONNECTION_WINDOW = 2**30

_STATUSES = {b"%d" % status: status for status in range(100, 1000)}


class Loss(Enum):
    """Why a stream got no whole answer."""

    #: The server says that it did not process the request, so it may be sent again: because the
    #: connection has done its share of work, or because the server would take none.
    UNPROCESSED = "unprocessed"
    REFUSED = "refused"
    RESET = "reset"
    MALFORMED = "malformed"


class Http2Stream:
    """A request and its answer. After `start`, it gets `on_end`, `on_loss` or `on_reset` once.

    A stream that has ended may be started again, on any connection.
    """

    def __init__(self) -> None:
        self.id = 0
        #: 0 until the answer's head has come.
        self.status = 0
        self.fields: list[Field] = []
        self.trailers: list[Field] | None = None
        #: The size of the body so far, and how much of it no WINDOW_UPDATE has given back.
        self.size = self.unacknowledged = 0
        #: False for HEAD, whose `content-length` announces a body that does not come.
        self.has_body = True
        #: Whether even an empty body is sent as a DATA frame, which gRPC asks for.
        self.always_sends_data = False
        #: Whether our side stays open after the body, until the server ends the stream or we
        #: cancel it. It needs `always_sends_data`.
        self.stays_open = False

    def on_head(self) -> None:
        """`status` and `fields` have come."""

    def on_data(self, data: bytes) -> None:
        """A piece of the answer's body."""
        raise NotImplementedError

    def on_end(self) -> None:
        """The answer is whole."""
        raise NotImplementedError

    def on_loss(self, loss: Loss, detail: str) -> None:
        """No whole answer will come."""
        raise NotImplementedError

    def on_reset(self, error: str) -> None:
        """The server has reset it with this error code, such as CANCEL."""
        is_refused = error == "REFUSED_STREAM" and not self.status
        self.on_loss(Loss.REFUSED if is_refused else Loss.RESET, f"RST_STREAM {error}")


class Http2Client:
    """Carries as many streams at once as the server allows."""

    def __init__(self) -> None:
        self.streams: dict[int, Http2Stream] = {}
        #: How many streams may be open. It is 1 until the server's settings have come, and 0 for
        #: good once it has said that it is going away.
        self.limit = 1
        self.has_settings = False
        self.is_going_away = False
        self._next_id = 1
        self._writer = FrameWriter()
        self._decoder = HpackDecoder()
        self._unread = b""
        #: A header block that waits for its CONTINUATION: its stream, its flags and its bytes.
        self._unfinished: tuple[int, int, bytearray] | None = None
        self._unacknowledged = 0
        self._goodbye = ""
        ours = {
            frames.ENABLE_PUSH: 0,
            frames.INITIAL_WINDOW: STREAM_WINDOW,
            frames.MAX_HEADER_LIST: MAX_HEAD,
        }
        self._writer.frame(SETTINGS, 0, 0, b"".join(SETTING.pack(*each) for each in ours.items()))
        self._writer.frame(
            frames.WINDOW_UPDATE, 0, 0, NUMBER.pack(CONNECTION_WINDOW - frames.USUAL_WINDOW)
        )

    def take_outgoing(self) -> bytes:
        """All that is to be written, which the caller must now write."""
        return self._writer.take()

    def start(self, stream: Http2Stream, request: Prepared) -> None:
        """Send a request. There must be fewer than `limit` streams. A hot path."""
        stream.id = number = self._next_id
        stream.status = stream.size = stream.unacknowledged = 0
        stream.trailers, stream.has_body = None, request.method != b"HEAD"
        self.streams[number] = stream
        self._next_id = number + 2
        if number == LARGEST:
            self.limit, self.is_going_away = 0, True
        sends_data = len(request.body) > 0 or stream.always_sends_data
        self._writer.head(number, request, 0 if sends_data else END_STREAM)
        if sends_data:
            self._writer.body(number, request.body, 0 if stream.stays_open else END_STREAM)

    def cancel(self, stream: Http2Stream) -> None:
        """Give up one open stream, which hears nothing more. The others go on."""
        del self.streams[stream.id]
        self._writer.uploads.pop(stream.id, None)
        self._writer.frame(frames.RST_STREAM, 0, stream.id, NUMBER.pack(frames.CANCEL))

    def end(self, loss: Loss = Loss.RESET, detail: str = "") -> None:
        """The connection is gone, and its open streams with it."""
        self.limit, self.is_going_away = 0, True
        for number in list(self.streams):
            self._lose(number, loss, detail or self._goodbye)

    def feed(self, data: bytes) -> None:
        """Take what the server sent, or raise Http2Error. A hot path."""
        if self._unread:
            data = self._unread + data
        at, last_head = 0, len(data) - 9
        while at <= last_head:
            size = data[at] << 16 | data[at + 1] << 8 | data[at + 2]
            kind, flags = data[at + 3], data[at + 4]
            number = (
                (data[at + 5] & 127) << 24 | data[at + 6] << 16 | data[at + 7] << 8 | data[at + 8]
            )
            if not self.has_settings and (kind != SETTINGS or size > USUAL_FRAME):
                raise NotHttp2(repr(data[:40])[2:-1])  # Escaped, without the b''.
            if size > USUAL_FRAME:
                raise Http2Error(f"a frame of {size} bytes")
            if at + size > last_head:
                break
            at += 9 + size
            payload = octets.part(data, at - size, at)
            if self._unfinished:
                self._continue_head(kind, flags, number, payload)
            elif kind == DATA:
                self._take_data(number, flags, payload)
            elif kind == HEADERS:
                if flags & (PADDED | PRIORITY):
                    payload = frames.unpadded(payload) if flags & PADDED else payload
                    payload = payload[5:] if flags & PRIORITY else payload
                if flags & END_HEADERS:
                    self._take_head(number, flags, payload)
                else:
                    self._unfinished = number, flags, bytearray(payload)
            else:
                try:
                    self._take_control(kind, flags, number, payload)
                except StructError:
                    raise Http2Error(f"a frame of type {kind} with {size} bytes") from None
        self._unread = octets.part(data, at, len(data))
        if self._unacknowledged >= CONNECTION_WINDOW // 2:
            self._writer.frame(frames.WINDOW_UPDATE, 0, 0, NUMBER.pack(self._unacknowledged))
            self._unacknowledged = 0

    def _take_data(self, number: int, flags: int, payload: bytes) -> None:
        """A hot path."""
        size, stream = len(payload), self.streams.get(number)
        self._unacknowledged += size
        if stream is None:
            return
        if not stream.status:
            self._refuse(stream, "DATA before HEADERS")
            return
        if flags & PADDED:
            payload = frames.unpadded(payload)
        if payload:
            stream.size += len(payload)
            stream.on_data(payload)
            if number not in self.streams:  # It was cancelled from there.
                return
        if flags & END_STREAM:
            self._finish(stream)
        else:
            self._make_room(stream, size)

    def _take_head(self, number: int, flags: int, block: bytes) -> None:
        """A hot path. A cancelled stream's head is decoded too, since it changes HPACK's table."""
        try:
            fields = self._decoder.decode(block)
        except HpackError as error:
            raise Http2Error(f"HPACK: {error}") from None
        stream = self.streams.get(number)
        if stream is None:
            return
        if stream.status:
            stream.trailers = fields
            if not flags & END_STREAM:
                self._refuse(stream, "trailers that do not end the stream")
                return
        else:
            name, value = fields[0] if fields else (b"", b"")
            status = _STATUSES.get(value, 0) if name == b":status" else 0
            if status < 200:
                if not status or flags & END_STREAM:
                    self._refuse(stream, "an answer without a final :status")
                return
            stream.status, stream.fields = status, fields
            stream.on_head()
        if flags & END_STREAM:
            self._finish(stream)

    def _continue_head(self, kind: int, flags: int, number: int, payload: bytes) -> None:
        assert self._unfinished
        expected, first_flags, block = self._unfinished
        block += payload
        if kind != frames.CONTINUATION or number != expected or len(block) > MAX_HEAD:
            raise Http2Error("a header block without an end")
        if flags & END_HEADERS:
            self._unfinished = None
            self._take_head(number, first_flags, bytes(block))

    def _finish(self, stream: Http2Stream) -> None:
        """A hot path."""
        if stream.stays_open or (self._writer.uploads and stream.id in self._writer.uploads):
            self.cancel(stream)  # The answer has ended before the request.
        else:
            del self.streams[stream.id]
        for field in stream.fields:
            name, value = field
            if name == b"content-length":
                if value != b"%d" % stream.size and _has_wrong_size(stream, value):
                    stream.on_loss(Loss.MALFORMED, "a body that differs from its content-length")
                    return
                break
        stream.on_end()

    def _make_room(self, stream: Http2Stream, size: int) -> None:
        stream.unacknowledged += size
        if stream.unacknowledged >= STREAM_WINDOW // 2:
            self._writer.frame(
                frames.WINDOW_UPDATE, 0, stream.id, NUMBER.pack(stream.unacknowledged)
            )
            stream.unacknowledged = 0

    def _take_control(self, kind: int, flags: int, number: int, payload: bytes) -> None:
        """Frames of a type that we do not know are ignored, as the protocol asks."""
        if kind == frames.WINDOW_UPDATE:
            self._writer.widen(number, NUMBER.unpack(payload)[0] & LARGEST)
        elif kind == frames.RST_STREAM:
            (code,) = NUMBER.unpack(payload)
            self._writer.uploads.pop(number, None)
            if number in self.streams:
                self.streams.pop(number).on_reset(frames.error_name(code))
        elif kind == SETTINGS and not flags & frames.ACK:
            self._take_settings(payload)
        elif kind == frames.PING and not flags & frames.ACK:
            self._writer.frame(frames.PING, frames.ACK, 0, payload)
        elif kind == frames.GOAWAY:
            last = NUMBER.unpack_from(payload)[0] & LARGEST
            self._goodbye = f"GOAWAY {frames.error_name(NUMBER.unpack_from(payload, 4)[0])}"
            self.limit, self.is_going_away = 0, True
            for later in [each for each in self.streams if each > last]:
                self._lose(later, Loss.UNPROCESSED if last else Loss.REFUSED, self._goodbye)
        elif kind in (frames.PUSH_PROMISE, frames.CONTINUATION):
            raise Http2Error(f"an unexpected frame of type {kind}")

    def _take_settings(self, payload: bytes) -> None:
        limit = self.limit if self.has_settings else LARGEST
        for name, value in SETTING.iter_unpack(payload):
            if name == frames.MAX_STREAMS:
                limit = value
            else:
                self._writer.take_setting(name, value)
        self.limit = 0 if self.is_going_away else limit
        self.has_settings = True
        self._writer.frame(SETTINGS, frames.ACK, 0, b"")
        self._writer.widen(0, 0)

    def _refuse(self, stream: Http2Stream, detail: str) -> None:
        self.cancel(stream)
        stream.on_loss(Loss.MALFORMED, detail)

    def _lose(self, number: int, loss: Loss, detail: str) -> None:
        self._writer.uploads.pop(number, None)
        stream = self.streams.pop(number, None)
        if stream is not None:
            # A server that has begun to answer has processed the request, whatever it says now.
            is_answered = stream.status and loss in (Loss.UNPROCESSED, Loss.REFUSED)
            stream.on_loss(Loss.RESET if is_answered else loss, detail)


def _has_wrong_size(stream: Http2Stream, declared: bytes) -> bool:
    """Whether a body should have had the size that `content-length` gives, and has another."""
    is_same = declared.isdigit() and declared.lstrip(b"0") == (b"%d" % stream.size).lstrip(b"0")
    return stream.has_body and stream.status not in (204, 304) and not is_same
