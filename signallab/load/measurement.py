"""One load as the supervisor sees it: the shards' snapshots merged into a result."""

import math

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import asdict

from signallab.commands.loads import LoadEnd, LoadPlan
from signallab.commands.snapshots import Published, Snapshot
from signallab.documents.thresholds import Threshold
from signallab.load import diagnosis, verdict
from signallab.load.events.chronicle import Chronicle
from signallab.load.evidence import merged_failures, merged_slowest
from signallab.load.named_series import NamedSeries
from signallab.load.tally import Tally, per_second
from signallab.load.thresholds import History, Window, flattered, judge
from signallab.load.timeline import TimeLine, rows_for_each
from signallab.load.totals import Totals
from signallab.problems import Problem, problem
from signallab.results.load_events import LoadEvent
from signallab.results.loads import (
    Delivery,
    Generator,
    HostShare,
    LoadResult,
    Passes,
    Phases,
    Recent,
    SessionCounts,
    ThresholdResult,
    UserCounts,
)
from signallab.results.series import Latencies, StepResult

#: The last second is whatever came since the previous look, if that spans at least this long.
#: It is well under a second, so that a late snapshot does not get the one before counted again.
_RECENT_S = 0.4


class Measurement:
    """Turns the shards' snapshots into a load's result.

    Give it every snapshot with `take`. It can tell the result at any time.
    """

    def __init__(self, plan: LoadPlan) -> None:
        #: When the first request was due, in Unix ms; None until the shards are told.
        self.started_ms: int | None = None
        #: The same in seconds since its run began. Every moment in the result is by that clock.
        self.start_s = 0.0
        #: Set once the load's subscribers, if it has any, have counted.
        self.delivery: Delivery | UnsetType = UNSET
        #: How the load was steered.
        self.changes: list[LoadEvent] = []
        self.chronicle = Chronicle()
        self._plan = plan
        self._load = plan.load
        self._latest: dict[int, Snapshot] = {}
        self._time_line = TimeLine()
        self._step_lines: dict[str, TimeLine] = {}
        self._named = NamedSeries(plan)
        self._sums: Totals | None = None
        self._history = History(_RECENT_S)
        self._windows = {
            position: Window(threshold)
            for position, threshold in enumerate(plan.load.thresholds)
            if threshold.abort_window_ms
        }
        self._breach: tuple[int, ThresholdResult] | None = None

    def take(self, snapshot: Snapshot) -> None:
        self._latest[snapshot.shard] = snapshot
        self._sums = None
        if self._plan.has_steps:
            for step in snapshot.steps.keys() - self._step_lines.keys():
                self._step_lines[step] = TimeLine(rows_for_each(len(snapshot.steps)))
        for row in snapshot.rows:
            self._time_line.add(row)
            self.chronicle.tracks.add(row)
            if row.step and self._step_lines:
                self._step_lines[row.step].add(row)
        self._named.take(snapshot, self._time_line.seconds_per_row)

    def published(self) -> list[Published]:
        """What each ended shard says of the stamped MQTT messages that it published."""
        return [each.published for each in self._latest.values() if each.published]

    def must_abort(self) -> bool:
        """Move the sliding windows on, and say whether one of them is broken."""
        if not self._windows or len(self._latest) < self._plan.shards:
            return False
        elapsed_s = self._mean_elapsed_s()
        if elapsed_s * 1000 < self._load.profile.length_ms:
            for position, window in self._windows.items():
                result = window.breach(elapsed_s, self._totals.of_step(window.threshold.step))
                if result:
                    self._breach = position, result
                    return True
        return False

    def progress(self) -> LoadResult:
        """The totals so far and the last second, without the long lists. Ask once a second."""
        result, whole = self.totals(), self._totals.whole
        seconds, recent = self._history.latest(self._mean_elapsed_s(), whole)
        waiting = whole.histograms["waiting"]
        result.recent = Recent(
            rps=per_second(recent.counts["finished"], seconds),
            p95_ms=recent.latency.percentile(95),
            failed=recent.counts["failed"],
            missed=recent.counts["missed"],
            in_flight=waiting.count,
            waiting_ms=waiting.percentile(100),
            users=whole.counts["users"] if self._plan.is_journey else UNSET,
        )
        return result

    def totals(self) -> LoadResult:
        """The numbers so far, without the long lists."""
        totals, plan = self._totals, self._plan
        counts = totals.whole.counts
        limited_by = diagnosis.limit(totals)[0]
        result = LoadResult(
            **totals.figures(totals.whole),
            planned=self._planned(),
            missed=counts["missed"],
            offered_rps=per_second(counts["sent"] - counts["of_teardown"], totals.sending_s),
            received_bytes=counts["received_bytes"],
            unsolicited=counts["unsolicited"],
            duration_ms=round(totals.elapsed_s * 1000, 3),
            generator=self._generator(),
            limited_by=limited_by,
            latencies_ours=diagnosis.are_latencies_ours(totals, limited_by),
            started_ms=self.started_ms,
            start_s=self.start_s,
            refused_streams=counts["refused_streams"],
            target=plan.target,
            profile=self._load.profile.shown(),
            concurrency=self._load.slots,
            goal=msgspec.to_builtins(self._load.goal) or UNSET,
        )
        if plan.is_journey:
            result.journeys = self._passes()
        if plan.has_steps:
            result.steps, result.groups = (
                [StepResult(step=name, **totals.figures(tally)) for name, tally in parts.items()]
                for parts in (totals.steps, totals.groups)
            )
            result.metrics = totals.whole.metrics()
        return result

    def result(self) -> LoadResult:
        result, totals = self.totals(), self._totals
        last_second = math.ceil(min(totals.sending_s, self._load.profile.length_ms / 1000)) - 1
        for series, line, tally in (
            (result, self._time_line, totals.whole),
            *(
                (each, self._step_lines[each.step], totals.steps[each.step])
                for each in result.steps
            ),
        ):
            line.reach(last_second)
            series.seconds = line.rows(with_users=self._plan.is_journey and series is result)
            series.seconds_per_row = line.seconds_per_row
            series.buckets = tally.latency.buckets()
        self._named.complete(result, totals, last_second)
        result.events = list(self.changes)
        result.histogram = totals.whole.latency.bars()
        failures = (f for each in totals.snapshots for f in each.failures)
        result.failures = merged_failures(failures, self.start_s)
        slowest = (s for each in totals.snapshots for s in each.slowest)
        result.slowest = merged_slowest(slowest, self.start_s)
        waiting = totals.whole.histograms["waiting"]
        result.unanswered, result.unanswered_ages = waiting.count, waiting.summary() or UNSET
        result.silence, result.users = diagnosis.silence(totals) or UNSET, self._users(result)
        result.phases, result.delivery = _phases(totals.whole), self.delivery
        result.sessions = _sessions(totals.whole)
        self.chronicle.complete(result, totals)
        for threshold in self._load.thresholds:
            answered = totals.of_step(threshold.step).counts["answered"] > 0
            judged = judge(threshold, self._judged_by(threshold, result), answered=answered)
            result.thresholds.append(judged)
        if self._breach:
            position, result.thresholds[position] = self._breach
        return result

    def end(self, failure: Problem | None = None) -> LoadEnd:
        self.chronicle.look_again()
        result, totals = self.result(), self._totals
        found = [diagnosis.limit(totals)[1], *diagnosis.caveats(totals, result)]
        found += diagnosis.mqtt_caveats(result)
        for threshold, judged in zip(self._load.thresholds, result.thresholds, strict=True):
            found.append(flattered(judged, self._judged_by(threshold, result)))
        if self._breach:
            window_ms = self._load.thresholds[self._breach[0]].abort_window_ms or 0
            found.append(problem("load.aborted", window_ms=window_ms))
            failure = failure or verdict.broken(self._breach[0], result, totals)
        found += [warning for each in totals.snapshots for warning in each.warnings]
        # All shards meet the same problems, so keep one warning of each code.
        warnings = {warning.code: warning for warning in found if warning}
        if diagnosis.table_used_whole(totals):
            del warnings["load.rows_used_up"]
        return LoadEnd(result, list(warnings.values()), failure or verdict.failure(result, totals))

    @property
    def _totals(self) -> Totals:
        if self._sums is None:
            self._sums = Totals(self._plan, list(self._latest.values()), self.start_s)
        return self._sums

    def _mean_elapsed_s(self) -> float:
        return sum(each.elapsed_s for each in self._latest.values()) / (len(self._latest) or 1)

    def _judged_by(self, threshold: Threshold, result: LoadResult) -> LoadResult:
        if threshold.step is None:
            return result
        figures = self._totals.figures(self._totals.of_step(threshold.step))
        drifts = (each.latency_drift for each in result.steps if each.step == threshold.step)
        figures["latency_drift"] = next(drifts, result.latency_drift)
        return LoadResult(**figures, missed=result.missed, journeys=result.journeys)

    def _planned(self) -> int:
        """How many requests were due. For users and journeys, that is what was sent or missed."""
        load, counts = self._load, self._totals.whole.counts
        if load.profile.is_closed or self._plan.is_journey:
            return counts["sent"] + counts["missed"]
        planned = min(load.profile.planned, load.count or load.profile.planned)
        if self.changes and not load.profile.is_random:
            # A paused shard may have heard of a lower rate late, and sent more than planned.
            return max(planned, counts["sent"] + counts["missed"])
        return planned

    def _passes(self) -> Passes:
        passes, counts = self._totals.passes, self._totals.passes.counts
        return Passes(
            **asdict(passes.histograms["ok"].latencies()),
            started=counts["started"],
            completed=counts["sent"] - counts["failed"],
            failed=counts["failed"],
            unfinished=counts["started"] - counts["sent"],
            missed=self._totals.whole.counts["missed"],
            setups_failed=counts["setups_failed"],
            teardowns=counts["teardowns"],
            teardowns_failed=counts["teardowns_failed"],
            all_rows_used=diagnosis.table_used_whole(self._totals) or UNSET,
        )

    def _users(self, result: LoadResult) -> UserCounts | UnsetType:
        """What became of the users. A load of one node at a rate has only slots, and no users."""
        counts, is_closed = self._totals.whole.counts, self._load.profile.is_closed
        worked, stuck, never_started = (
            counts[f"users_{name}"] for name in ("worked", "stuck", "never_started")
        )
        if not ((is_closed or self._plan.is_journey) and worked + stuck + never_started):
            return UNSET
        if verdict.has_no_pass(result) and any(each.standing for each in self._latest.values()):
            worked, stuck = 0, worked + stuck
        users = UserCounts(worked=worked, stuck=stuck, never_started=never_started)
        if is_closed and counts["users_ms"]:
            users.lost_percent = round(min(100 * counts["lost_ms"] / counts["users_ms"], 100), 1)
        return users

    def _generator(self) -> Generator:
        totals, hosts = self._totals, []
        for host in sorted({each.host for each in totals.snapshots if each.host}):
            own = [each for each in totals.snapshots if each.host == host]
            sent = sum(step.counts.get("sent", 0) for each in own for step in each.steps.values())
            hosts.append(HostShare(host, len(own), sent, diagnosis.cpu_percent(totals, host)))
        accelerated = any(each.accelerated for each in totals.snapshots)
        return Generator(
            processes=self._plan.shards,
            cpu_percent=diagnosis.cpu_percent(totals),
            lag_p50_ms=totals.whole.histograms["lag"].percentile(50),
            lag_p99_ms=totals.whole.histograms["lag"].percentile(99),
            hosts=hosts,
            slots=totals.whole.counts["slots"] or None,
            engine="accelerator" if accelerated else "python",
        )


def _sessions(whole: Tally) -> SessionCounts | UnsetType:
    counts = {name: whole.counts[f"sessions_{name}"] for name in ("opened", "closed", "expired")}
    times = whole.histograms["handshake"].summary()
    if not (times or counts["opened"]):
        return UNSET
    return SessionCounts(**counts, **asdict(times or Latencies()))


def _phases(whole: Tally) -> Phases:
    return Phases(
        connections=whole.counts["connections"],
        dropped=whole.counts["dropped"],
        connect=whole.histograms["connect"].summary(),
        tls=whole.histograms["tls"].summary(),
        first_byte=whole.histograms["first_byte"].summary(),
    )
