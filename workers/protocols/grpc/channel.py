"""A gRPC call on an HTTP/2 stream, and its answer."""

from typing import Any

from signallab.errors import LabError
from signallab.problems import problem
from signallab.protocols.grpc.nodes import STATUS_NAMES, GrpcStatus
from signallab.text import compact_json
from workers.engine.answers import Answer, RawHeaders
from workers.engine.channel import Waiter
from workers.engine.events import EventSink, StreamLimits
from workers.engine.observer import Observer
from workers.engine.outcomes import FAILED, REFUSED_STREAM, name_of, outcome
from workers.engine.user import User
from workers.protocols.grpc import wire
from workers.protocols.http.hpack_decoder import Field
from workers.protocols.http.lanes import Http2Answer, Lane
from workers.protocols.http.multiplexing import Pool
from workers.protocols.http.requests import Header, Prepared

#: Statuses are counted by their names.
OUTCOMES = {name: outcome(name, is_answer=True) for name in STATUS_NAMES}
_OK = OUTCOMES["OK"]
#: The least size that a kept message counts as, since even an empty one takes room as JSON.
_SMALLEST = 16


class Rpc:
    """One call: its message as JSON, and its HTTP/2 request once the types are known."""

    def __init__(self, text: str, headers: list[Header], stays_open: bool) -> None:
        self.text = text
        self.headers = headers
        self.stays_open = stays_open
        self.request: Prepared | None = None

    def encode(self, endpoint: Any) -> None:
        """A hot path."""
        method = endpoint.method
        if self.stays_open and not method.takes_stream:
            raise LabError("grpc.one_message", field="keep_open", name=method.name)
        body = method.encode(self.text)
        self.request = Prepared(endpoint.origin, b"POST", method.target, self.headers, body)


class GrpcAnswer(Http2Answer):
    """A call's answer.

    Checks see an HTTP answer with a JSON body, while `body` has the raw bytes.
    """

    def init_more(self) -> None:
        Http2Answer.init_more(self)
        #: It is OK until a status comes, so a stream that we cut off ourselves counts as OK.
        self.http_status, self.outcome = self.outcome, _OK
        self.method: Any = None
        self.status_message = ""
        #: Set while its types are looked up, after which the engine gets it a second time.
        self.comes_again = False
        self._json: bytes | None = None

    def end_with(self, status: GrpcStatus, message: str) -> None:
        self.outcome, self.status_message = OUTCOMES[status], message
        if status != "OK":
            name, detail = self.method.name, message or None
            self.error = problem("grpc.status", method=name, status=status, detail=detail)

    def has_messages(self) -> bool:
        """Whether its body holds messages, rather than a proxy's error page."""
        types = Http2Answer.header_values(self, b"content-type")
        return bool(types) and wire.is_grpc(self.http_status, types[0])

    def status(self) -> int:
        return wire.HTTP_STATUSES.get(name_of(self.outcome), 500)

    def headers(self) -> RawHeaders:
        return Http2Answer.headers(self) + self.raw_trailers()

    def raw_trailers(self) -> RawHeaders:
        return self.trailers or []

    def header_values(self, name: bytes) -> list[bytes]:
        return Answer.header_values(self, name)

    def reader(self) -> wire.MessageReader:
        return wire.MessageReader(b"".join(Http2Answer.header_values(self, b"grpc-encoding")))

    def value(self) -> Any:
        """Its message as JSON, a list of them for a stream, or None if none came."""
        if isinstance(self.sink, Messages):
            return [self.method.decode(each) for each in self.sink.kept]
        messages = self.reader().feed(self.body) if self.has_messages() else []
        return self.method.decode(messages[0]) if messages else None

    def content(self) -> bytes:
        if self._json is None:
            self._json = compact_json(self.value()).encode()
        return self._json

    def is_truncated(self) -> bool:
        return isinstance(self.sink, Messages) and self.sink.count > len(self.sink.kept)


class GrpcLane(Lane):
    """Sends an encoded `Rpc` of one method."""

    def __init__(self, pool: Pool, user_id: int, method: Any) -> None:
        Lane.__init__(self, pool, user_id)
        self._method = method
        self._is_streaming = method.is_streaming
        self._stream.always_sends_data = True

    def send(self, message: Any, waiter: Waiter) -> Answer | None:
        call: Rpc = message
        self._stream.stays_open = call.stays_open
        return Lane.send(self, call.request, waiter)

    def new_answer(self, status: int) -> Http2Answer:
        answer = GrpcAnswer(status)
        answer.method = self._method
        return answer

    def conclude(self, answer: Any) -> None:
        """A hot path."""
        own: GrpcAnswer = answer
        if not _says_ok(own.trailers):
            said = dict(own.headers())
            own.end_with(
                wire.status_of(own.http_status, said), wire.status_message(own.http_status, said)
            )
        if own.outcome == _OK and not self._is_streaming and not _is_one_message(own):
            own.outcome, own.error = FAILED, _why_not_one(own)

    def take_reset(self, error: str) -> None:
        """The messages that came before the reset stay in the answer."""
        answer: Any = self.answer or self.new_answer(0)
        if answer.sink is not None:
            answer.sink.close(answer)
        answer.end_with(wire.status_of_reset(error), f"RST_STREAM {error}")
        if error == "REFUSED_STREAM" and self.answer is None:
            answer.outcome = REFUSED_STREAM  # The engine sends it again, a few times.
        self.answer = None
        self.deliver_arrived(answer)


def _says_ok(trailers: list[Field] | None) -> bool:
    for field in trailers or ():
        if field[0] == b"grpc-status":
            return field[1] == b"0"
    return False


def _is_one_message(answer: GrpcAnswer) -> bool:
    body = answer.body
    if len(body) < 5 or body[1] > 1 or not answer.has_messages():
        return False
    size = body[1] << 24 | body[2] << 16 | body[3] << 8 | body[4]
    return size + 5 == answer.size and size <= wire.MAX_MESSAGE


def _why_not_one(answer: GrpcAnswer) -> Any:
    try:
        answer.reader().feed(answer.body[:5])
    except LabError as error:
        return error.problem
    return problem("grpc.answer_invalid", detail="not one message from a unary method")


class Messages(EventSink):
    """Each message of a server's stream is an event. They are kept up to `limit` bytes together."""

    def __init__(
        self, limit: int, limits: StreamLimits, observer: Observer, user: User, answer: GrpcAnswer
    ) -> None:
        super().__init__(limit, limits, observer, user, answer)
        self.kept: list[bytes] = []
        self.reader = answer.reader()
        self.is_over = not answer.has_messages()
        self._room = limit

    def feed(self, data: bytes) -> None:
        if self.is_over:
            return
        try:
            messages, before = self.reader.feed(data), self.count
        except LabError as error:
            self.fail(error.problem)
            return
        if messages:
            self.arrived(len(messages))
        for message in messages[: self.count - before]:
            if self._room <= 0:
                break
            self.kept.append(message)
            self._room -= max(len(message), _SMALLEST)
