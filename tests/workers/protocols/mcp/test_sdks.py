"""Servers made with the official SDKs count the same calls and sessions as we do."""

import pytest

from signallab.preparing.sources import checked
from signallab.protocols.mcp.commands import McpCall
from signallab.protocols.mcp.nodes import STATELESS
from tests.cli_front.terminal import signallab
from tests.engines import PATIENCE_S, eventually, last_step
from tests.workers.load.targets import flat_out, outcome, warnings
from tests.workers.protocols.calls import LONG, refusal

SUM = {"a": 1, "b": 2}


def call(url, tool="add", arguments=SUM, **more):
    return checked(McpCall, url=url, tool=tool, arguments=arguments, **LONG | more)


def step(url, arguments=SUM, **more):
    return {"type": "mcp", "url": url, "tool": "add", "arguments": arguments, **LONG, **more}


def users(number, **more):
    return {"profile": {"shape": "users", "users": number, "duration_ms": 30_000}, **more}


def sessions(load):
    return load.sessions.opened, load.sessions.closed, load.sessions.expired


@pytest.mark.parametrize("path", ["/mcp", "/json/mcp"])
def test_a_send_has_a_session_of_its_own(engine, server, path):
    response = engine.call(call(server.root + path))
    assert response.result["structuredContent"] == {"result": 3}
    assert (response.protocol_version, server.counts()) == ("2025-11-25", (1, 1, 0))


def test_without_a_tool_a_send_lists_them(engine, server):
    assert engine.call(call(server.url, "")).result["tools"][0]["name"] == "add"


def test_the_steps_of_a_run_share_a_session_and_checks_read_the_result(engine, server):
    result = engine.run(
        step(server.url, protocol_version="2025-06-18"),
        {"type": "assert_status", "status": 200},
        {"type": "extract", "variable": "n", "from": "json", "expr": "structuredContent.result"},
        step(server.url, {"a": "{{json(n)}}", "b": 4}, protocol_version="2025-06-18"),
        {
            "type": "extract",
            "id": "sum",
            "variable": "n",
            "from": "json",
            "expr": "content[0].text",
        },
        step(server.url, {"a": -1, "b": 0}, protocol_version="2025-06-18"),
    )
    assert last_step(result, "sum").vars == {"n": "7"}
    assert result.error.code == "mcp_call.tool_error" and "below zero" in result.error.detail
    assert server.counts() == (3, 1, 0)


@pytest.mark.parametrize(("path", "processes"), [("/mcp", 1), ("/json/mcp", 2)])
def test_a_load_has_a_session_for_each_user(engine, server, path, processes):
    load = flat_out(30_000, count=60, concurrency=6, vary=True, processes=processes)
    arguments = {"a": "{{json(counter % 4 - 1)}}", "b": 1}
    result = outcome(engine, step(server.root + path, arguments, id="load", load=load)).load
    assert (result.statuses, result.failed) == ({"200": 45, "tool_error": 15}, 15)
    assert (sessions(result), server.counts()) == ((6, 6, 0), (60, 6, 0))
    assert result.phases.connections == 6
    assert "below zero" in result.failures[0].samples[0].body


def test_a_journeys_user_keeps_its_session_from_setup_to_teardown(engine, server):
    steps = [
        step(server.url, {"a": "{{json(journey.user)}}", "b": 0}),
        {"type": "assert_body", "contains": '{"result":{{journey.user}}}'},
        {"type": "group", "parallel": 2, "steps": [step(server.url), step(server.url)]},
    ]
    journey = {"id": "load", "type": "journey", "steps": steps, "teardown": [step(server.url)]}
    result = outcome(engine, journey | {"load": users(4, count=12)}).load
    assert (result.statuses, sessions(result)) == ({"200": 40}, (4, 4, 0))
    assert server.counts() == (40, 4, 0)
    assert engine.run(journey).passed and server.counts() == (44, 5, 0)


def test_expired_sessions_are_opened_again_and_a_stopped_load_leaves_none(engine, server):
    load = flat_out(60_000, concurrency=5)
    running, _ = engine.begin(step(server.url, id="load", load=load))
    eventually(lambda: server.counts()[0] > 50)
    server.forget_sessions()
    eventually(lambda: server.counts()[1] == 10)
    engine.stop_all()
    result = last_step(running.result(PATIENCE_S), "load").load
    calls, opened, left = server.counts()
    assert (result.failed, sessions(result), opened, left) == (0, (10, 5, 5), 10, 0)
    assert result.sent <= calls <= result.sent + result.unanswered


def test_a_stopped_step_and_one_that_times_out_leave_no_session(engine, python):
    slow = SUM | {"pause_ms": 20_000}
    running, _ = engine.begin(step(python.url, slow))
    eventually(lambda: python.counts()[0])
    engine.stop_all()
    running.result(PATIENCE_S)
    assert refusal(engine, call(python.url, arguments=slow, timeout_ms=500)).code == (
        "transport.timeout"
    )
    assert python.counts()[1:] == (2, 0)


@pytest.mark.parametrize("path", ["/mcp", "/json/mcp"])
def test_the_stateless_version_opens_no_session(engine, python, path):
    load = flat_out(30_000, count=20, concurrency=4, expect={"contains": '"result":3'})
    ended = outcome(
        engine, step(python.root + path, id="load", protocol_version=STATELESS, load=load)
    )
    assert (ended.load.ok, sessions(ended.load), python.counts()) == (20, (0, 0, 0), (20, 0, 0))
    assert "mcp_call.sessions_left" not in warnings(ended)


@pytest.mark.parametrize("city", ["Oslo", "Łódź", " a\r\nb ", "=?base64?YQ==?=", ""])
def test_the_stateless_version_sends_the_arguments_that_a_tool_wants_as_headers(
    engine, python, city
):
    response = engine.call(call(python.url, "visit", {"city": city}, protocol_version=STATELESS))
    assert response.result["structuredContent"] == {"result": city}


@pytest.mark.parametrize("version", [None, STATELESS])
def test_a_json_rpc_error_has_its_own_name(engine, python, version):
    wrong = refusal(engine, call(python.url, "refuse", protocol_version=version))
    assert (wrong.code, wrong.detail) == ("mcp_call.rpc_error", "not today")
    assert wrong.params == {"method": "tools/call", "number": "-32001"}


def test_a_ping_in_the_middle_of_a_call_is_answered(engine, python):
    assert engine.call(call(python.url, "ping_first")).result["content"][0]["text"] == "pong"


def test_the_commands_call_a_tool(python):
    sent = signallab("send", "mcp", python.url, "add", "--body", '{"a": 1, "b": 2}')
    assert (sent.code, sent.lines[0]["structuredContent"]) == (0, {"result": 3})
    flags = ("--tool", "refuse", "--max", "--count", "8", "-c", "2")
    loaded = signallab("load", python.url, *flags)
    assert loaded.code == 1 and "rpc_error=8" in loaded.out and "opened=2 closed=2" in loaded.out
