import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signallab.documents.load_shapes import Constant, Poisson, Ramp, Spike, Steps
from signallab.errors import LabError
from signallab.experiments.validation import fitting_timeout, validate
from signallab.load.quick import capacity_document
from signallab.load.schedule import CHUNK, Schedule
from tests.engines import document
from tests.workers.load.targets import http

rates = st.sampled_from([0, 0.1, 7, 33.3, 5000])
durations = st.integers(100, 3000)
shapes = st.one_of(
    st.builds(Constant, rates.filter(bool), durations),
    st.builds(Poisson, rates.filter(bool), durations),
    st.builds(Ramp, rates, rates.filter(bool), durations),
    st.builds(Ramp, rates.filter(bool), rates, durations),
    st.builds(Steps, rates, rates.filter(bool), st.integers(100, 500), st.integers(2, 4)),
    st.builds(Spike, rates, rates.filter(bool), st.integers(0, 50), st.integers(1, 50), durations),
)


def due(shape, seed=1, shard=0, shards=1):
    return np.concatenate([[], *Schedule(shape, seed, shard, shards).moments(shape)])


@pytest.mark.parametrize(
    ("shape", "each_second"),
    [
        (Constant(100, 1000), [100]),
        (Ramp(0, 100, 2000), [25, 75]),
        (Ramp(100, 0, 2000), [75, 25]),
        (Steps(10, 10, 1000, 3), [10, 20, 30]),
        (Steps(0, 5, 1000, 2), [0, 5]),
        (Spike(10, 100, 1000, 500, 2000), [10, 55]),
    ],
)
def test_requests_fall_where_the_rate_puts_them(shape, each_second):
    assert shape.planned == sum(each_second)
    assert np.bincount((due(shape) + 1e-9).astype(int)).tolist() == each_second


@given(shapes, st.integers(1, 7))
def test_shards_split_one_schedule_exactly(shape, shards):
    whole = due(shape)
    assert isinstance(shape, Poisson) or whole.size == shape.planned
    assert np.all(np.diff(whole) >= 0)
    assert np.all((whole >= 0) & (whole < shape.length_ms / 1000))
    for shard in range(shards):
        assert np.array_equal(due(shape, 1, shard, shards), whole[shard::shards])


def test_poisson_gaps_come_from_the_seed():
    shape = Poisson(1000, 100_000)
    gaps = np.diff(due(shape))
    assert (gaps.mean(), gaps.std()) == pytest.approx((0.001, 0.001), rel=0.02)
    assert due(shape, 2)[0] != due(shape)[0]


def test_the_largest_schedule_is_made_in_chunks():
    shape = Constant(10_000_000, 86_400_000)
    assert (shape.planned, next(Schedule(shape, 0).moments(shape)).size) == (864 * 10**9, CHUNK)


@pytest.mark.parametrize(
    ("more", "to", "code"), [({}, 0, "load.nothing_planned"), ({"warmup_ms": 500}, 1, "node.range")]
)
def test_a_load_that_would_measure_nothing_is_refused(more, to, code):
    profile = {"shape": "ramp", "from": 0, "to": to, "duration_ms": 500}
    with pytest.raises(LabError) as refusal:
        validate(document(http("http://127.0.0.1", {"profile": profile, **more})))
    assert refusal.value.code == code


def test_a_search_gets_time_for_all_its_trials():
    search = capacity_document("http://127.0.0.1", max_rate=100, trial_seconds=60)
    assert fitting_timeout(search) > 30 * 60
