"""A run with `trace` shows each request and its answer, without their credentials."""

import gzip
import json
from pathlib import Path

import pytest

from signallab.commands.runs import ExperimentRun
from signallab.results.traces import MAX_TRACED_BYTES, TracedMessage, TracedRequest
from supervisor.trace_log import MAX_TRACED, TraceLog
from tests.cli_front.terminal import signallab
from tests.engines import document
from tests.workers.load.targets import flat_out
from tests.workers.protocols.calls import http
from tests.workers.protocols.servers import http_server, tcp_server

PASSWORD, SESSION, TICKET = "correct-horse-7", "Zk93hQp2Lm81xYw4", "Tq48vBn27Hs9kLd0"


def answer(request):
    if request.path == "/login":
        return 303, {"Location": "/home", "Set-Cookie": f"sid={SESSION}"}, ""
    if request.path == "/home":  # Nothing but its later use shows that `t` is a credential.
        page = json.dumps({"t": TICKET, "hello": "ann"}).encode()
        return 200, {"Content-Encoding": "gzip"}, gzip.compress(page)
    return 500, {}, "\x1b[2Jbroken\n" + "x" * 50_000


@pytest.fixture
def visit():
    with http_server(answer) as server:
        form = {"name": "ann", "password": PASSWORD}
        steps = [
            http(f"{server.url}/login", method="POST", form=form) | {"id": "login"},
            {"type": "extract", "from": "json", "expr": "$.t", "variable": "t"},
            http(f"{server.url}/pay", auth={"scheme": "bearer", "token": "{{t}}"}) | {"id": "pay"},
        ]
        load = {"profile": {"shape": "users", "users": 5, "duration_ms": 3_600_000}}
        server.document = document({"type": "journey", "steps": steps, "load": load})
        yield server


def has_no_credential(text):
    return not any(each in text for each in (PASSWORD, SESSION, TICKET))


def test_each_request_and_redirect_is_shown_masked(engine, visit):
    result = engine.call(ExperimentRun(visit.document, trace=True))
    login, home, pay = result.trace
    assert [(each.step, each.request.line, each.answer.line) for each in result.trace] == [
        ("login", f"POST {visit.url}/login", "HTTP/1.1 303 See Other"),
        ("login", f"GET {visit.url}/home", "HTTP/1.1 200 OK"),
        ("pay", f"GET {visit.url}/pay", "HTTP/1.1 500 Internal Server Error"),
    ]
    assert [name for name, _ in pay.request.headers] == list(visit.seen[2].headers)
    assert login.request.body == "name=ann&password=••••"
    assert ("Cookie", "sid=••••") in home.request.headers
    assert home.answer.body == '{"t": "••••", "hello": "ann"}'
    assert (len(pay.answer.body), pay.answer.size) == (MAX_TRACED_BYTES + 1, 50_011)
    assert has_no_credential(repr(result) + Path(result.report_path).read_text())
    assert not engine.call(ExperimentRun(visit.document, once=True)).trace


def test_the_command_line_prints_it(visit, tmp_path):
    (tmp_path / "visit.json").write_text(json.dumps(visit.document))
    ended = signallab("run", tmp_path / "visit.json", "--once", "--trace")
    assert f"login:\n> POST {visit.url}/login\n> Host: " in ended.out
    assert "<\n< \\x1b[2Jbroken\n" in ended.out
    assert "< (50011 bytes in all)" in ended.out
    assert ended.code == 1
    assert has_no_credential(ended.out + ended.err)


def test_other_protocols_and_requests_without_an_answer(engine, closed_port):
    with tcp_server(lambda peer: peer.sendall(peer.recv(99).upper())) as server:
        reply = {"mode": "contains", "pattern": "PING"}
        ping = {"type": "tcp", "host": server.host, "port": server.port, "payload": "ping"}
        nodes = (
            ping | {"reply": reply},
            http(f"http://127.0.0.1:{closed_port}/") | {"load": flat_out()},
        )
        pinged, refused = engine.call(ExperimentRun(document(*nodes), trace=True)).trace
    assert (pinged.request.body, pinged.answer.body) == ("ping", "PING")
    assert (refused.status, refused.answer) == ("refused", None)


def test_a_long_trace_keeps_its_beginning_and_its_end():
    log = TraceLog()
    for number in range(MAX_TRACED + 7):
        message = TracedMessage("", [], "x" * 16_000, 16_000)
        log.add(TracedRequest(str(number), message, "200", message))
    half = MAX_TRACED // 2
    kept = log.requests()
    assert [int(each.step) for each in kept] == [*range(half), *range(half + 7, MAX_TRACED + 7)]
    assert [len(each.answer.body) for each in kept] == [1025] * (MAX_TRACED - 8) + [16_000] * 8
    assert log.warnings()[0].params["omitted"] == 7
