import msgspec
import pytest

from signallab.commands.loads import LoadPlan
from signallab.documents.metrics import MAX_NAMES
from signallab.documents.thresholds import parse_threshold
from signallab.errors import LabError
from signallab.load.measurement import Measurement
from tests.workers.load.targets import constant
from workers.load import recorder as recording
from workers.load.recorder import Recorder


def plan(*thresholds, shards=1, ms=2000, **more):
    load = constant(1, ms, **more)
    load["thresholds"] = [
        parse_threshold(each) if isinstance(each, str) else each for each in thresholds
    ]
    node = {"id": "shop", "type": "journey", "steps": [{"id": "rest", "type": "delay", "ms": 1}]}
    fields = {"node": node, "load": load, "seed": 0, "target": "", "shards": shards}
    return msgspec.convert(fields, LoadPlan)


@pytest.fixture
def record(monkeypatch):
    def at(second, shard, name, *values):
        monkeypatch.setattr(recording, "clock", lambda: second)
        for value in values:
            shard.record(name, value)

    return at


def test_names_that_one_shard_meets_late_are_merged_and_judged(record):
    two = plan("depth.p95<50", "depth.min>=-3", "late.count>0", "never.count<1", shards=2)
    measurement, first, second = Measurement(two), Recorder(two), Recorder(two)
    record(0.5, first, "depth", -3, 0, "7")
    measurement.take(first.snapshot(0, 1, 0))
    record(1.5, second, "depth", 50)
    record(1.5, second, "late", 1e-9)
    measurement.take(second.snapshot(1, 2, 0))
    load = measurement.result()
    depth = load.metrics["depth"]
    assert (depth.count, depth.min, depth.mean, depth.p50, depth.max) == (4, -3, 13.5, 0, 50)
    assert [(row.count, row.p95) for row in depth.seconds] == [(3, 7), (1, 50)]
    judged = [(each.actual, each.held) for each in load.thresholds]
    assert judged == [(50, False), (-3, True), (1, True), (None, False)]
    assert load.without_report_data().metrics["depth"].seconds == []


def test_the_warm_up_is_counted_but_left_out_of_the_values(record):
    warm = plan(warmup_ms=1000)
    measurement, shard = Measurement(warm), Recorder(warm)
    record(0.5, shard, "depth", 900)
    record(1.5, shard, "depth", 2)
    measurement.take(shard.snapshot(0, 2, 0))
    depth = measurement.result().metrics["depth"]
    assert (depth.count, depth.max) == (2, 2)


def test_a_long_load_merges_its_metrics_rows_with_its_own(record):
    long = plan(ms=2_000_000)
    measurement, shard = Measurement(long), Recorder(long)
    for second in range(0, 2000, 50):
        record(second, shard, "depth", second)
        shard.users(second, 1)
        measurement.take(shard.snapshot(0, second + 50, 0))
    load = measurement.result()
    rows = load.metrics["depth"].seconds
    assert (load.seconds_per_row, len(rows)) == (4, len(load.seconds))
    assert {at: row.p50 for at, row in enumerate(rows) if row.count} == {
        second // 4: second for second in range(0, 2000, 50)
    }


def test_a_window_on_a_metric_ends_the_load(record):
    limit = parse_threshold("depth.p50<50") | {"abort_window_ms": 1000}
    long = plan(limit, ms=60_000)
    measurement, shard, aborted = Measurement(long), Recorder(long), []
    for second, values in enumerate([[1] * 9, [1] * 9, [80]]):
        record(second + 0.5, shard, "depth", *values)
        measurement.take(shard.snapshot(0, second + 1, 0))
        aborted.append(measurement.must_abort())
    assert aborted == [False, False, True]


def test_timed_names_are_no_requests():
    one = plan("pay:p95_ms<300", "pay:error_rate<1")
    measurement, shard = Measurement(one), Recorder(one)
    shard.timed("pay", 0.1, 0.3)
    shard.timed("pay", 1.1, 1.2, has_failed=True)
    measurement.take(shard.snapshot(0, 2, 0))
    load = measurement.result()
    (pay,) = load.groups
    assert (pay.sent, pay.failed, pay.max_ms) == (2, 1, 200)
    assert [row.sent for row in pay.seconds] == [1, 1]
    assert (load.sent, load.p50_ms, [row.sent for row in load.seconds]) == (0, None, [0, 0])
    assert [each.held for each in load.thresholds] == [True, False]


@pytest.mark.parametrize("value", ["deep", "", "nan", "1e999", 10**400, True, None, [1]])
def test_only_finite_numbers_are_recorded(value):
    with pytest.raises(LabError) as refused:
        Recorder(plan()).record("depth", value)
    assert refused.value.code == "metric.not_number"


@pytest.mark.parametrize("add", [lambda r, n: r.record(n, 1), lambda r, n: r.timed(n, 0, 1)])
def test_names_are_limited(add):
    shard = Recorder(plan())
    for number in range(MAX_NAMES):
        add(shard, f"n{number}")
    add(shard, "n0")
    with pytest.raises(LabError) as refused:
        add(shard, "more")
    assert refused.value.code == "metric.too_many"


def test_a_metric_needs_a_name_that_a_threshold_can_be_written_with():
    with pytest.raises(LabError) as refused:
        Recorder(plan()).record("a.b", 1)
    assert refused.value.code == "name.invalid"
