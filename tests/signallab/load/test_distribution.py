import math
import sys
from fractions import Fraction

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from signallab.commands.snapshots import PackedDistribution
from signallab.load.distribution import Distribution

ANY_FINITE = st.floats(allow_nan=False, allow_infinity=False)
PERCENTS = {"p5": 5, "p50": 50, "p90": 90, "p95": 95, "p99": 99}


def of(*shards):
    """Each list is recorded apart, and merged after crossing the wire."""
    whole = Distribution()
    for values in shards:
        part = Distribution()
        part.record(values)
        sent = msgspec.msgpack.encode(part.packed())
        whole.merge(msgspec.msgpack.decode(sent, type=PackedDistribution))
    return whole


def by_sorting(values, percent):
    return sorted(values)[math.ceil(percent * len(values) / 100) - 1]


@given(st.lists(ANY_FINITE, min_size=1, max_size=30), st.lists(ANY_FINITE, max_size=30))
def test_any_finite_numbers_merge_to_within_half_a_per_cent(first, second):
    values, found = first + second, of(first, second).statistics()
    assert (found.count, found.min, found.max) == (len(values), min(values), max(values))
    for name, percent in PERCENTS.items():
        exact = by_sorting(values, percent)
        assert getattr(found, name) == pytest.approx(exact, rel=0.005001, abs=1e-305)
    mean = float(sum(map(Fraction, values)) / len(values))
    assert found.mean == pytest.approx(mean, abs=1e-11 * max(map(abs, values)) + 1e-305)


@pytest.mark.parametrize("divisor", [1, -1, 10, 10**12])
def test_numbers_of_three_digits_are_exact(divisor):
    values = [number / divisor for number in range(1000)]
    found = of(values[::2], values[1::2]).statistics()
    assert {name: getattr(found, name) for name in PERCENTS} == {
        name: by_sorting(values, percent) for name, percent in PERCENTS.items()
    }


def test_the_largest_floats_do_not_overflow():
    most = sys.float_info.max
    found = of([most] * 3, [most] * 4).statistics()
    assert (found.mean, found.p50) == (pytest.approx(most), most)


def test_a_window_holds_only_what_came_after_its_start():
    found = of([1, 2, 900], [-5, 2, 6]).since(of([1, 2, 900])).statistics()
    assert (found.count, found.min, found.mean, found.p50, found.max) == (3, -5, 1, 2, 6)
