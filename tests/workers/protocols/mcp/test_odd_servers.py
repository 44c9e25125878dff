"""Servers that the SDKs do not make: slow, strict or wrong ones."""

import asyncio
import gzip
import json
import re
from contextlib import contextmanager

import pytest

from signallab.protocols.mcp.nodes import STATELESS
from tests.engines import PATIENCE_S, eventually
from tests.journeys.token_server import open_api
from tests.workers.load.targets import constant, flat_out, http_server, outcome, warnings
from tests.workers.protocols.calls import refusal
from tests.workers.protocols.mcp.test_sdks import call, sessions, step

JSON, EVENTS = "application/json", "text/event-stream"
RESULT = {"content": [{"type": "text", "text": "é"}]}


def http(body=b"", kind=JSON, status=200, *headers):
    head = [f"HTTP/1.1 {status} X", f"Content-Type: {kind}", f"Content-Length: {len(body)}"]
    return "\r\n".join([*head, *headers, "", ""]).encode() + body


def rpc(message, **outcome):
    return json.dumps({"jsonrpc": "2.0", "id": message.get("id"), **outcome}).encode()


def opened(message, *headers):
    body = rpc(message, result={"protocolVersion": "2025-03-26"})
    return http(body, JSON, 200, f"Mcp-Session-Id: s{message['id']}", *headers)


USUAL = {
    "initialize": opened,
    "notifications/initialized": lambda _: http(status=202),
    "tools/call": lambda message: http(rpc(message, result=RESULT)),
    "DELETE": lambda _: http(),
}


@contextmanager
def scripted(answers=(), pauses=()):
    """Both are by method. `methods` lists what came, and `requests` has it whole."""

    async def answer(_, request, writer):
        message = json.loads(request.partition(b"\r\n\r\n")[2] or b'{"method": "DELETE"}')
        server.methods.append(method := message["method"])
        await asyncio.sleep(dict(pauses).get(method, 0))
        writer.write((USUAL | dict(answers))[method](message))

    with http_server(answer) as server:
        server.methods = []
        yield server


def endless_stream(message):
    """It begins with an event that holds no message, a notification and another's response."""
    others = b"", b'{"jsonrpc":"2.0","method":"notifications/progress"}', b'{"id":-1,"result":{}}'
    events = [b"data: %b\r\n\r\n" % each for each in (*others, rpc(message, result=RESULT))]
    return f"HTTP/1.1 200 OK\r\nContent-Type: {EVENTS}\r\n\r\n".encode() + b"".join(events)


def zipped(message):
    return http(gzip.compress(rpc(message, result=RESULT)), JSON, 200, "Content-Encoding: gzip")


@pytest.mark.parametrize("answer", [endless_stream, zipped])
def test_the_result_is_found(engine, answer):
    with scripted({"tools/call": answer}) as server:
        assert engine.call(call(server.url)).result == RESULT


@pytest.mark.parametrize(
    ("answer", "name", "code"),
    [
        (lambda _: http(b"<html>", "text/html"), "invalid_answer", "answer_invalid"),
        (lambda _: http(status=202), "invalid_answer", "answer_invalid"),
        (lambda _: http(rpc({"id": -1}, result=RESULT)), "invalid_answer", "answer_invalid"),
        (lambda _: http(b"id: 1\ndata:\n\n", EVENTS), "invalid_answer", "answer_invalid"),
        (lambda _: http(rpc({}, error={"message": "\ud800"}), JSON, 400), "rpc_error", "rpc_error"),
        (lambda sent: http(rpc(sent, error={"code": 1}), JSON, 503), "503", "status"),
        (lambda _: http(status=404), "404", "status"),
        (
            lambda sent: http(rpc(sent, result={"resultType": "input_required"})),
            "input_required",
            "input_required",
        ),
    ],
)
def test_whatever_is_no_result_fails_a_send_and_a_load(engine, answer, name, code):
    with scripted({"tools/call": answer}) as server:
        assert refusal(engine, call(server.url)).code == f"mcp_call.{code}"
        load = outcome(engine, step(server.url, id="load", load=flat_out(30_000, count=2))).load
    assert (load.statuses, load.failed) == ({name: 2}, 2)
    assert server.methods.count("initialize") == server.methods.count("DELETE")


def test_a_refused_handshake_fails_the_call_which_is_never_sent(engine):
    with scripted({"initialize": lambda _: http(b"log in", status=401)}) as server:
        wrong = refusal(engine, call(server.url))
        load = outcome(engine, step(server.url, id="load", load=flat_out(30_000, count=3))).load
    assert (wrong.params, wrong.detail) == ({"method": "initialize", "status": 401}, "log in")
    assert (load.statuses, server.methods) == ({"401": 3}, ["initialize"] * 4)


def test_a_server_that_refuses_initialize_is_spoken_to_without_a_session(engine):
    answers = {
        "initialize": lambda sent: http(rpc(sent, error={"code": -32022}), JSON, 400),
        "tools/list": lambda sent: http(rpc(sent, result={"tools": []})),
    }
    with scripted(answers) as server:
        assert engine.call(call(server.url)).protocol_version == STATELESS
        asked = refusal(engine, call(server.url, protocol_version="2025-11-25"))
    assert asked.params["number"] == "-32022"
    assert server.methods == ["initialize", "tools/list", "tools/call", "initialize"]


def test_every_request_of_a_session_has_its_login_its_cookie_and_its_terms(engine):
    login = {"auth": {"scheme": "bearer", "token": "t"}, "headers": {"X-A": "b"}}
    with scripted({"initialize": lambda sent: opened(sent, "Set-Cookie: lb=2")}) as server:
        outcome(engine, step(server.url, id="load", load=flat_out(30_000, count=1), **login))
    assert server.methods == list(USUAL) and server.connections == 1
    first, *later = (set(each.split(b"\r\n")) for each in server.requests)
    always = {b"Authorization: Bearer t", b"X-A: b", f"Accept: {JSON}, {EVENTS}".encode()}
    terms = {b"Cookie: lb=2", b"MCP-Protocol-Version: 2025-03-26"}
    assert always < first and all(always | terms < each for each in later)


def test_an_oauth2_token_goes_with_the_handshake_and_is_renewed_when_that_is_refused(engine):
    answers = iter([lambda _: http(status=401), opened])
    with open_api() as api, scripted({"initialize": lambda sent: next(answers)(sent)}) as server:
        assert engine.run(
            step(server.url, auth=api.auth()), step(server.url, auth=api.auth())
        ).passed
    tokens = [re.search(rb"Bearer (.*)\r", each)[1] for each in server.requests]
    assert server.methods[1:] == [*list(USUAL)[:3], "tools/call", "DELETE"]
    assert tokens[0] != tokens[1] and tokens[1:] == [tokens[1]] * 5


def test_the_handshake_is_no_part_of_a_calls_latency(engine):
    with scripted(pauses={"initialize": 0.5}) as server:
        sent = engine.call(call(server.url))
        load = outcome(engine, step(server.url, id="load", load=constant(20, 200))).load
    assert sent.latency_ms < 500 <= sent.handshake_ms
    assert load.corrected.max_ms < 500 <= load.sessions.min_ms


def test_a_load_that_is_stopped_during_its_handshakes_closes_those_sessions_too(engine):
    with scripted(pauses={"initialize": 1.5}) as server:
        running, _ = engine.begin(step(server.url, load=flat_out(30_000, concurrency=3)))
        eventually(lambda: len(server.methods) == 3)
        engine.stop_all()
        running.result(PATIENCE_S)
    assert server.methods.count("DELETE") == 3 and "tools/call" not in server.methods


def test_sessions_that_the_server_does_not_close_are_named(engine):
    with scripted({"DELETE": lambda _: http(status=405)}) as server:
        ended = outcome(engine, step(server.url, id="load", load=flat_out(30_000, count=2)))
    assert sessions(ended.load) == (1, 0, 0)
    assert warnings(ended)["mcp_call.sessions_left"] == {"left": 1, "opened": 1}


def test_a_credential_among_the_arguments_stays_out_of_the_report(engine):
    def echo(sent):
        said = {"type": "text", "text": str(sent["params"]["arguments"])}
        return http(rpc(sent, result={"isError": True, "content": [said]}))

    with scripted({"tools/call": echo}) as server:
        arguments = {"name": "ann", "password": "mcp-hunter-22"}
        results = [
            engine.run(step(server.url, arguments, **more))
            for more in ({}, {"load": flat_out(30_000, count=2)})
        ]
    assert all("ann" in repr(each) and "mcp-hunter-22" not in repr(each) for each in results)
