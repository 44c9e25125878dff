import re
from collections import Counter

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from signallab.comparison.judging import METRICS, compare
from signallab.comparison.sentences import details, headline
from signallab.comparison.sides import Measured, names_in
from signallab.errors import LabError
from signallab.results.loads import CapacityResult, LoadResult, ThresholdResult, Usage, Watched
from signallab.results.runs import Report
from signallab.results.series import Second, Series, StepResult
from signallab.wording import wording
from tests.made_up_runs import as_signal_lab_wrote_it, latencies, load_of, report_of, side

LATENCIES = METRICS[:6]


def metrics(comparison):
    return {each.metric: each for each in comparison.steps[0].metrics}


def codes(comparison):
    return [each.code for each in comparison.warnings]


def drifting_runs(chance, count, factor=1.0):
    """Runs whose whole level drifts by 2 %, and whose tails scatter more."""
    loads = []
    for _ in range(count):
        values = factor * np.exp(
            chance.normal(0, 0.02) + chance.normal(0, [0.01, 0.02, 0.03, 0.1, 0.01, 0.4])
        )
        loads.append(
            LoadResult(sent=1000, rps=100, **dict(zip(LATENCIES, values.tolist(), strict=True)))
        )
    return side(*loads)


@pytest.mark.parametrize(
    ("metric", "a", "b", "percent", "worse"),
    [
        ("p95_ms", 2, 2.1, 5, True),
        ("p95_ms", 100, 104.9, 4.9, False),
        ("p95_ms", 100, 50, -50, False),
        ("rps", 100, 95, -5, True),
        ("rps", 100, 200, 100, False),
        ("rps", 0, 10, None, False),
        ("error_rate", 0, 0.01, None, True),
        ("missed", 0, 0, None, False),
    ],
)
def test_the_plain_rule(metric, a, b, percent, worse):
    result = metrics(compare(*(side(LoadResult(sent=1, **{metric: each})) for each in (a, b))))
    assert tuple(result) == METRICS
    assert (result[metric].change, result[metric].percent) == (b - a, percent)
    assert result[metric].worse is worse


@pytest.mark.parametrize("counts", [(3, 3), (1, 4), (5, 3)])
def test_identical_runs_are_seldom_a_regression_and_intervals_cover_the_truth(counts):
    chance = np.random.default_rng(1)
    results = [compare(*(drifting_runs(chance, n) for n in counts)) for _ in range(400)]
    assert sum(each.verdict == "regression" for each in results) / 400 <= 0.025
    assert sum(any(m.worse for m in metrics(each).values()) for each in results) / 400 > 0.4
    intervals = [metrics(each)["p99_ms"].interval for each in results]
    assert 0.92 <= sum(low <= 0 <= high for low, high in intervals) / 400 <= 0.98


@pytest.mark.parametrize(("factor", "verdict"), [(1.2, "regression"), (1 / 1.2, "improvement")])
def test_a_change_of_a_fifth_is_found_with_three_runs_a_side(factor, verdict):
    chance = np.random.default_rng(2)
    results = (
        compare(drifting_runs(chance, 3), drifting_runs(chance, 3, factor)) for _ in range(200)
    )
    assert Counter(each.verdict for each in results)[verdict] >= 180


def test_the_overall_verdict_asks_more_than_one_metric_does():
    def runs(*p99s):
        steady = dict.fromkeys(LATENCIES, 1.0)
        return side(*(LoadResult(sent=100, rps=10, **steady | {"p99_ms": ms}) for ms in p99s))

    comparison = compare(runs(9.5, 10, 10.5), runs(11, 11.5, 12))
    assert metrics(comparison)["p99_ms"].verdict == "regression"
    assert comparison.verdict == "inconclusive"
    assert compare(runs(9.5, 10, 10.5), runs(14, 14.5, 15)).decided_by == {"load": ["p99_ms"]}


def test_a_certain_change_under_the_margin_is_unchanged():
    a, b = ([load_of(latencies(n, ms, rate=5000)) for n in range(3)] for ms in (10, 10.2))
    comparison = compare(side(*a), side(*b))
    assert metrics(comparison)["p50_ms"].interval[0] > 0
    assert (comparison.verdict, comparison.warnings) == ("unchanged", [])


def test_single_runs_have_intervals_that_cover_the_truth():
    covered = Counter()
    for seed in range(30):
        comparison = compare(*(side(load_of(latencies([seed, n], 10 + 2 * n))) for n in (0, 1)))
        assert (comparison.verdict, codes(comparison)) == (
            "regression",
            ["comparison.drift_unseen"],
        )
        for name in LATENCIES[:5]:
            low, high = metrics(comparison)[name].interval
            covered[name] += low <= 20 <= high and high - low < 40
    assert min(covered.values()) >= 26, covered
    assert metrics(comparison)["max_ms"].interval is None


def test_one_bad_second_is_worse_but_no_regression():
    hiccup = latencies(2)
    hiccup[4, :60] *= 50
    comparison = compare(side(load_of(latencies(1))), side(load_of(hiccup, failed=[0] * 9 + [40])))
    assert all(metrics(comparison)[name].worse for name in ("p99_ms", "mean_ms", "error_rate"))
    assert comparison.verdict == "inconclusive"


def test_a_course_that_both_runs_share_is_not_noise():
    course = np.geomspace(1, 50, 12)[:, None]
    a, b = (load_of(latencies(n, ms, seconds=12) * course) for n, ms in enumerate((10, 12)))
    assert compare(side(a), side(b)).verdict == "regression"


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("key", ["failed", "missed"])
def test_counts_that_rise_from_zero(count, key):
    def verdict(each_second):
        a, b = (
            side(*(load_of(latencies(n, seconds=3), **{key: many}) for n in range(count)))
            for many in (0, each_second)
        )
        return compare(a, b).verdict

    assert verdict(100) == "regression"
    assert verdict([0, 1, 0]) == "inconclusive"


def test_a_last_row_of_stragglers_does_not_blur_the_rate():
    a, b = (load_of(latencies(1, seconds=3, rate=rate)) for rate in (300, 240))
    for load in (a, b):
        load.seconds.append(Second(sent=1, mean_ms=10))
        load.duration_ms += 500
    assert metrics(compare(side(a), side(b)))["rps"].verdict == "regression"


@pytest.mark.parametrize(("rate", "verdict"), [(945, "inconclusive"), (800, "regression")])
def test_one_step_of_a_capacity_search_is_no_regression(rate, verdict):
    a, b = (
        side(load_of(latencies(1, rate=each), capacity=CapacityResult(each, "target", [])))
        for each in (1000, rate)
    )
    assert metrics(compare(a, b))["rps"].verdict == verdict


def test_a_single_second_decides_nothing():
    comparison = compare(*(side(load_of(latencies(1, ms, seconds=1))) for ms in (10, 20)))
    assert comparison.verdict == "inconclusive"
    assert "comparison.too_short" in codes(comparison)


def test_signal_labs_reports_decide_what_their_rows_can():
    def old(seed, ms, **more):
        written = as_signal_lab_wrote_it(report_of(load_of(latencies(seed, ms), **more)))
        return [Measured.of("old.json", msgspec.convert(written, Report))]

    result = metrics(compare(old(1, 10), old(2, 15, missed=5)))
    assert result["mean_ms"].verdict == "regression"
    for name in ("p95_ms", "missed"):
        assert (result[name].worse, result[name].interval, result[name].verdict) == (
            True,
            None,
            "inconclusive",
        )
    assert compare(old(1, 10), side(load_of(latencies(1)))).verdict == "inconclusive"


def test_loads_without_latency_compare_by_their_counts():
    paced = LoadResult(sent=3000, rps=1000, duration_ms=3000, seconds=[Second(sent=1000)] * 3)
    comparison = compare(side(paced), side(paced))
    assert comparison.verdict == "unchanged"
    assert not any("p50_ms" in line for line in details(comparison, wording()))


@pytest.mark.parametrize(
    ("change", "code", "said"),
    [
        ({"profile": {"shape": "max"}}, "comparison.differs", "profile"),
        ({"profile": None, "planned": 7}, "comparison.differs", "planned"),
        ({"concurrency": 64}, "comparison.differs", "32 against 64"),
        ({"target": "http://127.0.0.1:1/"}, "comparison.differs", "target"),
        ({"limited_by": "generator"}, "comparison.limited", "Side b"),
    ],
)
def test_runs_that_are_not_comparable_are_warned_of(change, code, said):
    load = load_of(latencies(1))
    (warning,) = compare(side(load, load), side(load, replace(load, **change))).warnings
    assert (warning.code, warning.node) == (code, "load")
    assert said in wording().problem(warning)


def test_steps_are_matched_by_node():
    load = load_of(latencies(1))
    a = [Measured.of("a", report_of(loads={"both": load, "gone": load}))]
    b = [Measured.of("b", report_of(loads={"new": load, "both": load}, outcome="stopped"))]
    comparison = compare(a, b)
    steps = msgspec.to_builtins(comparison.steps)
    assert [(s["node"], s.get("missing_in"), s["sent"]) for s in steps] == [
        ("both", None, (3000, 3000)),
        ("gone", "b", (3000, 0)),
        ("new", "a", (0, 3000)),
    ]
    assert comparison.verdict == "inconclusive"
    assert {"comparison.unfinished", "comparison.step_missing"} < set(codes(comparison))


def test_runs_without_loads_are_inconclusive():
    comparison = compare(side(None), side(None))
    assert (comparison.verdict, codes(comparison)) == ("inconclusive", ["comparison.no_loads"])


@pytest.mark.parametrize("load", [None, LoadResult()])
def test_noise_is_not_blamed_for_a_load_that_is_not_there(load):
    assert "same node id" in headline(compare(side(load), side(None)), wording())


def test_the_words_name_the_change_and_a_threshold_that_broke_in_any_run():
    a, b = ([load_of(latencies(n, ms)) for n in range(3)] for ms in (10, 20))
    b[1].thresholds = [ThresholdResult("p95_ms", "lt", 25, 32.7, held=False)]
    comparison = compare(side(*a), side(*b))
    assert headline(comparison, wording()).startswith("Regression: load p50_ms 9.9")
    assert "In b, the threshold p95_ms < 25 did not hold: it was 32.7." in details(
        comparison, wording()
    )


@pytest.mark.parametrize("names", ["", " , ", "one,one.json", ",".join(map(str, range(201)))])
def test_a_side_names_different_runs_and_not_too_many(names):
    with pytest.raises(LabError, match="1 to 200 different runs"):
        names_in(names, "a")


@pytest.mark.parametrize(("error_rate", "verdict"), [(100, "regression"), (3, "inconclusive")])
def test_an_outage_shows_even_in_runs_too_short_to_show_their_noise(error_rate, verdict):
    before, after = (LoadResult(sent=100, rps=100, error_rate=rate) for rate in (0, error_rate))
    assert compare(side(before), side(after)).verdict == verdict


@pytest.mark.parametrize("count", [1, 3])
def test_a_journey_is_judged_by_step(count):
    def journey(seed, pay_ms):
        rows = {"browse": latencies([seed, 0]), "pay": latencies([seed, 1], pay_ms, rate=20)}
        steps = [
            StepResult(step=name, **{key: getattr(load, key) for key in Series.__struct_fields__})
            for name, load in zip(rows, map(load_of, rows.values()), strict=True)
        ]
        return load_of(np.hstack(list(rows.values())), steps=steps)

    a, b = ([journey(ms + n, ms) for n in range(count)] for ms in (1, 4))
    comparison = compare(side(*a), side(*b))
    assert [(each.node, each.journey or None) for each in comparison.steps] == [
        ("load", None),
        ("browse", "load"),
        ("pay", "load"),
    ]
    assert (comparison.verdict, list(comparison.decided_by)) == ("regression", ["pay"])


@pytest.mark.parametrize("count", [1, 3])
def test_cpu_per_request_is_judged_where_both_sides_watched(count):
    def watching(seed, us):
        busy = np.random.default_rng(seed).normal(us * 300 / 10_000, 0.05, 10)
        rows = [Usage(percent, 50) for percent in busy.tolist()]
        watched = Watched(pid=1, name="app", cpu_s=0, peak_memory_mb=50, seconds=rows)
        return load_of(latencies(1), watched=watched, cpu_us_per_request=busy.mean() * 10_000 / 300)

    a, b = (side(*(watching(us + n, us) for n in range(count))) for us in (100, 130))
    assert compare(a, b).decided_by == {"load": ["cpu_us_per_request"]}
    assert tuple(metrics(compare(side(load_of(latencies(1))), b))) == METRICS


def with_an_outage(kind, seconds, seed=2):
    """A run whose target was dead for its second half."""
    load = load_of(latencies(seed, seconds=seconds))
    for row in load.seconds[seconds // 2 :]:
        # Of a target that hangs, a few requests time out and the others are never sent.
        row.sent, row.missed = {"refused": (300, 0), "hung": (1, 0), "missed": (1, 299)}[kind]
        row.failed, row.answered = row.sent, 0
    for row in load.seconds[: seconds // 2]:
        row.answered = row.sent
    load.sent, load.missed, load.failed = (
        sum(getattr(row, key) for row in load.seconds) for key in ("sent", "missed", "failed")
    )
    load.error_rate, load.offered_rps = 100 * load.failed / load.sent, load.sent / seconds
    load.rps = (load.sent - load.failed) / seconds
    return load


@pytest.mark.parametrize("seconds", [2, 4, 6, 10, 60])
@pytest.mark.parametrize("kind", ["refused", "hung", "missed"])
def test_one_run_a_side_shows_a_target_that_was_dead_for_half_of_it(kind, seconds):
    sound, dead = side(load_of(latencies(1, seconds=seconds))), side(with_an_outage(kind, seconds))
    comparison = compare(sound, dead)
    assert (comparison.verdict, metrics(comparison)["rps"].verdict) == ("regression",) * 2
    assert compare(dead, sound).verdict == "improvement"
    assert compare(dead, side(with_an_outage(kind, seconds, seed=3))).verdict != "regression"


def test_an_interval_that_says_nothing_is_left_out_and_a_huge_change_is_a_factor():
    a, b = (load_of(latencies(1, seconds=3), failed=each) for each in ([1, 0, 0], [0, 0, 50]))
    assert metrics(compare(side(a), side(b)))["error_rate"].interval is None
    slow = compare(*(side(load_of(latencies(1, ms))) for ms in (1, 5000)))
    assert re.search(r"p50_ms .* \(×[45],\d+\)", headline(slow, wording()))


def test_an_inconclusive_comparison_leads_with_its_largest_change():
    a, b = (
        side(LoadResult(p50_ms=10 + n, p95_ms=20 + 20 * n, max_ms=40 + 900 * n)) for n in (0, 1)
    )
    said = headline(compare(a, b), wording())
    assert said.startswith("Largest change: load p95_ms 20 → 40 (+100.0 %). Inconclusive")


@pytest.mark.parametrize(
    ("starts_a", "starts_b", "is_said"),
    [([2], [1], True), ([1], [2], False), ([2, 4], [1, 3], False)],
)
def test_it_says_when_a_is_newer_than_b(starts_a, starts_b, is_said):
    run = report_of(load_of(latencies(1)))
    a, b = (
        [Measured.of("run", replace(run, started_ms=ms)) for ms in starts]
        for starts in (starts_a, starts_b)
    )
    assert ("comparison.a_is_newer" in codes(compare(a, b))) == is_said
