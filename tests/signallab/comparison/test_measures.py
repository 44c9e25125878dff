"""Users' metrics, tokens and goodput in comparisons and gates, on made-up runs."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import asdict, replace

from signallab.comparison import gate_sentences, sentences
from signallab.comparison.judging import compare
from signallab.errors import LabError
from signallab.load.distribution import Distribution
from signallab.results.gates import GateResult
from signallab.results.metrics import MetricResult, MetricSecond
from signallab.results.series import Goodput, Latencies, StepResult, StreamResult, Tokens
from signallab.wording import wording
from tests.made_up_runs import latencies, load_of, side
from tests.signallab.gate.test_rounds import gated, load

STEADY = load_of(latencies(0))
#: From a to b, a metric that is better lower gets worse.
RISES = [(10, 13), (0, 4), (-10, -7), (-2, 2), (1e-12, 2e-12), (1e300, 3e300)]


def statistics(values):
    distribution = Distribution()
    distribution.record(values)
    return distribution.statistics()


def with_depth(seed, level, better="lower"):
    rows = level * np.random.default_rng(seed).normal(1, 0.1, (10, 100))
    seconds = [
        MetricSecond(each.count, each.mean, each.p50, each.p95, each.p99)
        for each in map(statistics, rows)
    ]
    depth = MetricResult(**asdict(statistics(rows.ravel())), better=better, seconds=seconds)
    return replace(STEADY, metrics={"depth": depth})


def compared(before, after, runs, better="lower"):
    a, b = (
        side(*(with_depth(first + run, level, better) for run in range(runs)))
        for first, level in ((0, before), (10, after))
    )
    return compare(a, b)


@pytest.mark.parametrize("runs", [1, 3])
@pytest.mark.parametrize(("low", "high"), RISES)
def test_a_metric_of_any_sign_and_size_is_compared(low, high, runs):
    worse = compared(low, high, runs)
    assert (worse.verdict, worse.decided_by["load"][0]) == ("regression", "depth.mean")
    assert "depth.mean" in sentences.headline(worse, wording())
    assert compared(high, low, runs).verdict == "improvement"
    assert compared(low, high, runs, better="higher").verdict == "improvement"
    assert not compared(low, low, runs).decided_by


def test_the_interval_is_in_per_cent_of_the_size_before():
    mean = next(m for m in compared(-10, -5, 3).steps[0].metrics if m.metric == "depth.mean")
    assert 45 < mean.interval[0] < 50 < mean.interval[1] < 55


def test_a_metric_without_a_direction_decides_nothing_but_is_not_called_unchanged():
    moved = compared(10, 20, 3, better=None)
    assert (moved.verdict, moved.warnings[-1].code) == ("inconclusive", "comparison.no_direction")
    assert compared(10, 10, 3, better=None).verdict == "unchanged"


def test_two_runs_that_meet_their_goal_throughout_can_be_unchanged():
    good = replace(STEADY, goodput=Goodput(met=3000, share=100, rps=300))
    assert compare(side(good), side(good)).verdict == "unchanged"


def model(per_token_ms=20, share=100, output=1000):
    def keys(wobble):
        times = Latencies(p50_ms=per_token_ms * wobble)
        tokens = Tokens(counted="usage", input=9, output=output, output_per_s=50, per_token=times)
        stream = StreamResult(events=9, events_per_s=9, tokens=tokens)
        return {"stream": stream, "goodput": Goodput(met=10 * share, share=share, rps=share)}

    return keys


def group(ms):
    steps = [StepResult(step="get", sent=9, ok=9)]
    return lambda wobble: {
        "steps": steps,
        "groups": [StepResult(step="checkout", sent=9, ok=9, p50_ms=ms * wobble)],
    }


def depth(level, better="lower"):
    return lambda wobble: {"metrics": {"depth": MetricResult(p95=level * wobble, better=better)}}


def gate(before, after, **options):
    a, b = (lambda w, keys=keys: replace(load()(w), **keys(w)) for keys in (before, after))
    return gated(a, b, **options)


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        (model(), model(per_token_ms=30), {"load": ["per_token_p50_ms"]}),
        (model(), model(share=0), {"load": ["goodput_share", "goodput_rps"]}),
        (model(share=50), model(), {}),
        (model(), model(output=2000), {}),
        (group(100), group(130), {"checkout": ["p50_ms"]}),
    ],
)
def test_tokens_goodput_and_groups_are_judged_unasked(before, after, worse):
    a, b = (
        side(*(replace(STEADY, **keys(wobble)) for wobble in (0.995, 1, 1.005)))
        for keys in (before, after)
    )
    comparison = compare(a, b)
    assert (comparison.decided_by if comparison.verdict == "regression" else {}) == worse
    found = [(f.node, f.metric) for f in gate(before, after).findings if f.verdict == "regression"]
    assert found == [(node, metric) for node, metrics in worse.items() for metric in metrics]


@pytest.mark.parametrize(("low", "high"), RISES)
def test_a_metric_of_any_sign_and_size_is_gated(low, high):
    worse = gate(depth(low), depth(high))
    (finding,) = (each for each in worse.findings if each.verdict == "regression")
    assert (finding.metric, finding.change) == ("depth.p95", pytest.approx(high - low, rel=0.1))
    assert "depth.p95" in gate_sentences.headline(worse, wording())
    assert msgspec.json.decode(msgspec.json.encode(worse), type=GateResult) == worse
    assert gate(depth(high), depth(low)).verdict == "not_worse"
    assert gate(depth(low), depth(low)).verdict == "not_worse"
    assert gate(depth(high, "higher"), depth(low, "higher")).verdict == "regression"


def test_the_gate_judges_a_metric_without_a_direction_only_when_asked():
    before, after = depth(10, None), depth(20, None)
    assert gate(before, after).verdict == "not_worse"
    assert gate(before, after, metrics=["depth.p95"]).verdict == "regression"


@pytest.mark.parametrize(
    ("metric", "code"),
    [("dpeth.p95", "gate.metric_unmeasured"), ("depth.p96", "node.choice")],
)
def test_a_gate_on_what_nothing_measures_does_not_pass(metric, code):
    with pytest.raises(LabError) as refused:
        gate(depth(1), depth(1), metrics=[metric])
    assert refused.value.code == code
