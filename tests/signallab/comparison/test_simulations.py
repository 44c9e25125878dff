"""Comparisons of unchanged code, many times over: how often they are wrong."""

import numpy as np
import pytest

from signallab.comparison.judging import compare
from signallab.comparison.noise import shifts
from signallab.comparison.sides import Measured
from signallab.results.loads import LoadResult
from tests.made_up_runs import side

SIMULATIONS = 2000
METRICS = ("p50_ms", "p99_ms", "rps")
#: Each side's number of runs, and the spread between them.
SIDES = [
    ((3, 0.05), (3, 0.05)),
    ((3, 0.02), (3, 0.2)),
    ((10, 0.02), (3, 0.2)),
    ((3, 0.2), (10, 0.05)),
    ((10, 0.04), (2, 0.15)),
]


@pytest.mark.parametrize("sides", SIDES, ids=str)
def test_unchanged_code_is_seldom_a_regression_and_each_interval_covers_the_truth(sides):
    chance = np.random.default_rng(1)
    summary = side(None)[0].summary

    def runs(count, spread):
        drawn = 100 * chance.lognormal(0, spread, (count, len(METRICS)))
        loads = (LoadResult(**dict(zip(METRICS, row, strict=True))) for row in drawn.tolist())
        return [Measured(summary, {"load": load}) for load in loads]

    results = [compare(*(runs(*each) for each in sides), METRICS) for _ in range(SIMULATIONS)]
    assert np.mean([each.verdict == "regression" for each in results]) < 0.05
    anything = (-100, np.inf)  # An interval that is too wide to say anything is left out.
    intervals = np.array(
        [[m.interval or anything for m in each.steps[0].metrics] for each in results]
    )
    covered = (intervals[..., 0] <= 0) & (intervals[..., 1] >= 0)
    assert covered.mean(axis=0).min() >= 0.93


def test_sides_of_one_size_get_welchs_interval():
    from scipy import stats

    a, b = [10, 10.4, 9.7, 10.1], [11, 14, 9, 16]
    loads = ([LoadResult(p50_ms=ms) for ms in each] for each in (a, b))
    expected = stats.ttest_ind(np.log(b), np.log(a), equal_var=False).confidence_interval()
    assert shifts(["p50_ms"], *loads)["p50_ms"].bounds(0.05) == pytest.approx(expected, abs=0.002)
