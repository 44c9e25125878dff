import json
import re
import socket
import time
from types import SimpleNamespace

import psutil
import pytest
import uvloop

from signallab.commands.emulators import EmulatorWatch
from signallab.commands.jobs import JobStop
from signallab.errors import LabError
from signallab.runtime.tasks import Tasks
from tests.engines import PATIENCE_S, Events, eventually
from tests.workers.emulators.emulated import Emulated, emulator_document, read_to_end
from tests.workers.protocols.http.emulator.asking import GET, LAST_GET, api, ask, curl, exchange
from workers.emulators import connections
from workers.emulators.context import EmulatorContext
from workers.protocols.http.emulator import server, service


def test_curl_gets_a_reply_made_from_its_request(engine):
    body = '{"id":"{{request.params.id}}","n":{{request.json.n}},"who":"{{who}}","at":{{counter}}}'
    response = {"status": 201, "headers": {"X-Page": "{{request.query.page}}"}, "body": body}
    emulator = api(engine, response, path="/users/:id", params={"who": "lab"})

    answer = curl("-i", "-d", '{"n": 5}', f"{emulator.url}/users/a%20b/?page=1&page=2").decode()

    assert answer.startswith("HTTP/1.1 201 Created\r\n")
    assert "X-Page: 1\r\n" in answer and "Content-Type: application/json\r\n" in answer
    assert answer.endswith('{"id":"a b","n":5,"who":"lab","at":1}')
    (seen,) = emulator.read().exchanges
    assert (seen.seq, seen.rule, seen.status) == (1, 1, 201)
    assert seen.request == "POST /users/a%20b/?page=1&page=2"
    assert seen.data["params"] == {"id": "a b"} and seen.data["json"] == {"n": 5}
    assert seen.data["from"] == seen.peer and abs(seen.ts / 1000 - time.time()) < 60


@pytest.mark.parametrize(
    "options",
    [
        ["--http2"],
        ["--http1.0"],
        ["-H", "Transfer-Encoding: chunked"],
        ["-H", "Expect: 100-continue", "--expect100-timeout", "1000"],
    ],
)
def test_curl_sends_a_body_in_any_of_its_ways(engine, options):
    emulator = api(engine, {"body": "{{request.body}}"})
    assert curl(*options, "--data-binary", "@-", emulator.url, data=b"x" * 5000) == b"x" * 5000
    assert emulator.read().counts.total == 1


def test_the_first_route_whose_conditions_hold_answers(engine):
    def route(body, *when, **more):
        return {"path": "/a", "when": list(when), "responses": [{"body": body}], **more}

    routes = [
        route("header", {"on": "header", "name": "X-Key", "value": "1, 2"}),
        route("json", {"on": "json", "name": "$.n", "op": "gt", "value": "3"}, method="POST"),
        route("plain", method="GET"),
    ]
    emulator = Emulated(engine, "http", routes=routes)

    twice = b"GET /a HTTP/1.0\r\nX-Key: 1\r\nx-key: 2\r\n\r\n"
    assert exchange(emulator, twice).endswith(b"header")
    assert ask(emulator, "/a", "POST", '{"n": 4}').text == "json"
    assert ask(emulator, "/a").headers["Content-Type"] == "text/plain; charset=utf-8"
    missed = ask(emulator, "/a", "POST", '{"n": 3}')
    assert (missed.status, missed.text) == (404, '{"error":"no_route"}')
    counts = emulator.read().counts
    assert (counts.total, counts.unmatched, counts.hits) == (4, 1, [1, 1, 1])


def test_a_fallback_answers_and_counts_as_unmatched(engine):
    emulator = Emulated(engine, "http", fallback={"status": 418, "body": "{{request.path}}"})
    assert ask(emulator, "/tea").text == "/tea"
    assert emulator.read().counts.unmatched == 1


@pytest.mark.parametrize(("order", "bodies"), [("sequence", "abccc"), ("cycle", "abcab")])
def test_responses_take_turns(engine, order, bodies):
    emulator = api(engine, *({"body": each} for each in "abc"), order=order)
    assert "".join(ask(emulator).text for _ in bodies) == bodies


def test_chance_follows_the_weights_and_the_seed(engine):
    def bodies(seed):
        responses = [{"body": f"<{w}:{{{{random_int(1, 999)}}}}>", "weight": w} for w in (0, 1, 3)]
        emulator = api(engine, *responses, order="random", seed=seed)
        return re.findall(rb"<(\d):(\d+)>", exchange(emulator, GET * 1999 + LAST_GET))

    first = bodies(1)
    assert first == bodies(1) != bodies(2)
    weights = [weight for weight, _ in first]
    assert weights.count(b"0") == 0 and 1400 < weights.count(b"3") < 1600


def test_head_and_204_have_no_body_and_keep_the_connection(engine):
    emulator = api(engine, {"body": "hello"}, {"status": 204, "body": "x"}, {"body": "end"})
    head, empty, _, last = exchange(emulator, b"HEAD" + GET[3:] + GET + LAST_GET).split(b"\r\n\r\n")
    assert head.endswith(b"Content-Length: 5")
    assert empty.startswith(b"HTTP/1.1 204") and b"Content-Length" not in empty
    assert last == b"end"


def test_a_delayed_answer_is_not_overtaken_even_after_the_client_has_finished(engine):
    emulator = api(engine, {"body": "slow", "delay_ms": 80}, {"body": "fast"})
    with emulator.connect() as connection:
        began = time.perf_counter()
        connection.sendall(GET * 2)
        connection.shutdown(socket.SHUT_WR)
        assert re.findall(rb"slow|fast", read_to_end(connection)) == [b"slow", b"fast"]
    assert time.perf_counter() - began >= 0.08
    assert emulator.read().exchanges[0].ms >= 80


def test_faults(engine):
    faults = [{"fault": each, "body": '{"a":1234}'} for each in ("malformed", "reset", "timeout")]
    emulator = api(engine, *faults)
    broken = ask(emulator)
    assert (broken.text, broken.headers["Content-Type"]) == ('{"a":', "application/json")
    with pytest.raises(ConnectionResetError):
        exchange(emulator, GET)
    with emulator.connect() as held:
        held.sendall(GET)
        seen = emulator.after(3)
        held.settimeout(0.05)
        with pytest.raises(TimeoutError):
            held.recv(1)
    assert [each.fault for each in seen.exchanges] == ["malformed", "reset", "timeout"]


def test_a_reply_that_cannot_be_rendered_is_a_500(engine):
    emulator = api(engine, {"headers": {"X-Echo": "{{request.query.q}}"}})
    assert json.loads(ask(emulator).text)["error"] == "template.no_field"
    two_lines = ask(emulator, "/?q=a%0d%0aX-Other:%201")
    assert two_lines.status == 500 and "X-Other" not in two_lines.headers
    assert emulator.read().counts.failed == 2


@pytest.mark.parametrize(
    ("data", "status", "code"),
    [
        (b"\x16\x03\x01 nonsense", 400, "emulator.request_invalid"),
        (b"GET /half HTTP/1.1\r\nHo", 400, "emulator.request_unfinished"),
        (b"PUT / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf", 400, "emulator.request_unfinished"),
        (b"GET / HTTP/1.1\r\nX: " + b"x" * 600_000, 431, "emulator.too_large"),
        (b"PUT / HTTP/1.1\r\nContent-Length: 33554433\r\n\r\n", 413, "emulator.too_large"),
        (
            b"PUT / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2100000\r\n" + bytes(33 * 2**20),
            413,
            "emulator.too_large",
        ),
    ],
    ids=["garbage", "half a head", "half a body", "head", "stated body", "chunked body"],
)
def test_a_bad_request_is_told_why_and_others_are_served(engine, data, status, code):
    emulator = api(engine)
    with emulator.connect() as connection:
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        assert read_to_end(connection).startswith(b"HTTP/1.1 %d" % status)
    assert ask(emulator, "/", "PUT", bytes(2**20)).text == "ok"
    seen = emulator.read()
    assert (seen.counts.total, seen.counts.failed, seen.exchanges[0].error.code) == (2, 1, code)
    assert len(seen.exchanges[1].data["body"]) == 2**16


def test_a_client_that_never_reads_costs_little_and_stops_nobody(engine):
    emulator = api(engine, {"body": "{{counter}}" + "x" * 200_000})
    worker = psutil.Process(emulator.job.pid)
    before = worker.memory_info().rss
    with emulator.connect() as deaf:
        deaf.sendall(GET * 3000)
        emulator.after(1)
        assert ask(emulator).status == 200
        assert emulator.read(limit=1).counts.total < 200
        assert worker.memory_info().rss - before < 100 * 2**20


def in_this_process(scenario, *responses):
    """Serve here, where a test can shorten the limits, while `scenario` runs in a thread."""

    async def serve():
        routes = [{"path": "/*", "responses": list(responses)}]
        async with Tasks() as tasks:
            job = SimpleNamespace(tasks=tasks, flushed=None)
            document = emulator_document("http", routes=routes)
            serving = service.HttpService(document, EmulatorContext({}, 0), job)
            await serving.start()
            emulator = SimpleNamespace(
                connect=lambda: socket.create_connection(serving.local, timeout=PATIENCE_S),
                errors=lambda: [
                    kept.error.code for kept in list(serving.ledger.ring) if kept.error
                ],
            )
            try:
                await serving.loop.run_in_executor(None, scenario, emulator)
            finally:
                serving.close()

    uvloop.run(serve())


def test_nobody_holds_a_connection_for_ever(monkeypatch):
    for name, seconds in {"PATIENCE_S": 0.5, "HOLD_S": 0.1}.items():
        monkeypatch.setattr(server, name, seconds)
    monkeypatch.setattr(server, "SWEEP_S", 0.02)

    def scenario(emulator):
        assert exchange(emulator, GET) == b""
        with emulator.connect() as idle, emulator.connect() as deaf:
            deaf.sendall(GET * 200)
            assert exchange(emulator, b"GET / HT").startswith(b"HTTP/1.1 408")
            assert read_to_end(idle) == b""
            eventually(lambda: "emulator.not_reading" in emulator.errors())

    in_this_process(scenario, {"fault": "timeout"}, {"body": "x" * 200_000})


def test_a_connection_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 1)

    def scenario(emulator):
        with emulator.connect() as first:
            with pytest.raises(ConnectionError):
                exchange(emulator, b"")
            first.sendall(LAST_GET)
            assert read_to_end(first).endswith(b"ok")
        assert emulator.errors() == ["emulator.too_many_connections"]

    in_this_process(scenario, {"body": "ok"})


def test_counts_stay_exact_and_pages_say_what_they_leave_out(engine):
    emulator = api(engine)
    for _ in range(20):
        assert exchange(emulator, GET * 999 + LAST_GET).count(b"200 OK") == 1000

    page = emulator.read(limit=100)
    assert (page.counts.total, page.counts.hits) == (20_000, [20_000])
    assert (page.dropped, page.more, page.exchanges[0].seq) == (19_500, True, 19_501)
    page = emulator.read(after=19_998)
    assert (page.dropped, page.more) == (0, False)
    assert [each.seq for each in page.exchanges] == [19_999, 20_000]
    assert emulator.read(after=10**9).exchanges == []


def test_down_until_brought_up(engine):
    emulator = api(engine)
    emulator.set_down()
    refused = ask(emulator)
    assert (refused.status, refused.text) == (503, '{"error":"unavailable"}')
    assert "Retry-After" not in refused.headers
    emulator.set_down(fault="reset")
    with pytest.raises(ConnectionResetError):
        exchange(emulator, GET)
    assert emulator.read().forced == "reset"
    emulator.set_down(False)
    assert ask(emulator).status == 200
    seen = emulator.read()
    assert (seen.forced, seen.counts.down, seen.counts.hits) == (None, 2, [1])


def test_a_scheduled_outage_says_when_to_retry(engine):
    emulator = api(engine, outage={"up_ms": 10, "down_ms": 600_000})
    refused = eventually(lambda: (answer := ask(emulator)).status == 503 and answer)
    assert 500 < int(refused.headers["Retry-After"]) <= 600


def test_a_watcher_hears_of_requests(engine):
    emulator, batches = api(engine), Events()
    watching = engine.submit(EmulatorWatch(emulator.job.id), batches.put)
    batches.wait_for(items=[])
    ask(emulator, "/hook?a=1", "POST", "hello")
    (arrival,) = batches.get(timeout=PATIENCE_S).items
    assert (arrival.data, arrival.request["query"]) == (b"hello", {"a": "1"})
    watching.cancel()


def test_a_taken_port_and_a_stopped_job_are_named(engine):
    emulator = api(engine)
    with pytest.raises(LabError) as taken:
        api(engine, bind=str(emulator.address))
    assert (taken.value.code, taken.value.problem.field.key) == ("transport.address_in_use", "bind")
    assert ask(emulator).status == 200
    engine.call(JobStop(emulator.job.id))
    assert [each.status for each in emulator.read().exchanges] == [200]
    assert emulator.read(after=1).exchanges == []
    with pytest.raises(LabError) as gone:
        emulator.set_down()
    assert gone.value.code == "emulator.not_running"
    assert gone.value.problem.params["state"] == "stopped"
