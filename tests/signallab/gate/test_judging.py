"""The gate's statistics on made-up rounds, whose truth is known."""

from collections import Counter

import numpy as np
import pytest
from msgspec import UNSET

from signallab.gate.judging import MetricRounds, overall
from signallab.gate.sequences import mean_reach, median_rank

METRICS = ("rps", "p50_ms", "p95_ms")


def simulated(noise, factor=1.0, tolerance=5):
    """Looks after every round, as the gate does. `noise` is by round, metric and side."""
    tracks = [MetricRounds("load", UNSET, metric) for metric in METRICS]
    for drawn in np.exp(noise).tolist():
        for track, (a, b) in zip(tracks, drawn, strict=True):
            track.add(a, b / factor if track.metric == "rps" else b * factor, 1000)
        verdict = overall([track.finding(tolerance, len(tracks)) for track in tracks])
        if verdict != "inconclusive":
            break
    return verdict


def test_unchanged_code_fails_under_once_in_a_hundred_however_often_it_is_looked_at():
    chance = np.random.default_rng(1)
    verdicts = Counter()
    for number in range(2000):
        # Steady and very noisy machines, heavy tails, and a candidate that is the noisier side.
        spread = np.array([(0.01, 0.01), (0.05, 0.05), (0.3, 0.3), (0.05, 0.3)][number % 4])
        noise = chance.standard_t((3, 100)[number // 4 % 2], (40, len(METRICS), 2)) * spread
        verdicts[simulated(noise)] += 1
    assert verdicts["regression"] < 20, verdicts
    assert verdicts["not_worse"] > 400, verdicts


@pytest.mark.parametrize("chance", [0.05, 0.01])
def test_the_interval_holds_through_a_thousand_looks(chance):
    values = np.random.default_rng(2).normal(size=(2000, 1000))
    counts = np.arange(1, 1001)
    means = values.cumsum(axis=1) / counts
    deviations = np.sqrt(np.maximum((values**2).cumsum(axis=1) / counts - means**2, 1e-12))
    missed = abs(means) > deviations * [mean_reach(each, 1, chance) for each in counts.tolist()]
    assert chance / 4 < missed.any(axis=1).mean() <= chance
    below = (values < 0).cumsum(axis=1)
    ranks = [median_rank(each, chance) for each in counts.tolist()]
    missed = np.minimum(below, counts - below) <= [-1 if each is None else each for each in ranks]
    assert chance / 4 < missed.any(axis=1).mean() <= chance


def test_a_slowdown_of_a_tenth_is_caught_and_never_cleared():
    noise = np.random.default_rng(3).normal(0, 0.05, (100, 110, len(METRICS), 2))
    verdicts = Counter(simulated(each, 1.1) for each in noise)
    assert verdicts["regression"] >= 95
    assert not verdicts["not_worse"]


def test_a_machine_that_bursts_does_not_hide_a_slowdown():
    chance = np.random.default_rng(5)
    noise = chance.normal(0, 0.02, (100, 60, 3, 2)) + 0.4 * (chance.random((100, 60, 1, 2)) < 0.15)
    assert Counter(simulated(each, 1.1) for each in noise)["regression"] >= 90


def test_a_stall_in_every_third_round_is_found():
    noise = np.random.default_rng(6).normal(0, 0.01, (100, len(METRICS), 2))
    noise[::3, 1:, 1] += 1
    assert simulated(noise) == "regression"


@pytest.mark.parametrize("metric", [*METRICS, "error_rate"])
def test_the_change_is_that_from_the_a_to_the_b_beside_it(metric):
    chance = np.random.default_rng(7)
    for count in range(1, 60):
        track = MetricRounds("load", UNSET, metric)
        for a, b in chance.lognormal(2, 0.5, (count, 2)).tolist():
            track.add(a, b * (1 + count % 3), 1000)
        found = track.finding(5, 1, gross_rounds=count % 4)
        change = found.b - found.a if metric == "error_rate" else 100 * (found.b / found.a - 1)
        assert found.change == pytest.approx(change, abs=1e-4)
        low, high = found.interval or (found.change, found.change)
        assert low <= found.change + 1e-6 and found.change - 1e-6 <= high < 1e5
