"""What limited a load, and what else a reader of its numbers must know."""

import math
from collections.abc import Iterator
from typing import Any

from signallab.commands.snapshots import Silence
from signallab.documents.load_shapes import Constant, Poisson
from signallab.documents.loads import Load
from signallab.load.totals import Totals
from signallab.problems import Problem, problem
from signallab.results.loads import Limit, LoadResult, Span
from signallab.results.measures import path_to
from signallab.results.series import Series

#: Without a missed request, a load counts as limited once this share of them left late.
LATE_SHARE = 0.01
#: A shard that uses this much of a core has no more to give.
BUSY_PERCENT = 90
#: Above this share of a core, a shard's CPU time grows about in step with its rate.
_LOADED_PERCENT = 75
#: In a shorter load, a shard's share of a core is too rough to judge.
_LONG_ENOUGH_S = 0.1
#: A shard is also at its limit if it had no time to spare for this share of the load.
_BUSY_SHARE = 0.5
#: A shard that stands still for this long has been paused.
PAUSED_S = 0.25
#: Latencies may include our own delay once this share of the answers had no arrival time from the
#: kernel, and was timed when we read it.
_TIMED_BY_READING = 0.01
#: A target is silent after this long without an answer, and this many times its usual latency.
SILENT_S, _SILENT_LATENCIES = 0.25, 5
#: When latency jumps, nothing is answered until the first slow answer comes. A gap of up to this
#: many times the new latency is such a jump, and not a silence.
JUMP_MARGIN = 1.3
#: Requests are queueing inside the target if, while all slots are taken, even the quick ones take
#: this many times as long as the load's first requests did.
_QUEUEING = 1.25


def limit(totals: Totals) -> tuple[Limit | None, Problem | None]:
    """Who held the load back, and the warning that says what to do about it."""
    counts, load = totals.whole.counts, totals.plan.load
    if counts["exhausted"] or counts["blocked"]:
        return "generator", None  # The shard itself has warned of the cause.
    held_back = _held_back(totals)
    # Answers that wait for us to read them look just like a backlog of the target's.
    may_be_our_backlog = held_back and _is_timed_by_reading(totals)
    if totals.has_backlog and not (load.profile.is_closed or may_be_our_backlog):
        steady = isinstance(load.profile, Constant | Poisson)
        return "target", _saturated(totals.flow.answer_rate(0 if steady else 0.8), totals)
    silent = _silent(totals)
    if silent:
        return "target", silent
    by_us = counts["late_generator"] + counts["missed_generator"]
    by_target = counts["late_target"] + counts["missed_target"]
    usage: dict[str, Any] = {"processes": totals.plan.shards, "cpu_percent": cpu_percent(totals)}
    if not counts["missed"] and by_us + by_target <= LATE_SHARE * totals.due:
        # At a rate that was kept, being busy matters only if it shows in the latencies.
        if held_back and (load.profile.is_closed or may_be_our_backlog):
            return "generator", held_back
        return None, None
    if by_us < by_target and not may_be_our_backlog:
        culprit, advice = _slots_or_target(totals)
        if culprit == "target" or _has_cpu_for_the_rate(totals):
            return culprit, advice
    return "generator", problem("load.limited_by_generator", missed=counts["missed"], **usage)


def cpu_percent(totals: Totals, host: str | None = None) -> float:
    """The CPU use of the busiest shard, or of the busiest on one host."""
    shards = [each for each in totals.snapshots if each.elapsed_s and host in (None, each.host)]
    return round(max((100 * each.cpu_s / each.elapsed_s for each in shards), default=0), 1)


def are_latencies_ours(totals: Totals, limited_by: Limit | None) -> bool:
    """Whether we were the limit, and cannot tell our own delay from the target's."""
    only_lacked_sockets = totals.whole.counts["exhausted"] and not _held_back(totals)
    return limited_by == "generator" and _is_timed_by_reading(totals) and not only_lacked_sockets


def silences(totals: Totals) -> list[Silence]:
    """The gaps without an answer that are long for this target, and not due to a pause of ours."""
    whole = totals.whole
    usual_s = (whole.histograms["ok"].percentile(50) or 0) / 1000
    if not usual_s and whole.counts["answered"]:
        usual_s = (whole.latency.percentile(50) or 0) / 1000
    least_s = max(SILENT_S, _SILENT_LATENCIES * usual_s)
    return [
        each
        for each in totals.silences
        if each.length_s - each.overlap(totals.pause).length_s >= least_s
    ]


def silence(totals: Totals) -> Span | None:
    """The longest of the `silences`, leaving out those that were only a jump in latency."""
    real = (each for each in silences(totals) if not _is_jump_in_latency(each, totals))
    longest = max(real, key=lambda each: each.length_s, default=None)
    if not longest:
        return None
    return Span(round(totals.start_s + longest.from_s, 3), round(longest.length_s, 3))


def caveats(totals: Totals, result: LoadResult) -> Iterator[Problem]:
    """Warnings about whatever the numbers alone would hide."""
    plan, counts = totals.plan, totals.whole.counts
    if result.tries and not result.ok:
        yield problem("load.all_failed", outcomes=outcomes(result))
    elif not plan.has_slots and "refused" in result.statuses:
        yield problem("load.port_closed")
    of_sending = ("rps", "missed", "unfinished", "delivery_")
    of_answers = any(not each.metric.startswith(of_sending) for each in plan.load.thresholds)
    if "sent" in result.statuses and not plan.is_journey and (of_answers or plan.load.expect):
        yield problem("load.only_sending")
    if result.refused_streams:
        yield problem("http.streams_refused", refused=result.refused_streams)
    if counts["without_usage"] and _judges_tokens(plan.load):
        yield problem("load.tokens_are_events", streams=counts["without_usage"])
    if counts["resent"]:
        yield problem("load.resent", resent=counts["resent"])
    if counts["resent_with_token"]:
        yield problem("http.resent_with_token", resent=counts["resent_with_token"])
    if counts["ambiguous"]:
        yield problem("load.unsolicited", unsolicited=counts["ambiguous"])
    yield from left_behind(result)


def left_behind(result: LoadResult) -> Iterator[Problem]:
    """Warnings about sessions that may be left open on the target. A stopped load gets them too."""
    sessions = result.sessions
    if sessions and (left := sessions.opened - sessions.closed - sessions.expired):
        yield problem("mcp_call.sessions_left", left=left, opened=sessions.opened)
    passes = result.journeys
    if passes and (failed := passes.teardowns_failed):
        yield problem("load.teardown_failed", failed=failed, total=failed + passes.teardowns)


def table_used_whole(totals: Totals) -> str | None:
    """The `unique` table whose rows ran out in every shard, if any.

    That is a load's normal end and needs no warning, unless its `count` asked for more.
    """
    tables = [
        warning.params["table"]
        for each in totals.snapshots
        for warning in each.warnings
        if warning.code == "load.rows_used_up"
    ]
    is_whole = len(tables) == totals.plan.shards and len(set(tables)) == 1
    return str(tables[0]) if is_whole and not totals.plan.load.count else None


def outcomes(result: Series) -> str:
    """The statuses and their counts, as text."""
    return ", ".join(f"{count} × {outcome}" for outcome, count in result.statuses.items())


def _judges_tokens(load: Load) -> bool:
    by_threshold = any("tokens" in path_to(each.metric)[1:2] for each in load.thresholds)
    return by_threshold or bool(load.goal and load.goal.per_token_ms)


def _is_timed_by_reading(totals: Totals) -> bool:
    counts = totals.whole.counts
    return counts["timed_by_reading"] > _TIMED_BY_READING * counts["answered"] > 0


def _held_back(totals: Totals) -> Problem | None:
    """A warning if a shard was paused or had no time to spare, or else None."""
    pause = totals.pause
    if pause.length_s >= PAUSED_S:
        from_s = totals.start_s + pause.from_s
        return problem(
            "load.generator_paused", from_s=f"{from_s:.1f}", for_s=f"{pause.length_s:.1f}"
        )
    used = cpu_percent(totals)
    is_busy = any(each.busy_s > _BUSY_SHARE * each.elapsed_s for each in totals.snapshots)
    if (is_busy or used >= BUSY_PERCENT) and totals.elapsed_s >= _LONG_ENOUGH_S:
        return problem("load.generator_busy", processes=totals.plan.shards, cpu_percent=used)
    return None


def _is_jump_in_latency(gap: Silence, totals: Totals) -> bool:
    """Whether the requests that were sent after the gap took about as long as the gap lasted."""
    later_s = totals.flow.mean_latency_s(gap.from_s + gap.length_s, gap.length_s)
    return gap.length_s < JUMP_MARGIN * later_s


def _silent(totals: Totals) -> Problem | None:
    found, counts = silence(totals), totals.whole.counts
    # Until something has been answered or timed out, a slow target looks just like a silent one.
    if not (found and counts["sent"]):
        return None
    from_s, for_s = f"{found.from_s:.1f}", f"{found.for_s:.1f}"
    return problem("load.target_silent", from_s=from_s, for_s=for_s, missed=counts["missed"])


def _saturated(rate: float, totals: Totals) -> Problem:
    rounded = float(f"{rate:.3g}")
    return problem("load.target_saturated", rps=rounded, missed=totals.whole.counts["missed"])


def _slots_or_target(totals: Totals) -> tuple[Limit, Problem]:
    """Who is to blame when all slots were taken.

    More slots help only if the requests in flight have not made the target slower.
    """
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
    """Whether a shard could also send the missed requests. If not, more slots are no remedy."""
    used, missed = cpu_percent(totals), totals.whole.counts["missed"]
    return used < _LOADED_PERCENT or used * totals.due <= 100 * (totals.due - missed)


def _slots_needed(totals: Totals, had: int) -> int:
    """How many slots to advise: the peak rate times the latency.

    If the slots were enough for the mean latency, then p99 or the maximum is what filled them.
    """
    profile, latency = totals.plan.load.profile, totals.arrivals.latency.latencies()
    for ms in (latency.mean_ms, latency.p99_ms, latency.max_ms):
        needed = math.ceil(profile.peak_rate * (ms or 0) / 1000)
        if needed > had:
            return needed
    return 2 * had


def mqtt_caveats(result: LoadResult) -> Iterator[Problem]:
    """What a reader must know about an MQTT load's clients and subscribers."""
    if result.phases and result.phases.dropped:
        yield problem("mqtt.clients_dropped", dropped=result.phases.dropped)
    delivery = result.delivery
    if not delivery:
        return
    if not delivery.expected:
        yield problem("mqtt.nothing_expected", field=("load", "subscribe", "topic"))
    if delivery.reconnects:
        yield problem("mqtt.subscribers_dropped", reconnects=delivery.reconnects)
    if delivery.cpu_percent >= BUSY_PERCENT:  # Their own work then shows in what they measure.
        yield problem("mqtt.subscribers_busy", percent=round(delivery.cpu_percent))
