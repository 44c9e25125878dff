"""Turns a request and its answer into an entry of the run's trace. The supervisor masks it."""

from signallab.errors import LabError
from signallab.results.traces import MAX_TRACED_BYTES, TracedMessage, TracedRequest
from signallab.text import CUT, cut
from workers.engine.answers import Answer, RawHeaders
from workers.engine.driver import Driver
from workers.engine.outcomes import is_answer, name_of
from workers.engine.user import Outgoing

_MAX_LINE = 4096


def traced(driver: Driver, request: Outgoing, answer: Answer, outcome: int) -> TracedRequest:
    """The trace entry of one exchange. `outcome` is as it was before the driver judged it."""
    step = driver.node.id
    line, headers, body = driver.traced_request(request)
    sent, status = _message(line, headers, body, len(body)), name_of(outcome)
    if not is_answer(outcome):
        return TracedRequest(step, sent, status, None)
    try:
        content = answer.content()
    except LabError:
        content = answer.body
    size = max(answer.size, len(content))
    got = _message(driver.status_line(answer, status), answer.headers(), content, size)
    return TracedRequest(step, sent, status, got)


def _message(line: str, headers: RawHeaders, body: bytes, size: int) -> TracedMessage:
    shown, room = [], MAX_TRACED_BYTES
    for name, value in headers:
        if room < len(name):
            shown.append((CUT, CUT))
            break
        shown.append((name.decode(errors="replace"), cut(value.decode(errors="replace"), room)))
        room -= len(name) + len(value)
    # A zero byte shows that a body is no text, and the rest of it would only fill the screen.
    zero_at = body.find(0, 0, MAX_TRACED_BYTES)
    end = MAX_TRACED_BYTES if zero_at < 0 else zero_at + 64
    text = body[:end].decode(errors="replace") + CUT * (len(body) > end)
    return TracedMessage(cut(line, _MAX_LINE), shown, text, size)
