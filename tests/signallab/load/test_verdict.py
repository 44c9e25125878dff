"""The rules at their edges, on made-up counts."""

import msgspec
import pytest

from signallab.commands.loads import LoadPlan
from signallab.commands.snapshots import Silence
from signallab.documents.thresholds import parse_threshold
from signallab.load.measurement import Measurement
from signallab.load.sentences import remarks
from signallab.load.shares import shared_out
from signallab.wording import wording
from tests.signallab.load.test_measurement import answered, plan, recorder
from tests.workers.load.targets import constant, flat_out
from workers.load.recorder import Recorder
from workers.load.series import SAMPLE


def limits(*texts):
    return [parse_threshold(text) for text in texts]


def ended(of, shard, cpu_s=0):
    measurement = Measurement(of)
    measurement.take(shard.snapshot(0, 1, cpu_s))
    return measurement.end()


def code_of(end):
    return end.error and end.error.code


@pytest.mark.parametrize(
    ("failed", "thresholds", "code"),
    [
        (50, [], None),
        (51, [], "load.mostly_failed"),
        (100, ["p95_ms<50"], "load.mostly_failed"),
        (100, ["error_rate<=100"], None),
        (100, ["error_rate>90"], None),
        (60, ["error_rate<70"], None),
        (80, ["error_rate<70"], "load.threshold"),
    ],
)
def test_half_of_the_requests_may_fail(failed, thresholds, code):
    one = plan(constant(100, 1000, thresholds=limits(*thresholds)))
    shard = recorder(one)
    answered(shard, 0.5, 5, count=100 - failed)
    answered(shard, 0.5, 5, 500, count=failed)
    assert code_of(ended(one, shard)) == code


def journey_end(steps, passes, *thresholds, unfinished=0):
    """Each of `steps`, and `passes`, is how many were ok and how many failed."""
    node = {"id": "trip", "type": "journey", "steps": [{"type": "delay", "id": "pause", "ms": 1}]}
    load = flat_out(1000, thresholds=limits(*thresholds))
    trip = msgspec.convert({"node": node, "load": load, "seed": 0, "target": ""}, LoadPlan)
    shard = Recorder(trip)
    series = [shard.series(step, is_timed=True) for step in steps]
    for each, counts in zip([*series, shard.passes], [*steps.values(), passes], strict=True):
        for outcome, count in zip((200, -500), counts, strict=True):
            each.samples += SAMPLE.pack(0.5, 0.5, 0, 0.505, outcome, 0) * count
    shard.passes.tally.counts["started"] = sum(passes) + unfinished
    shard.standing.update(["pause"] * unfinished)
    return ended(trip, shard)


@pytest.mark.parametrize(
    ("tries", "thresholds", "code"),
    [
        (9, [], None),
        (10, [], "load.step_failed"),
        (10, ["error_rate<=100"], "load.step_failed"),
        (10, ["home:error_rate<=100"], "load.step_failed"),
        (10, ["pay:error_rate<=100"], None),
    ],
)
def test_a_rare_step_that_never_works(tries, thresholds, code):
    end = journey_end({"home": (5000, 0), "pay": (0, tries)}, (4990, tries), *thresholds)
    assert code_of(end) == code


@pytest.mark.parametrize(
    ("thresholds", "code"),
    [
        ([], "load.mostly_failed"),
        (["error_rate<10"], "load.mostly_failed"),
        (["trip:error_rate<70"], None),
        (["pay:error_rate<70"], None),
    ],
)
def test_most_passes_fail_although_few_requests_do(thresholds, code):
    end = journey_end({"home": (2000, 0), "pay": (40, 60)}, (40, 60), *thresholds)
    assert code_of(end) == code
    assert remarks([end.load], wording()).endswith("60 % of the passes failed")
    if code:
        assert wording().problem(end.error).startswith("60 % of the passes failed (60 of 100)")


@pytest.mark.parametrize(
    ("passes", "thresholds", "code"),
    [
        ((1, 0), [], None),
        ((0, 0), [], "load.no_pass"),
        ((0, 1), [], "load.no_pass"),
        ((0, 1), ["unfinished<=20"], None),
        ((0, 0), ["unfinished<20"], "load.threshold"),
    ],
)
def test_some_pass_must_complete(passes, thresholds, code):
    end = journey_end({"home": (20, passes[1])}, passes, *thresholds, unfinished=20)
    assert code_of(end) == code


@pytest.mark.parametrize(
    ("lost_ms", "thresholds", "code"),
    [
        (1000, [], None),
        (1100, [], "load.not_delivered"),
        (1100, ["p99_ms<100", "error_rate<1"], "load.not_delivered"),
        (1100, ["error_rate<20"], None),
    ],
)
def test_users_may_lose_a_tenth_of_their_time(lost_ms, thresholds, code):
    closed = plan(flat_out(1000, thresholds=limits(*thresholds)))
    shard = recorder(closed)
    answered(shard, 0.5, 5, count=1000)
    shard.tally.counts.update(users_worked=8, users_stuck=2, users_ms=10_000, lost_ms=lost_ms)
    assert code_of(ended(closed, shard)) == code


@pytest.mark.parametrize(("failed", "remark"), [(10, ""), (11, "1.1 % failed")])
def test_over_one_in_a_hundred_is_in_the_headline(failed, remark):
    one = plan(constant(1000, 1000, thresholds=limits("p95_ms<50")))
    shard = recorder(one)
    answered(shard, 0.5, 5, count=1000 - failed)
    answered(shard, 0.5, 5, 500, count=failed)
    assert remarks([ended(one, shard).load], wording()) == remark


@pytest.mark.parametrize(
    ("cpu_s", "unknown", "limited_by", "code"),
    [
        (0.99, {}, "generator", "load.threshold"),
        (0.99, {"timed_by_reading": 100}, "generator", "load.threshold_ours"),
        (0.3, {"timed_by_reading": 100}, None, "load.threshold"),
    ],
)
def test_latencies_are_ours_if_we_were_busy_and_arrivals_unknown(cpu_s, unknown, limited_by, code):
    closed = plan(flat_out(1000, thresholds=limits("p99_ms<10")))
    shard = recorder(closed)
    answered(shard, 0.5, 50, count=100)
    shard.tally.counts.update(unknown)
    end = ended(closed, shard, cpu_s)
    assert (end.load.limited_by, end.error.code) == (limited_by, code)
    is_said = remarks([end.load], wording()) == "these latencies are the generator's own"
    assert is_said == end.load.latencies_ours == (code == "load.threshold_ours")


def test_a_large_answer_may_have_waited_for_us_to_read_it():
    closed = plan(flat_out(1000))
    shard = recorder(closed)
    shard.steps["load"].samples += SAMPLE.pack(0.5, 0.5, 0, 0.55, 200, 2**20) * 100
    assert ended(closed, shard, 0.99).load.latencies_ours


@pytest.mark.parametrize(("silent_s", "limit"), [(0.55, "generator"), (0.9, "target")])
def test_our_pause_is_not_the_targets_silence(silent_s, limit):
    closed = plan(flat_out(1000))
    shard = recorder(closed)
    answered(shard, 0, 5, count=100)
    shard.longest_pause = Silence(0.1, 0.5)
    shard.silent(0.1, silent_s)
    assert ended(closed, shard).load.limited_by == limit


@pytest.mark.parametrize(("users", "free", "shards"), [(256, 1, 1), (256, 7, 7), (3, 7, 3)])
def test_a_closed_load_takes_the_free_cores(users, free, shards):
    closed = plan({"profile": {"shape": "users", "users": users, "duration_ms": 1000}})
    assert shared_out(closed, free).shards == shards
