"""Whole loads: their limits, their ends and the fence."""

import os
import signal
import subprocess
import sys
import time

import msgspec
import pytest

from signallab.commands.jobs import JobsList, JobStop
from signallab.commands.loads import LoadEnd
from signallab.commands.runs import ExperimentRun
from signallab.load.quick import capacity_document
from tests.engines import PATIENCE_S, Events, edges, last_step
from tests.workers.load.targets import (
    OK,
    constant,
    flat_out,
    http,
    http_server,
    outcome,
    says,
    threshold,
    udp_server,
    warnings,
)


def shards(engine):
    return [job for job in engine.call(JobsList()) if job.kind == "load"]


def test_too_few_slots_are_named_with_the_number_needed(engine):
    with http_server(says(OK, after=0.2)) as server:
        step = outcome(engine, http(server.url, constant(50, 2000, concurrency=1)))
    load = step.load
    assert load.planned == 100 == load.sent + load.missed
    assert load.limited_by == "concurrency"
    assert 10 <= warnings(step)["load.limited_by_concurrency"]["needed"] <= 15
    assert [row.sent + row.missed for row in load.seconds[:2]] == [50, 50]


def test_a_frozen_server_shows(engine):
    async def freezes(number, _, writer):
        if number == 20:
            time.sleep(1)
        writer.write(OK)

    with http_server(freezes) as server:
        step = outcome(engine, http(server.url, constant(200, 1500, concurrency=8)))
    load = step.load
    assert load.missed > 150
    assert load.corrected.p99_ms > 900
    assert load.corrected.mean_ms > load.mean_ms
    assert warnings(step)["load.target_silent"]["missed"] == load.missed


def test_a_rate_beyond_the_generator_is_blamed_on_it(engine):
    with udp_server() as server:
        node = {"id": "load", "type": "udp", "target": server.target}
        step = outcome(engine, node | {"load": constant(10_000_000, 200, processes=1)})
    assert step.load.planned == 2_000_000 == step.load.sent + step.load.missed
    assert step.load.limited_by == "generator"
    assert "load.limited_by_generator" in warnings(step)


UNDER_A_LIMIT = """
import resource, sys, time, msgspec, uvloop
from signallab.commands.loads import LoadPlan
from signallab.load.measurement import Measurement
from signallab.settings import engine_options
from workers.load.shard import Shard

async def main():
    plan = msgspec.json.decode(sys.argv[1], type=LoadPlan)
    measurement = Measurement(plan)
    shard = Shard(plan, 0, engine_options(), measurement.take)
    await shard.prepare()
    measurement.take((await shard.run(time.time()))[0])
    print(msgspec.json.encode(measurement.end()).decode())

resource.setrlimit(resource.RLIMIT_NOFILE, (32, 64))
uvloop.run(main())
"""


def test_too_few_descriptors_are_blamed_on_the_generator():
    with http_server() as server:
        node = http(server.url, flat_out(concurrency=200))
        plan = {"load": node.pop("load"), "node": node, "seed": 1, "target": server.url}
        command = [sys.executable, "-c", UNDER_A_LIMIT, msgspec.json.encode(plan)]
        end = msgspec.json.decode(subprocess.check_output(command), type=LoadEnd)
    assert (end.load.limited_by, end.load.failed) == ("generator", 0)
    assert (end.warnings[0].code, end.warnings[0].params["limit"]) == (
        "load.out_of_descriptors",
        64,
    )
    assert 32 < server.connections < 64


def test_a_killed_shard_fails_the_step_and_keeps_the_numbers(engine):
    with http_server() as server:
        run, events = engine.begin(http(server.url, constant(200, 60_000, processes=2)))
        progress = events.wait_for(state="load").load
        os.kill(shards(engine)[0].pid, signal.SIGKILL)
        step = last_step(run.result(PATIENCE_S), "load")
    assert step.error.code == "load.shard_lost"
    assert len(server.requests) >= step.load.sent >= progress.sent > 0
    assert step.load.p50_ms
    assert not progress.seconds


def test_stopping_the_run_ends_the_load_and_keeps_the_numbers(engine):
    with http_server() as server:
        run, events = engine.begin(http(server.url, constant(200, 60_000)))
        engine.call(JobStop(events.wait_for(state="load").job_id))
        result = run.result(PATIENCE_S)
    assert result.outcome == "stopped"
    assert 0 < result.loads["load"].sent <= len(server.requests)
    assert not shards(engine)


def test_a_failure_on_another_branch_ends_the_load(engine):
    with http_server() as server:
        result = engine.run(
            *({"type": kind} for kind in ("start", "fork", "end")),
            http(server.url, constant(200, 50_000)),
            {"type": "delay", "ms": 300},
            {"id": "check", "type": "assert_value", "value": "1", "expected": "2"},
            edges=edges("start>fork:branch1>load>end", "fork:branch2>delay>check>end"),
        )
    assert result.error.node == "check"
    assert len(server.requests) < 5000
    assert not shards(engine)


def test_a_threshold_with_a_window_ends_the_load(engine):
    async def breaks_down(number, _, writer):
        writer.write(OK if number < 100 else OK.replace(b"200", b"503"))

    limit = [threshold("error_rate", "lt", 90, abort_window_ms=300)]
    with http_server(breaks_down) as server:
        step = outcome(engine, http(server.url, constant(200, 50_000, thresholds=limit)))
    assert step.error.code == "load.threshold"
    assert step.load.thresholds[0].actual >= 90 > step.load.error_rate
    assert "load.aborted" in warnings(step)


def test_a_search_that_ends_at_its_highest_rate_says_at_least(engine):
    options = {"thresholds": ["error_rate<1"], "max_rate": 10, "trial_seconds": 0.1}
    events = Events()
    with http_server() as server:
        run = ExperimentRun(capacity_document(server.url, **options))
        step = last_step(engine.call(run, events.put), "load")
    found = step.load.capacity
    so_far = events.wait_for(state="load", message_key="step.capacity_at_least").load.capacity
    assert (so_far.capacity_rps, so_far.limited_by) == (10, None)
    assert (found.capacity_rps, found.limited_by) == (10, "max_rate")
    assert step.message_key == "step.capacity_at_least"


def test_a_search_that_runs_out_of_slots_advises_for_its_highest_rate(engine):
    with http_server(says(OK, after=0.3)) as server:
        options = {"max_rate": 1000, "trial_seconds": 0.1, "concurrency": 1}
        result = engine.call(ExperimentRun(capacity_document(server.url, **options)))
    advice = warnings(last_step(result, "load"))["load.limited_by_concurrency"]
    assert result.loads["load"].capacity.limited_by == "concurrency"
    assert advice["missed"] > 0
    assert advice["needed"] >= 300


@pytest.mark.parametrize(
    ("thresholds", "code"), [(["error_rate<1"], "load.threshold"), ([], "load.mostly_failed")]
)
def test_a_search_fails_if_no_rate_holds(engine, closed_port, thresholds, code):
    options = {"thresholds": thresholds, "max_rate": 20, "trial_seconds": 0.2}
    document = capacity_document(f"http://127.0.0.1:{closed_port}", **options)
    result = engine.call(ExperimentRun(document))
    assert result.error.code == code
    assert "load.all_failed" in warnings(last_step(result, "load"))
    assert result.loads["load"].capacity.capacity_rps == 0
