from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import to_builtins

from signallab.documents.load_shapes import Constant, Max, Poisson, Ramp, Stage, Users
from signallab.documents.loads import Load
from signallab.documents.reading import read
from signallab.load.reshaping import level_at, with_length, with_level
from signallab.load.schedule import Schedule, moment_after
from tests.signallab.load.test_schedule import due, rates, shapes
from workers.load.queue import Queue


@given(shapes, rates, st.floats(0, 0.99), st.integers(0, 2), st.integers(0, 500))
def test_a_shard_that_is_steered_sends_what_the_new_profile_plans(shape, rate, share, shard, more):
    at_ms = int(share * shape.length_ms)
    changed = with_level(Load(with_length(Load(shape), shape.length_ms + more)), rate, at_ms)
    schedule, missed = Schedule(shape, 1, shard, 3), []
    queue = Queue(schedule.moments(shape), 0, shard + 1, 3, missed.extend)
    taken = []

    def take_until(end_s):
        while (next_due := queue.catch_up(-1)) < end_s:
            taken.extend(zip(*queue.take(next_due, 1), strict=True))

    take_until(at_ms / 1000 - 0.01)
    schedule.take_back(queue.unused)
    queue.follow(schedule.moments(changed))
    take_until(np.inf)
    wanted = due(changed, 1, shard, 3)
    assert [each for each, _ in taken] == pytest.approx(wanted, abs=1e-4)
    assert [counter for _, counter in taken] == list(range(shard + 1, 3 * len(wanted) + 1, 3))
    assert not missed


@given(shapes, rates.filter(bool), st.floats(0, 0.99))
def test_a_changed_profile_is_one_that_a_document_may_hold(shape, rate, share):
    changed = with_level(Load(shape), rate, int(share * shape.length_ms))
    assert read({"profile": to_builtins(changed)}, Load)[0].profile == changed
    assert (changed.length_ms, changed.is_random) == (shape.length_ms, shape.is_random)


def test_the_past_stays_and_the_last_level_is_held():
    ramp = Load(Ramp(0, 100, 1000))
    assert level_at(ramp, 250) == 25
    assert with_level(ramp, 10, 250).stages == [Stage(25, 250), Stage(10, 0), Stage(10, 750)]
    assert with_length(ramp, 3000).stages == [Stage(100, 1000), Stage(100, 2000)]
    assert with_length(ramp, 500).stages == [Stage(50, 500)]
    assert with_length(Load(Constant(5, 1000)), 300) == Constant(5, 300)
    assert with_length(Load(Max(1000)), 300) == Max(300)
    assert with_level(Load(Max(1000), concurrency=3), 0, 400) == Users(
        3, stages=[Stage(3, 400), Stage(0, 0), Stage(0, 600)]
    )


@pytest.mark.parametrize("shape", [Constant(5000, 2000), Poisson(5000, 2000)])
def test_a_count_ends_the_load_when_the_next_request_would_be_due(shape):
    assert moment_after(5000, shape, 1) == due(shape)[5000]
    assert moment_after(10**9, shape, 1) == np.inf
    counted = Schedule(shape, 1, count=5000).moments(shape)
    assert sum(chunk.size for chunk in islice(counted, 9)) == 5000
