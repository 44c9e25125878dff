"""Whether a load has passed. These are all the rules, and docs/numbers.md lists them. No I/O."""

from collections import Counter
from collections.abc import Iterable, Iterator

from signallab.documents.thresholds import SIGNS, Threshold
from signallab.experiments.nodes import Group
from signallab.experiments.nodes.journeys import nested_steps
from signallab.load.diagnosis import outcomes
from signallab.load.thresholds import permits
from signallab.load.totals import Totals
from signallab.problems import Problem, problem
from signallab.results.loads import LoadResult, ThresholdResult
from signallab.results.series import StepResult
from signallab.text import cut

#: A load fails if more than this share of its requests, or of its passes, failed.
MAX_FAILED_PERCENT = 50
#: A step that never worked fails the load once it has been tried this often.
ENOUGH_TRIES = 10
#: A load with thresholds fails if more than this share was missed: waiting for the target, or
#: for any reason.
MAX_MISSED_WAITING, MAX_MISSED = 0.01, 0.1
#: A closed load fails if its users lost more than this share of their time.
MAX_LOST_PERCENT = 10

#: The failures that a lower rate may avoid, so that a capacity search goes on after them.
OF_OVERLOAD = frozenset(
    ("load.threshold", "load.threshold_ours", "load.not_delivered")
    + ("load.mostly_failed", "load.step_failed")
)
#: These times include the wait for our own process, even where arrivals are known.
_WITH_OUR_DELAY = ("corrected_", "first_event_", "between_events_", "per_token_")


def failure(result: LoadResult, totals: Totals) -> Problem | None:
    """Why a load that ran to its end has failed, or None if it has passed."""
    # A refused datagram is reported at the next send, which then fails too. So each refusal stands
    # for two failures.
    bounced = 0 if totals.plan.has_slots else result.statuses.get("refused", 0)
    return (
        _broken_threshold(result, totals)
        or _no_pass(result, totals)
        or too_many_failed(result, bounced)
        or _never_sent(result, totals)
        or _time_lost(result)
    )


def broken(position: int, result: LoadResult, totals: Totals) -> Problem:
    """The error for the threshold at this position, which did not hold."""
    threshold = result.thresholds[position]
    return problem(
        "load.threshold_ours" if _is_ours(threshold, result, totals) else "load.threshold",
        field=("load", "thresholds", position),
        detail=None if result.ok else outcomes(result) or None,
        metric=threshold.label,
        op=SIGNS[threshold.op],
        value=threshold.value,
        actual="—" if threshold.actual is None else threshold.actual,
    )


def too_many_failed(result: LoadResult, bounced: int = 0) -> Problem | None:
    """An error if over half of the requests or passes failed, or all tries of one step did.

    Failures that a step's own threshold allows are not counted.
    """
    allowed = [each for each in result.steps if _permitted(_own(each, result), each.error_rate)]
    excused = sum(each.failed for each in allowed)
    shares = [("requests", min(result.failed + bounced, result.tries), result.tries)]
    if passes := result.journeys:
        # Where passes are meant to outlast the load, the only ones that end are the failed ones.
        ended = passes.started if _allows_unfinished(result) else passes.completed + passes.failed
        shares.append(("passes", passes.failed, ended))
    never_worked = [each for each in result.steps if each not in allowed and _never_worked(each)]
    for of, failed, total in shares:
        percent = 100 * (failed - excused) / (total or 1)
        if percent > MAX_FAILED_PERCENT and not _permitted(_of_whole(result), percent):
            return problem(
                "load.mostly_failed",
                detail=_failing_outcomes(result),
                variant=of,
                percent=round(100 * failed / total, 1),
                failed=failed,
                total=total,
            )
    for step in never_worked:
        # Where no other step has run, the load's thresholds are that step's own.
        if not (step.tries == result.tries and _permitted(_of_whole(result), 100)):
            return problem(
                "load.step_failed", detail=outcomes(step), step=step.step, tries=step.tries
            )
    return None


def expects_failures(threshold: Threshold) -> bool:
    """Whether the threshold lets a load pass in which most requests fail."""
    return threshold.metric == "error_rate" and permits(threshold, MAX_FAILED_PERCENT + 1e-9)


def _broken_threshold(result: LoadResult, totals: Totals) -> Problem | None:
    """The first broken threshold, preferring one that cannot be due to our own delay."""
    found = [
        broken(position, result, totals)
        for position, threshold in enumerate(result.thresholds)
        if not threshold.held
    ]
    return min(found, key=lambda each: each.code == "load.threshold_ours", default=None)


def _is_ours(threshold: ThresholdResult, result: LoadResult, totals: Totals) -> bool:
    """Whether the threshold is an upper limit on a time that includes our own delay."""
    metric = threshold.metric
    if threshold.actual is None or threshold.op not in ("lt", "le"):
        return False
    if not metric.endswith("_ms") or metric.startswith("delivery_"):
        return False
    is_of_passes = bool(result.journeys) and threshold.step == totals.plan.node.id
    is_of_group = threshold.step in totals.groups
    has_our_delay = is_of_passes or is_of_group or metric.startswith(_WITH_OUR_DELAY)
    return result.latencies_ours or (has_our_delay and result.limited_by == "generator")


def has_no_pass(result: LoadResult) -> bool:
    """Whether the load is a journey that completed no pass, mainly because none came to its end."""
    passes = result.journeys
    if not passes or passes.completed:
        return False
    return not passes.failed or passes.unfinished > passes.failed


def _no_pass(result: LoadResult, totals: Totals) -> Problem | None:
    standing: Counter[str] = Counter()
    for snapshot in totals.snapshots:
        standing.update(snapshot.standing)
    if not (standing and has_no_pass(result)) or _allows_unfinished(result):
        return None
    ((step, _),) = standing.most_common(1)
    return problem("load.no_pass", detail=_group_around(step, totals), step=step)


def _group_around(step: str, totals: Totals) -> str | None:
    """The innermost group around a step, with its steps.

    Users who poll are mostly found in a delay, whose name alone says little.
    """
    found = None
    for _, group in nested_steps(totals.plan.node):
        inside = [each.id for _, each in nested_steps(group)] if isinstance(group, Group) else []
        if step in inside:
            found = cut(f"{group.id}: {', '.join(inside)}")
    return found


def _never_sent(result: LoadResult, totals: Totals) -> Problem | None:
    """An error if too many requests were missed, which no threshold but one on `missed` sees."""
    if not result.thresholds or any(each.metric == "missed" for each in result.thresholds):
        return None
    waiting, missed = totals.whole.counts["missed_target"], result.missed
    if waiting <= MAX_MISSED_WAITING * totals.due and missed <= MAX_MISSED * totals.due:
        return None
    percent = round(100 * missed / totals.due, 1)
    return problem("load.not_delivered", field="load", missed=missed, percent=percent)


def _time_lost(result: LoadResult) -> Problem | None:
    """An error if users lost too much time.

    A user who hangs sends next to nothing, so percentiles and `error_rate` hardly show it.
    """
    users = result.users
    if not users or users.lost_percent is None or users.lost_percent <= MAX_LOST_PERCENT:
        return None
    if _permitted(_of_whole(result), users.lost_percent):
        return None
    return problem(
        "load.not_delivered",
        field="load",
        variant="users",
        percent=users.lost_percent,
        stuck=users.stuck,
        never_started=users.never_started,
    )


def _never_worked(step: StepResult) -> bool:
    """Whether every try of a step failed.

    A check before the first request is counted only when it fails, so it is left out.
    """
    is_check = not step.sent and "unexpected" in step.statuses
    return not step.ok and step.failed >= ENOUGH_TRIES and not is_check


def _failing_outcomes(result: LoadResult) -> str:
    """What failed most often, with the step if there are several."""
    return ", ".join(
        f"{each.count} × {each.step}: {each.status}"
        if each.step
        else f"{each.count} × {each.status}"
        for each in result.failures[:3]
    )


def _allows_unfinished(result: LoadResult) -> bool:
    return any(each.metric == "unfinished" and each.held for each in result.thresholds)


def _permitted(thresholds: Iterable[ThresholdResult], percent: float) -> bool:
    """Whether one of the thresholds is on `error_rate`, and would hold at this share."""
    return any(each.metric == "error_rate" and permits(each, percent) for each in thresholds)


def _own(step: StepResult, result: LoadResult) -> Iterator[ThresholdResult]:
    return (each for each in result.thresholds if each.step == step.step)


def _of_whole(result: LoadResult) -> Iterator[ThresholdResult]:
    """The thresholds on the whole load, or on a journey's passes."""
    steps = {each.step for each in result.parts}
    return (each for each in result.thresholds if each.step not in steps)
