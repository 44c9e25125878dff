"""The gate on made-up rounds, whose truth is known."""

from collections import Counter

import numpy as np
import pytest
from msgspec import UNSET

from signallab.errors import LabError
from signallab.gate.judging import Track, overall
from signallab.gate.results import GateOptions
from signallab.gate.rounds import Rounds
from signallab.gate.sentences import as_markdown, headline
from signallab.gate.sequences import mean_reach, median_rank
from signallab.problems import problem
from signallab.results.loads import LoadResult, StepResult
from signallab.wording import wording
from tests.made_up_runs import report_of

METRICS = ("rps", "p50_ms", "p95_ms")


def simulated(noise, factor=1.0, tolerance=5):
    """Looks after every round, as the gate does. `noise` is by round, metric and side."""
    tracks = [Track("load", UNSET, metric) for metric in METRICS]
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


def gated(baseline, candidate, **options):
    """Each side is a function from a wobble to a load. Every run takes a second."""
    now = [0]
    rounds = Rounds(GateOptions(**options), lambda: now[0])
    wobbles = np.random.default_rng(4)
    for side in rounds.turns():
        now[0] += 1
        rounds.take(side, report_of((baseline, candidate)[side](wobbles.normal(1, 0.01))))
    return rounds.result()


def load(ms=10, error_rate=0, **more):
    return lambda wobble: LoadResult(
        sent=1000,
        ok=1000 - 10 * error_rate,
        rps=100,
        p50_ms=ms * wobble,
        error_rate=error_rate,
        **more,
    )


def test_sides_take_turns_at_going_first():
    rounds, order = Rounds(GateOptions(max_rounds=3)), []
    for side in rounds.turns():
        order.append(side)
        rounds.take(side, report_of(load()(1)))
    assert order == [0, 1, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("candidate", "verdict", "most_rounds"),
    [
        (load(), "not_worse", 10),
        (load(5), "not_worse", 10),
        (load(10.2), "not_worse", 15),
        (load(12), "regression", 10),
        (load(error_rate=2), "regression", 10),
        (load(error_rate=100), "regression", 3),
    ],
)
def test_it_stops_as_soon_as_it_knows(candidate, verdict, most_rounds):
    result = gated(load(), candidate)
    assert result.verdict == verdict
    assert result.rounds <= most_rounds


def test_when_time_runs_out_it_passes_and_says_what_could_have_escaped():
    result = gated(load(), load(10.5), max_seconds=21)
    assert (result.verdict, result.passed, result.seconds) == ("inconclusive", True, 20)
    assert "could have escaped: load p50_ms +8.2 %" in headline(result, wording())
    assert "any change could have escaped" in headline(
        gated(load(), load(), max_seconds=4), wording()
    )


def test_a_slow_step_shows_although_the_whole_does_not():
    def journey(pay_ms):
        def measured(wobble):
            times = {"browse": 10, "pay|now": pay_ms}
            steps = [StepResult(step=s, sent=50, p50_ms=ms * wobble) for s, ms in times.items()]
            return load(steps=steps)(wobble)

        return measured

    result = gated(journey(20), journey(30))
    worse = [each for each in result.findings if each.verdict == "regression"]
    assert [(each.journey, each.node, each.metric) for each in worse] == [
        ("load", "pay|now", "p50_ms")
    ]
    assert "| load › pay\\|now | p50_ms |" in as_markdown(result, wording())


def test_a_run_that_broke_off_is_not_judged():
    rounds = Rounds(GateOptions())
    lost = report_of(load()(1), outcome="failed", error=problem("load.shard_lost", node="load"))
    with pytest.raises(LabError, match="side b failed"):
        rounds.take(1, lost)
    with pytest.raises(LabError, match="No request to the baseline succeeded"):
        rounds.take(0, report_of(load(error_rate=100)(1)))
