"""Puts a load's events together. Here all times are in seconds since the load began."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np
from msgspec.structs import replace

from signallab.commands.snapshots import Silence
from signallab.documents.load_shapes import Shape
from signallab.documents.loads import Load
from signallab.load.diagnosis import JUMP_MARGIN
from signallab.load.events.drift import Growth, growth_of
from signallab.load.events.overload import overloads
from signallab.load.events.recovery import overlapping, recoveries
from signallab.load.events.tracks import Floats, Tracks
from signallab.load.events.trouble import HICCUP_S, StepTrouble, Trouble
from signallab.results.load_events import EventKind, LoadEvent
from signallab.results.samples import Failure

#: A drift is an event once it has grown by this ratio and by this amount.
_LATENCY_RATIO, _LATENCY_MS = 1.8, 0.5
_TAIL_RATIO, _TAIL_MS = 2.5, 5
_MEMORY_RATIO, _MEMORY_MB = 1.25, 10
#: With fewer requests than this, latency may rise in several rows by chance, without any queue.
_QUEUED_REQUESTS = 30


@dataclass(kw_only=True)
class Observed:
    """What is known of a load."""

    load: Load
    tracks: Tracks
    #: For how long the load has been sending.
    end_s: float
    #: The times in which the target answered nothing, and the longest in which we stood still.
    silences: Sequence[Silence] = ()
    pause: Silence = field(default_factory=Silence)
    #: Whether requests were missed because of the target, and whether it had a backlog at the end.
    misses_are_targets: bool = False
    ends_behind: bool = False
    #: The phases and outages of the run's relays and emulators.
    faults: Sequence[LoadEvent] = ()
    #: The target's memory in each second, if that is watched or scraped.
    memory_mb: Floats | None = None
    #: The kinds of failure, the commonest first. Their times are exact, unlike those of rows.
    failures: Sequence[Failure] = ()


class Finder:
    """Finds the events of one load, as far as it has got."""

    def __init__(self, observed: Observed) -> None:
        self._observed = observed
        self._per_row = per_row = observed.tracks.seconds_per_row
        self._length = max(math.ceil(round(observed.end_s / per_row, 2)), 1)
        self._warmup_s = observed.load.warmup_ms / 1000
        self._tracks = {
            step: track.first(self._length) for step, track in observed.tracks.steps.items()
        }
        self._levels = _levels(observed.load.profile, (np.arange(self._length) + 0.5) * per_row)
        is_closed = observed.load.profile.is_closed
        self._steps = {
            step: StepTrouble(track, self._levels, per_row, is_closed=is_closed)
            for step, track in self._tracks.items()
            if track.sent.any() or track.failed.any()
        }
        self._steady = _longest_steady(self._levels, math.ceil(self._warmup_s / per_row))
        #: By how many percent each step's latency grew while the load was steady, and the memory.
        self.latency_drift: dict[str | None, float] = {}
        self.memory_drift: float | None = None

    def events(self) -> list[LoadEvent]:
        """All events of the load. This also sets `latency_drift` and `memory_drift`."""
        observed = self._observed
        errors = self._merged(
            self._with_exact_times(self._event("errors", step, each))
            for step, trouble in self._steps.items()
            for each in trouble.errors()
        )
        slow, drifts = self._slow_and_drifts()
        silent = [each for each in self._silent() if not _is_slow_onset(each, slow)]
        slow = [each for each in slow if not _is_only_waiting(each, silent)]
        saturated = [each for each in self._saturated() if not self._has_cause(each, slow + silent)]
        # A queue makes latency grow, which needs no second event.
        slow = [each for each in slow if not _overlaps(each, saturated)]
        drifts = [each for each in drifts if not any(queue.ongoing for queue in saturated)]
        trouble = [
            each
            for each in (*slow, *errors, *silent, *saturated)
            if each.to_s > self._warmup_s and not self._is_our_pause(each)
        ]
        faults = [each for each in map(self._within, observed.faults) if each]
        found = [*faults, *trouble, *drifts, *self._memory_drift()]
        return [*found, *recoveries(trouble, faults)]

    def _slow_and_drifts(self) -> tuple[list[LoadEvent], list[LoadEvent]]:
        slow, drifts = [], []
        for step, trouble in self._steps.items():
            trend, growth = None, growth_of(trouble.p50_ms[self._steady])
            if growth and _is_drift(growth, _LATENCY_RATIO, _LATENCY_MS):
                line = growth.line(self._steady.stop - self._steady.start)
                trend = np.pad(line, (self._steady.start, self._length - self._steady.stop), "edge")
            spells = list(trouble.slow(trend))
            drift = self._drift(step, trouble, [each for each in spells if not each.spell.is_last])
            if drift:  # A mild spell without an end is only the drift's steepest part.
                spells = [each for each in spells if not each.spell.is_last or each.is_severe]
            drift = drift or self._drift(step, trouble, spells)
            slow += [self._event("slow", step, each) for each in spells]
            drifts += [drift] if drift else []
        return self._merged(slow), self._merged(drifts)

    def _drift(
        self, step: str | None, trouble: StepTrouble, without: list[Trouble]
    ) -> LoadEvent | None:
        for metric, values, least in (
            ("p50_ms", trouble.p50_ms.copy(), (_LATENCY_RATIO, _LATENCY_MS)),
            ("p95_ms", trouble.p95_ms.copy(), (_TAIL_RATIO, _TAIL_MS)),
        ):
            for each in without:
                values[each.spell.rows] = np.nan
            growth = growth_of(values[self._steady])
            is_drift = growth is not None and _is_drift(growth, *least)
            if growth and (is_drift or metric == "p50_ms"):
                self.latency_drift[step] = max(self.latency_drift.get(step, 0), growth.percent)
            if growth and is_drift:
                event = self._drift_event(growth, metric, self._per_row)
                return replace(event, step=step, steps=[step] if step else [])
        return None

    def _memory_drift(self) -> Iterator[LoadEvent]:
        memory_mb, steady = self._observed.memory_mb, self._steady
        if memory_mb is None:
            return
        growth = growth_of(memory_mb[steady.start * self._per_row : steady.stop * self._per_row])
        self.memory_drift = growth.percent if growth else None
        if growth and _is_drift(growth, _MEMORY_RATIO, _MEMORY_MB):
            yield self._drift_event(growth, "memory_mb", 1)

    def _drift_event(self, growth: Growth, metric: str, per_row: int) -> LoadEvent:
        return LoadEvent(
            kind="drift",
            from_s=self._steady.start * self._per_row + growth.start * per_row,
            to_s=self._seconds(self._steady.stop),
            metric=metric,
            before=growth.before,
            value=growth.value,
            ongoing=self._steady.stop == self._length,
        )

    def _silent(self) -> Iterator[LoadEvent]:
        load, end_s = self._observed.load, self._observed.end_s
        # A step that is always slow also leaves gaps between answers, so a silence must be longer.
        usual_s = max([0, *(each.usual_p95_ms() / 1000 for each in self._steps.values())])
        # One or two users who wait may just have met a straggler.
        least_s = max(HICCUP_S if load.slots > 2 else 4 * HICCUP_S, 3 * usual_s)
        for silence in self._observed.silences:
            to_s = silence.from_s + silence.length_s
            if silence.length_s >= least_s and silence.from_s < end_s:
                # A silence that reaches the load's end is ongoing, even if answers came afterwards.
                is_ongoing = to_s >= end_s - 0.1
                yield LoadEvent(kind="silent", from_s=silence.from_s, to_s=to_s, ongoing=is_ongoing)

    def _saturated(self) -> Iterator[LoadEvent]:
        observed = self._observed
        if observed.load.profile.is_closed or not self._steps:
            return
        missed = self._tracks[None].missed * observed.misses_are_targets
        share = np.minimum(missed / np.maximum(self._levels * self._per_row, 1), 1)
        medians = {step: np.nan_to_num(each.p50_ms) for step, each in self._steps.items()}
        step = max(medians, key=lambda each: medians[each].max())
        latency_s = self._steps[step].p50_ms / 1000
        for each in overloads(latency_s, share, self._per_row, ends_behind=observed.ends_behind):
            rate = float(self._levels[each.start : each.eased].mean())
            if rate * (each.eased - each.start) * self._per_row < _QUEUED_REQUESTS:
                continue
            yield LoadEvent(
                kind="saturated",
                from_s=self._seconds(each.start),
                to_s=self._seconds(each.end),
                step=step,
                steps=[step] if step else [],
                metric="rps",
                before=rate,
                value=rate * each.served,
                requests=int(self._tracks[step].sent[each.start : each.end].sum()),
                ongoing=each.end == self._length,
                eased_s=self._seconds(each.eased),
            )

    def _has_cause(self, overload: LoadEvent, others: list[LoadEvent]) -> bool:
        """Whether the target fell behind because it turned slow or silent, under the same load."""
        row = int(overload.from_s // self._per_row)
        near = self._levels[max(row - 2, 0) : row + 2]
        return row > 0 and any(
            each.from_s - 1.5 * self._per_row <= overload.from_s < each.to_s
            and (each.kind == "silent" or near[-1] <= near[0])
            for each in others
        )

    def _is_our_pause(self, event: LoadEvent) -> bool:
        its_time = Silence(event.from_s, event.to_s - event.from_s)
        return self._observed.pause.overlap(its_time).length_s > its_time.length_s / 2

    def _within(self, fault: LoadEvent) -> LoadEvent | None:
        """The part of a fault that fell into the load. A fault that lasted throughout is no
        event."""
        end_s = self._observed.end_s
        if fault.to_s <= 0 or fault.from_s >= end_s or (fault.from_s <= 0 and fault.to_s >= end_s):
            return None
        from_s, to_s = max(fault.from_s, 0), min(fault.to_s, end_s)
        rows = slice(int(from_s // self._per_row), math.ceil(to_s / self._per_row))
        overlap = np.diff(
            np.clip(np.arange(rows.start, rows.stop + 1) * self._per_row, from_s, to_s)
        )
        sent = self._sent[rows]
        requests = round(float((sent * overlap[: sent.size]).sum()) / self._per_row)
        return replace(
            fault, from_s=from_s, to_s=to_s, requests=requests, ongoing=fault.to_s >= end_s
        )

    @cached_property
    def _sent(self) -> Floats:
        sent: Floats = np.sum([each.sent for each in self._tracks.values()], axis=0)
        return sent

    def _event(self, kind: EventKind, step: str | None, trouble: Trouble) -> LoadEvent:
        is_last = trouble.spell.is_last
        return LoadEvent(
            kind=kind,
            from_s=self._seconds(trouble.start),
            to_s=self._seconds(trouble.end),
            step=step,
            steps=[step] if step else [],
            metric=trouble.metric,
            before=trouble.before,
            value=trouble.value,
            requests=trouble.requests,
            ongoing=is_last,
            eased_s=None if is_last or kind != "slow" else self._seconds(trouble.eased),
        )

    def _with_exact_times(self, errors: LoadEvent) -> LoadEvent:
        """Sharpen the event's edges with the exact times of the commonest failure that overlaps
        it."""
        for each in self._observed.failures:
            is_its = (each.step or errors.step) == errors.step
            if is_its and each.first_s < errors.to_s and errors.from_s < each.last_s:
                if abs(each.first_s - errors.from_s) < self._per_row:
                    errors.from_s = each.first_s
                if abs(each.last_s - errors.to_s) < self._per_row and not errors.ongoing:
                    errors.to_s = each.last_s
                break
        return errors

    def _merged(self, events: Iterable[LoadEvent]) -> list[LoadEvent]:
        """Merge the overlapping events of several steps. Each keeps the size of the step hit
        hardest."""
        merged = []
        for group in overlapping(events, self._per_row):
            group.sort(key=lambda each: (each.before or 0) - (each.value or 0))
            event = replace(
                group[0],
                from_s=min(each.from_s for each in group),
                to_s=max(each.to_s for each in group),
                steps=list(dict.fromkeys(step for each in group for step in each.steps)),
                requests=sum(each.requests or 0 for each in group) or None,
                ongoing=any(each.ongoing for each in group),
            )
            merged.append(event)
        return merged

    def _seconds(self, rows: float) -> float:
        return float(min(rows * self._per_row, self._observed.end_s))


def _levels(profile: Shape, times_s: Floats) -> Floats:
    """The rate or the users that were asked for at these times. Steering is in the profile too."""
    stretches = profile.levels()
    levels, begins_s = np.ones(len(times_s)), 0.0
    for first, last, ms in stretches:
        later = times_s >= begins_s
        levels[later] = np.interp(times_s[later], (begins_s, begins_s + ms / 1000), (first, last))
        begins_s += ms / 1000
    return np.maximum(np.ceil(levels) if profile.is_closed else levels, 1e-3)


def _longest_steady(levels: Floats, first: int) -> slice:
    """The longest stretch of rows, from `first` on, in which the load's level did not change."""
    first = min(first, len(levels))
    edges = [first, *(np.flatnonzero(np.diff(levels[first:])) + first + 1).tolist(), len(levels)]
    return slice(*max(pairwise(edges), key=lambda each: each[1] - each[0]))


def _is_drift(growth: Growth, ratio: float, amount: float) -> bool:
    return growth.is_steady and growth.value >= max(ratio * growth.before, growth.before + amount)


def _overlaps(event: LoadEvent, others: list[LoadEvent]) -> bool:
    return any(each.from_s < event.to_s and event.from_s < each.to_s for each in others)


def _is_slow_onset(silence: LoadEvent, slow: list[LoadEvent]) -> bool:
    """Whether a silence is only the wait for the first slow answer after a jump in latency."""
    length_ms = 1000 * (silence.to_s - silence.from_s)
    return any(
        _overlaps(silence, [each]) and length_ms < JUMP_MARGIN * (each.value or 0)
        for each in slow
        if each.to_s > silence.to_s + 0.5
    )


def _is_only_waiting(slow: LoadEvent, silent: list[LoadEvent]) -> bool:
    """Whether a slow spell is only the requests that were sent during a silence."""
    return any(each.from_s - 1 <= slow.from_s and slow.to_s <= each.to_s + 0.5 for each in silent)
