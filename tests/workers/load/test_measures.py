"""Timed groups, metrics, goals and subscribers, against servers whose timing is known."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import pytest
from websockets.asyncio.server import broadcast, serve

from signallab.errors import LabError
from tests.engines import last_step
from tests.workers.load.targets import (
    OK,
    constant,
    flat_out,
    http,
    http_server,
    outcome,
    says,
    serving,
    warnings,
)

BROKEN = b"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n"


def get(url, step):
    return {"id": step, "type": "http", "request": {"url": url}}


def group(name, *steps, **more):
    return {"id": name, "type": "group", "steps": list(steps), **more}


def journey(*steps, load=None, **more):
    return {"id": "load", "type": "journey", "steps": list(steps), "load": load, **more}


def passes(count, **more):
    return flat_out(30_000, count=count, **{"concurrency": 2} | more)


def test_groups_are_timed_with_or_without_their_delays_and_are_no_requests(engine):
    pause, odd = {"type": "delay", "ms": 150}, {"value": "{{journey.pass % 2}}", "expected": "1"}
    limits = ["whole:p50_ms<150", "busy:max_ms<150"]
    with http_server(says(OK, after=0.01)) as server:
        busy = group("busy", get(server.url, "a"), pause, get(server.url, "b"), with_delays=False)
        steps = (
            group("whole", busy),
            group("some", get(server.url, "c"), when=odd, times=2, parallel=2),
            group(None, get(server.url, "d")),
        )
        load = outcome(
            engine, journey(*steps, load=passes(4, concurrency=1, thresholds=limits))
        ).load
    whole, busy, some = load.groups
    assert [(each.step, each.sent) for each in load.groups] == [
        ("whole", 4),
        ("busy", 4),
        ("some", 2),
    ]
    assert load.sent == len(server.requests) == sum(row.sent for row in load.seconds) == 16
    assert busy.min_ms >= 19 and whole.mean_ms - busy.mean_ms >= 150 and some.min_ms >= 9
    assert [each.held for each in load.thresholds] == [False, True]


def test_a_group_fails_with_its_step_and_a_threshold_on_it_excuses_nothing(engine):
    with http_server(says(BROKEN)) as server:
        load = passes(3, thresholds=["pay:error_rate<=100"])
        step = outcome(engine, journey(group("pay", get(server.url, "post")), load=load))
    (pay,) = step.load.groups
    assert (pay.sent, pay.failed, pay.statuses) == (3, 3, {"500": 3})
    assert (step.load.failed, step.error.code) == (3, "load.mostly_failed")


def test_a_metric_is_merged_over_processes_and_kept_in_the_report(engine):
    async def answer(number, _, writer):
        body = json.dumps({"depth": number - 10}).encode()
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

    read = {"type": "extract", "from": "json", "expr": "$.depth", "variable": "v"}
    metric = {"type": "metric", "name": "depth", "value": "{{v}}"}
    load = passes(100, processes=2, thresholds=["depth.p95<84", "depth.min>=-10"])
    with http_server(answer) as server:
        step = outcome(engine, journey(get(server.url, "get"), read, metric, load=load))
        once = engine.run(journey(get(server.url, "get"), read, metric | {"id": "depth"}))
    depth = step.load.metrics["depth"]
    assert (depth.count, depth.min, depth.mean, depth.p50, depth.max) == (100, -10, 39.5, 39, 89)
    assert [(each.actual, each.held) for each in step.load.thresholds] == [(84, False), (-10, True)]
    assert last_step(once, "depth").message_params == {"metric": "depth", "number": "90"}


def test_slow_failed_and_later_failed_requests_miss_the_goal(engine):
    async def answer(number, _, writer):
        await asyncio.sleep(0.3 if number % 4 == 0 else 0)
        writer.write(BROKEN if number % 4 == 1 else OK)

    late_check = {"type": "assert_value", "value": "{{journey.pass}}", "op": "ne", "expected": "8"}
    load = passes(8, concurrency=1, goal={"latency_ms": 250}, thresholds=["goodput_share>=50"])
    with http_server(answer) as server:
        steps = get(server.url, "get"), {"type": "delay", "ms": 1}, late_check
        result = outcome(engine, journey(*steps, load=load)).load
    assert (result.goodput.met, result.goodput.share) == (3, 37.5)
    assert result.goodput.rps == pytest.approx(result.rps * 3 / 8, rel=0.01)
    assert (result.steps[0].goodput, result.thresholds[0].held) == (result.goodput, False)


def test_missed_requests_miss_the_goal_and_the_warm_up_is_left_out(engine):
    load = constant(50, 600, concurrency=1, warmup_ms=200, goal={"latency_ms": 5000})
    with http_server(says(OK, after=0.1)) as server:
        result = outcome(engine, http(server.url, load)).load
    assert 0 < result.goodput.met < result.ok < 10
    assert result.goodput.share == 100 * result.goodput.met / 20


def test_the_rate_of_users_with_long_requests_counts_the_time_of_their_last(engine):
    with http_server(says(OK, after=0.4)) as server:
        result = outcome(engine, http(server.url, flat_out(500, concurrency=4))).load
    assert result.rps == pytest.approx(4 * 1000 / result.mean_ms, rel=0.1)


@asynccontextmanager
async def broadcaster():
    """Once three have subscribed, sends two messages 0.5 s apart, each stamped 40 ms early."""
    subscribers = []

    async def subscribe(connection):
        subscribers.append(connection)
        for _ in range(2) if len(subscribers) == 3 else ():
            await asyncio.sleep(0.5)
            broadcast(subscribers, json.dumps({"sent": time.time() * 1000 - 40}))
        await connection.wait_closed()

    async with serve(subscribe, "127.0.0.1", 0) as server:
        yield f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}"


def test_broadcast_delay_is_one_step_and_idle_subscribers_are_no_silence(engine):
    steps = (
        {"type": "wait_ws", "connection": "feed", "timeout_ms": 20_000},
        {"type": "metric", "name": "delay_ms", "value": "{{reply.at - reply.json.sent}}"},
        {"type": "delay", "ms": 600},
    )
    load = {"profile": {"shape": "users", "users": 3, "duration_ms": 3000}}
    with serving(broadcaster) as url:
        setup = [{"id": "feed", "type": "ws_connect", "url": url}]
        step = outcome(engine, journey(*steps, setup=setup, load=load))
    result, delay = step.load, step.load.metrics["delay_ms"]
    # The second message came 100 ms before its subscribers looked, which is not its delay.
    assert (delay.count, delay.better) == (6, "lower") and 39 < delay.min < 100
    assert (step.state, result.failed, result.limited_by) == ("passed", 0, None)
    assert not (result.silence or result.users.stuck or result.unanswered or warnings(step))
    assert result.duration_ms < 10_000 and not result.events


DELAYED = group("g", {"type": "delay", "ms": 1}, parallel=2, with_delays=False)
METRIC = {"type": "metric", "name": "depth", "value": "1"}


@pytest.mark.parametrize(
    ("step", "load", "code"),
    [
        (METRIC, {"thresholds": ["dept.p95<5"]}, "metric.unknown"),
        (METRIC, {"thresholds": ["depth.p96<5"]}, "load.threshold_invalid"),
        (METRIC, {"thresholds": ["get:depth.p95<5"]}, "metric.of_whole"),
        (METRIC, {"thresholds": ["p95_ms<-5"]}, "node.range"),
        (METRIC | {"name": "a.b"}, {}, "name.invalid"),
        (METRIC, {"thresholds": ["goodput_share>90"]}, "goal.missing"),
        (METRIC, {"goal": "latency_ms=9", "thresholds": ["goodput_share>0.9"]}, "goal.percent"),
        (METRIC, {"goal": {"first_event_ms": 9}}, "goal.unmeasured"),
        (METRIC, {"thresholds": ["per_token_p95_ms<5"]}, "goal.unmeasured"),
        (METRIC, {"goal": ["200"]}, "doc.key_refused"),
        (METRIC, {"goal": {}}, "goal.empty"),
        (DELAYED, {}, "journey.delays_overlap"),
    ],
)
def test_what_cannot_be_measured_is_refused(engine, step, load, code):
    with pytest.raises(LabError) as refused:
        engine.run(journey(get("http://127.0.0.1:9", "get"), step, load=passes(1, **load)))
    assert [each.code for each in refused.value.problems] == [code]
