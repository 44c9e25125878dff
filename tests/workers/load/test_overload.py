"""Loads on servers whose true behaviour is known: hung, saturated, slow or failing."""

import asyncio
import os
import time

import pytest

from signallab.commands.runs import ExperimentRun
from signallab.load.quick import capacity_document
from tests.cli_front.terminal import signallab
from tests.engines import PATIENCE_S
from tests.workers.load.targets import (
    OK,
    constant,
    flat_out,
    http,
    http_server,
    outcome,
    says,
    threshold,
    warnings,
)

CAPACITY = 180

in_one_and_two = pytest.mark.parametrize("processes", [1, 2])


def answer(status, body, headers=b""):
    return b"HTTP/1.1 %d X\r\n%bContent-Length: %d\r\n\r\n%b" % (status, headers, len(body), body)


def hangs_after(seconds):
    """Answers at once until this long after its first request, and then never again."""
    first = []

    async def respond(_, __, writer):
        first.append(first[0] if first else time.monotonic())
        if time.monotonic() - first[0] < seconds:
            writer.write(OK)

    return respond


def saturating(rate=CAPACITY):
    """One worker that finishes `rate` requests a second, in the order in which they came."""
    free_at = [0.0]

    async def respond(_, __, writer):
        free_at[0] = done = max(free_at[0], time.monotonic()) + 1 / rate
        await asyncio.sleep(done - time.monotonic())
        writer.write(OK)

    return respond


@in_one_and_two
def test_a_hung_server_fails_although_its_answers_were_quick(engine, processes):
    limits = [threshold("p95_ms", "lt", 200), threshold("error_rate", "lt", 5)]
    load = constant(500, 1500, thresholds=limits, concurrency=8, processes=processes)
    with http_server(hangs_after(0.6)) as server:
        step = outcome(engine, http(server.url, load, timeout_ms=1200))
    result = step.load
    assert [each.held for each in result.thresholds] == [True, True]
    assert step.error.code == "load.not_delivered"
    assert step.error.params["percent"] == pytest.approx(60, abs=8)
    assert result.planned == 750 == result.sent + result.missed
    # A slot came free at 1.8 s, and the first of the missed requests was due at 0.6 s.
    assert result.corrected.p99_ms == pytest.approx(1200, abs=150)
    assert result.corrected.p50_ms > 200
    assert result.limited_by == "target"
    silent_from_s = float(warnings(step)["load.target_silent"]["from_s"]) - result.start_s
    assert silent_from_s == pytest.approx(0.6, abs=0.15)
    assert "load.limited_by_concurrency" not in warnings(step)
    assert result.rps == pytest.approx(result.ok / 1.5, rel=0.05)


@in_one_and_two
def test_a_threshold_on_missed_decides_in_place_of_the_delivery_rule(engine, processes):
    limit = threshold("missed", "le", 250)
    load = constant(500, 500, thresholds=[limit], concurrency=4, processes=processes)
    with http_server(hangs_after(0.2)) as server:
        step = outcome(engine, http(server.url, load, timeout_ms=400))
    assert step.load.missed > 100
    assert step.error is None


@in_one_and_two
@pytest.mark.parametrize("metric", ["p99_ms", "corrected_p99_ms", "error_rate"])
def test_unanswered_requests_end_a_load_through_its_window(engine, processes, metric):
    limit = threshold(metric, "lt", 1 if metric == "error_rate" else 300, abort_window_ms=400)
    load = constant(200, 50_000, thresholds=[limit], processes=processes)
    with http_server(hangs_after(0.2)) as server:
        step = outcome(engine, http(server.url, load, timeout_ms=40_000))
    assert (step.error.code, step.load.failed) == ("load.threshold", 0)
    assert "load.aborted" in warnings(step)


@in_one_and_two
def test_a_saturated_server_shows_its_own_rate(engine, processes):
    load = constant(600, 1000, concurrency=600, processes=processes)
    with http_server(saturating()) as server:
        step = outcome(engine, http(server.url, load))
    result = step.load
    assert result.offered_rps == result.sent > 540
    assert result.rps == pytest.approx(CAPACITY, rel=0.05)
    assert [row.answered for row in result.seconds[1:3]] == pytest.approx([CAPACITY] * 2, rel=0.15)
    assert sum(row.answered for row in result.seconds) == result.sent == result.seconds[0].sent
    assert result.limited_by == "target"
    assert warnings(step)["load.target_saturated"]["rps"] == pytest.approx(CAPACITY, rel=0.05)


@in_one_and_two
def test_slots_are_not_advised_against_a_saturated_server(engine, processes):
    with http_server(saturating()) as server:
        step = outcome(engine, http(server.url, constant(600, 1200, processes=processes)))
    assert step.load.limited_by == "target"
    assert "load.limited_by_concurrency" not in warnings(step)
    assert warnings(step)["load.target_saturated"]["rps"] == pytest.approx(CAPACITY, rel=0.1)
    assert step.load.rps == pytest.approx(CAPACITY, rel=0.1)


@in_one_and_two
def test_slots_are_advised_where_they_help_and_auto_adds_them(engine, processes):
    with http_server(says(OK, after=0.4)) as server:
        few = outcome(engine, http(server.url, constant(200, 800, processes=processes)))
        load = constant(200, 800, processes=processes, concurrency="auto")
        auto = outcome(engine, http(server.url, load)).load
    assert few.load.limited_by == "concurrency"
    assert 80 <= warnings(few)["load.limited_by_concurrency"]["needed"] <= 100
    assert 70 <= auto.generator.slots <= 130
    assert auto.missed < few.load.missed / 3
    # However slow each answer is, a server that keeps up has the offered rate.
    assert auto.rps == auto.offered_rps


@in_one_and_two
def test_a_search_finds_where_the_backlog_begins_to_grow(engine, processes):
    options = {"concurrency": 300, "processes": processes, "thresholds": ["p99_ms<1000"]}
    with http_server(saturating()) as server:
        document = capacity_document(server.url, max_rate=240, trial_seconds=0.7, **options)
        found = engine.call(ExperimentRun(document)).loads["load"].capacity
    assert not any(trial.held for trial in found.trials if trial.rate > 1.1 * CAPACITY)
    assert all(trial.p99_ms < 1000 for trial in found.trials)
    assert found.limited_by in ("target", "generator")
    assert found.limited_by == "generator" or found.capacity_rps > 0.8 * CAPACITY


@in_one_and_two
def test_quick_failures_do_not_hide_slow_successes(engine, processes):
    async def mostly_refuses(number, _, writer):
        await says(OK, after=0.4)(0, 0, writer) if number % 25 == 24 else writer.write(busy)

    busy = answer(503, b"busy")
    limits = [threshold("p95_ms", "lt", 300), threshold("ok_p95_ms", "lt", 300)]
    load = constant(250, 500, thresholds=limits, processes=processes)
    with http_server(mostly_refuses) as server:
        step = outcome(engine, http(server.url, load))
    assert [each.held for each in step.load.thresholds] == [True, False]
    assert step.load.successful.min_ms >= 400
    assert warnings(step)["load.flattered"]["successful"] == step.load.successful.p95_ms


@in_one_and_two
def test_without_thresholds_the_verdict_says_so_and_gives_the_share_that_failed(
    tmp_path, processes
):
    async def mostly_refuses(number, _, writer):
        writer.write(OK if number % 25 == 24 else answer(503, b"busy"))

    flags = ("--max", "--count", 50, "--processes", processes, "--data-dir", tmp_path)
    with http_server(mostly_refuses) as server:
        ended = signallab("load", server.url, *flags)
    assert ended.code == 1 and "96 % of the requests failed (48 of 50)" in ended.err
    assert "no thresholds, 96 % failed" in ended.out.splitlines()[0], ended.out


@in_one_and_two
def test_each_kind_of_failure_has_its_message_and_its_time(engine, processes):
    async def breaks_twice(number, _, writer):
        reason = b"the pool is exhausted" if number < 100 else b"disk full on /var"
        body = b'{"error": "%b", "id": "%b"}' % (reason, os.urandom(8).hex().encode())
        writer.write(OK if number < 40 else answer(500, body, b"X-Request-Id: r%d\r\n" % number))

    with http_server(breaks_twice) as server:
        load = outcome(
            engine, http(f"{server.url}a?b", constant(200, 800, processes=processes))
        ).load
    (failure,) = load.failures
    pool, disk = failure.samples
    assert (failure.status, failure.count) == ("500", load.failed)
    assert ("exhausted" in pool.body, "disk full" in disk.body) == (True, True)
    assert (pool.count, pool.count + disk.count) == (60, load.failed)
    assert failure.first_s == pool.first_s >= 0.2
    assert failure.last_s == disk.last_s > disk.first_s >= 0.5
    assert pool.request == f"GET {server.url}a?b"
    assert "X-Request-Id" in dict(pool.headers)


def test_a_sample_is_cut_and_masked(engine):
    engine.set_secret("OVERLOAD", "hush-4d7f-overload")
    body = b"x" * 2040 + b"hush-4d7f-overload" + b"y" * 100_000
    with http_server(says(answer(500, body, b"X-Echo: hush-4d7f-overload\r\n"))) as server:
        result = engine.run(http(server.url + "?k={{secret.OVERLOAD}}", flat_out(100)))
    (sample,) = result.loads["load"].failures[0].samples
    assert len(sample.body) < 2060 and sample.body.endswith("…")
    assert "hush" not in repr(result)


@in_one_and_two
def test_the_slowest_requests_can_be_looked_up_and_phases_are_timed(engine, processes):
    arrived = {}

    async def one_is_slow(number, _, writer):
        arrived[number] = time.time()
        head, body = answer(200, b"ok", b"X-Request-Id: r%d\r\n" % number).split(b"\r\n\r\n")
        writer.write(head + b"\r\n\r\n")
        await asyncio.sleep(0.9 if number == 70 else 0)
        writer.write(body)

    with http_server(one_is_slow) as server:
        load = outcome(engine, http(server.url, constant(200, 500, processes=processes))).load
    assert len(load.slowest) == 10
    assert dict(load.slowest[0].headers)["X-Request-Id"] == "r70"
    assert load.slowest[0].ms == load.max_ms >= 900 > load.phases.first_byte.max_ms
    # `at_s` is on the run's clock, on which the load begins at `start_s`.
    arrived_s = load.start_s + arrived[70] - load.started_ms / 1000
    assert 0.35 <= load.slowest[0].at_s < arrived_s + 0.02
    assert load.phases.connections == server.connections == 32
    assert load.phases.connect.p50_ms and load.phases.tls is None
    assert load.rps == pytest.approx(load.offered_rps, rel=0.02)


def test_a_stall_looks_like_one_while_the_load_runs(engine):
    with http_server(hangs_after(0.2)) as server:
        run, events = engine.begin(http(server.url, constant(200, 60_000), timeout_ms=50_000))
        recent = events.wait_for(message_key="step.load_stalled").load.recent
        engine.stop_all()
        run.result(PATIENCE_S)
    assert (recent.rps, recent.p95_ms, recent.in_flight) == (0, None, 32)
    assert recent.missed > 100
    assert recent.waiting_ms > 900


def test_a_watched_process_has_its_cpu_time_for_each_request(engine):
    async def works_for_two_ms(_, __, writer):
        until = time.thread_time() + 0.002
        while time.thread_time() < until:
            pass
        writer.write(OK)

    with http_server(works_for_two_ms) as server:
        load = outcome(engine, http(server.url, constant(100, 1000, watch_pid=os.getpid()))).load
    assert 1900 < load.cpu_us_per_request < 4000
    assert load.watched.seconds[0].cpu_percent > 10
    assert load.watched.peak_memory_mb > 20


def test_a_process_that_is_not_there_is_named_before_anything_is_sent(engine):
    with http_server() as server:
        step = outcome(engine, http(server.url, flat_out(watch_pid=2**30)))
    assert (step.error.code, server.connections) == ("load.no_process", 0)
