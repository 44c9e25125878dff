import threading

import msgspec
import numpy as np
import pytest

from signallab.commands.loads import LoadPlan
from signallab.commands.snapshots import Silence
from signallab.load.events import chronicle
from signallab.load.measurement import Measurement
from signallab.load.timeline import MAX_ROWS
from signallab.problems import problem
from tests.engines import PATIENCE_S, eventually
from tests.workers.load.targets import constant, threshold
from workers.load.queue import Queue
from workers.load.recorder import Recorder
from workers.load.series import SAMPLE


def plan(load, shards=1):
    node = {"id": "load", "type": "http", "request": {"url": "http://127.0.0.1"}}
    fields = {"node": node, "load": load, "seed": 0, "target": "", "shards": shards}
    return msgspec.convert(fields, LoadPlan)


def recorder(of):
    made = Recorder(of)
    made.series("load", is_timed=True)
    return made


def answered(into, due, ms, status=200, count=1):
    outcome = status if status < 300 else -status
    into.steps["load"].samples += SAMPLE.pack(due, due, 0, due + ms / 1000, outcome, 0) * count


def test_shards_merge_and_only_their_latest_totals_count():
    two = plan(constant(1000, 1000), shards=2)
    measurement, quick, slow = Measurement(two), recorder(two), recorder(two)
    for due in (0.1, 0.6):
        answered(quick, due, 10, count=495)
        answered(slow, due, 1000, 503, count=5)
        measurement.take(quick.snapshot(0, due + 0.4, 0))
        measurement.take(slow.snapshot(1, due + 0.4, 0))
    load = measurement.result()
    assert load.p95_ms == pytest.approx(10, rel=0.005)
    assert (load.rps, load.error_rate, load.statuses) == (1000, 1, {"200": 990, "503": 10})
    rows = [(row.sent, row.failed, row.answered) for row in load.seconds]
    assert rows == [(1000, 10, 990), (0, 0, 10)]


def test_a_day_long_load_has_a_small_report():
    day = plan(constant(0.1, 86_400_000))
    measurement, shard = Measurement(day), recorder(day)
    for second in range(0, 86_400, 100):
        answered(shard, second, 5, count=10)
        measurement.take(shard.snapshot(0, second + 100, 0))
    load = measurement.result()
    assert len(load.seconds) <= MAX_ROWS
    assert 0 <= len(load.seconds) * load.seconds_per_row - 86_400 < load.seconds_per_row
    assert sum(row.sent for row in load.seconds) == load.sent == 8640
    assert len(msgspec.json.encode(load)) < 64_000


def test_the_first_threshold_that_does_not_hold_fails_the_load():
    limits = [("corrected_p99_ms", "le", 6), ("rps", "gt", 1), ("missed", "lt", 0)]
    one = plan(constant(1, 1000, thresholds=[threshold(*each) for each in limits]))
    measurement, shard = Measurement(one), recorder(one)
    answered(shard, 0, 5)
    measurement.take(shard.snapshot(0, 1, 0))
    end = measurement.end()
    assert [each.held for each in end.load.thresholds] == [True, False, False]
    assert (end.error.params["metric"], end.error.field.index) == ("rps", 2)


def test_a_window_forgets_what_came_before_it():
    limit = threshold("error_rate", "lt", 60, abort_window_ms=2000)
    long = plan(constant(10, 60_000, thresholds=[limit]))
    measurement, shard, aborted = Measurement(long), recorder(long), []
    for second, status in enumerate([500, 200, 200, 200, 500, 500]):
        answered(shard, second, 1, status, count=10)
        measurement.take(shard.snapshot(0, second + 1, 0))
        aborted.append(measurement.must_abort())
    assert aborted == [False] * 5 + [True]


def test_the_queue_skips_what_is_overdue_and_keeps_the_counters():
    missed = []
    chunks = iter(np.arange(0, 1.2, 0.1).reshape(4, 3))
    queue = Queue(chunks, 100, 2, 2, missed.extend)
    assert queue.take(100.01, 9) == ([100], range(2, 4, 2))
    assert list(queue.take(100.74, 9)[1]) == [16]
    assert len(missed) == 6
    assert queue.catch_up(200) == np.inf
    assert len(missed) == 10


def test_a_load_that_is_behind_skips_seldom_and_accounts_for_every_request():
    skips, sent, now = [], 0, 0.0
    queue = Queue(iter(np.linspace(0, 1, 100_000).reshape(4, -1)), 0, 1, 1, skips.append)
    while queue.catch_up(now) < np.inf:
        dues, _ = queue.take(now, 1)
        assert all(now - due < 0.0551 for due in dues)
        sent, now = sent + len(dues), now + 1 / 50_000
    assert sent + sum(map(len, skips)) == 100_000
    assert len(skips) < 250


@pytest.mark.parametrize(("cpu_s", "limit"), [(0.3, "concurrency"), (0.85, "generator")])
def test_more_slots_are_advised_only_if_there_is_cpu_for_them(cpu_s, limit):
    one = plan(constant(1000, 1000))
    measurement, shard = Measurement(one), recorder(one)
    for due in np.linspace(0, 0.99, 500):
        answered(shard, due, 2)
    shard.tally.counts.update(missed=500, missed_target=500, slots=1)
    measurement.take(shard.snapshot(0, 1, cpu_s))
    assert measurement.result().limited_by == limit


def test_a_request_sent_within_the_snapshots_tick_has_not_waited():
    one = plan(constant(10, 5000))
    measurement = Measurement(one)
    measurement.take(recorder(one).snapshot(0, 1, 0, in_flight=[("load", 1.0002)]))
    assert measurement.progress().recent.waiting_ms == 0


def test_a_late_snapshot_does_not_count_earlier_failures_again():
    one = plan(constant(10, 5000))
    measurement, shard = Measurement(one), recorder(one)
    shown = []
    for elapsed_s, failed in ((1, 45), (2, 41), (2.75, 37)):
        answered(shard, elapsed_s - 0.5, 5, 503, count=failed)
        measurement.take(shard.snapshot(0, elapsed_s, 0))
        shown.append(measurement.progress().recent.failed)
    assert shown == [45, 41, 37]


@pytest.mark.parametrize(("out_of_rows", "count", "warns"), [(2, None, 0), (1, None, 1), (2, 9, 1)])
def test_using_every_unique_row_is_no_warning(out_of_rows, count, warns):
    two = plan(constant(10, 5000, count=count), shards=2)
    measurement = Measurement(two)
    for number in range(2):
        shard = recorder(two)
        if number < out_of_rows:
            shard.warn(problem("load.rows_used_up", table="row"))
        measurement.take(shard.snapshot(number, 1, 0))
    assert [each.code for each in measurement.end().warnings] == ["load.rows_used_up"] * warns


@pytest.mark.parametrize(("later_ms", "is_silent"), [(5, True), (500, False)])
def test_a_jump_in_latency_is_no_silence(later_ms, is_silent):
    one = plan(constant(100, 6000))
    measurement, shard = Measurement(one), recorder(one)
    for due in np.arange(0, 6, 0.01):
        in_gap_ms = (4.5 - due) * 1000 if is_silent else 500
        answered(shard, due, 5 if due < 4 else max(in_gap_ms, later_ms))
    snapshot = shard.snapshot(0, 6.5, 0)
    snapshot.silences = [Silence(4, 0.5)]
    measurement.take(snapshot)
    end = measurement.end()
    warned = "load.target_silent" in [each.code for each in end.warnings]
    assert warned == bool(end.load.silence) == is_silent


def test_a_long_load_is_searched_for_events_beside_the_caller(monkeypatch):
    long = plan(constant(10, 3_600_000))
    measurement, shard = Measurement(long), recorder(long)

    def run(seconds, failing=()):
        for second in seconds:
            answered(shard, second, 5, 503 if second in failing else 200, count=10)
        measurement.take(shard.snapshot(0, seconds.stop, 0))
        return [each.kind for each in measurement.result().events]

    assert run(range(1200)) == []
    may_search, search = threading.Event(), chronicle._search
    monkeypatch.setattr(chronicle, "_search", lambda *a: may_search.wait(PATIENCE_S) and search(*a))
    assert run(range(1200, 1300), failing=range(1250, 1260)) == []
    may_search.set()
    assert eventually(lambda: measurement.result().events)[0].kind == "errors"
