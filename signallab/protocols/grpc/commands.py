"""Single gRPC calls."""

from typing import Annotated, Any

from msgspec import Struct

from signallab.command_types import SingleSend
from signallab.documents.fields import about
from signallab.documents.messages import EventCount, Headers, Payload, Timeout
from signallab.documents.tls import ConnectTo, Tls
from signallab.protocols.grpc.nodes import Grpc, GrpcStatus, parse_method, parse_server
from signallab.protocols.grpc.protos import ProtoFile
from signallab.protocols.http.commands import StreamTimes
from signallab.wording import Wording


class GrpcResponse(Struct, kw_only=True):
    """`json` is the answer's message, a list of them for a stream, or null if none came."""

    ok: bool
    status: GrpcStatus
    status_message: str
    latency_ms: float
    headers: list[tuple[str, str]]
    trailers: list[tuple[str, str]]
    json: Any
    #: Whether a stream had more messages than `json` holds.
    truncated: bool = False
    stream: StreamTimes | None = None

    def sentence(self, method: str, words: Wording) -> str:
        """The method, status and latency in one line for a person."""
        line = words.text("step.grpc", method=method, status=self.status, ms=self.latency_ms)
        return f"{line}: {self.status_message}" if self.status_message else line


class GrpcCall(SingleSend[GrpcResponse], rename=None):
    """Call one gRPC method. Any status is a reply. The keys are those of the node."""

    target: Annotated[str, about("host:port", rule=parse_server)]
    method: Annotated[str, about("package.Service/Method", rule=parse_method)]
    message: Payload = "{}"
    keep_open: bool = False
    metadata: Headers = []
    proto: ProtoFile | None = None
    tls: Tls | None = None
    connect_to: ConnectTo = ""
    timeout_ms: Timeout = 10_000
    stream_max_ms: Timeout | None = None
    stream_max_events: EventCount | None = None

    @classmethod
    def of(cls, node: Grpc) -> "GrpcCall":
        """The call that a rendered node makes."""
        return cls(**{name: getattr(node, name) for name in cls.__struct_fields__})
