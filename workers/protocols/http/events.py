"""Takes an HTTP answer that is a stream of events."""

from typing import Any

from signallab.errors import LabError
from signallab.problems import problem
from signallab.protocols.http.commands import StreamTimes
from signallab.protocols.http.request import StreamKind
from signallab.runtime import octets
from workers.engine.answers import Answer, BodySink
from workers.engine.events import EventSink, StreamLimits
from workers.engine.observer import Observer
from workers.engine.outcomes import outcome
from workers.engine.user import User
from workers.protocols.http.answers import BodySearch, HttpAnswer
from workers.protocols.http.bodies import Decompressor
from workers.protocols.http.streams import READERS, LineReader, ModelReader

STREAM_ERROR = outcome("stream_error", is_answer=True)
_OUTCOMES = {
    "http.stream_no_end": outcome("stream_unfinished", is_answer=True),
    "http.stream_empty": outcome("stream_empty", is_answer=True),
}
#: How many APIs end a stream. Read as `sse` or `lines` it is an event, but it carries nothing.
_END_MARKS = (b"[DONE]", b"data: [DONE]", b"data:[DONE]")


class Events(EventSink):
    """Keeps what checks see: the stream, decompressed, or a model's answer as text."""

    def __init__(
        self,
        limit: int,
        limits: StreamLimits,
        observer: Observer,
        user: User,
        answer: HttpAnswer,
        kind: StreamKind,
        wanted: bytes,
    ) -> None:
        EventSink.__init__(self, limit, limits, observer, user, answer)
        self.search = BodySearch(wanted)
        #: The size of the stream itself, decompressed.
        self.plain_size = 0
        self._decompressor = Decompressor(answer.coding) if answer.coding else None
        self._reader: LineReader = READERS[kind]()
        self._keeps_events = answer.is_our_text = isinstance(self._reader, ModelReader)
        self._began_with_end = False
        answer.coding, answer.stream = b"", kind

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
            self.fail(error.problem)

    def close(self, answer: Answer) -> None:
        if not self.is_over:
            self._take(b"", self._reader.finish())
        if self.count <= self._began_with_end and not self.failure:
            self.failure = problem("http.stream_empty")
        EventSink.close(self, answer)
        if self._keeps_events:
            self.count_tokens(*self._usage())

    def drop(self, failure: Answer) -> None:
        EventSink.drop(self, failure)
        if self._keeps_events:
            self.count_tokens(*self._usage())

    def summary(self) -> StreamTimes:
        times = EventSink.summary(self)
        if self._keeps_events:
            read, written, _ = self._usage()
            times.input_tokens, times.output_tokens = read or None, written or None
            times.per_token_ms = round(self.per_token_s * 1000, 3) or None
        return times

    def failed_outcome(self) -> int:
        assert self.failure
        return _OUTCOMES.get(self.failure.code, STREAM_ERROR)

    def _usage(self) -> tuple[int, int, int]:
        """The arguments of `count_tokens`. The output count holds only for a whole stream."""
        reader: Any = self._reader
        usage = reader.usage
        if self.is_cut_off or not reader.has_ended:
            return usage.input, 0, 0
        return usage.input, usage.output, 0 if reader.has_sent_reasoning else usage.reasoning

    def _take(self, plain: bytes, events: list[bytes]) -> None:
        self.plain_size += len(plain)
        if events:
            before = self.count
            if not before:
                self._began_with_end = events[0].strip() in _END_MARKS
            self.arrived(len(events))
            if self.is_cut_off:
                del events[self.count - before :]
        seen = octets.joined(events) if self._keeps_events else plain
        BodySink.feed(self, seen)
        self.search.feed(seen)
        if self._reader.failure and not self.is_over:
            self.fail(self._reader.failure)
