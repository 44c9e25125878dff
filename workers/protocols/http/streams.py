"""Reads the events of a streamed answer from its bytes, however the network has cut them."""

from typing import Any

from signallab.problems import Problem, problem
from signallab.protocols.http.request import StreamKind
from signallab.runtime import octets
from signallab.text import cut
from workers.protocols.http.anthropic_events import decode_event
from workers.protocols.http.openai_chunks import decode_chunk
from workers.protocols.http.usage import TokenUsage

#: The most bytes of one line or event. Images arrive in events, so this is generous.
MAX_EVENT = 16 * 2**20

_CR, _LF, _COLON = b"\r\n:"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def allowed_s(timeout_ms: int, stream_max_ms: int | None) -> float:
    """A request's time-out. A stream that is cut off by time may last until well after that."""
    return max(timeout_ms, stream_max_ms + 1000 if stream_max_ms else 0) / 1000


class LineReader:
    """Each line that is not blank is an event."""

    def __init__(self) -> None:
        #: Set once the stream has failed, after which its request is to be given up.
        self.failure: Problem | None = None
        #: The line whose end has not come yet.
        self._begun = bytearray()
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        """The events that these bytes complete."""
        return [line for line in self._lines(data) if line and (line[0] > 32 or line.strip())]

    def finish(self) -> list[bytes]:
        """The body has ended. A last line counts even without its line end."""
        return [bytes(self._begun)] if self._begun.strip() else []

    def _lines(self, data: bytes) -> list[bytes]:
        """A hot path. A line ends in CR, LF or both, and those two may come in different reads."""
        if not data:
            return []
        if self._after_cr and data[0] == _LF:
            data = data[1:]
        last = data[-1] if data else _LF
        self._after_cr = last == _CR
        has_cr = octets.find(data, _CR, 0, len(data)) >= 0
        lines = data.splitlines() if has_cr else octets.lines(data)
        rest = b"" if last in (_CR, _LF) else lines.pop()
        if self._begun and lines:
            lines[0] = bytes(self._begun) + lines[0]
            self._begun.clear()
        if rest:
            self._begun += rest
            if len(self._begun) > MAX_EVENT:
                self._refuse_size()
        return lines

    def _refuse_size(self) -> None:
        self.failure = problem("http.event_too_large", max_mib=MAX_EVENT // 2**20)
        self._begun.clear()


class SseReader(LineReader):
    """Server-sent events, as the HTML standard reads them. A block without data is no event.

    Servers report a failure as an event named `error`, or in a field of that name.
    """

    def __init__(self) -> None:
        super().__init__()
        #: The event's first line of data, and its further ones.
        self._data: bytes | None = None
        self._more = bytearray()
        self._name = b""
        self._is_first = True

    def feed(self, data: bytes) -> list[bytes]:
        """A hot path."""
        events: list[bytes] = []
        lines = self._lines(data)
        if self._is_first and lines:
            lines[0], self._is_first = lines[0].removeprefix(_BYTE_ORDER_MARK), False
        for line in lines:
            if line:
                self._read_field(line)
                continue
            if self._data is not None:
                whole = octets.joined([self._data, bytes(self._more)]) if self._more else self._data
                self._dispatch(self._name, whole, events)
                if self._more:
                    self._more.clear()
            self._data, self._name = None, b""
        return events

    def _read_field(self, line: bytes) -> None:
        colon = octets.find(line, _COLON, 0, len(line))
        colon = len(line) if colon < 0 else colon
        value = octets.part(line, colon + 1 + octets.stands_at(line, colon, b": "), len(line))
        if colon == 4 and octets.stands_at(line, 0, b"data"):
            if self._data is None:
                self._data = value
            elif len(self._data) + len(self._more) > MAX_EVENT:
                self._refuse_size()
            else:
                self._more += b"\n" + value
        elif colon == 5 and octets.stands_at(line, 0, b"event"):
            self._name = value
        elif colon == 5 and octets.stands_at(line, 0, b"error") and value.strip():
            self._fail("http.stream_error", value.strip())

    def finish(self) -> list[bytes]:
        """An event that lacks its blank line is dropped, as the standard says."""
        return []

    def _dispatch(self, name: bytes, data: bytes, events: list[bytes]) -> None:
        if name == b"error":
            self._fail("http.stream_error", data)
        else:
            events.append(data)

    def _fail(self, code: str, data: bytes) -> None:
        self.failure = self.failure or problem(
            code, detail=cut(data[:1000].decode(errors="replace"))
        )


class ModelReader(SseReader):
    """Only a delta with content is an event, and the event is the answer's next text.

    Reasoning, tool calls and audio are tokens too. They count as events, with no text.
    """

    def __init__(self) -> None:
        super().__init__()
        self.usage = TokenUsage()
        #: Whether the API's last event has come.
        self.has_ended = False
        #: Some servers count a model's reasoning in `usage`, but do not send it.
        self.has_sent_reasoning = False

    def _dispatch(self, name: bytes, data: bytes, events: list[bytes]) -> None:
        """A hot path."""
        if self.has_ended or self.failure:
            return
        if name == b"error":
            self._fail("http.stream_error", data)
        else:
            self._read_event(name, data, events)

    def _read_event(self, name: bytes, data: bytes, events: list[bytes]) -> None:
        raise NotImplementedError


class OpenAiReader(ModelReader):
    """The chat, completions and responses APIs."""

    def finish(self) -> list[bytes]:
        """Some servers close right after `[DONE]`, without the blank line."""
        events = self.feed(b"\n\n") if b"[DONE]" in (self._data or self._begun) else []
        if not (self.has_ended or self.failure):
            self.failure = problem("http.stream_no_end")
        return events

    def _read_event(self, name: bytes, data: bytes, events: list[bytes]) -> None:
        """A hot path."""
        try:
            chunk = decode_chunk(data)
        except (ValueError, RecursionError):
            self.has_ended = data.strip() == b"[DONE]"
            if not self.has_ended and data.strip() and name in (b"", b"message"):
                self._fail("http.stream_not_openai", data)
            return
        kind = chunk.type
        if chunk.error or chunk.object == "error" or kind in ("error", "response.failed"):
            self._fail("http.stream_error", data)
            return
        if chunk.usage is not None:
            self.usage.take(chunk.usage)
        if kind in ("response.completed", "response.incomplete"):
            self.has_ended = True
            if isinstance(chunk.response, dict):
                self.usage.take(chunk.response.get("usage"))
        elif kind and chunk.delta and isinstance(chunk.delta, str):
            self.has_sent_reasoning |= kind.startswith("response.reasoning")
            is_text = kind == "response.output_text.delta"
            events.append(chunk.delta.encode() if is_text else b"")
        for choice in chunk.choices or ():
            delta = choice.delta
            text = delta.content if delta else choice.text
            if type(text) is str and text:
                events.append(text.encode())
            elif delta:
                self._read_unusual(delta, events)
            if choice.finish_reason == "error":
                self._fail("http.stream_error", data)

    def _read_unusual(self, delta: Any, events: list[bytes]) -> None:
        """A delta whose content is not plain text."""
        text, has_reasoning = delta.listed_text(), delta.has_reasoning()
        self.has_sent_reasoning |= has_reasoning
        if text or has_reasoning or delta.has_other_tokens():
            events.append(text.encode())


class AnthropicReader(ModelReader):
    """The Messages API. It may gain new types of event, so unknown ones are skipped."""

    def finish(self) -> list[bytes]:
        if not (self.has_ended or self.failure):
            self.failure = problem("http.stream_no_end", variant="anthropic")
        return []

    def _read_event(self, name: bytes, data: bytes, events: list[bytes]) -> None:
        """A hot path."""
        try:
            event = decode_event(data)
        except (ValueError, RecursionError):
            if data.strip() and (not name or name.startswith((b"message", b"content_block"))):
                self._fail("http.stream_not_anthropic", data)
            return
        kind, content = event.type, event.delta or event.content_block
        if kind == "error":
            self._fail("http.stream_error", data)
        elif kind == "message_stop":
            self.has_ended = True
        elif kind == "message_delta":
            self.usage.take(event.usage)
        elif kind == "message_start" and event.message:
            self.usage.take(event.message.usage, is_opening=True)
        elif content and content.text:
            events.append(content.text.encode())
        elif content and (content.thinking or content.name or content.partial_json):
            self.has_sent_reasoning |= bool(content.thinking)
            events.append(b"")


READERS: dict[StreamKind, type[LineReader]] = {
    "lines": LineReader,
    "sse": SseReader,
    "openai": OpenAiReader,
    "anthropic": AnthropicReader,
}
