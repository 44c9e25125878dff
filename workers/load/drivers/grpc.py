"""A grpc node under load, on the shard's HTTP/2 connections."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from msgspec import msgpack

from signallab.errors import LabError
from signallab.load.evidence import MAX_SAMPLE_BYTES
from signallab.problems import problem
from signallab.protocols.grpc.commands import GrpcCall
from signallab.protocols.grpc.nodes import STATUS_NAMES, Grpc
from signallab.text import compact_json, cut
from workers.checks import Response
from workers.load.answers import FAILED, Answer, BodySink, name_of, outcome
from workers.load.channel import Channel, Waiter
from workers.load.driver import Driver, Endpoint, Outgoing, StreamEndpoint, packed, unpacked_tls
from workers.load.events import EventSink, Streams
from workers.load.multiplexing import Http2Answer, Lane, Parts, Pool
from workers.load.setting import Setting
from workers.load.user import User
from workers.protocols.grpc import wire
from workers.protocols.grpc.client import MAX_KEPT, GrpcClient
from workers.protocols.http.connections import Connections
from workers.protocols.http.destinations import Destination
from workers.protocols.http.http2 import Field, request_fields
from workers.protocols.http.requests import ALPN
from workers.protocols.http.streams import allowed_s

if TYPE_CHECKING:
    from workers.protocols.grpc.schemas import Method

_OUTCOMES = {name: outcome(name, is_answer=True) for name in STATUS_NAMES}
_OK = _OUTCOMES["OK"]
_SAYS_OK = b"grpc-status", b"0", False


class _Server(StreamEndpoint):
    """All methods of one server share its connections."""

    def __init__(self, setting: Setting, destination: Destination, tls: bytes) -> None:
        origin = destination.origin
        super().__init__(
            setting,
            origin.address,
            secure=origin.secure,
            tls=unpacked_tls(tls),
            alpn=ALPN["2"],
            connect_to=destination.connect_to,
        )
        self.pool = Pool(self)


class _Message:
    """A call, and its head and body once the method's types are known."""

    __slots__ = ("node", "request")

    def __init__(self, node: Grpc) -> None:
        self.node = node
        self.request: Parts | None = None


class _MethodEndpoint(Endpoint):
    """One method of one server, for one step. `call` has all but the message and the metadata."""

    field = ("target",)

    def __init__(self, setting: Setting, driver: "GrpcDriver", call: bytes) -> None:
        super().__init__(setting)
        self._driver = driver
        self._call = msgpack.decode(call, type=GrpcCall)
        self._call.proto = driver.node.proto
        destination = wire.destination_of(self._call)
        self._server = setting.shared(
            _Server, destination._replace(tls=None), packed(destination.tls)
        )
        self.address = self._server.address
        self.method: Method | None = None
        #: The latest metadata, and the head that was made for it.
        self._head: tuple[Any, list[Field]] = None, []

    async def prepare(self) -> None:
        """This asks the server for the types, unless the node has `proto`."""
        await self._server.route()
        if self.method is None:
            self.method = await self.setting.shared(_type_finder).method(self._call)
        if self._driver.fixed:
            self.encode(self._driver.fixed.message)

    async def connect(self, user: User) -> Channel:
        await self.prepare()
        await self._server.pool.join(user)
        return _GrpcLane(self._server.pool, user, self)

    def encode(self, message: _Message) -> Parts:
        """A hot path."""
        node = message.node
        assert self.method
        if node.metadata != self._head[0]:
            self._call.metadata = node.metadata
            prepared = wire.prepare_call(self._call, self.method.path, b"")
            self._head = node.metadata, request_fields(prepared)
        body = wire.framed(self.method.encode_quickly(node.message))
        message.request = self.method.path.encode(), self._head[1], body
        return message.request


def _type_finder(setting: Setting) -> GrpcClient:
    connections = Connections(setting.options, load=True)
    setting.closers.append(connections.close)
    return GrpcClient(connections)


class _GrpcAnswer(Http2Answer, gc=False):
    """`body` holds the messages as they came, each with its prefix."""

    method: Any = None


class _GrpcLane(Lane):
    def __init__(self, pool: Pool, user: User, endpoint: _MethodEndpoint) -> None:
        super().__init__(pool, user)
        assert endpoint.method
        self._endpoint = endpoint
        self._method = endpoint.method

    def send(self, message: _Message, waiter: Waiter) -> Answer | None:
        try:
            request = message.request or self._endpoint.encode(message)
        except LabError as error:
            return Answer(FAILED, error=error.problem)
        self.begin(request, waiter)
        return None

    def new_answer(self, body: bytes) -> Http2Answer:
        """Until its status has come it counts as OK, which is what a stream that we cut off is."""
        answer = _GrpcAnswer(_OK, body, self.size, self._method.is_streaming)
        answer.fields, answer.method = self.fields, self._method
        return answer

    def conclude(self, answer: Http2Answer) -> None:
        """A hot path."""
        if self.trailers:
            answer.fields = self.fields + self.trailers
        if _SAYS_OK not in answer.fields:
            self._read_status(answer)
        if not wire.is_grpc(self.status, self.header(b"content-type") or b""):
            answer.body = b""
        is_one_message = int.from_bytes(answer.body[1:5]) + 5 == answer.size
        if answer.outcome == _OK and not (is_one_message or self._method.is_streaming):
            answer.outcome = FAILED
            answer.error = problem(
                "grpc.answer_invalid", detail="not one message from a unary method"
            )

    def _read_status(self, answer: Http2Answer) -> None:
        said = dict(answer.headers())
        status = wire.status_of(self.status, said)
        answer.outcome = _OUTCOMES[status]
        if status != "OK":
            method, detail = self._method.path[1:], wire.status_message(self.status, said) or None
            answer.error = problem("grpc.status", method=method, status=status, detail=detail)


class _Messages(EventSink):
    """Each message of a server's stream is an event."""

    def __init__(self, limit: int, streams: Streams, user: User, answer: Answer) -> None:
        super().__init__(limit, streams, user, answer)
        headers = dict(answer.headers())
        self.failure: LabError | None = None
        self.reader = wire.MessageReader(headers.get(b"grpc-encoding", b""))
        self.is_over = not headers.get(b"content-type", b"").startswith(b"application/grpc")

    def feed(self, data: bytes) -> None:
        if self.is_over:
            return
        self.seen += data[: max(self._limit - len(self.seen), 0)]
        try:
            count = len(self.reader.feed(data))
        except LabError as error:
            self.failure = error
            self.give_up()
            return
        if count:
            self.arrived(count)


class _LazyResponse:
    """What checks see, as in a step. The messages are decoded only if they ask."""

    def __init__(self, answer: Answer, took_s: float) -> None:
        assert isinstance(answer, _GrpcAnswer)
        self.status = wire.HTTP_STATUSES.get(name_of(answer.outcome), 500)  # type: ignore[call-overload]
        self.latency_ms = round(took_s * 1000, 3)
        self.truncated = len(answer.body) < answer.size
        self._answer = answer

    @cached_property
    def headers(self) -> list[tuple[str, str]]:
        pairs = self._answer.headers()
        return [
            (name.decode(errors="replace"), value.decode(errors="replace")) for name, value in pairs
        ]

    @cached_property
    def body(self) -> str:
        answer, method = self._answer, self._answer.method
        encoding = dict(answer.headers()).get(b"grpc-encoding", b"")
        messages = wire.MessageReader(encoding).feed(answer.body)
        if isinstance(answer.sink, _Messages):
            del messages[answer.sink.count :]
        values = [method.decode(each) for each in messages]
        return compact_json(values if method.is_streaming else next(iter(values), None))


class GrpcDriver(Driver[Grpc]):
    """Statuses are counted by their names."""

    endpoint_fields = ("target", "method", "tls", "connect_to")

    def prepare(self) -> None:
        node, expect = self.node, self.plan.load.expect
        accepted = list(filter(node.accepts, STATUS_NAMES))
        if expect and expect.status:  # These are HTTP's numbers, as `assert_status` sees them.
            accepted = [name for name in STATUS_NAMES if wire.HTTP_STATUSES[name] in expect.status]
            accepted += node.expect_status
        self.ok = frozenset(_OUTCOMES[name] for name in accepted)
        self._streams = Streams(node.id, self.recorder, node.stream_max_ms, node.stream_max_events)
        self.timeout_s = allowed_s(node.timeout_ms, node.stream_max_ms)
        # In a journey, a status check after it would otherwise let every status pass.
        self.reads_answers = self.plan.is_journey

    def endpoint_for(self, node: Grpc) -> Endpoint:
        call = GrpcCall.of(node)
        call.message, call.metadata, call.proto = "", [], None
        return self.setting.shared(_MethodEndpoint, self, packed(call))

    def outgoing(self, node: Grpc) -> Outgoing:
        endpoint, message = self.endpoint or self.endpoint_for(node), _Message(node)
        assert isinstance(endpoint, _MethodEndpoint)
        if endpoint.method:
            endpoint.encode(message)
        return Outgoing(endpoint, message)

    def sink_for(self, user: User, answer: Answer) -> BodySink:
        assert isinstance(answer, _GrpcAnswer)
        is_read = self.keeps_bodies or self.contains
        if answer.method.is_streaming:
            return _Messages(MAX_KEPT if is_read else MAX_SAMPLE_BYTES, self._streams, user, answer)
        return BodySink(wire.MAX_MESSAGE + 5 if is_read else MAX_SAMPLE_BYTES)

    def follow(self, user: User, request: Outgoing, answer: Answer, hops: int) -> Outgoing | None:
        """Every answer of a streaming method is notable, and so ends here."""
        if not (isinstance(answer, _GrpcAnswer) and answer.method.is_streaming):
            return None
        if answer.sink is None:  # It came whole, in one read.
            answer.sink = self.sink_for(user, answer)
            answer.sink.feed(answer.body)
        sink = answer.sink
        assert isinstance(sink, _Messages)
        sink.close()
        answer.body = sink.kept
        if sink.failure:
            raise sink.failure
        if answer.outcome == _OK and not sink.is_cut_off:
            sink.reader.finish()
        return None

    def accepts(self, answer: Answer) -> bool:
        if answer.outcome not in self.ok:
            return False
        if self.contains and self.contains.decode() not in self.response(answer, 0).body:
            self.recorder.warn(problem("load.body_unexpected", status=name_of(answer.outcome)))
            return False
        return True

    def response(self, answer: Answer, took_s: float) -> Response:
        return _LazyResponse(answer, took_s)

    def request_line(self, request: Outgoing) -> str:
        node = request.message.node
        return f"{node.method} {cut(node.message)}"

    def sample_body(self, answer: Answer) -> str:
        if not (isinstance(answer, _GrpcAnswer) and answer.body):
            return ""
        try:
            return cut(self.response(answer, 0).body, MAX_SAMPLE_BYTES)
        except LabError:
            return ""


DRIVER = GrpcDriver
