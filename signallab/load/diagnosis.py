"""What limited a load, and what else a reader of its numbers must know."""

import math
from collections.abc import Iterator
from typing import Any

from signallab.documents.loads import Constant, Poisson
from signallab.load.totals import Totals
from signallab.problems import Problem, problem
from signallab.results.loads import Limit, LoadResult

#: Without a missed request, a load counts as limited once this share of them left late.
LATE_SHARE = 0.01
#: A shard that uses this much of a core has no more to give.
BUSY_PERCENT = 90
#: Above this share of a core, a shard's CPU time grows about in step with its rate.
_LOADED_PERCENT = 75
#: Over less time than this, its share of a core says nothing.
_LONG_ENOUGH_S = 0.1
#: A load with thresholds fails if more than this share was missed: waiting for the target, or
#: for any reason.
MAX_MISSED_WAITING, MAX_MISSED = 0.01, 0.1
#: A target is silent after this long without an answer, and this many times its usual latency.
_SILENT_S, _SILENT_LATENCIES = 0.25, 5
#: Requests queue inside the target if, with all slots taken, even the quick ones take this many
#: times as long as the first ones did.
_QUEUEING = 1.25


def limit(totals: Totals) -> tuple[Limit | None, Problem | None]:
    """Who held the load back, and the warning that says what to do about it."""
    counts, load = totals.whole.counts, totals.plan.load
    if counts["exhausted"]:
        return "generator", None  # The shard has said what it ran out of.
    if totals.has_backlog and not load.profile.is_closed:
        steady = isinstance(load.profile, Constant | Poisson)
        return "target", _saturated(totals.flow.answer_rate(0 if steady else 0.8), totals)
    silent = _silent(totals)
    if silent:
        return "target", silent
    by_us = counts["late_generator"] + counts["missed_generator"]
    by_target = counts["late_target"] + counts["missed_target"]
    usage: dict[str, Any] = {"processes": totals.plan.shards, "cpu_percent": cpu_percent(totals)}
    if not counts["missed"] and by_us + by_target <= LATE_SHARE * totals.due:
        is_busy = load.profile.is_closed and usage["cpu_percent"] >= BUSY_PERCENT
        is_busy &= totals.elapsed_s >= _LONG_ENOUGH_S
        return None, problem("load.generator_busy", **usage) if is_busy else None
    if by_us < by_target:
        culprit, advice = _slots_or_target(totals)
        if culprit == "target" or _has_cpu_for_the_rate(totals):
            return culprit, advice
    return "generator", problem("load.limited_by_generator", missed=counts["missed"], **usage)


def cpu_percent(totals: Totals, host: str | None = None) -> float:
    """Of the busiest shard, or the busiest on one host."""
    shards = [each for each in totals.snapshots if each.elapsed_s and host in (None, each.host)]
    return round(max((100 * each.cpu_s / each.elapsed_s for each in shards), default=0), 1)


def not_delivered(totals: Totals) -> Problem | None:
    """Thresholds say nothing about requests that were never sent, unless one is on `missed`."""
    thresholds, counts = totals.plan.load.thresholds, totals.whole.counts
    if not thresholds or any(each.metric == "missed" for each in thresholds):
        return None
    waiting, missed = counts["missed_target"], counts["missed"]
    if waiting <= MAX_MISSED_WAITING * totals.due and missed <= MAX_MISSED * totals.due:
        return None
    percent = round(100 * missed / totals.due, 1)
    return problem("load.not_delivered", field="load", missed=missed, percent=percent)


def caveats(totals: Totals, result: LoadResult) -> Iterator[Problem]:
    """What the numbers alone would hide."""
    plan, counts = totals.plan, totals.whole.counts
    if result.sent and not result.ok:
        yield problem("load.all_failed", outcomes=outcomes(result))
    elif not plan.has_slots and "refused" in result.statuses:
        yield problem("load.port_closed")
    of_sending = ("rps", "missed", "delivery_")
    of_answers = any(not each.metric.startswith(of_sending) for each in plan.load.thresholds)
    if "sent" in result.statuses and not plan.is_journey and (of_answers or plan.load.expect):
        yield problem("load.only_sending")
    if counts["resent"]:
        yield problem("load.resent", resent=counts["resent"])
    if counts["ambiguous"]:
        yield problem("load.unsolicited", unsolicited=counts["ambiguous"])


def outcomes(result: LoadResult) -> str:
    """The statuses and their counts, as text."""
    return ", ".join(f"{count} × {outcome}" for outcome, count in result.statuses.items())


def _silent(totals: Totals) -> Problem | None:
    silence, answers = totals.silence, totals.whole.histograms["ok"]
    usual_s = (answers.percentile(50) or 0) / 1000
    # Until something has been answered or timed out, a slow target looks just like a silent one.
    if not totals.whole.counts["sent"]:
        return None
    if not usual_s and totals.whole.counts["answered"]:
        usual_s = (totals.whole.latency.percentile(50) or 0) / 1000
    if silence.length_s < max(_SILENT_S, _SILENT_LATENCIES * usual_s):
        return None
    return problem(
        "load.target_silent",
        from_s=f"{silence.from_s:.1f}",
        for_s=f"{silence.length_s:.1f}",
        missed=totals.whole.counts["missed"],
    )


def _saturated(rate: float, totals: Totals) -> Problem:
    rounded = float(f"{rate:.3g}")
    return problem("load.target_saturated", rps=rounded, missed=totals.whole.counts["missed"])


def _slots_or_target(totals: Totals) -> tuple[Limit, Problem]:
    """Every slot was waiting. More of them help only if that has not made the target slower."""
    histograms, slots = totals.whole.histograms, totals.whole.counts["slots"]
    unloaded_ms, crowded = histograms["unloaded"].percentile(50), histograms["crowded"]
    if unloaded_ms and (crowded.percentile(10) or 0) > _QUEUEING * unloaded_ms:
        return "target", _saturated(1000 * slots * crowded.count / crowded.sum_ms, totals)
    advice = problem(
        "load.limited_by_concurrency",
        missed=totals.whole.counts["missed"],
        concurrency=slots,
        needed=_slots_needed(totals, slots),
    )
    return "concurrency", advice


def _has_cpu_for_the_rate(totals: Totals) -> bool:
    """More slots are no remedy if sending the missed requests too would take over a core."""
    used, missed = cpu_percent(totals), totals.whole.counts["missed"]
    return used < _LOADED_PERCENT or used * totals.due <= 100 * (totals.due - missed)


def _slots_needed(totals: Totals, had: int) -> int:
    """Rate times latency. Where the mean would have fitted, it was the slowest that did not."""
    profile, latency = totals.plan.load.profile, totals.arrivals.latency.latencies()
    for ms in (latency.mean_ms, latency.p99_ms, latency.max_ms):
        needed = math.ceil(profile.peak_rate * (ms or 0) / 1000)
        if needed > had:
            return needed
    return 2 * had
