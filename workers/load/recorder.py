"""All of one shard's numbers, and the snapshots that report them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from signallab.commands.loads import LoadPlan
from signallab.commands.snapshots import Row, Silence, Snapshot
from signallab.documents.metrics import MAX_NAMES, metric_name
from signallab.errors import LabError
from signallab.load.diagnosis import SILENT_S
from signallab.load.flow import AnswerFlow
from signallab.load.histogram import Histogram
from signallab.load.tally import OVER_TIME, Tally
from signallab.load.timeline import Period
from signallab.problems import Problem
from signallab.runtime import accelerator
from workers.engine.answers import Answer
from workers.engine.observer import Observer, finite_number
from workers.engine.outcomes import OK, UNEXPECTED
from workers.engine.system import clock
from workers.load.evidence import Evidence
from workers.load.metrics import MetricBuffers
from workers.load.missed import MissedRequests
from workers.load.series import (
    BATCH_BYTES,
    ROUNDING_S,
    SAMPLE,
    Floats,
    SampleBatch,
    SampleSeries,
    by_second,
)
from workers.load.tap import Tap

#: A request that leaves this long after it was due is late.
LATE_S = 0.02
_MEASURES_PER_BATCH = 1024
_MAX_SILENCES = 32
#: Binning dozens of series at once would hold up requests for tens of ms. So they take turns: at
#: most this many in one `flush`, each once its oldest sample is this old.
SERIES_A_TURN, _TURN_AFTER_S = 4, 0.3


class Recorder(Observer):
    """Collects all that one shard measures, and makes its snapshots.

    Times given to it are by `perf_counter`.
    """

    def __init__(self, plan: LoadPlan) -> None:
        super().__init__()
        #: What belongs to no step. `Tally` lists the names.
        self.tally = Tally()
        self.steps: dict[str, SampleSeries] = {}
        self.passes = SampleSeries(None) if plan.is_journey else None
        self.groups: dict[str, SampleSeries] = {}
        self.evidence = Evidence(names_steps=plan.names_steps, flows=plan.flows)
        self.answered_at = 0.0
        #: The length of each silence, by when it began.
        self._silences: dict[float, float] = {}
        #: See `Snapshot` for these three.
        self.longest_pause = Silence()
        self.busy_s = 0.0
        self.standing: Counter[str] = Counter()
        #: When the load stops beginning anything new. Later waits do not count as lost time.
        self.users_end = math.inf
        #: Requests due before this many seconds count as having met an idle target.
        self.unloaded_until_s = 0.0
        #: Late and missed requests that `Bottleneck` has not yet blamed on anyone.
        self.late = self.missed = 0
        #: Whether `slot_came_free` has work to do.
        self.has_overdue = False
        self.warmup_s = plan.load.warmup_ms / 1000
        self._is_closed = plan.load.profile.is_closed
        self._is_replay = plan.is_replay
        #: Until then, a snapshot may lack the latest samples of a series that awaits its turn.
        self.has_ended = False
        self._flow = AnswerFlow()
        self._tap = Tap(plan) if plan.lists_requests or plan.times_statuses else None
        self._overdue = MissedRequests()
        self._periods: defaultdict[int, Period] = defaultdict(Period)
        self._measures: defaultdict[tuple[str, str | None], list[float]] = defaultdict(list)
        self._values: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        self._metrics = MetricBuffers(self.tally)
        #: The second of the last snapshot. Buffered times carry no timestamp, so they are put
        #: there.
        self._reported_second = 0
        self._node_id, self._of_teardown = plan.node.id, plan.teardown_steps
        #: How many groups were added by scripts while the load ran.
        self._timed_names = 0
        self._warnings: dict[str, Problem] = {}

    def series(self, step: str, *, is_timed: bool) -> SampleSeries:
        if step not in self.steps:
            self.steps[step] = SampleSeries(step, is_timed=is_timed)
        return self.steps[step]

    def warn(self, warning: Problem) -> None:
        """Keep the first warning of each code."""
        self._warnings.setdefault(warning.code, warning)

    def counts(self, step: str | None = None) -> Counter[str]:
        return (self.steps[step].tally if step else self.tally).counts

    def times(self, name: str, step: str | None = None) -> list[float]:
        return self._measures[name, step]

    def values(self, name: str, step: str) -> list[float]:
        return self._values[name, step]

    def declare(self, name: str) -> None:
        if name not in self._metrics.buffers:
            metric_name(name)
            _check_room(name, len(self._metrics.buffers))
            self._metrics.declare(name)

    def record(self, name: str, value: object) -> float:
        self.declare(name)
        number = finite_number(value)
        self._metrics.buffers[name].append((max(clock() - self.start, 0), number))
        return number

    def group(self, name: str) -> SampleSeries:
        """The series of a group's runs."""
        if name not in self.groups:
            self.groups[name] = SampleSeries(name)
        return self.groups[name]

    def timed(self, name: str, began: float, ended: float, *, has_failed: bool = False) -> None:
        if name not in self.groups:
            if name in self.steps or name == self._node_id:
                raise LabError("metric.name_taken", name=name)
            _check_room(name, self._timed_names)
            self._timed_names += 1
        outcome = -UNEXPECTED if has_failed else OK
        self.group(name).samples += SAMPLE.pack(began, began, 0, ended, outcome, 0)

    def users(self, second: int, count: int) -> None:
        self._periods[second].users = count

    def silent(self, from_s: float, length_s: float) -> None:
        """Note a silence of the target that began at `from_s` and has lasted this long so far."""
        if length_s >= SILENT_S:
            if from_s not in self._silences and len(self._silences) == _MAX_SILENCES:
                del self._silences[min(self._silences, key=self._silences.__getitem__)]
            self._silences[from_s] = length_s

    def users_time_s(self, began: float, ended: float) -> float:
        """The part of this wait that lay before `users_end`."""
        return max(min(ended, self.users_end) - began, 0)

    def is_warm(self, due: float) -> bool:
        """Whether this due time is after the warm-up, with the same rounding as in binning."""
        return due - (self.start - ROUNDING_S) >= self.warmup_s

    def fail_afterwards(self, step: str, at_s: float, answer: Answer) -> None:
        """Fail an answer that was counted as ok, because a later check has failed on it."""
        series = self.steps[step]
        series.fail_afterwards(at_s)
        if series.meets_goal and self.is_warm(answer.began) and series.meets_goal(answer):
            series.tally.counts["goal_met"] = max(series.tally.counts["goal_met"] - 1, 0)

    def miss(self, dues: Floats) -> None:
        self.tally.counts["missed"] += dues.size
        self.missed += dues.size
        due_s = dues - self.start + ROUNDING_S
        for second, among in by_second(due_s):
            self._periods[second].missed += due_s[among].size
        # A missed pass misses the goal once for each step. A replay's missed request has no known
        # step, so it is counted for the whole load.
        judged = [series.tally for series in self.steps.values() if series.meets_goal]
        for tally in [self.tally] if judged and self._is_replay else judged:
            tally.counts["goal_due"] += int(np.count_nonzero(due_s >= self.warmup_s))
        if any(series.is_timed for series in self.steps.values()):
            self._overdue.add(dues[due_s >= self.warmup_s])
            self.has_overdue = True

    def slot_came_free(self, now: float) -> None:
        """Record that the requests missed so far would have waited until now for a slot."""
        self._overdue.record_waits(now, self.tally.histograms["corrected"])
        self._overdue.clear()
        self.has_overdue = False

    def flush(self, *, everything: bool = False) -> None:
        """Bin the buffers that are large or old, or with `everything` also the others."""
        for series in self._to_bin(1 if everything else BATCH_BYTES):
            is_group = series is self.groups.get(series.step or "")
            if self._tap and series.step and not is_group:
                self._tap.read(series.step, series, self.start)
            batch = series.flush(self.start, self.warmup_s)
            if not is_group:
                self._take(series, batch)
        self._metrics.flush(self.warmup_s, everything=everything)
        for (name, of), values in self._values.items():
            if values and (everything or len(values) >= _MEASURES_PER_BATCH):
                self.steps[of].tally.distributions[name].record(values)
                values.clear()
        for (name, step), seconds in self._measures.items():
            if seconds and (everything or len(seconds) >= _MEASURES_PER_BATCH):
                tally = self.steps[step].tally if step else self.tally
                times_ms = np.array(seconds) * 1000
                tally.histograms[name].record(times_ms)
                if name in OVER_TIME:
                    self._metrics.add_to_row(name, self._reported_second, times_ms)
                seconds.clear()

    def snapshot(
        self,
        shard: int,
        now: float,
        cpu_s: float,
        sending_until: float = math.inf,
        in_flight: Iterable[tuple[str, float]] = (),
    ) -> Snapshot:
        """The totals so far. `in_flight` has the step and the send time of each open request."""
        self.flush(everything=True)
        self._reported_second = int(max(now - self.start, 0))
        self._set_gauges(now, in_flight)
        rows = _take_rows(self._periods, None)
        rows += (row for step, each in self.steps.items() for row in _take_rows(each.periods, step))
        return Snapshot(
            shard=shard,
            elapsed_s=max(now - self.start, 0),
            sending_s=max(min(now, sending_until) - self.start, 0),
            last_answer_s=max(self.answered_at - self.start, 0),
            cpu_s=cpu_s,
            busy_s=self.busy_s,
            own=self.tally.packed(),
            steps={step: series.packed() for step, series in self.steps.items()},
            passes=self.passes.packed() if self.passes else None,
            groups={name: series.packed() for name, series in self.groups.items()},
            group_rows=[
                row for name, each in self.groups.items() for row in _take_rows(each.periods, name)
            ],
            metric_rows=self._metrics.rows(),
            flow=self._flow.packed(),
            silences=[Silence(*each) for each in self._silences.items()],
            longest_pause=self.longest_pause,
            standing=dict(self.standing),
            rows=rows,
            failures=self.evidence.failures(),
            slowest=self.evidence.slowest(),
            examples=self.evidence.examples(),
            credentials=self.evidence.credentials(),
            warnings=list(self._warnings.values()),
            accelerated=accelerator.is_used(),
            published=self.published,
            requests=self._tap.batches() if self._tap else [],
            by_status=self._tap.latencies() if self._tap else [],
        )

    def _to_bin(self, least: int) -> list[SampleSeries]:
        """The series whose turn it is, of those that are old or have this many bytes."""
        every = (*self.steps.values(), *self.groups.values(), *filter(None, [self.passes]))
        oldest = {each: SAMPLE.unpack_from(each.samples)[3] for each in every if each.samples}
        old = clock() - _TURN_AFTER_S
        ready = (each for each in oldest if len(each.samples) >= least or oldest[each] < old)
        return sorted(ready, key=oldest.__getitem__)[: None if self.has_ended else SERIES_A_TURN]

    def _set_gauges(self, now: float, in_flight: Iterable[tuple[str, float]]) -> None:
        overdue = self.tally.histograms["overdue"] = Histogram()
        self._overdue.record_waits(now, overdue)
        waited_ms: defaultdict[str, list[float]] = defaultdict(list)
        for step, began in in_flight:
            # `now` was read before this tick sent its requests, so the age may be negative.
            waited_ms[step].append(max(now - began, 0) * 1000)
        for step, series in self.steps.items():
            waiting = series.tally.histograms["waiting"] = Histogram()
            waiting.record(waited_ms[step])

    def _take(self, series: SampleSeries, batch: SampleBatch) -> None:
        if series.step in self._of_teardown:  # These come after the load, and are no backlog.
            return
        # In a journey at a rate, the backlog is one of passes. Otherwise it is one of requests.
        is_arrival = self.passes is None or series is self.passes
        if series is not self.passes if self._is_closed else is_arrival:
            self._flow.record(batch.began[batch.answered], batch.ended[batch.answered])
        if not is_arrival:
            return
        histograms, lag_s = self.tally.histograms, batch.began - batch.due
        histograms["lag"].record(lag_s[batch.warm] * 1000)
        if not self._is_closed:
            late, took_ms = lag_s > LATE_S, (batch.ended - batch.began) * 1000
            self.late += int(np.count_nonzero(late))
            histograms["crowded"].record(took_ms[late & batch.answered])
            unloaded = batch.answered & (batch.due < self.unloaded_until_s)
            histograms["unloaded"].record(took_ms[unloaded])


def _take_rows(periods: dict[int, Period], step: str | None) -> list[Row]:
    rows = [period.row(second, step) for second, period in periods.items()]
    periods.clear()
    return rows


def _check_room(name: str, known: int) -> None:
    if known >= MAX_NAMES:
        raise LabError("metric.too_many", name=name, max=MAX_NAMES)
