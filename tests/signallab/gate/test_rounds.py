"""The gate on made-up runs, whose truth is known."""

from collections import Counter
from itertools import count, cycle

import numpy as np
import pytest

from signallab.comparison.gate_sentences import headline
from signallab.errors import LabError
from signallab.exporting.markdown import gate_markdown
from signallab.gate.failures import check_baseline
from signallab.gate.options import GateOptions
from signallab.gate.rounds import Rounds
from signallab.preparing.sources import checked
from signallab.problems import Exit, exit_code, problem
from signallab.results.loads import LoadResult, Passes
from signallab.results.series import StepResult
from signallab.wording import wording
from tests.made_up_runs import report_of


def gated(baseline, candidate, **options):
    """Each side is a function from a wobble to a load or a run. Every run takes a second."""
    now = [0]
    rounds = Rounds(checked(GateOptions, **options), lambda: now[0])
    wobbles = np.random.default_rng(4)
    for side in rounds.turns():
        now[0] += 1
        made = (baseline, candidate)[side](wobbles.normal(1, 0.01))
        rounds.take(side, report_of(made) if isinstance(made, LoadResult) else made)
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
        (load(100, min_ms=90), "regression", 4),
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
    assert "| load › pay\\|now | p50_ms |" in gate_markdown(result, wording())


def test_a_run_that_broke_off_is_not_judged():
    rounds = Rounds(GateOptions())
    lost = report_of(load()(1), outcome="failed", error=problem("load.shard_lost", node="load"))
    with pytest.raises(LabError, match="side b failed"):
        rounds.take(1, lost)
    with pytest.raises(LabError, match="No request to the baseline succeeded"):
        rounds.take(0, report_of(load(error_rate=100)(1)))


def worse(result):
    return {(each.node, each.metric) for each in result.findings if each.verdict == "regression"}


def test_an_inconclusive_gate_leads_with_its_largest_change_and_fails_if_strict():
    result = gated(load(p95_ms=20), load(10.3, p95_ms=30), max_seconds=6, strict=True)
    assert (result.verdict, result.passed, result.outcome) == ("inconclusive", False, "failed")
    assert headline(result, wording()).startswith("Largest change: load p95_ms 20 → 30 (+50.0 %).")
    assert gated(load(), load(), strict=True).passed


def rarely_paying(pay_ms, pays):
    """A journey whose second step has one request, in the runs for which `pays` is true."""

    def measured(wobble):
        pay = StepResult(step="pay")
        if next(pays):
            times = dict.fromkeys(("min_ms", "p50_ms", "max_ms"), pay_ms * wobble)
            pay = StepResult(step="pay", sent=1, ok=1, **times)
        steps = [StepResult(step="browse", sent=30, ok=30, p50_ms=3 * wobble), pay]
        return load(steps=steps)(wobble)

    return measured


@pytest.mark.parametrize("rounds_of_b", [(1, 0), (0, 1)], ids=["the same", "other rounds"])
def test_a_rare_step_is_decided_by_five_requests_a_side(rounds_of_b):
    result = gated(rarely_paying(53, cycle((1, 0))), rarely_paying(1003, cycle(rounds_of_b)))
    assert worse(result) == {("pay", "p50_ms")}
    assert result.rounds <= 10


def test_the_seed_that_showed_a_gross_change_is_used_until_it_is_confirmed():
    rounds, seeds = Rounds(GateOptions()), []
    for side in rounds.turns():
        seeds.append(rounds.seed_offset)
        measured = rarely_paying((53, 1003)[side], iter([rounds.seed_offset == 2]))
        rounds.take(side, report_of(measured(1)))
    assert seeds[::2] == seeds[1::2] == [0, 1, 2, 2, 2, 2, 2]
    assert worse(rounds.result()) == {("pay", "p50_ms")}


def test_a_step_that_never_ran_is_named():
    result = gated(*(rarely_paying(53, cycle([0])) for _ in "ab"))
    assert [(each.code, each.node) for each in result.warnings] == [("gate.step_unmeasured", "pay")]


def failing(code, node, measured=None):
    return lambda wobble: report_of(
        measured and measured(wobble), outcome="failed", error=problem(code, node=node)
    )


@pytest.mark.parametrize(
    ("candidate", "reason"),
    [
        (failing("transport.timeout", "login"), "transport.timeout"),
        (failing("run.timeout", None), "run.timeout"),
        (failing("load.not_delivered", "load", load()), "load.not_delivered"),
        (load(error_rate=100), "gate.no_success"),
        (load(journeys=Passes(started=4, unfinished=4)), "gate.no_pass"),
    ],
)
def test_a_failed_run_counts_against_the_candidate_whatever_the_metrics_and_time(candidate, reason):
    baseline = load(journeys=Passes(completed=9, min_ms=20), duration_ms=250)
    result = gated(baseline, candidate, metrics=["p50_ms"], max_seconds=1)
    assert [metric for _, metric in worse(result)] == ["failed_rounds"]
    assert [each.code for each in result.warnings] == ["gate.candidate_failed", reason]
    assert result.rounds <= 4


def test_a_baseline_whose_failed_load_keeps_the_next_from_running_is_refused():
    run = failing("load.not_delivered", "load", load())(1)
    check_baseline(run, planned_loads=1)
    with pytest.raises(LabError, match="side a failed"):
        check_baseline(run, planned_loads=2)


def test_a_pass_that_barely_fits_a_load_is_not_taken_for_a_hang():
    baseline = load(journeys=Passes(completed=4, min_ms=245), duration_ms=250)
    assert gated(baseline, load(journeys=Passes(started=4, unfinished=4))).verdict == "not_worse"


def test_a_candidate_that_dies_during_the_gate_is_a_regression():
    runs = count()
    result = gated(load(), lambda wobble: load(10.5, 100 * (next(runs) >= 20))(wobble))
    assert (worse(result), result.rounds) == ({("load", "error_rate")}, 28)


def test_a_baseline_may_stall_but_not_for_good():
    stalled = LoadResult(sent=4, failed=4, error_rate=100, p50_ms=1500, statuses={"timeout": 4})
    runs = count()
    assert gated(lambda wobble: stalled if next(runs) == 2 else load()(wobble), load()).passed
    with pytest.raises(LabError, match="No request to the baseline succeeded"):
        gated(lambda _: stalled, load())


OURS = {"limited_by": "generator", "latencies_ours": True}


@pytest.mark.parametrize(("candidate_ms", "verdict"), [(10, "not_worse"), (100, "regression")])
def test_true_latencies_are_judged_although_the_generator_is_the_limit(candidate_ms, verdict):
    limited = {"limited_by": "generator"}
    assert gated(load(**limited), load(candidate_ms, **limited)).verdict == verdict


@pytest.mark.parametrize("candidate_ms", [10, 100])
@pytest.mark.parametrize("sides", [(OURS, {}), ({}, OURS), (OURS, OURS)])
def test_our_own_latencies_get_no_verdict(sides, candidate_ms):
    with pytest.raises(LabError, match="cannot measure latency") as raised:
        gated(load(**sides[0]), load(candidate_ms, **sides[1]))
    assert exit_code(raised.value.problem) == Exit.BLOCKED


def test_rates_and_errors_are_judged_although_the_generator_is_the_limit():
    flat_out = load(**OURS)
    assert gated(flat_out, flat_out, metrics=["rps", "error_rate"]).verdict == "not_worse"
    result = gated(flat_out, load(100, error_rate=5, **OURS))
    assert [each.metric for each in result.findings] == ["rps", "error_rate"]
    assert worse(result) == {("load", "error_rate")}
    assert "gate.latencies_ours" in [each.code for each in result.warnings]


def test_a_few_rounds_of_our_own_delay_are_left_out():
    runs = cycle([load(), load(), load(500, **OURS)])
    assert gated(load(), lambda wobble: next(runs)(wobble)).verdict == "not_worse"


def series(ms, failed):
    ms, sent = sorted(ms.tolist()), len(ms)
    ranks = {"min_ms": 0, "p50_ms": (sent - 1) // 2, "p90_ms": -(-9 * sent // 10) - 1, "max_ms": -1}
    counts = {"sent": sent, "ok": sent - failed, "failed": failed}
    if not sent:
        return {}
    return counts | {"error_rate": 100 * failed / sent} | {k: ms[at] for k, at in ranks.items()}


#: The latencies and the failures of a step's `n` requests in one run, by luck alone.
TRICKY_STEPS = {
    "cache misses": lambda luck, n: (luck.choice((5.0, 500.0), n), 0),
    "a long tail": lambda luck, n: (luck.lognormal(4, 1.5, n), 0),
    "flaky": lambda luck, n: (luck.lognormal(2, 0.1, n), int(luck.binomial(n, 0.4))),
    "stalls": lambda luck, n: (luck.lognormal(2, 0.1, n) * (20 if luck.random() < 0.25 else 1), 0),
}


@pytest.mark.parametrize("kind", TRICKY_STEPS)
def test_unchanged_code_with_a_tricky_step_fails_under_once_in_a_hundred(kind, gates=300):
    luck, verdicts = np.random.default_rng(8), Counter()

    def measured(wobble):
        requests = int(luck.poisson((0.7, 2, 30)[verdicts.total() % 3]))
        pay = StepResult(step="pay", **series(*TRICKY_STEPS[kind](luck, requests)))
        return load(steps=[StepResult(step="browse"), pay])(wobble)

    for _ in range(gates):
        verdicts[gated(measured, measured, max_rounds=20).verdict] += 1
    assert verdicts["regression"] < gates / 100, verdicts
