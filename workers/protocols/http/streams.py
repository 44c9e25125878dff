"""Reads the events of a streamed answer from its bytes, however the network has cut them."""

from typing import Any

import msgspec

from signallab.problems import Problem, problem
from signallab.protocols.http.request import StreamKind
from signallab.text import cut

#: The most bytes of one line or event. Images arrive in events, so this is generous.
MAX_EVENT = 16 * 2**20

_CR, _LF = b"\r\n"
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def allowed_s(timeout_ms: int, stream_max_ms: int | None) -> float:
    """A request's time-out. A stream that is cut off by time may last until well after that."""
    return max(timeout_ms, stream_max_ms + 1000 if stream_max_ms else 0) / 1000


class LineReader:
    """Each line that is not blank is an event."""

    __slots__ = ("_after_cr", "_begun", "failure")

    def __init__(self) -> None:
        #: Set once the stream has failed, after which its request is to be given up.
        self.failure: Problem | None = None
        #: The line whose end has not come yet.
        self._begun = bytearray()
        self._after_cr = False

    def feed(self, data: bytes) -> list[bytes]:
        """The events that these bytes complete."""
        return [line for line in self._lines(data) if line.strip()]

    def finish(self) -> list[bytes]:
        """The body has ended. A last line counts even without its line end."""
        return [bytes(self._begun)] if self._begun.strip() else []

    def _lines(self, data: bytes) -> list[bytes]:
        """A hot path. A line ends in CR, LF or both, and those two may come in different reads."""
        if not data:
            return []
        if self._after_cr and data[0] == _LF:
            data = data[1:]
        last = data[-1:]
        self._after_cr = last == b"\r"
        lines = data.splitlines()
        rest = b"" if last in b"\r\n" else lines.pop()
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

    __slots__ = ("_data", "_is_first", "_name")

    def __init__(self) -> None:
        super().__init__()
        self._data: bytearray | None = None
        self._name = b""
        self._is_first = True

    def feed(self, data: bytes) -> list[bytes]:
        """A hot path."""
        events: list[bytes] = []
        line, _, rest = data.partition(b"\n")
        is_one_event = rest == b"\n" and line[:6] == b"data: " and _CR not in line
        if is_one_event and self._data is None and not self._begun:  # The usual case.
            self._dispatch(self._name, line[6:], events)
            self._name, self._is_first, self._after_cr = b"", False, False
            return events
        lines = self._lines(data)
        if self._is_first and lines:
            lines[0], self._is_first = lines[0].removeprefix(_BYTE_ORDER_MARK), False
        for line in lines:
            if not line:
                if self._data is not None:
                    self._dispatch(self._name, bytes(self._data), events)
                self._data, self._name = None, b""
                continue
            field, _, value = line.partition(b":")
            if field == b"data":
                if self._data is None:
                    self._data = bytearray(value.removeprefix(b" "))
                elif len(self._data) > MAX_EVENT:
                    self._refuse_size()
                else:
                    self._data += b"\n" + value.removeprefix(b" ")
            elif field == b"event":
                self._name = value.removeprefix(b" ")
            elif field == b"error" and value.strip():
                self._fail("http.stream_error", value.strip())
        return events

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


class _Function(msgspec.Struct, gc=False):
    name: str | None = None
    arguments: str | None = None


class _ToolCall(msgspec.Struct, gc=False):
    function: _Function | None = None


class _Delta(msgspec.Struct, gc=False):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    refusal: str | None = None
    tool_calls: list[_ToolCall] | None = None

    def other_tokens(self) -> bool:
        """Whether the model has produced something that is not part of the answer's text."""
        functions = (call.function for call in self.tool_calls or ())
        is_call = any(each and (each.name or each.arguments) for each in functions)
        return bool(self.reasoning_content or self.reasoning or self.refusal or is_call)


class _Choice(msgspec.Struct, gc=False):
    delta: _Delta | None = None
    text: str | None = None
    finish_reason: str | None = None


class _Chunk(msgspec.Struct, gc=False):
    """An event of the chat and completions APIs (`choices`) or of the responses API (`type`)."""

    choices: list[_Choice] | None = None
    error: Any = None
    object: str | None = None
    type: str | None = None
    delta: Any = None


_decode_chunk = msgspec.json.Decoder(_Chunk).decode


class OpenAiReader(SseReader):
    """Only a delta with content is an event, and the event is the answer's next text.

    Reasoning and tool calls are tokens too. They count as events, with no text.
    """

    __slots__ = ("_has_ended",)

    def __init__(self) -> None:
        super().__init__()
        self._has_ended = False

    def finish(self) -> list[bytes]:
        """Some servers close right after `[DONE]`, without the blank line."""
        events = self.feed(b"\n\n") if b"[DONE]" in (self._data or self._begun) else []
        if not (self._has_ended or self.failure):
            self.failure = problem("http.stream_no_end")
        return events

    def _dispatch(self, name: bytes, data: bytes, events: list[bytes]) -> None:
        """A hot path."""
        if self._has_ended or self.failure:
            return
        if name == b"error":
            self._fail("http.stream_error", data)
            return
        try:
            chunk = _decode_chunk(data)
        except (ValueError, RecursionError):
            self._has_ended = data.strip() == b"[DONE]"
            if not self._has_ended and data.strip() and name in (b"", b"message"):
                self._fail("http.stream_not_openai", data)
            return
        if chunk.error or chunk.object == "error" or chunk.type in ("error", "response.failed"):
            self._fail("http.stream_error", data)
            return
        if chunk.type in ("response.completed", "response.incomplete"):
            self._has_ended = True
        elif chunk.type and chunk.delta and isinstance(chunk.delta, str):
            is_text = chunk.type == "response.output_text.delta"
            events.append(chunk.delta.encode() if is_text else b"")
        for choice in chunk.choices or ():
            delta = choice.delta
            text = delta.content if delta else choice.text
            if text:
                events.append(text.encode())
            elif delta and delta.other_tokens():
                events.append(b"")
            if choice.finish_reason == "error":
                self._fail("http.stream_error", data)


READERS: dict[StreamKind, type[LineReader]] = {
    "lines": LineReader,
    "sse": SseReader,
    "openai": OpenAiReader,
}
