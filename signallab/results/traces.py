"""A run's trace: each request that it made, and what came back."""

from collections.abc import Iterator

from msgspec import Struct

from signallab.results.events import Event
from signallab.text import CUT, printable
from signallab.wording import Wording

#: A trace shows this much of a body, and as much of all the headers of one message.
MAX_TRACED_BYTES = 16_384


class TracedMessage(Struct):
    """A request or an answer. `body` is its beginning as text, and `size` its whole length."""

    line: str
    headers: list[tuple[str, str]]
    body: str
    size: int


class TracedRequest(Event):
    """Each redirect and each attempt is one. `status` is as in `statuses`, such as `timeout`."""

    step: str
    request: TracedMessage
    status: str
    answer: TracedMessage | None


def traced_lines(traced: TracedRequest, words: Wording) -> list[str]:
    """The step's id, and then as in `curl -v`: the request after `>`, the answer after `<`."""
    answer = _lines(traced.answer, words) if traced.answer else [f"({traced.status})"]
    sent = [f"> {line}" for line in _lines(traced.request, words)]
    lines = [f"{traced.step}:", *sent, *(f"< {line}" for line in answer)]
    return [printable(line.expandtabs(4)).rstrip() for line in lines]


def _lines(message: TracedMessage, words: Wording) -> Iterator[str]:
    yield message.line
    yield from (f"{name}: {value}" for name, value in message.headers)
    if message.body:
        yield ""
        yield from message.body.splitlines()
    if message.body.endswith(CUT):
        yield words.text("trace.whole_size", size=message.size)
