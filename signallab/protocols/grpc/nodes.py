"""The node that calls a gRPC method, and how its target and method are written."""

import re
from typing import Annotated, Any, Literal, get_args

from signallab.documents import field_rules
from signallab.documents.fields import about
from signallab.documents.messages import EventCount, Headers, Payload, Timeout
from signallab.documents.nodes import Send
from signallab.documents.tls import ConnectTo, Tls
from signallab.errors import LabError
from signallab.network.addresses import Address, parse_target
from signallab.protocols.grpc.protos import ProtoFile
from signallab.text import cut

GrpcStatus = Literal[
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
]
#: A status's number is its index in this tuple.
STATUS_NAMES: tuple[GrpcStatus, ...] = get_args(GrpcStatus)

_METHOD = re.compile(r"/?((?:\w+\.)*\w+)[/.](\w+)", re.ASCII)


def parse_server(text: str, _: Any = None) -> tuple[Address, bool]:
    """Read `host:port`, perhaps after grpc:// or grpcs://, and say whether it asks for TLS."""
    scheme, _, rest = text.strip().rpartition("://")
    if scheme.lower() not in ("", "grpc", "grpcs"):
        raise LabError("node.url_invalid", value=cut(text, 120), schemes=["grpc://", "grpcs://"])
    secure = scheme.lower() == "grpcs"
    return parse_target(rest.removesuffix("/"), 443 if secure else 0), secure


def parse_method(text: str, _: Any = None) -> tuple[str, str]:
    """The full name of a method's service, and its own name."""
    named = _METHOD.fullmatch(text.strip())
    if not named:
        raise LabError("grpc.method_invalid", value=cut(text, 120))
    return named[1], named[2]


def split_url(url: str) -> tuple[str, str]:
    """The target and the method in `grpc://host:port/package.Service/Method`."""
    scheme, separator, rest = url.strip().rpartition("://")
    server, _, method = rest.partition("/")
    return scheme + separator + server, method


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


class Grpc(Send, kw_only=True):
    """Calls a gRPC method, typed by reflection or `proto`. Checks read the answer as JSON. A stream
    is an array, in `message` too."""

    schemes = ("grpc", "grpcs")
    example = {"target": "127.0.0.1:50051", "method": "shop.Cart/Add", "message": {"sku": "a"}}

    target: Annotated[
        str, about("host:port; grpcs:// or `tls` for TLS", scope="run", rule=parse_server)
    ]
    method: Annotated[str, about(scope="run", rule=parse_method)]
    message: Payload = "{}"
    keep_open: Annotated[bool, about("do not end the stream of messages, as for a watch")] = False
    metadata: Headers = []
    proto: ProtoFile | None = None
    tls: Tls | None = None
    connect_to: ConnectTo = ""
    timeout_ms: Timeout = 10_000
    expect_status: Annotated[list[GrpcStatus], about("default: OK", accept=_listed)] = []
    stream_max_ms: Timeout | None = None
    stream_max_events: EventCount | None = None

    @classmethod
    def from_url(cls, url: str, body: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
        target, method = split_url(url)
        own = {"metadata" if key == "headers" else key: value for key, value in given.items()}
        auth = own.get("auth")
        if isinstance(auth, dict) and auth.get("scheme") == "bearer":
            login = "authorization", f"Bearer {own.pop('auth').get('token', '')}"
            own["metadata"] = [*field_rules.pairs(own.get("metadata") or []), login]
        return [{"type": "grpc", **own, "target": target, "method": method, "message": body}]

    def shown_target(self) -> str:
        implied = "grpcs://" if self.tls else "grpc://"
        scheme = "" if "://" in self.target else implied
        return f"{scheme}{self.target.strip().rstrip('/')}/{self.method.strip().lstrip('/')}"

    def accepts(self, status: GrpcStatus) -> bool:
        """Whether a call that ends with this status passes."""
        return status in (self.expect_status or ["OK"])

    @property
    def gives_response(self) -> bool:
        return self.load is None
