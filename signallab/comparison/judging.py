"""Verdicts on two sides' loads, and the warnings that go with them."""

import math
from collections.abc import Iterator, Sequence
from statistics import fmean

from msgspec import UNSET, UnsetType

from signallab.comparison.noise import Shift, rows_of, shifts
from signallab.comparison.results import Comparison, MetricChange, StepComparison, Verdict
from signallab.comparison.sides import Measured, steps_of, value_of
from signallab.errors import Problem, problem
from signallab.results.loads import LoadResult, ThresholdResult
from signallab.text import as_text, cut

METRICS = (
    *("p50_ms", "p90_ms", "p95_ms", "p99_ms", "mean_ms", "max_ms"),
    *("error_rate", "rps", "missed"),
)
#: Also judged, where a load watched the target's process.
CPU = "cpu_us_per_request"
#: A step has no schedule of its own, and its share of the rate is a matter of chance.
_NOT_BY_STEP = ("rps", "missed", CPU)
#: A change smaller than this, in %, does not count, however certain it is.
MARGIN = 5
#: How often an interval may miss, and how often all of a comparison's wider intervals together.
CHANCE = 0.05

Loads = Sequence[LoadResult]


def compare(
    a: Sequence[Measured], b: Sequence[Measured], metrics: Sequence[str] = (*METRICS, CPU)
) -> Comparison:
    """Judge each load, and each step of a journey, on these metrics."""
    steps: list[StepComparison] = []
    warnings = list(_about_runs([*a, *b]))
    evidence: list[tuple[str, MetricChange, Shift]] = []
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
        judged = fitting_metrics(metrics, [*loads_a, *loads_b], is_step=bool(journey))
        moved = shifts(judged, loads_a, loads_b)
        step.metrics = [_change(name, loads_a, loads_b, moved.get(name)) for name in judged]
        evidence += [
            (node, each, moved[each.metric])
            for each in step.metrics
            if each.metric in moved and (each.a or each.b)
        ]
    if single:
        warnings.append(problem("comparison.drift_unseen"))
    verdict, decided_by = _overall(steps, evidence)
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


def matched_loads(
    a: Sequence[Measured], b: Sequence[Measured]
) -> Iterator[tuple[str, str | UnsetType, Loads, Loads]]:
    """Each load's id, the journey if it is a step of one, and its numbers on each side."""
    for node in dict.fromkeys(node for run in (*a, *b) for node in run.loads):
        loads_a, loads_b = ([run.loads[node] for run in s if node in run.loads] for s in (a, b))
        yield node, UNSET, loads_a, loads_b
        steps_a, steps_b = ([steps_of(load) for load in side] for side in (loads_a, loads_b))
        names = dict.fromkeys(name for steps in (*steps_a, *steps_b) for name in steps)
        if len(names) < 2:  # A journey's only step has the journey's own numbers.
            continue
        for name in names:
            of_a, of_b = ([each[name] for each in s if name in each] for s in (steps_a, steps_b))
            yield name, node, of_a, of_b


def fitting_metrics(metrics: Sequence[str], loads: Loads, *, is_step: bool) -> list[str]:
    """Those of the metrics that mean something for these loads."""
    if is_step:
        return [name for name in metrics if name not in _NOT_BY_STEP]
    watched = all(load.cpu_us_per_request for load in loads)
    return [name for name in metrics if name != CPU or watched]


def _change(metric: str, loads_a: Loads, loads_b: Loads, shift: Shift | None) -> MetricChange:
    a, b = _mean(metric, loads_a), _mean(metric, loads_b)
    result = MetricChange(metric=metric, a=a, b=b)
    if a is None or b is None:
        return result
    result.change = b - a
    # Rounded, so that 2 to 2.1 is the 5 % that it looks like.
    result.percent = round((b - a) / a * 100, 9) if a else None
    result.worse = _harm(result) >= MARGIN
    if a == b == 0:
        result.verdict = "unchanged"
    elif shift:
        if result.percent is not None:
            low, high = (100 * math.expm1(min(bound, 20)) for bound in shift.bounds(CHANCE))
            result.interval = (min(low, result.percent), max(high, result.percent))
        result.verdict = _verdict(result, shift, CHANCE)
    return result


def _mean(metric: str, loads: Loads) -> float | None:
    values = [value for load in loads if (value := value_of(load, metric)) is not None]
    return fmean(values) if values else None


def _harm(result: MetricChange) -> float:
    """The change in %, positive the wrong way."""
    percent = (math.inf if result.b else 0) if result.percent is None else result.percent
    return -percent if result.metric == "rps" else percent


def _verdict(result: MetricChange, shift: Shift, chance: float) -> Verdict:
    low, high = shift.bounds(chance)
    rose = (result.change or 0) > 0
    if abs(_harm(result)) >= MARGIN and (low > 0 if rose else high < 0):
        return "regression" if result.worse else "improvement"
    if result.interval and all(abs(bound) < MARGIN for bound in result.interval):
        return "unchanged"
    return "inconclusive"


def _overall(
    steps: list[StepComparison], evidence: list[tuple[str, MetricChange, Shift]]
) -> tuple[Verdict, dict[str, list[str]]]:
    """Each metric gets its share of the chance of a false alarm (Bonferroni)."""
    # Doubt of a regression is enough to withhold praise.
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
        if each.metric != "max_ms"
    )
    whole = evidence and all(step.metrics for step in steps)
    return "unchanged" if steady and whole and not suspect else "inconclusive", {}


def _most_broken(loads: Loads) -> list[ThresholdResult]:
    lists = (load.thresholds for load in loads)
    return max(lists, key=lambda results: sum(not each.held for each in results), default=[])


def _about_runs(runs: Sequence[Measured]) -> Iterator[Problem]:
    if not any(run.loads for run in runs):
        yield problem("comparison.no_loads")
    if cut_short := [r.summary.name for r in runs if r.summary.outcome not in ("passed", "failed")]:
        yield problem("comparison.unfinished", names=cut(", ".join(cut_short)))
    yield from _differing("profile", [run.summary.profile or "–" for run in runs])


def _about_loads(a: Loads, b: Loads) -> Iterator[Problem]:
    loads = [*a, *b]
    # Signal Lab's own reports do not keep the profile, but a different plan gives one away.
    plan = "profile" if all(load.profile for load in loads) else "planned"
    for key in (plan, "concurrency", "target"):
        yield from _differing(key, [getattr(load, key) for load in loads])
    for side, its_loads in (("a", a), ("b", b)):
        if limits := sorted({str(load.limited_by) for load in its_loads} & {"generator", "concurrency"}):
            yield problem("comparison.limited", side=side, limited_by=limits)
    if min(len(a), len(b)) == 1 and len(loads) > 2:
        yield problem("comparison.lone_run", side="a" if len(a) == 1 else "b")
    if len(loads) == 2 and min(len(rows_of(load)) for load in loads) < 2:
        yield problem("comparison.too_short")


def _differing(key: str, values: Sequence[object]) -> Iterator[Problem]:
    known = [value for value in values if value is not None]
    if others := [value for value in known if value != known[0]]:
        first, second = cut(as_text(known[0])), cut(as_text(others[0]))
        yield problem("comparison.differs", key=key, first=first, second=second)
