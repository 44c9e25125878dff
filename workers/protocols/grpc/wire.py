"""gRPC's use of HTTP/2: the request's head, the framing of messages, and the status."""

from functools import lru_cache
from struct import Struct
from urllib.parse import unquote

from signallab.errors import LabError
from signallab.protocols.grpc.nodes import STATUS_NAMES, Grpc, GrpcStatus
from signallab.runtime import octets
from signallab.text import cut
from signallab.version import __version__
from workers.network.origins import Origin
from workers.protocols.http.bodies import decompressed
from workers.protocols.http.requests import Header

#: The most bytes of one message from a server. gRPC's own libraries stop at a quarter of it.
MAX_MESSAGE = 16 * 2**20
MAX_FRAMED = MAX_MESSAGE + 5

#: The HTTP status that stands for each of gRPC's, as google.rpc.Code gives it.
HTTP_STATUSES: dict[str, int] = dict(
    zip(
        STATUS_NAMES,
        (200, 499, 500, 400, 504, 404, 409, 403, 429, 400, 409, 400, 501, 500, 503, 500, 401),
        strict=True,
    )
)
_BY_NUMBER = {b"%d" % number: name for number, name in enumerate(STATUS_NAMES)}
#: What a proxy's answer without a `grpc-status` means, after gRPC's HTTP status mapping.
_BY_HTTP_STATUS: dict[int, GrpcStatus] = {
    400: "INTERNAL",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "UNIMPLEMENTED",
    429: "UNAVAILABLE",
    502: "UNAVAILABLE",
    503: "UNAVAILABLE",
    504: "UNAVAILABLE",
}
#: What the error code of a server's RST_STREAM means. Any other one is INTERNAL.
_BY_RESET: dict[str, GrpcStatus] = {
    "REFUSED_STREAM": "UNAVAILABLE",
    "CANCEL": "CANCELLED",
    "ENHANCE_YOUR_CALM": "RESOURCE_EXHAUSTED",
    "INADEQUATE_SECURITY": "PERMISSION_DENIED",
}
#: Before each message: whether it is compressed, and its length.
_PREFIX = Struct(">BI")


def headers_of(node: Grpc, origin: Origin) -> list[Header]:
    """The head of a rendered node's calls."""
    own = [
        Header(name.strip().encode(), value.strip(" \t").encode()) for name, value in node.metadata
    ]
    return arranged(node, origin, own)


def arranged(node: Grpc, origin: Origin, metadata: list[Header]) -> list[Header]:
    """The usual headers, each replaced by metadata of its name, and then the other metadata."""
    # With `stream_max_ms` no deadline is sent, or the server might end the stream before we do.
    usual = dict(_usual_headers(origin, None if node.stream_max_ms else node.timeout_ms))
    others = []
    for header in metadata:
        if header.name.lower() in usual:
            usual[header.name.lower()] = header
        elif header.name:
            others.append(header)
    return [*usual.values(), *others]


@lru_cache(maxsize=256)
def _usual_headers(origin: Origin, timeout_ms: int | None) -> dict[bytes, Header]:
    usual = {
        b"host": origin.authority,
        b"content-type": "application/grpc",
        b"te": "trailers",
        b"user-agent": f"signallab/{__version__}",
        b"grpc-accept-encoding": "gzip,deflate",
    }
    if timeout_ms:
        usual[b"grpc-timeout"] = f"{timeout_ms}m"
    return {name: Header(name, value.encode(), True) for name, value in usual.items()}


def framed(message: bytes) -> bytes:
    """A message behind gRPC's five-byte prefix: a 0 for no compression, then the length."""
    return octets.big_endian(len(message), 5) + message


def is_grpc(http_status: int, content_type: bytes) -> bool:
    """Whether an answer's body holds messages, rather than a proxy's error page."""
    return http_status == 200 and octets.stands_at(content_type, 0, b"application/grpc")


def status_of(http_status: int, said: dict[bytes, bytes]) -> GrpcStatus:
    """The call's status. `said` holds the trailers, or the headers if there are no trailers."""
    number = said.get(b"grpc-status")
    if number is None:
        return _BY_HTTP_STATUS.get(http_status, "UNKNOWN")
    return _BY_NUMBER.get(number, "UNKNOWN")


def status_of_reset(error: str) -> GrpcStatus:
    """The status of a call whose stream the server has reset with this error code."""
    return _BY_RESET.get(error, "INTERNAL")


def status_message(http_status: int, said: dict[bytes, bytes]) -> str:
    """The decoded `grpc-message`, or the HTTP status if the answer has no gRPC status."""
    if b"grpc-status" not in said:
        return f"HTTP {http_status}, no grpc-status"
    return cut(unquote(said.get(b"grpc-message", b"")), 1000)


class MessageReader:
    """Takes the messages out of an answer's body, however the network has cut it."""

    __slots__ = ("_begun", "_encoding")

    def __init__(self, encoding: bytes = b"") -> None:
        #: The answer's `grpc-encoding`.
        self._encoding = encoding
        self._begun = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The messages that these bytes complete."""
        begun, messages = self._begun, []
        begun += data
        while len(begun) >= _PREFIX.size:
            is_compressed, size = _PREFIX.unpack_from(begun)
            end = _PREFIX.size + size
            if size > MAX_MESSAGE:
                raise _too_large()
            if len(begun) < end:
                break
            message = bytes(begun[_PREFIX.size : end])
            del begun[:end]
            messages.append(self._expanded(message) if is_compressed else message)
        return messages

    def finish(self) -> None:
        """Call this when the status is OK. It raises if the body ended within a message."""
        if self._begun:
            raise LabError("grpc.answer_invalid", detail="the last message is not whole")

    def _expanded(self, message: bytes) -> bytes:
        if self._encoding not in (b"gzip", b"deflate"):
            raise LabError("grpc.answer_invalid", detail=f"grpc-encoding {self._encoding[:40]!r}")
        plain = decompressed(self._encoding, message, MAX_MESSAGE + 1)
        if len(plain) > MAX_MESSAGE:
            raise _too_large()
        return plain


def _too_large() -> LabError:
    return LabError("grpc.answer_too_large", max_mib=MAX_MESSAGE // 2**20)
