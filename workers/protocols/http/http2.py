"""The client's side of one HTTP/2 connection (RFC 9113), without I/O.

Bytes from the server go into `feed`, and what is to be sent collects in `outgoing`, so that the
caller can write many requests at once. General state machines cost ten times as much per request.
"""

from enum import Enum
from struct import Struct
from struct import error as StructError

from signallab.runtime import octets
from workers.protocols.http.hpack_decoder import Decoder, Field, HpackError
from workers.protocols.http.hpack_encoder import Encoder
from workers.protocols.http.http1 import MAX_HEAD
from workers.protocols.http.requests import Prepared

#: How much a server may send before we ask for more, for each stream and for all together.
STREAM_WINDOW = 2**24
CONNECTION_WINDOW = 2**30

_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _, _RST_STREAM, _SETTINGS, _PUSH_PROMISE, _PING, _GOAWAY = range(8)
_WINDOW_UPDATE, _CONTINUATION = 8, 9
_END_STREAM = _ACK = 0x1
_END_HEADERS, _PADDED, _PRIORITY = 0x4, 0x8, 0x20
_TABLE_SIZE, _ENABLE_PUSH, _MAX_STREAMS, _INITIAL_WINDOW, _MAX_FRAME, _MAX_HEADER_LIST = range(1, 7)
_CANCEL = 0x8
_USUAL_WINDOW, _USUAL_FRAME = 65_535, 16_384
_LARGEST = 2**31 - 1
_ERROR_NAMES = (
    *("NO_ERROR", "PROTOCOL_ERROR", "INTERNAL_ERROR", "FLOW_CONTROL_ERROR", "SETTINGS_TIMEOUT"),
    *("STREAM_CLOSED", "FRAME_SIZE_ERROR", "REFUSED_STREAM", "CANCEL", "COMPRESSION_ERROR"),
    *("CONNECT_ERROR", "ENHANCE_YOUR_CALM", "INADEQUATE_SECURITY", "HTTP_1_1_REQUIRED"),
)
_STATUSES = {b"%d" % status: status for status in range(100, 1000)}

_SETTING = Struct(">HI")
_NUMBER = Struct(">I")


class Http2Error(Exception):
    """The server broke the protocol, so the connection is of no more use."""


class NotHttp2(Http2Error):
    """The server's first bytes were not HTTP/2."""


class Loss(Enum):
    """Why a stream got no whole answer."""

    #: The server says that it did not process the request, so it may be sent again: because the
    #: connection has done its share of work, or because the server would take none.
    UNPROCESSED = "unprocessed"
    REFUSED = "refused"
    RESET = "reset"
    MALFORMED = "malformed"


class Stream:
    """A request and its answer. After `start`, it gets `on_end`, `on_loss` or `on_reset` once.

    A stream that has ended may be started again, on any connection.
    """

    def __init__(self) -> None:
        self.id = 0
        #: 0 until the answer's head has come.
        self.status = 0
        self.fields: list[Field] = []
        self.trailers: list[Field] | None = None
        #: The bytes of the answer's body so far, and those not yet made room for again.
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


class _Upload:
    """The part of a request's body that waits for the server to make room."""

    __slots__ = ("last_flags", "rest", "window")

    def __init__(self, body: bytes, window: int, last_flags: int) -> None:
        self.rest = memoryview(body)
        self.window = window
        self.last_flags = last_flags


class Http2Client:
    """Carries as many streams at once as the server allows."""

    def __init__(self) -> None:
        self.outgoing: list[bytes] = [_PREFACE]
        self.streams: dict[int, Stream] = {}
        #: How many streams may be open. It is 1 until the server's settings have come, and 0 for
        #: good once it has said that it is going away.
        self.limit = 1
        self.has_settings = False
        self.is_going_away = False
        self._next_id = 1
        self._encoder = Encoder()
        self._decoder = Decoder()
        self._unread = b""
        #: A header block that waits for its CONTINUATION: its stream, its flags and its bytes.
        self._unfinished: tuple[int, int, bytearray] | None = None
        self._unacknowledged = 0
        self._uploads: dict[int, _Upload] = {}
        self._send_window = self._stream_send_window = _USUAL_WINDOW
        self._max_frame = _USUAL_FRAME
        self._goodbye = ""
        ours = {_ENABLE_PUSH: 0, _INITIAL_WINDOW: STREAM_WINDOW, _MAX_HEADER_LIST: MAX_HEAD}
        self._send(_SETTINGS, 0, 0, b"".join(_SETTING.pack(*each) for each in ours.items()))
        self._send(_WINDOW_UPDATE, 0, 0, _NUMBER.pack(CONNECTION_WINDOW - _USUAL_WINDOW))

    def take_outgoing(self) -> bytes:
        """All that is to be written, which the caller must now write."""
        data = octets.joined(self.outgoing)
        self.outgoing.clear()
        return data

    def start(self, stream: Stream, request: Prepared) -> None:
        """Send a request. There must be fewer than `limit` streams. A hot path."""
        stream.id = number = self._next_id
        stream.status = stream.size = stream.unacknowledged = 0
        stream.trailers, stream.has_body = None, request.method != b"HEAD"
        self.streams[number] = stream
        self._next_id = number + 2
        if number == _LARGEST:
            self.limit, self.is_going_away = 0, True
        block, body = self._encoder.encode(request), request.body
        size = len(body)
        flags = 0 if size or stream.always_sends_data else _END_STREAM
        if len(block) <= _USUAL_FRAME:
            self._send(_HEADERS, flags | _END_HEADERS, number, block)
        else:
            self._send_long_head(number, flags, block)
        if flags:
            return
        flags = 0 if stream.stays_open else _END_STREAM
        if size <= _USUAL_FRAME and size <= self._send_window and size <= self._stream_send_window:
            self._send_window -= size
            self._send(_DATA, flags, number, body)
        else:
            self._uploads[number] = _Upload(body, self._stream_send_window, flags)
            self._upload(number)

    def cancel(self, stream: Stream) -> None:
        """Give up one open stream, which hears nothing more. The others go on."""
        del self.streams[stream.id]
        self._uploads.pop(stream.id, None)
        self._send(_RST_STREAM, 0, stream.id, _NUMBER.pack(_CANCEL))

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
            if not self.has_settings and (kind != _SETTINGS or size > _USUAL_FRAME):
                raise NotHttp2(repr(data[:40])[2:-1])  # Escaped, without the b''.
            if size > _USUAL_FRAME:
                raise Http2Error(f"a frame of {size} bytes")
            if at + size > last_head:
                break
            at += 9 + size
            payload = octets.part(data, at - size, at)
            if self._unfinished:
                self._continue_head(kind, flags, number, payload)
            elif kind == _DATA:
                self._take_data(number, flags, payload)
            elif kind == _HEADERS:
                if flags & (_PADDED | _PRIORITY):
                    payload = _unpadded(payload) if flags & _PADDED else payload
                    payload = payload[5:] if flags & _PRIORITY else payload
                if flags & _END_HEADERS:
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
            self._send(_WINDOW_UPDATE, 0, 0, _NUMBER.pack(self._unacknowledged))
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
        if flags & _PADDED:
            payload = _unpadded(payload)
        if payload:
            stream.size += len(payload)
            stream.on_data(payload)
            if number not in self.streams:  # It was cancelled from there.
                return
        if flags & _END_STREAM:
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
            if not flags & _END_STREAM:
                self._refuse(stream, "trailers that do not end the stream")
                return
        else:
            name, value = fields[0] if fields else (b"", b"")
            status = _STATUSES.get(value, 0) if name == b":status" else 0
            if status < 200:
                if not status or flags & _END_STREAM:
                    self._refuse(stream, "an answer without a final :status")
                return
            stream.status, stream.fields = status, fields
            stream.on_head()
        if flags & _END_STREAM:
            self._finish(stream)

    def _continue_head(self, kind: int, flags: int, number: int, payload: bytes) -> None:
        assert self._unfinished
        expected, first_flags, block = self._unfinished
        block += payload
        if kind != _CONTINUATION or number != expected or len(block) > MAX_HEAD:
            raise Http2Error("a header block without an end")
        if flags & _END_HEADERS:
            self._unfinished = None
            self._take_head(number, first_flags, bytes(block))

    def _finish(self, stream: Stream) -> None:
        """A hot path."""
        if stream.stays_open or (self._uploads and stream.id in self._uploads):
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

    def _make_room(self, stream: Stream, size: int) -> None:
        stream.unacknowledged += size
        if stream.unacknowledged >= STREAM_WINDOW // 2:
            self._send(_WINDOW_UPDATE, 0, stream.id, _NUMBER.pack(stream.unacknowledged))
            stream.unacknowledged = 0

    def _take_control(self, kind: int, flags: int, number: int, payload: bytes) -> None:
        """Frames of a type that we do not know are ignored, as the protocol asks."""
        if kind == _WINDOW_UPDATE:
            self._widen(number, _NUMBER.unpack(payload)[0] & _LARGEST)
        elif kind == _RST_STREAM:
            (code,) = _NUMBER.unpack(payload)
            self._uploads.pop(number, None)
            if number in self.streams:
                self.streams.pop(number).on_reset(_error_name(code))
        elif kind == _SETTINGS and not flags & _ACK:
            self._take_settings(payload)
        elif kind == _PING and not flags & _ACK:
            self._send(_PING, _ACK, 0, payload)
        elif kind == _GOAWAY:
            last = _NUMBER.unpack_from(payload)[0] & _LARGEST
            self._goodbye = f"GOAWAY {_error_name(_NUMBER.unpack_from(payload, 4)[0])}"
            self.limit, self.is_going_away = 0, True
            for later in [each for each in self.streams if each > last]:
                self._lose(later, Loss.UNPROCESSED if last else Loss.REFUSED, self._goodbye)
        elif kind in (_PUSH_PROMISE, _CONTINUATION):
            raise Http2Error(f"an unexpected frame of type {kind}")

    def _take_settings(self, payload: bytes) -> None:
        limit = self.limit if self.has_settings else _LARGEST
        for name, value in _SETTING.iter_unpack(payload):
            if name == _MAX_STREAMS:
                limit = value
            elif name == _INITIAL_WINDOW:
                for upload in self._uploads.values():
                    upload.window += value - self._stream_send_window
                self._stream_send_window = value
            elif name == _MAX_FRAME:
                self._max_frame = min(max(value, _USUAL_FRAME), 2**24 - 1)
            elif name == _TABLE_SIZE:
                self._encoder.limit_table(value)
        self.limit = 0 if self.is_going_away else limit
        self.has_settings = True
        self._send(_SETTINGS, _ACK, 0, b"")
        self._widen(0, 0)

    def _widen(self, number: int, more: int) -> None:
        if number == 0:
            self._send_window += more
            for waiting in list(self._uploads):
                if self._send_window <= 0:
                    break
                self._upload(waiting)
        elif number in self._uploads:
            self._uploads[number].window += more
            self._upload(number)

    def _upload(self, number: int) -> None:
        upload = self._uploads[number]
        while upload.rest:
            size = min(len(upload.rest), upload.window, self._send_window, self._max_frame)
            if size <= 0:
                return
            piece, upload.rest = upload.rest[:size], upload.rest[size:]
            upload.window -= size
            self._send_window -= size
            self._send(_DATA, 0 if upload.rest else upload.last_flags, number, bytes(piece))
        del self._uploads[number]

    def _send_long_head(self, number: int, flags: int, block: bytes) -> None:
        kind = _HEADERS
        for start in range(0, len(block), _USUAL_FRAME):
            end = start + _USUAL_FRAME
            self._send(kind, flags | _END_HEADERS * (end >= len(block)), number, block[start:end])
            kind, flags = _CONTINUATION, 0

    def _refuse(self, stream: Stream, detail: str) -> None:
        self.cancel(stream)
        stream.on_loss(Loss.MALFORMED, detail)

    def _lose(self, number: int, loss: Loss, detail: str) -> None:
        self._uploads.pop(number, None)
        stream = self.streams.pop(number, None)
        if stream is not None:
            # A server that has begun to answer has processed the request, whatever it says now.
            is_answered = stream.status and loss in (Loss.UNPROCESSED, Loss.REFUSED)
            stream.on_loss(Loss.RESET if is_answered else loss, detail)

    def _send(self, kind: int, flags: int, number: int, payload: bytes) -> None:
        self.outgoing.append(octets.big_endian(len(payload) << 16 | kind << 8 | flags, 5))
        self.outgoing.append(octets.big_endian(number, 4))
        self.outgoing.append(payload)


def _has_wrong_size(stream: Stream, declared: bytes) -> bool:
    """Whether a body should have had the size that `content-length` gives, and has another."""
    is_same = declared.isdigit() and declared.lstrip(b"0") == (b"%d" % stream.size).lstrip(b"0")
    return stream.has_body and stream.status not in (204, 304) and not is_same


def _unpadded(payload: bytes) -> bytes:
    if not payload or payload[0] >= len(payload):
        raise Http2Error("more padding than frame")
    return payload[1 : len(payload) - payload[0]]


def _error_name(code: int) -> str:
    return _ERROR_NAMES[code] if code < len(_ERROR_NAMES) else hex(code)
