"""What only shows on the wire: streams, clients that leave, callbacks and the proxy."""

import json
import socket
from email.utils import parsedate_to_datetime
from time import time

import httpx
import pytest

from signallab.errors import LabError
from signallab.library.libraries import emulator_library
from signallab.preparing.emulating import emulator_start, emulator_url
from tests.engines import PATIENCE_S, eventually, fixed_port
from tests.workers.emulators.emulated import Emulated, read_to_end, route
from tests.workers.protocols.http.emulator.asking import GET, LAST_GET, api, ask, curl, exchange


def settled(emulator, seq=1):
    """The exchange, once its answer and its `then` have ended."""

    def found():
        page = emulator.read(after=seq - 1).exchanges
        return page and not any(each.pending for each in (page[0], *page[0].then)) and page[0]

    return eventually(found)


def test_http_as_rfc_9110_has_it(engine):
    head = route("HEAD /file", headers={"Content-Length": "1234"})
    emulator = Emulated(engine, "http", routes=[head, route("ANY /", body="{{request.headers}}")])
    assert ask(emulator, "/file", "HEAD").headers["Content-Length"] == "1234"
    for path in ("/", "/missing"):
        date = parsedate_to_datetime(ask(emulator, path).headers["Date"])
        assert abs(date.timestamp() - time()) < 30

    chunked = b"PUT / HTTP/1.1\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n"
    assert b"x-sum" not in exchange(emulator, chunked + b"1\r\na\r\n0\r\nX-Sum: 1\r\n\r\n")
    with emulator.connect() as old:
        old.sendall(b"PUT / HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n")
        ask(emulator)  # By this answer, the head above has been read.
        old.sendall(b"a")
        assert read_to_end(old).startswith(b"HTTP/1.1 200")


@pytest.mark.parametrize("options", [[], ["--http1.0"], ["--compressed"]])
def test_curl_reads_a_stream(engine, options):
    headers = {"Content-Encoding": "gzip"} if options == ["--compressed"] else {}
    chunks = [{"text": "a{{counter}}"}, {"after_ms": 40, "hex": "80 fe"}, {"text": ""}]
    emulator = api(engine, {"chunks": chunks, "headers": headers, "delay_ms": 10})
    assert curl(*options, emulator.url, emulator.url) == b"a1\x80\xfea2\x80\xfe"
    seen = settled(emulator)
    assert (seen.status, seen.left) == (200, False) and seen.ms >= 50


def test_a_piece_arrives_before_the_stream_ends_and_leaving_is_noted(engine):
    emulator = api(engine, {"events": [{"data": "first"}, {"after_ms": 60_000, "data": "late"}]})
    with httpx.stream("GET", emulator.url, trust_env=False, timeout=PATIENCE_S) as response:
        lines = response.iter_lines()
        assert next(lines) == "data: first"
        assert emulator.read().exchanges[0].pending
    assert settled(emulator).left


def test_a_stream_can_die_part_way(engine):
    emulator = api(engine, {"chunks": [{"text": "half"}], "fault": "reset"})
    with pytest.raises(httpx.TransportError):
        httpx.get(emulator.url, trust_env=False, timeout=PATIENCE_S)
    assert (settled(emulator).reply, emulator.read().counts.left) == ("200 half", 0)


@pytest.mark.parametrize("request_bytes", [GET, LAST_GET])
def test_a_client_that_leaves_during_a_delay_was_not_answered(engine, request_bytes):
    witness = route("POST /witness")
    slow = route("GET /", body="late", delay_ms=700)
    emulator = Emulated(engine, "http", routes=[slow, witness])
    with emulator.connect() as leaving:
        leaving.sendall(request_bytes)
    with emulator.connect() as listening:
        emulator.after(1)
        listening.sendall(request_bytes)
        listening.shutdown(socket.SHUT_WR)
        assert read_to_end(listening).endswith(b"late")
    seen = emulator.read()
    left, answered = seen.exchanges
    assert (left.left, left.reply, left.status, seen.counts.left) == (True, None, None, 1)
    assert (answered.left, answered.reply) == (False, "200 late")
    assert left.ms < 700 <= answered.ms


def test_each_callback_has_its_outcome(engine, closed_port):
    receiver = Emulated(engine, "http", routes=[route("POST /ok", status=202)])
    urls = [f"{receiver.url}/ok", f"{receiver.url}/no", f"http://127.0.0.1:{closed_port}/"]
    then = [{"http": {"url": url, "body": {"id": "{{id}}"}}} for url in [*urls, "{{request.path}}"]]
    emulator = api(engine, {"let": {"id": "{{uuid}}"}, "body": "{{id}}", "then": then})

    made = ask(emulator).text

    outcomes = [(each.status, each.error and each.error.code) for each in settled(emulator).then]
    assert outcomes == [
        (202, None),
        (404, "emulator.callback_refused"),
        (None, "transport.refused"),
        (None, "node.url_invalid"),
    ]
    counts, got = emulator.read().counts, receiver.read().exchanges[0].data
    assert (counts.then_done, counts.then_failed) == (1, 3)
    assert (got["json"], got["headers"]["content-type"]) == ({"id": made}, "application/json")


def test_the_proxy_passes_on_what_no_route_takes(engine):
    real = Emulated(
        engine,
        "http",
        routes=[
            route("PUT /v1/echo", status=201, body="{{request.query.q}} {{request.body}}"),
            route("GET /v1/live", events=[{"data": "1"}, {"after_ms": 60_000, "data": "2"}]),
            route(
                "GET /v1/old",
                status=302,
                headers={"Location": "http://{{request.headers.host}}/v1/new"},
            ),
            route("GET /v1/broken", fault="reset"),
        ],
    )
    front = Emulated(
        engine, "http", proxy=f"{real.url}/v1/", routes=[route("GET /own", body="own")]
    )
    with httpx.Client(base_url=front.url, trust_env=False, timeout=PATIENCE_S) as client:
        echoed = client.put("/echo?q=a%20b", content=b"\x80\xfe")
        assert (echoed.status_code, echoed.content) == (201, b"a b \x80\xfe")
        assert client.get("/own").text == "own"
        assert client.get("/old").headers["location"] == "/new"
        assert client.head("/missing").headers["content-length"] == "20"
        assert client.get("/broken").status_code == 502
        with client.stream("GET", "/live") as live:
            lines = live.iter_lines()
            assert next(lines) == "data: 1"
    seen = front.read()
    assert [each.proxied for each in seen.exchanges] == [True, False, True, True, True, True]
    assert (seen.exchanges[0].status, seen.counts.failed, seen.counts.unmatched) == (201, 1, 5)


def test_a_proxy_to_itself_is_refused(engine):
    local = f"127.0.0.1:{fixed_port()}"
    with pytest.raises(LabError) as refused:
        Emulated(engine, "http", bind=local, proxy=f"http://{local}")
    assert (refused.value.code, refused.value.problem.field.key) == ("emulator.proxy_loop", "proxy")


def test_the_bundled_llm_api_streams_the_tokens_of_its_whole_answer(engine, tmp_path):
    entry = emulator_library(data_dir=tmp_path).find("llm-api")
    url = (
        emulator_url(engine.call(emulator_start(entry, "127.0.0.1:0")[0])) + "/v1/chat/completions"
    )
    whole = json.loads(curl("--json", '{"model": "m"}', url))
    *chunks, done = curl("--json", '{"stream": true}', url).decode().split("\n\n")[:-1]
    deltas = [json.loads(each.removeprefix("data: "))["choices"][0]["delta"] for each in chunks]
    assert (done, whole["model"], type(whole["created"])) == ("data: [DONE]", "m", int)
    text = "".join(each.get("content", "") for each in deltas)
    assert text == whole["choices"][0]["message"]["content"]
    assert len(deltas) - 2 == whole["usage"]["completion_tokens"]
