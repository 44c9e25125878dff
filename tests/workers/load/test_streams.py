import asyncio
import json

import pytest

from bench.peers import nginx
from tests.workers.load.targets import flat_out, http, http_server, outcome, says, threshold

HEAD = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
END = b"0\r\n\r\n"


def chunk(text):
    return b"%x\r\n%b\r\n" % (len(text), text.encode())


def token(text):
    return chunk(f"data: {json.dumps({'choices': [{'delta': {'content': text}}]})}\n\n")


DONE = chunk("data: [DONE]\n\n")


def counted(count, **more):
    return flat_out(30_000, count=count, concurrency=2, **more)


async def chat(_, __, writer):
    writer.write(HEAD + token("") + chunk(": alive\n\n"))
    for pause_s, text in ((0.1, "Hel"), (0.02, "lo"), (0.02, "!")):
        await asyncio.sleep(pause_s)
        writer.write(token(text))
    writer.write(DONE + END)


async def endless(_, __, writer):
    writer.write(HEAD)
    while not writer.is_closing():
        writer.write(chunk("line\n"))
        await asyncio.sleep(0.005)


@pytest.fixture(params=["1.1", "2"])
def streamed(request, engine):
    """Puts a load on a server's streams, over HTTP/2 through nginx."""

    def run(answer, load, **more):
        with http_server(answer) as server:
            if request.param == "1.1":
                return outcome(engine, http(server.url, load, **more))
            unbuffered = "proxy_http_version 1.1; proxy_buffering off;"
            proxy = f"location /s {{ proxy_pass {server.url}; {unbuffered} }}"
            with nginx(listen="http2", server=proxy) as front:
                return outcome(engine, http(f"{front.url}/s", load, version="2", **more))

    return run


def test_tokens_are_counted_timed_and_judged(streamed):
    limits = [threshold("first_event_p95_ms", "lt", 90), threshold("events_per_s", "gt", 0)]
    load = counted(4, thresholds=limits, expect={"contains": "Hello!"})
    result = streamed(chat, load, stream="openai").load
    stream = result.stream
    assert (result.ok, stream.events) == (4, 12)
    assert 99 <= stream.first_event.min_ms <= stream.first_event.max_ms <= result.max_ms
    assert stream.between_events.max_ms <= result.max_ms - 99
    assert [each.held for each in result.thresholds] == [False, True]


@pytest.mark.parametrize(
    ("parts", "statuses", "events"),
    [
        ([HEAD + token("a") + token("b") + DONE + END], {"200": 3}, 6),
        ([HEAD + token("a"), END], {"stream_unfinished": 3}, 3),
        ([HEAD + token("a"), chunk('data: {"error": "busy"}\n\n')], {"stream_error": 3}, 3),
    ],
)
def test_an_error_event_or_a_missing_end_fails_the_request(streamed, parts, statuses, events):
    result = streamed(says(*parts), counted(3), stream="openai").load
    assert (result.statuses, result.stream.events) == (statuses, events)
    assert result.ok == statuses.get("200", 0)


def test_a_stream_is_cut_off_after_a_count_or_a_time(streamed):
    by_count = streamed(endless, counted(4), stream="lines", stream_max_events=3).load
    assert (by_count.statuses, by_count.stream.events) == ({"200": 4}, 12)
    by_time = streamed(endless, counted(4), stream="lines", stream_max_ms=80).load
    assert by_time.statuses == {"200": 4} and by_time.min_ms >= 78


def test_a_journeys_checks_read_the_text_and_its_step_has_the_streams_numbers(engine):
    with http_server(chat) as server:
        steps = [
            {"id": "chat", "type": "http", "request": {"url": server.url, "stream": "openai"}},
            {"type": "extract", "variable": "said", "from": "body"},
            {"type": "assert_value", "value": "{{said}}", "expected": "Hello!"},
        ]
        load = {"profile": {"shape": "users", "users": 2, "duration_ms": 30_000}, "count": 2}
        result = outcome(
            engine, {"id": "load", "type": "journey", "steps": steps, "load": load}
        ).load
    assert (result.journeys.completed, result.steps[0].stream.events) == (2, 6)
