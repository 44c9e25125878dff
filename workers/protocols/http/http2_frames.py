"""The numbers and small payloads of HTTP/2's frames (RFC 9113), and the errors in reading them."""

from struct import Struct

PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
#: The types of frame.
DATA, HEADERS, _, RST_STREAM, SETTINGS, PUSH_PROMISE, PING, GOAWAY = range(8)
WINDOW_UPDATE, CONTINUATION = 8, 9
#: Their flags.
END_STREAM = ACK = 0x1
END_HEADERS, PADDED, PRIORITY = 0x4, 0x8, 0x20
#: The settings.
TABLE_SIZE, ENABLE_PUSH, MAX_STREAMS, INITIAL_WINDOW, MAX_FRAME, MAX_HEADER_LIST = range(1, 7)
#: The sizes that hold until a setting changes them.
USUAL_WINDOW, USUAL_FRAME = 65_535, 16_384
#: The largest id of a stream, and the largest window.
LARGEST = 2**31 - 1

SETTING = Struct(">HI")
NUMBER = Struct(">I")

CANCEL = 0x8
_ERROR_NAMES = (
    *("NO_ERROR", "PROTOCOL_ERROR", "INTERNAL_ERROR", "FLOW_CONTROL_ERROR", "SETTINGS_TIMEOUT"),
    *("STREAM_CLOSED", "FRAME_SIZE_ERROR", "REFUSED_STREAM", "CANCEL", "COMPRESSION_ERROR"),
    *("CONNECT_ERROR", "ENHANCE_YOUR_CALM", "INADEQUATE_SECURITY", "HTTP_1_1_REQUIRED"),
)


class Http2Error(Exception):
    """The server broke the protocol, so the connection is of no more use."""


class NotHttp2(Http2Error):
    """The server's first bytes were not HTTP/2."""


def unpadded(payload: bytes) -> bytes:
    """The payload of a frame that has the flag `PADDED`."""
    if not payload or payload[0] >= len(payload):
        raise Http2Error("more padding than frame")
    return payload[1 : len(payload) - payload[0]]


def error_name(code: int) -> str:
    """The RFC's name for an error code."""
    return _ERROR_NAMES[code] if code < len(_ERROR_NAMES) else hex(code)
