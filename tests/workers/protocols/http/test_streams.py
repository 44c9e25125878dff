import json
from itertools import pairwise

import httpx
import pytest
from httpx_sse import EventSource
from hypothesis import given
from hypothesis import strategies as st

from workers.protocols.http import streams
from workers.protocols.http.streams import LineReader, OpenAiReader, SseReader

CUTS = st.lists(st.integers(0, 80), max_size=8)
ENDS = st.sampled_from(["\n", "\r\n", "\r"])


def read(reader, data, cuts=()):
    places = [0, *sorted(cuts), len(data) + 81]
    pieces = [data[start:end] for start, end in pairwise(places)]
    return [event for piece in pieces for event in reader.feed(piece)] + reader.finish()


LINES = st.tuples(
    st.sampled_from(
        ["data:", "data: ", "data:  ", ":", "event: ", "id:", "retry: 1", "Data:", "", ""]
    ),
    st.text("aé: ", max_size=3),
    ENDS,
)


@given(st.lists(LINES, max_size=12), CUTS)
def test_sse_is_read_as_httpx_sse_reads_it(lines, cuts):
    data = "".join(map("".join, lines)).encode()
    response = httpx.Response(200, headers={"content-type": "text/event-stream"}, content=data)
    # httpx-sse also reports blocks without data, which the standard says are no events.
    theirs = [event.data for event in EventSource(response).iter_sse() if event.data]
    assert [each.decode() for each in read(SseReader(), data, cuts) if each] == theirs


@given(st.lists(st.tuples(st.text("aé {}", max_size=4), ENDS | st.just("")), max_size=12), CUTS)
def test_lines_are_read_as_httpx_reads_them(lines, cuts):
    data = "".join(map("".join, lines)).encode()
    theirs = [line for line in httpx.Response(200, content=data).iter_lines() if line.strip()]
    assert [each.decode() for each in read(LineReader(), data, cuts)] == theirs


def test_a_line_end_split_between_two_reads_makes_one_event():
    assert read(SseReader(), b"data: a\r\ndata: b\r\n\r\n", [8]) == [b"a\nb"]


def test_comments_and_keep_alives_are_no_events_and_a_byte_order_mark_is_skipped():
    data = b"\xef\xbb\xbfdata: a\n\n: ping\n\n\n\nevent: ping\n\ndata\n\n"
    assert read(SseReader(), data, [2]) == [b"a", b""]


@pytest.mark.parametrize("piece", [b"x" * 60, b"data: " + b"x" * 60 + b"\n"])
def test_an_event_without_end_is_refused(monkeypatch, piece):
    monkeypatch.setattr(streams, "MAX_EVENT", 100)
    reader = SseReader()
    read(reader, piece * 4)
    assert reader.failure.code == "http.event_too_large"


def sse(*events):
    texts = (each if isinstance(each, str) else json.dumps(each) for each in events)
    return "".join(f"data: {text}\n\n" for text in texts).encode()


def delta(**fields):
    return {"choices": [{"delta": fields, "finish_reason": None}]}


@given(CUTS)
def test_only_deltas_with_content_are_tokens(cuts):
    opening, usage = delta(role="assistant", content=""), {"choices": [], "usage": {}}
    call = delta(tool_calls=[{"function": {"arguments": "{"}}])
    data = sse(opening, delta(reasoning_content="hm"), delta(content="Hé"), call, usage, "[DONE]")
    reader = OpenAiReader()
    assert (read(reader, data, cuts), reader.failure) == ([b"", "Hé".encode(), b""], None)


@pytest.mark.parametrize(
    "data",
    [
        sse({"choices": [{"text": "a"}]}) + b"data: [DONE]",
        sse({"type": "response.output_text.delta", "delta": "a"}, {"type": "response.completed"}),
    ],
)
def test_the_completions_and_responses_apis_are_read_too(data):
    reader = OpenAiReader()
    assert (read(reader, data), reader.failure) == ([b"a"], None)


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        (b"", "http.stream_no_end"),
        (sse({"error": {"message": "overloaded"}}, "[DONE]"), "http.stream_error"),
        (sse({"object": "error", "message": "overloaded"}, "[DONE]"), "http.stream_error"),
        (b"event: error\ndata: overloaded\n\n", "http.stream_error"),
        (sse("hello"), "http.stream_not_openai"),
    ],
)
def test_an_error_event_or_a_missing_end_is_a_failure(ending, code):
    reader = OpenAiReader()
    assert read(reader, sse(delta(content="a")) + ending) == [b"a"]
    assert reader.failure.code == code
