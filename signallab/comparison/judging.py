"""Verdicts on two sides' loads, and the warnings that go with them."""

import math
from collections.abc import Iterator, Sequence
from statistics import mean

from msgspec import UNSET

from signallab.comparison.changes import harm_of_a_rise, percent_interval
from signallab.comparison.noise import Shift, shifts
from signallab.comparison.sides import CPU, Loads, Measured, fitting_metrics, matched_loads, rows_of
from signallab.documents.metrics import statistic_in
from signallab.problems import Problem, problem
from signallab.results.comparisons import Comparison, MetricChange, StepComparison, Verdict
from signallab.results.loads import ThresholdResult
from signallab.results.measures import better_of, further_metrics, value_of
from signallab.text import as_text, cut

METRICS = (
    *("p50_ms", "p90_ms", "p95_ms", "p99_ms", "mean_ms", "max_ms"),
    *("error_rate", "rps", "missed"),
)
#: A change smaller than this, in %, does not count, however certain it is.
MARGIN = 5
#: How often one metric's interval may miss. It is also the chance of a false overall verdict, which
#: all metrics share.
CHANCE = 0.05


def compare(
    a: Sequence[Measured], b: Sequence[Measured], metrics: Sequence[str] | None = None
) -> Comparison:
    """Judge each load, and each step of a journey, on these metrics or on all that it has."""
    steps: list[StepComparison] = []
    warnings = list(_about_runs([*a, *b]))
    if min(run.summary.started_ms for run in a) > max(run.summary.started_ms for run in b):
        warnings.insert(0, problem("comparison.a_is_newer"))
    evidence: list[tuple[str, MetricChange, Shift]] = []
    undirected: list[Problem] = []
    single = False
    for node, journey, loads_a, loads_b in matched_loads(a, b):
        step = StepComparison(
            node=node,
            journey=journey,
            sent=(sum(load.sent for load in loads_a), sum(load.sent for load in loads_b)),
            thresholds_a=_most_broken(loads_a),
            thresholds_b=_most_broken(loads_b),
        )
        steps.append(step)
        if (len(loads_a), len(loads_b)) != (len(a), len(b)):
            warnings.append(problem("comparison.step_missing", node=node))
        if not (loads_a and loads_b):
            step.missing_in = "b" if loads_a else "a"
            continue
        single |= len(loads_a) == len(loads_b) == 1
        if not journey:
            warnings += (each.at(node) for each in _about_loads(loads_a, loads_b))
        loads = [*loads_a, *loads_b]
        wanted = metrics or (*METRICS, CPU, *further_metrics(loads))
        judged = fitting_metrics(wanted, loads, is_step=bool(journey))
        moved = shifts(judged, loads_a, loads_b)
        step.metrics = [_change(name, loads_a, loads_b, moved.get(name)) for name in judged]
        evidence += [
            (node, each, moved[each.metric])
            for each in step.metrics
            if each.metric in moved and (each.a or each.b) and _has_direction(each)
        ]
        undirected += _moved_without_direction(step, moved)
    if single:
        warnings.append(problem("comparison.drift_unseen"))
    verdict, decided_by = _overall(steps, evidence)
    warnings += undirected
    if undirected and verdict == "unchanged":
        verdict = "inconclusive"
    return Comparison(
        verdict=verdict,
        decided_by=decided_by,
        warnings=warnings,
        a=a[0].summary,
        b=b[0].summary,
        runs_a=[run.summary.name for run in a],
        runs_b=[run.summary.name for run in b],
        steps=steps,
    )


def _change(metric: str, loads_a: Loads, loads_b: Loads, shift: Shift | None) -> MetricChange:
    a, b = _mean(metric, loads_a), _mean(metric, loads_b)
    better = better_of(metric, *loads_b, *loads_a) if statistic_in(metric) else UNSET
    result = MetricChange(metric=metric, a=a, b=b, better=better)
    if a is None or b is None:
        return result
    result.change = b - a
    # Rounded, so that 2 to 2.1 is the 5 % that it looks like.
    result.percent = round((b - a) / abs(a) * 100, 9) if a else None
    result.worse = _has_direction(result) and _harm(result) >= MARGIN
    if a == b == (100 if metric == "goodput_share" else 0):
        result.verdict = "unchanged"
    elif shift:
        if result.percent is not None and (interval := _interval(shift, a)):
            low, high = interval
            result.interval = (min(low, result.percent), max(high, result.percent))
        result.verdict = _verdict(result, shift, CHANCE)
    return result


def _mean(metric: str, loads: Loads) -> float | None:
    values = [value for load in loads if (value := value_of(load, metric)) is not None]
    # Unlike a sum of floats, this is exact and cannot overflow.
    return float(mean(values)) if values else None


def _interval(shift: Shift, a: float) -> tuple[float, float] | None:
    """The confidence interval of a shift, in % of `a`."""
    low, high = shift.bounds(CHANCE)
    if shift.unit is None:
        return percent_interval(low, high)
    percent = 100 * (shift.unit / abs(a))
    return low * percent, high * percent


def _has_direction(result: MetricChange) -> bool:
    return bool(result.better or better_of(result.metric))


def _moved_without_direction(step: StepComparison, moved: dict[str, Shift]) -> Iterator[Problem]:
    """A warning for each of the users' metrics that has changed, for better or for worse."""
    names = (
        named[0]
        for each in step.metrics
        if (named := statistic_in(each.metric)) and not each.better and each.metric in moved
        if _has_moved(each, moved[each.metric], CHANCE / len(moved))
    )
    return (
        problem("comparison.no_direction", node=step.node, name=n) for n in dict.fromkeys(names)
    )


def _harm(result: MetricChange) -> float:
    """The change in %, with the sign that makes a change for the worse positive."""
    from_zero = math.copysign(math.inf, result.b) if result.b else 0
    percent = from_zero if result.percent is None else result.percent
    return percent * harm_of_a_rise(result.metric, result.better)


def _has_moved(result: MetricChange, shift: Shift, chance: float) -> bool:
    low, high = shift.bounds(chance)
    rose = (result.change or 0) > 0
    return abs(_harm(result)) >= MARGIN and (low > 0 if rose else high < 0)


def _verdict(result: MetricChange, shift: Shift, chance: float) -> Verdict:
    if _has_direction(result) and _has_moved(result, shift, chance):
        return "regression" if result.worse else "improvement"
    if result.interval and all(abs(bound) < MARGIN for bound in result.interval):
        return "unchanged"
    return "inconclusive"


def _overall(
    steps: list[StepComparison], evidence: list[tuple[str, MetricChange, Shift]]
) -> tuple[Verdict, dict[str, list[str]]]:
    """The overall verdict, and the metrics that it rests on.

    The metrics share the chance of a false alarm (Bonferroni's correction).
    """
    # If any metric looks like a regression, the verdict cannot be an improvement.
    suspect = any(result.verdict == "regression" for _, result, _ in evidence)
    wanted: Verdict = "regression" if suspect else "improvement"
    decided_by: dict[str, list[str]] = {}
    for node, result, shift in evidence:
        if _verdict(result, shift, CHANCE / len(evidence)) == wanted:
            decided_by.setdefault(node, []).append(result.metric)
    if decided_by:
        return wanted, decided_by
    # The maximum is one request, and never repeats to within the margin.
    steady = all(
        each.verdict == "unchanged" or (each.a is None and each.b is None)
        for step in steps
        for each in step.metrics
        if each.metric != "max_ms" and _has_direction(each)
    )
    whole = evidence and all(step.metrics for step in steps)
    return "unchanged" if steady and whole and not suspect else "inconclusive", {}


def _most_broken(loads: Loads) -> list[ThresholdResult]:
    lists = (load.thresholds for load in loads)
    return max(lists, key=lambda results: sum(not each.held for each in results), default=[])


def _about_runs(runs: Sequence[Measured]) -> Iterator[Problem]:
    if not any(run.loads for run in runs):
        yield problem("comparison.no_loads")
    cut_short = [r.summary.name for r in runs if r.summary.outcome not in ("passed", "failed")]
    if cut_short:
        yield problem("comparison.unfinished", names=cut(", ".join(cut_short)))
    yield from _differing("profile", [run.summary.profile or "–" for run in runs])


def _about_loads(a: Loads, b: Loads) -> Iterator[Problem]:
    loads = [*a, *b]
    # Signal Lab's own reports lack the profile, so compare their planned requests instead.
    plan = "profile" if all(load.profile for load in loads) else "planned"
    for key in (plan, "concurrency", "target"):
        yield from _differing(key, [getattr(load, key) for load in loads])
    yield from _differing("goal", [load.goal or None for load in loads])
    tokens = [load.stream.tokens for load in loads if load.stream]
    yield from _differing("tokens.counted", [each.counted for each in tokens if each])
    for side, its_loads in (("a", a), ("b", b)):
        limits = sorted({str(load.limited_by) for load in its_loads} & {"generator", "concurrency"})
        if limits:
            yield problem("comparison.limited", side=side, limited_by=limits)
    if min(len(a), len(b)) == 1 and len(loads) > 2:
        yield problem("comparison.lone_run", side="a" if len(a) == 1 else "b")
    if len(loads) == 2 and min(len(rows_of(load)) for load in loads) < 2:
        yield problem("comparison.too_short")


def _differing(key: str, values: Sequence[object]) -> Iterator[Problem]:
    known = [value for value in values if value is not None]
    others = [value for value in known if value != known[0]]
    if others:
        first, second = cut(as_text(known[0])), cut(as_text(others[0]))
        yield problem("comparison.differs", key=key, first=first, second=second)
