"""An http node under load whose answers are streams of events."""

from functools import cached_property

from signallab.errors import LabError
from signallab.load.evidence import MAX_SAMPLE_BYTES
from signallab.problems import Problem, problem
from signallab.protocols.http.request import StreamKind
from workers.checks import Response
from workers.load.answers import Answer, BodySink, outcome
from workers.load.driver import Outgoing
from workers.load.drivers.http.driver import HttpDriver
from workers.load.drivers.http.reading import LazyResponse
from workers.load.events import EventSink, Streams
from workers.load.user import User
from workers.protocols.http.bodies import MAX_BODY, Decompressor, header_values
from workers.protocols.http.streams import READERS, allowed_s

#: An answer with another status refuses the request, and is read as any other.
_STREAMS = range(200, 300)
STREAM_ERROR = outcome("stream_error", is_answer=True)
STREAM_UNFINISHED = outcome("stream_unfinished", is_answer=True)


class _Events(EventSink):
    """Keeps what checks see: the stream, decompressed, or with `openai` the answer's text."""

    def __init__(
        self,
        limit: int,
        streams: Streams,
        user: User,
        answer: Answer,
        kind: StreamKind,
        wanted: bytes,
    ) -> None:
        super().__init__(limit, streams, user, answer)
        coding = b",".join(header_values(answer.headers(), b"content-encoding"))
        self.failure: Problem | None = None
        #: What `expect.contains` asks for, until it has been seen.
        self.wanted = wanted
        self._tail = b""
        self._room = limit
        self._decompressor = Decompressor(coding) if coding else None
        self._reader = READERS[kind]()
        self._keeps_events = kind == "openai"

    def feed(self, data: bytes) -> None:
        """A hot path."""
        if self.is_over:
            return
        if self._decompressor is None:
            self._take(data, self._reader.feed(data))
            return
        try:
            for plain in self._decompressor.feed(data):
                self._take(plain, self._reader.feed(plain))
                if self.is_over:
                    return
        except LabError as error:
            self._fail(error.problem)

    def finish(self) -> None:
        if not self.is_over:
            self._take(b"", self._reader.finish())
        self.close()

    def _take(self, plain: bytes, events: list[bytes]) -> None:
        if events:
            before = self.count
            self.arrived(len(events))
            if self.is_cut_off:
                del events[self.count - before :]
        if self._room > 0 or self.wanted:
            self._keep(b"".join(events) if self._keeps_events else plain)
        if self._reader.failure and not self.is_over:
            self._fail(self._reader.failure)

    def _keep(self, seen: bytes) -> None:
        if self._room > 0:
            self.seen += seen[: self._room]
            self._room -= len(seen)
        if self.wanted:
            seen = self._tail + seen
            self._tail = seen[-len(self.wanted) :]
            if self.wanted in seen:
                self.wanted = b""

    def _fail(self, failure: Problem) -> None:
        self.failure = failure
        self.give_up()


class _StreamResponse(LazyResponse):
    """The answer's body has been decompressed already."""

    @cached_property
    def _plain(self) -> bytes:
        return self._answer.body

    @property
    def truncated(self) -> bool:
        return len(self._answer.body) > self._limit


class StreamingDriver(HttpDriver):
    """A request's latency lasts until its stream ends or is cut off."""

    def prepare(self) -> None:
        super().prepare()
        request = self.node.request
        limits = request.stream_max_ms, request.stream_max_events
        self._streams = Streams(self.node.id, self.recorder, *limits)
        self.timeout_s = allowed_s(request.timeout_ms, request.stream_max_ms)
        self.followed |= frozenset(_STREAMS)

    def sink_for(self, user: User, answer: Answer) -> BodySink:
        return self._events(user, answer) if answer.outcome in _STREAMS else self.body_sink(answer)

    def follow(self, user: User, request: Outgoing, answer: Answer, hops: int) -> Outgoing | None:
        following = super().follow(user, request, answer, hops)
        if answer.outcome not in _STREAMS:
            return following
        sink = answer.sink
        if not isinstance(sink, _Events):  # It came whole, in one read.
            answer.sink = sink = self._events(user, answer)
            sink.feed(answer.body)
        sink.finish()
        answer.body = sink.kept
        if sink.failure:
            is_unfinished = sink.failure.code == "http.stream_no_end"
            answer.outcome = STREAM_UNFINISHED if is_unfinished else STREAM_ERROR
            answer.error = sink.failure
            self.recorder.warn(sink.failure)
        return None

    def accepts(self, answer: Answer) -> bool:
        if not isinstance(answer.sink, _Events):
            return super().accepts(answer)
        if answer.sink.wanted:
            self.recorder.warn(problem("load.body_unexpected", status=answer.outcome))
        return not answer.sink.wanted

    def response(self, answer: Answer, took_s: float) -> Response:
        if not isinstance(answer.sink, _Events):
            return super().response(answer, took_s)
        if answer.sink.failure:
            raise LabError(answer.sink.failure)
        return _StreamResponse(answer, took_s)

    def _events(self, user: User, answer: Answer) -> _Events:
        kind = self.node.request.stream
        assert kind
        limit = (MAX_BODY if self.keeps_bodies else MAX_SAMPLE_BYTES) + 1
        return _Events(limit, self._streams, user, answer, kind, self.contains)
