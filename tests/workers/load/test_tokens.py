"""A model's tokens under load, beside what the server itself counted and timed."""

import asyncio
import json
import statistics
from time import perf_counter

import pytest

from signallab.commands.runs import ExperimentRun
from signallab.library.bundle import template
from tests.workers.load.targets import http, http_server, outcome, says, warnings
from tests.workers.load.test_streams import DONE, END, HEAD, chunk, counted, token

EVENTS, TOKENS = 11, 22


def event(**fields):
    return chunk(f"data: {json.dumps(fields)}\n\n")


def openai_end(**more):
    return event(choices=[], usage={"prompt_tokens": 7, "completion_tokens": TOKENS} | more) + DONE


#: How each API opens a stream, gives two tokens, and ends.
APIS = {
    "openai": (token(""), token("a b"), openai_end()),
    "anthropic": (
        event(type="message_start", message={"usage": {"input_tokens": 7, "output_tokens": 1}}),
        event(type="content_block_delta", delta={"type": "text_delta", "text": "a b"}),
        event(type="message_delta", usage={"output_tokens": TOKENS}) + event(type="message_stop"),
    ),
}


def model(opening, piece, ending, spans_ms):
    """Notes how long each stream took from its first token to its last."""

    async def answer(_, __, writer):
        writer.write(HEAD + opening)
        moments = []
        for _ in range(EVENTS):
            await asyncio.sleep(0.04)
            moments.append(perf_counter())
            writer.write(piece)
        spans_ms.append(1000 * (moments[-1] - moments[0]))
        await asyncio.sleep(0.05)
        writer.write(ending + END)

    return answer


@pytest.mark.parametrize("api", APIS)
def test_token_counts_are_exact_and_per_token_is_within_two_per_cent(engine, api):
    spans_ms, limits = [], ["per_token_p50_ms<15", "output_tokens>=132", "tokens_per_s_p5>10"]
    load = counted(6, thresholds=limits, goal={"per_token_ms": 15}) | {"concurrency": 3}
    with http_server(model(*APIS[api], spans_ms)) as server:
        step = outcome(engine, http(server.url, load, stream=api))
    result, tokens = step.load, step.load.stream.tokens
    assert (tokens.counted, tokens.input, tokens.output) == ("usage", 6 * 7, 6 * TOKENS)
    true_ms = statistics.fmean(spans_ms) / (TOKENS - 1)
    assert tokens.per_token.mean_ms == pytest.approx(true_ms, rel=0.02)
    assert tokens.output_per_s == pytest.approx(result.rps * TOKENS, rel=0.001)
    assert TOKENS * 1000 / result.max_ms < tokens.request_per_s.p50 < TOKENS / 0.44
    assert ([each.held for each in result.thresholds], result.goodput.met) == (
        [False, True, True],
        0,
    )
    assert "load.tokens_are_events" not in warnings(step)


def test_without_usage_it_says_that_it_counted_events(engine):
    load = counted(3, goal={"first_event_ms": 5000, "per_token_ms": 5000})
    with http_server(says(HEAD + token("a b"), token("c d") + DONE + END)) as server:
        step = outcome(engine, http(server.url, load, stream="openai"))
    tokens = step.load.stream.tokens
    assert (tokens.counted, tokens.input, tokens.output) == ("events", None, 6)
    assert (step.load.goodput.share, warnings(step)["load.tokens_are_events"]) == (
        100,
        {"streams": 3},
    )


def test_reasoning_that_was_not_sent_does_not_flatter_per_token(engine):
    spans_ms, ending = (
        [],
        openai_end(completion_tokens_details={"reasoning_tokens": TOKENS - EVENTS}),
    )
    with http_server(model(b"", token("a"), ending, spans_ms)) as server:
        tokens = outcome(engine, http(server.url, counted(2), stream="openai")).load.stream.tokens
    true_ms = statistics.fmean(spans_ms) / (EVENTS - 1)
    assert (tokens.output, tokens.per_token.mean_ms) == (
        2 * TOKENS,
        pytest.approx(true_ms, rel=0.05),
    )


def test_a_stream_that_stalls_until_it_is_cut_off_does_not_look_quick(engine):
    load = counted(2, goal={"per_token_ms": 50})
    with http_server(says(HEAD + token("a") + token("b"))) as server:
        result = outcome(engine, http(server.url, load, stream="openai", stream_max_ms=400)).load
    assert (result.ok, result.goodput.met) == (2, 0)
    assert 50 < result.stream.tokens.per_token.min_ms <= 200


def test_llm_load_holds_conversations_that_share_only_their_prefix(engine):
    params = {"users": "1,2", "seconds": "0.3", "turns": "2", "prefix_words": "20", "model": 'a"b'}
    params |= {"min_words": "3", "max_words": "5", "ignore_eos": "true"}
    with http_server(says(HEAD + token('"Hi"') + openai_end() + END, after=0.02)) as server:
        run = engine.call(ExperimentRun(template("llm-load"), params | {"url": server.url}))
    bodies = [json.loads(each.partition(b"\r\n\r\n")[2]) for each in server.requests]
    levels = run.loads["llm"].sweep.levels
    assert sum(each.stream.tokens.output for each in levels) == TOKENS * len(bodies)
    assert {"output_tokens_per_s", "per_token_p95_ms", "goodput_rps"} < levels[1].headline.keys()
    first, second = bodies[:2]
    assert (first["model"], first["ignore_eos"]) == ('a"b', True)
    assert second["messages"][:2] == [*first["messages"], {"role": "assistant", "content": '"Hi"'}]
    assert 3 <= len(second["messages"][2]["content"].split()) <= 5
    openings = [
        body["messages"][0]["content"].split() for body in bodies if not body["messages"][1:]
    ]
    assert len({tuple(words[:20]) for words in openings}) == 1
    assert len({words[20] for words in openings}) == len(openings)


def test_a_server_that_closes_after_each_stream_as_llama_cpp_does_fails_no_post(engine):
    async def answer(_, __, writer):
        writer.write(HEAD + token("a") + openai_end() + END)
        await asyncio.sleep(0.02)
        writer.close()

    with http_server(answer) as server:
        result = outcome(engine, http(server.url, counted(8), method="POST", stream="openai")).load
    assert (result.statuses, len(server.requests)) == ({"200": 8}, 8)
