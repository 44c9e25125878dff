"""Events shaped as the SDKs of OpenAI, Anthropic and Mistral declare them."""

import json

import pytest
from hypothesis import given

from tests.workers.protocols.http.test_streams import CUTS, delta, read, sse
from workers.protocols.http.streams import AnthropicReader, OpenAiReader


def named(*events):
    return "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in events).encode()


def block(**fields):
    return {"type": "content_block_delta", "index": 0, "delta": fields}


def opening(**content):
    return {"type": "content_block_start", "index": 0, "content_block": content}


CACHED = {"input_tokens": 3, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 100}
START = {
    "type": "message_start",
    "message": {"content": [], "usage": CACHED | {"output_tokens": 1}},
}
HELLO = block(type="text_delta", text="Hé")
STOP = {"type": "message_stop"}


@given(CUTS)
def test_anthropic_events_with_content_are_tokens_and_its_input_includes_the_cache(cuts):
    usage = {"input_tokens": None, "output_tokens": 15}
    data = named(
        *(START, {"type": "ping"}, {"type": "of_the_future", "delta": 7}),
        *(
            block(type="thinking_delta", thinking="hm"),
            block(type="signature_delta", signature="x"),
        ),
        *(opening(type="text", text=""), HELLO, {"type": "content_block_stop", "index": 0}),
        *(opening(type="tool_use", name="find", input={}), block(partial_json="")),
        block(type="input_json_delta", partial_json="{"),
        *({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}, STOP),
    )
    reader = AnthropicReader()
    assert (read(reader, data, cuts), reader.failure) == ([b"", "Hé".encode(), b"", b""], None)
    assert (reader.usage.input, reader.usage.output) == (123, 15)


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        (STOP, None),
        ({"type": "ping"}, "http.stream_no_end"),
        ({"type": "error", "error": {"type": "overloaded_error"}}, "http.stream_error"),
    ],
)
def test_how_an_anthropic_stream_ends(ending, code):
    reader = AnthropicReader()
    read(reader, named(START, HELLO, ending))
    assert (reader.failure and reader.failure.code, reader.usage.output) == (code, 0)


def test_an_openai_stream_is_not_an_anthropic_one():
    reader = AnthropicReader()
    read(reader, sse(delta(content="a"), "[DONE]"))
    assert reader.failure.code == "http.stream_not_anthropic"


@pytest.mark.parametrize(
    ("fields", "events"),
    [
        ({"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}, [b"ab"]),
        ({"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}]}, [b""]),
        ({"content": [{"type": "text", "text": ""}]}, []),
        ({"content": []}, []),
        ({"function_call": {"arguments": "{"}}, [b""]),
        ({"tool_calls": [{"index": 0, "type": "custom", "custom": {"input": "ls"}}]}, [b""]),
        ({"tool_calls": [{"index": 0, "id": "call"}]}, []),
        ({"audio": {"transcript": "Hi"}}, [b""]),
        ({"audio": {"data": "AAAA"}}, [b""]),
        ({"audio": {"id": "a", "expires_at": 1}}, []),
    ],
)
def test_which_openai_deltas_are_tokens(fields, events):
    reader = OpenAiReader()
    assert (read(reader, sse(delta(**fields), "[DONE]")), reader.failure) == (events, None)


def chat_usage(usage):
    return {"choices": [], "usage": usage}


DETAILS = {"input_tokens": 7, "output_tokens": 9, "output_tokens_details": {"reasoning_tokens": 4}}


@pytest.mark.parametrize(
    ("events", "counts"),
    [
        ([chat_usage({"prompt_tokens": 7, "completion_tokens": n}) for n in (1, 9)], (7, 9, 0)),
        ([{"type": "response.completed", "response": {"usage": DETAILS}}], (7, 9, 4)),
        (
            [chat_usage({"prompt_tokens": "many", "completion_tokens": -1}), chat_usage(5)],
            (0, 0, 0),
        ),
    ],
)
def test_the_latest_usage_counts_and_a_strange_one_breaks_nothing(events, counts):
    reader = OpenAiReader()
    read(reader, sse(*events, "[DONE]"))
    usage = reader.usage
    assert ((usage.input, usage.output, usage.reasoning), reader.failure) == (counts, None)
