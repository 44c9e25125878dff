"""One load as the supervisor sees it: the shards' snapshots merged into a result."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from signallab.commands.loads import LoadEnd, LoadPlan, Snapshot
from signallab.documents.loads import Max
from signallab.errors import Problem, problem
from signallab.load.histogram import shown
from signallab.load.tally import Tally, TimeLine
from signallab.load.thresholds import Window, broken, first_broken, judge
from signallab.results.loads import Generator, HostShare, LoadResult, ThresholdResult

#: Without a missed request, a load counts as limited once this share of them left late.
LATE_SHARE = 0.01
#: A shard that uses this much of a core has no more to give.
BUSY_PERCENT = 90


class Measurement:
    def __init__(self, plan: LoadPlan) -> None:
        #: When the first request was due, in Unix ms; None until the shards are told.
        self.started_ms: int | None = None
        self._plan = plan
        self._load = plan.load
        self._latest: dict[int, Snapshot] = {}
        self._time_line = TimeLine()
        self._merged: Tally | None = None
        self._windows = {
            position: Window(threshold)
            for position, threshold in enumerate(plan.load.thresholds)
            if threshold.abort_window_ms
        }
        self._breach: tuple[int, ThresholdResult] | None = None

    def take(self, snapshot: Snapshot) -> None:
        self._latest[snapshot.shard] = snapshot
        self._merged = None
        for row in snapshot.rows:
            self._time_line.add(row)

    def must_abort(self) -> bool:
        """Move the sliding windows on, and say whether one of them is broken."""
        if not self._windows or len(self._latest) < self._plan.shards:
            return False
        elapsed_s = sum(each.elapsed_s for each in self._latest.values()) / len(self._latest)
        if elapsed_s * 1000 < self._load.profile.duration_ms:
            for position, window in self._windows.items():
                if result := window.breach(elapsed_s, self._tally):
                    self._breach = position, result
                    return True
        return False

    def totals(self) -> LoadResult:
        """The numbers so far, without the long lists."""
        tally, profile, shards = self._tally, self._load.profile, self._latest.values()
        elapsed_s = max((each.elapsed_s for each in shards), default=0)
        last_send_s = max((each.last_send_s for each in shards), default=0)
        lag = [shown(ms) for ms in tally.lag.percentiles(99)]
        return tally.totals(
            max(min(elapsed_s, profile.duration_ms / 1000), last_send_s),
            planned=tally.counts["sent"] if isinstance(profile, Max) else profile.planned,
            duration_ms=round(elapsed_s * 1000, 3),
            generator=Generator(
                self._plan.shards, _cpu_percent(shards), lag[0] if lag else None, self._hosts()
            ),
            limited_by=self._limited_by(),
            started_ms=self.started_ms,
            target=self._plan.target,
            profile=msgspec.to_builtins(profile),
            concurrency=self._load.concurrency,
        )

    def result(self) -> LoadResult:
        result, tally = self.totals(), self._tally
        lasted_ms = min(result.duration_ms, self._load.profile.duration_ms)
        self._time_line.reach(math.ceil(lasted_ms / 1000) - 1)
        result.seconds = self._time_line.rows()
        result.seconds_per_row = self._time_line.seconds_per_row
        result.histogram = tally.latency.bars()
        result.buckets = tally.latency.buckets()
        answered = tally.counts["answered"] > 0
        result.thresholds = [judge(t, result, answered=answered) for t in self._load.thresholds]
        if self._breach:
            position, result.thresholds[position] = self._breach
        return result

    def end(self, failure: Problem | None = None) -> LoadEnd:
        result = self.result()
        warnings = self._advice(result) + self._caveats(result)
        if self._breach:
            window_ms = self._load.thresholds[self._breach[0]].abort_window_ms or 0
            warnings.append(problem("load.aborted", window_ms=window_ms))
            failure = failure or broken(*self._breach)
        # Shards meet the same things, so the first of each kind speaks for all.
        noticed = {w.code: w for each in self._latest.values() for w in each.warnings}
        warnings += noticed.values()
        if not failure and (failure := first_broken(result.thresholds)):
            failure.detail = None if result.ok else _outcomes(result) or None
        return LoadEnd(result, warnings, failure)

    @property
    def _tally(self) -> Tally:
        if self._merged is None:
            self._merged = Tally()
            for snapshot in self._latest.values():
                self._merged.add(snapshot)
        return self._merged

    def _hosts(self) -> list[HostShare]:
        by_host: defaultdict[str, list[Snapshot]] = defaultdict(list)
        for snapshot in self._latest.values():
            if snapshot.host:
                by_host[snapshot.host].append(snapshot)
        return [
            HostShare(host, len(own), sum(s.counts.get("sent", 0) for s in own), _cpu_percent(own))
            for host, own in sorted(by_host.items())
        ]

    def _limited_by(self) -> Literal["generator", "concurrency"] | None:
        counts = self._tally.counts
        if counts["exhausted"]:
            return "generator"
        held_up = counts["generator"] + counts["concurrency"]
        if not counts["missed"] and held_up <= LATE_SHARE * counts["sent"]:
            return None
        return "generator" if counts["generator"] >= counts["concurrency"] else "concurrency"

    def _advice(self, result: LoadResult) -> list[Problem]:
        assert result.generator
        counts, advice = self._tally.counts, []
        usage: dict[str, Any] = {
            "processes": self._plan.shards,
            "cpu_percent": result.generator.cpu_percent,
        }
        if result.limited_by == "concurrency":
            advice.append(
                problem(
                    "load.limited_by_concurrency",
                    missed=result.missed,
                    concurrency=self._load.concurrency,
                    needed=self._slots_needed(result),
                )
            )
        elif result.limited_by and not counts["exhausted"]:
            advice.append(problem("load.limited_by_generator", missed=result.missed, **usage))
        elif isinstance(self._load.profile, Max) and usage["cpu_percent"] >= BUSY_PERCENT:
            advice.append(problem("load.generator_busy", **usage))
        return advice

    def _caveats(self, result: LoadResult) -> list[Problem]:
        """What the numbers alone would hide."""
        caveats = []
        if result.sent and not result.ok:
            caveats.append(problem("load.all_failed", outcomes=_outcomes(result)))
        elif not self._plan.has_slots and "refused" in result.statuses:
            caveats.append(problem("load.port_closed"))
        of_answers = any(each.metric not in ("rps", "missed") for each in self._load.thresholds)
        if "sent" in result.statuses and (of_answers or self._load.expect):
            caveats.append(problem("load.only_sending"))
        if resent := self._tally.counts["resent"]:
            caveats.append(problem("load.resent", resent=resent))
        return caveats

    def _slots_needed(self, result: LoadResult) -> int:
        """Rate times latency. Where the mean would have fitted, it was the slowest that did not."""
        rate, had = self._load.profile.peak_rate, self._load.concurrency
        for ms in (result.mean_ms, result.p99_ms, result.max_ms):
            if (needed := math.ceil(rate * (ms or 0) / 1000)) > had:
                return needed
        return 2 * had


def _outcomes(result: LoadResult) -> str:
    return ", ".join(f"{count} × {outcome}" for outcome, count in result.statuses.items())


def _cpu_percent(shards: Iterable[Snapshot]) -> float:
    """Of the busiest one."""
    loads = [100 * each.cpu_s / each.elapsed_s for each in shards if each.elapsed_s > 0]
    return round(max(loads, default=0), 1)
