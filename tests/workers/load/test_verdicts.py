"""A broken target never passes, and our own delay is never the target's: against real servers."""

import csv
import io
import signal
import sys
import time

import psutil
import pytest
from h2.errors import ErrorCodes

from bench.peers import nginx
from signallab.commands.jobs import JobsList
from signallab.exporting import exported
from signallab.results.runs import read_report
from signallab.wording import wording
from tests.engines import PATIENCE_S, edges, fixed_port
from tests.workers.load import test_matrix as matrix
from tests.workers.load.targets import (
    OK,
    constant,
    flat_out,
    http,
    http_server,
    outcome,
    threshold,
    udp_server,
    warnings,
)
from tests.workers.load.test_overload import answer, hangs_after
from tests.workers.protocols.http2_servers import http2_server, says_ok

LIMITS = [threshold("p99_ms", "lt", 2000), threshold("error_rate", "lt", 25)]
#: These make a request cost us far more than it costs the server.
COSTLY = [["X-Signature", "{{sha256(sha256(sha256(uuid)))}}"]] * 20
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says when bytes arrived")


def users(number, ms, **more):
    return {"profile": {"shape": "users", "users": number, "duration_ms": ms}, **more}


def get(name, url, **request):
    return {"id": name, "type": "http", "request": {"url": url, **request}}


def journey(steps, load, **more):
    return {"id": "load", "type": "journey", "steps": steps, "load": load, **more}


@on_linux
def test_a_saturated_generator_keeps_its_queue_out_of_the_latencies(engine):
    with nginx() as server:
        load = users(256, 1500, processes=1, vary=True)
        step = outcome(engine, http(server.url, load, headers=COSTLY))
    result = step.load
    assert (result.limited_by, result.latencies_ours) == ("generator", False)
    # Each user comes round once in 256 / rps seconds, and nearly all of that is spent with us.
    assert result.p50_ms < 256 / result.rps * 1000 / 3
    assert "load.target_silent" not in warnings(step)


@pytest.mark.parametrize("way", ["large answers", "shared connection"])
def test_where_arrivals_are_unknown_the_latencies_are_ours(engine, way):
    load = users(256, 1000, processes=1, vary=True, thresholds=[threshold("p50_ms", "lt", 0.001)])
    is_large = way == "large answers"
    large = f"set $a {'a' * 3000}; location /large {{ return 200 {'$a' * 100}; }}"
    with nginx(server=large, listen="" if is_large else "http2") as server:
        url = server.url + "/large" * is_large
        asked = {"headers": COSTLY, "version": "1.1" if is_large else "2"}
        step = outcome(engine, http(url, load, **asked))
    assert (step.load.limited_by, step.load.latencies_ours) == ("generator", True)
    assert step.error.code == "load.threshold_ours"


@on_linux
@pytest.mark.parametrize("protocol", matrix.PROTOCOLS)
def test_a_paused_generator_is_named_and_times_nothing_out(engine, protocol):
    case = matrix.Case("paused", "users", protocol, 1, is_journey=False)
    with matrix.target(case) as port:
        node = matrix.request(case, port, "hello") | {"id": "load", "load": users(10, 2100)}
        node["load"]["processes"] = 1
        opening = {"id": "ws", "type": "ws_connect", "url": f"ws://127.0.0.1:{port}"}
        future, events = engine.begin(*[opening] * (protocol == "ws"), node)
        events.wait_for(state="load")
        (job,) = (each for each in engine.call(JobsList()) if each.kind == "load")
        shard = psutil.Process(job.pid)
        assert psutil.Process() in shard.parents()
        shard.send_signal(signal.SIGSTOP)
        time.sleep(1)
        shard.send_signal(signal.SIGCONT)
        run = future.result(PATIENCE_S)
    load = run.loads["load"]
    assert (run.passed, load.failed, load.limited_by) == (True, 0, "generator")
    assert [each.code for each in run.warnings] == ["load.generator_paused"]
    assert float(run.warnings[0].params["for_s"]) >= 0.9
    assert not load.silence


def test_first_connections_are_opened_early_inside_choose_and_from_a_parameter(engine):
    def notes_connections(seen):
        async def respond(_, __, writer):
            seen.append(one.connections + other.connections)
            writer.write(OK)

        return respond

    seen = []
    with http_server(notes_connections(seen)) as one, http_server(notes_connections(seen)) as other:
        options = [{"steps": [get(name, f"{{{{{name}}}}}{{{{counter}}}}")]} for name in "ab"]
        steps = [{"type": "delay", "ms": 100}, {"type": "choose", "options": options}]
        node = journey(steps, users(6, 20_000, count=6))
        step = outcome(engine, node, params={"a": one.url, "b": other.url})
    assert seen == [12] * 6
    assert step.load.phases.connections == 12


def test_datagrams_to_a_closed_port_fail(engine):
    with udp_server() as server:
        node = {"id": "load", "type": "udp", "target": server.target, "text": "a"}
    assert outcome(engine, node | {"load": constant(100)}).error.code == "load.mostly_failed"


def test_a_server_that_dies_under_its_users(engine):
    with http_server(hangs_after(0.4)) as server:
        step = outcome(engine, http(server.url, users(10, 1000, thresholds=LIMITS), timeout_ms=900))
    assert [each.held for each in step.load.thresholds] == [True, True]
    assert (step.error.code, step.load.users.stuck) == ("load.not_delivered", 10)
    assert "of the users' time went to requests that were never answered" in step.detail


@pytest.mark.parametrize("processes", [1, 2])
def test_half_of_the_users_hang(engine, processes):
    async def ignores_five(number, _, writer):
        if number >= 5:
            writer.write(OK)

    load = users(10, 800, thresholds=LIMITS, processes=processes)
    with http_server(ignores_five) as server:
        step = outcome(engine, http(server.url, load, timeout_ms=1000))
    found = step.load.users
    assert (step.error.code, found.worked, found.stuck) == ("load.not_delivered", 5, 5)
    assert found.lost_percent == pytest.approx(50, abs=8)


def test_one_straggler_does_not_fail_a_counted_load(engine):
    async def ignores_one(number, _, writer):
        if number != 100:
            writer.write(OK)

    with http_server(ignores_one) as server:
        step = outcome(engine, http(server.url, users(32, 20_000, count=300), timeout_ms=1000))
    assert (step.error, step.load.failed) == (None, 1)


def test_nine_of_ten_never_log_in(engine):
    async def lets_one_in(_, request, writer):
        writer.write(answer(401, b"no") if b"/login/" in request and b"/1 " not in request else OK)

    with http_server(lets_one_in) as server:
        setup = [get("login", server.url + "login/{{journey.user}}")]
        step = outcome(engine, journey([get("page", server.url)], users(10, 800), setup=setup))
    found = step.load.users
    assert (step.error.code, found.worked, found.never_started) == ("load.not_delivered", 1, 9)


def test_a_journey_that_never_completes_a_pass(engine):
    with http_server() as server:
        page, never = get("page", server.url), {"value": "1", "expected": "2"}
        pause = {"id": "think", "type": "delay", "ms": 5000}
        poll = {"id": "poll", "type": "group", "steps": [page, pause], "until": never, "max": 999}
        paused, polling = (
            outcome(engine, journey(s, users(3, 300))) for s in ([page, pause], [poll])
        )
        allowing = users(3, 300, thresholds=[threshold("unfinished", "le", 3)])
        allowed = outcome(engine, journey([page, pause], allowing))
    assert (paused.error.code, paused.error.params["step"]) == ("load.no_pass", "think")
    assert (polling.error.detail, polling.load.users.stuck) == ("poll: page, think", 3)
    assert (allowed.error, allowed.load.thresholds[0].actual) == (None, 3)


def test_redirects_are_counted_by_step(engine):
    async def moves(_, request, writer):
        writer.write(answer(302, b"", b"Location: /new\r\n") if b"/old" in request else OK)

    with http_server(moves) as server:
        steps = [get("old", server.url + "old"), get("home", server.url)]
        load = outcome(engine, journey(steps, flat_out(20_000, count=4))).load
    assert [each.redirects for each in (load, *load.steps)] == [4, 4, 0]


def test_a_stopped_load_counts_what_was_never_answered(engine):
    with http_server(hangs_after(0)) as server:
        future, events = engine.begin(http(server.url, users(10, 30_000), timeout_ms=30_000))
        events.wait_for(state="load")
        engine.stop_all()
        load = future.result(PATIENCE_S).loads["load"]
    assert (load.sent, load.unanswered, load.users.stuck) == (0, 10, 10)
    assert load.unanswered_ages.min_ms > 400 and load.silence.for_s > 0.4


def test_a_request_that_could_not_be_made_is_not_sent(engine):
    with http_server() as server:
        steps = [get("page", server.url + "{{1 / (journey.pass % 2)}}")]
        load = outcome(engine, journey(steps, flat_out(20_000, count=4))).load
    assert (load.sent, load.unsent, load.failed, load.error_rate) == (2, 2, 2, 50)
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("taken", "refused", "statuses"), [(3, 40, {"200": 20}), (999, 80, {"refused_stream": 20})]
)
def test_refused_streams_are_counted(engine, taken, refused, statuses):
    def refuses(connection, seen):
        if len(server.requests) % taken:
            return connection.reset_stream(seen.stream, ErrorCodes.REFUSED_STREAM)
        return says_ok(connection, seen)

    with http2_server(refuses) as server:
        step = outcome(engine, http(server.url, flat_out(20_000, count=20), version="2"))
    assert (step.load.refused_streams, step.load.statuses) == (refused, statuses)
    assert warnings(step)["http.streams_refused"] == {"refused": refused}


def test_an_outage_and_the_failures_in_it_are_on_one_clock(engine):
    listen = f"127.0.0.1:{fixed_port()}"
    with udp_server(lambda _, data: [(0, data)]) as server:
        relay = {"id": "relay", "type": "impairment", "listen": listen, "target": server.target}
        asks = {"id": "load", "type": "udp", "target": listen, "text": "a"}
        asks |= {"reply": {"timeout_ms": 1500}, "load": constant(50, 2000, concurrency=128)}
        change = {"type": "impairment_change", "relay": "relay"}
        run = engine.run(
            {"type": "start"},
            relay | {"profile": {}},
            {"id": "first", "type": "delay", "ms": 1000},
            {"type": "fork"},
            asks,
            {"id": "later", "type": "delay", "ms": 1000},
            change | {"id": "cut", "profile": {"name": "outage", "offline": True}},
            {"id": "during", "type": "delay", "ms": 600},
            change | {"id": "mend", "profile": {}},
            {"type": "join"},
            {"type": "end"},
            edges=edges(
                "start>relay>first>fork:branch1>load>join>end",
                "fork:branch2>later>cut>during>mend>join",
            ),
        )
    load, phase = run.loads["load"], run.impairments[0].phases[1]
    (failure,) = load.failures
    assert load.start_s > 1
    assert failure.first_s == pytest.approx(max(phase.from_s, load.start_s), abs=0.25)
    assert failure.last_s == pytest.approx(phase.to_s, abs=0.25)
    stored = [("run", read_report(run.report_path))]
    rows = csv.DictReader(io.StringIO(exported("csv", stored, wording()).decode("utf-8-sig")))
    failing = [float(row["run_s"]) for row in rows if int(row["failed"])]
    assert failing[0] - 0.001 <= failure.first_s <= failure.last_s <= failing[-1] + 1.001
    assert f"outage from {phase.from_s:g} s" in exported("md", stored, wording()).decode()
