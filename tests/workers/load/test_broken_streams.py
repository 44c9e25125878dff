"""A stream that carried nothing, or an error, fails in the same way once and under load."""

import pytest

from tests.workers.load.targets import http, http_server, outcome, says, threshold
from tests.workers.load.test_streams import DONE, END, HEAD, chunk, counted, token
from tests.workers.protocols.calls import request

JSON = b'HTTP/1.1 200 OK\r\nContent-Length: 11\r\n\r\n{"ok":true}'
ERROR_FIELD = chunk('error: {"message": "out of memory"}\n\n')
BROKEN = {
    "no event": ("sse", [HEAD, chunk(": alive\n\n"), END], "stream_empty"),
    "no line": ("lines", [HEAD, END], "stream_empty"),
    "only the end": ("sse", [HEAD, DONE, END], "stream_empty"),
    "only the end, in lines": ("lines", [HEAD, DONE, END], "stream_empty"),
    "no token": ("openai", [HEAD, token(""), DONE, END], "stream_empty"),
    "plain JSON": ("sse", [JSON], "stream_empty"),
    "silent": ("sse", [HEAD], "stream_empty"),
    "error field": ("sse", [HEAD, token("a"), ERROR_FIELD, END], "stream_error"),
    "error field, tokens": ("openai", [HEAD, token("a"), ERROR_FIELD, DONE, END], "stream_error"),
    "error event": ("sse", [HEAD, chunk("event: error\ndata: no\n\n"), END], "stream_error"),
}


@pytest.mark.parametrize("case", BROKEN)
def test_it_fails_a_send_a_step_and_a_load(engine, case):
    kind, parts, status = BROKEN[case]
    asked = {"stream": kind, "stream_max_ms": 300 if case == "silent" else 20_000}
    with http_server(says(*parts)) as server:
        sent = engine.call(request(server.url, **asked))
        step = outcome(engine, http(server.url, None, **asked))
        load = outcome(engine, http(server.url, counted(2), **asked)).load
    assert (sent.ok, sent.problem.code, step.error.code) == (False, *[f"http.{status}"] * 2)
    assert (load.failed, load.statuses) == (2, {status: 2})


def test_the_end_mark_after_an_event_is_no_failure(engine):
    with http_server(says(HEAD, token("a"), DONE, END)) as server:
        assert engine.call(request(server.url, stream="sse")).stream.events == 2


def test_the_wait_up_to_a_cut_is_a_gap(engine):
    asked = {"stream": "sse", "stream_max_ms": 600}
    load = counted(2, thresholds=[threshold("between_events_max_ms", "lt", 200)])
    with http_server(says(HEAD + token("a") + token("b"))) as server:
        once = engine.call(request(server.url, **asked)).stream
        step = outcome(engine, http(server.url, load, **asked))
    assert (once.events, once.cut_off) == (2, True)
    assert once.first_event_ms + once.between_events["max_ms"] == pytest.approx(600, abs=1)
    assert (step.load.failed, step.error.code) == (0, "load.threshold")


@pytest.mark.parametrize(
    ("parts", "limit"),
    [([HEAD], "stream_max_ms"), ([HEAD], "timeout_ms"), ([], "timeout_ms")],
    ids=["cut", "timed out", "no head"],
)
def test_a_missing_first_event_counts_with_the_time_waited(engine, parts, limit):
    with http_server(says(*parts)) as server:
        load = outcome(engine, http(server.url, counted(2), stream="sse", **{limit: 300})).load
    assert (load.failed, load.stream.events) == (2, 0)
    assert load.stream.first_event.min_ms >= 295
