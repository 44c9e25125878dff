"""A sweep: one load at each of several levels, and what they show together. No I/O."""

import math
from collections.abc import Iterator

from msgspec.structs import asdict, replace

from signallab.commands.loads import LoadEnd
from signallab.documents.load_shapes import Sweep
from signallab.documents.loads import Load
from signallab.load.capacity import QUEUEING
from signallab.load.knee import Point, find_knee
from signallab.load.reshaping import with_peak
from signallab.load.verdict import OF_OVERLOAD
from signallab.problems import Problem
from signallab.results.loads import LoadResult, NoKnee, SweepLevel, SweepResult


class Sweeper:
    """Hands out the load of each level. Run it, and `record` its end before taking the next."""

    def __init__(self, load: Load, sweep: Sweep) -> None:
        self._load = load
        self._sweep = sweep
        self._ends: list[LoadEnd] = []
        self._rows: list[SweepLevel] = []

    def loads(self) -> Iterator[Load]:
        for level in self._sweep.levels:
            profile = with_peak(self._load, self._sweep.pace, level)
            yield replace(self._load, profile=profile, sweep=None)
            if _ends_the_sweep(self._ends[-1]):
                return

    def record(self, end: LoadEnd) -> None:
        level, load = self._sweep.levels[len(self._rows)], end.load
        numbers = asdict(load.without_lists())
        self._rows.append(
            SweepLevel(**numbers, level=level, ok_rps=load.ok_per_s, held=not end.error)
        )
        self._ends.append(end)

    def with_levels(self, result: LoadResult) -> LoadResult:
        """The numbers of the latest level, with the rows of those that have ended."""
        levels = self._sweep.levels
        is_recorded = self._ends and self._ends[-1].load.started_ms == result.started_ms
        return replace(result, sweep=self._result(levels[len(self._rows) - bool(is_recorded)]))

    def end(self) -> LoadEnd:
        """The sweep's end, with the numbers of the first failed level, else the knee, else the
        last."""
        knee = self._knee()
        failed = (at for at, each in enumerate(self._ends) if each.error)
        shown = next(failed, knee if isinstance(knee, int) else len(self._ends) - 1)
        end = self._ends[shown]
        warnings: dict[str, Problem] = {}
        for at, each in enumerate(self._ends):
            for warning in each.warnings:
                warnings.setdefault(warning.code, self._placed(warning, at))
            if each.error and at != shown and each.error.code not in OF_OVERLOAD:
                warnings.setdefault(each.error.code, self._placed(each.error, at))
        return LoadEnd(
            replace(end.load, sweep=self._result(self._rows[shown].level)),
            list(warnings.values()),
            end.error and self._placed(end.error, shown),
        )

    def _result(self, shown_level: float) -> SweepResult:
        knee = self._knee()
        return SweepResult(
            of=self._sweep.pace,
            knee=self._rows[knee].level if isinstance(knee, int) else None,
            no_knee=None if isinstance(knee, int) else knee,
            shown_level=shown_level,
            levels=list(self._rows),
        )

    def _knee(self) -> int | NoKnee:
        found = find_knee(list(map(self._point, self._rows))) if self._rows[1:] else "cut_short"
        is_whole = len(self._rows) == len(self._sweep.levels)
        return found if is_whole or isinstance(found, int) else "cut_short"

    def _point(self, row: SweepLevel) -> Point:
        load, throughput, passes = row.level, row.ok_rps, row.journeys
        if self._sweep.pace == "rate" and row.offered_rps:
            # Random arrivals come only about at their rate, so count those that were due.
            due = (passes.started if passes else row.sent) + row.missed
            load = row.offered_rps * due / row.sent
        # A failed pass has successful early steps, which must not count as throughput.
        if passes and passes.failed:
            throughput *= passes.completed / (passes.completed + passes.failed)
        if row.limited_by == "concurrency":
            unloaded_ms = min(each.mean_ms or math.inf for each in self._rows)
            is_queueing = (row.mean_ms or 0) > QUEUEING * unloaded_ms
            return Point(load, throughput, None if is_queueing else "concurrency")
        return Point(load, throughput, "generator" if row.limited_by == "generator" else None)

    def _placed(self, found: Problem, at: int) -> Problem:
        """The problem, with the level at which it came up."""
        level = f"{self._sweep.pace} {self._rows[at].level:.10g}"
        return replace(found, detail=f"{level}: {found.detail}" if found.detail else level)


def _ends_the_sweep(end: LoadEnd) -> bool:
    """Whether to skip the remaining levels: the target is down, or a threshold has aborted."""
    if not end.error:
        return False
    is_aborted = any(each.code == "load.aborted" for each in end.warnings)
    return is_aborted or not end.load.ok or end.error.code not in OF_OVERLOAD
