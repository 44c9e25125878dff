"""What the charts show of one load, in seconds since it began."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from signallab.comparison.sides import rows_of, sending_seconds
from signallab.exporting.progress import due_between
from signallab.results.load_events import FAULTS
from signallab.results.loads import LoadResult
from signallab.results.measures import series_of
from signallab.results.runs import RunRecord
from signallab.results.series import Second

#: About one for each pixel or two across a chart.
MAX_POINTS = 600
#: An axis cannot be laid out for values near the largest float.
_HUGE = 1e100
#: A shorter time holds too few requests to give a rate.
_SLIVER_S = 0.05


@dataclass(frozen=True)
class MarkedSpan:
    """A relay's phase, or with no label an emulator's outage."""

    label: str | None
    start: float
    end: float


@dataclass(frozen=True)
class PlottedLoad:
    """One load's points over time. `side` is a or b in a pair, and otherwise empty."""

    side: str
    load: LoadResult
    #: The time at which each point begins, and the last one ends.
    edges: list[float]
    points: list[list[Second]]
    #: When the last request was due. The edges go on for as long as answers came.
    sending_end: float
    #: The phases or outages of each relay and emulator, by its node.
    lanes: dict[str, list[MarkedSpan]]

    @classmethod
    def of(
        cls, run: RunRecord, node: str, side: str = "", *, is_live: bool = False
    ) -> "PlottedLoad":
        """A run's load, with its rows merged into at most `MAX_POINTS` points."""
        load = run.loads[node]
        rows, per_row = _drawn_rows(load), max(1, load.seconds_per_row)
        if is_live:  # The row that is still filling would look like a dip.
            rows = load.seconds[: int(load.duration_ms / 1000 / per_row + 0.01)]
        merged = math.ceil(len(rows) / MAX_POINTS) or 1
        starts = range(0, len(rows), merged)
        sending_end = min(sending_seconds(load) or math.inf, len(rows) * per_row)
        end = sending_end
        if _has_answers(load):
            end = max(end, min(load.duration_ms / 1000, len(rows) * per_row))
        began = load.started_ms or _began_ms(run, node, load)
        lanes = {}
        for its_node, stretches in _stretches(run):
            clipped = (
                MarkedSpan(label, max(0, (start - began) / 1000), min(end, (stop - began) / 1000))
                for label, start, stop in stretches
            )
            within = [each for each in clipped if each.end > each.start]
            if within:
                lanes[its_node] = within
        return cls(
            side,
            load,
            [*(start * per_row for start in starts), end],
            [rows[start : start + merged] for start in starts],
            sending_end,
            lanes,
        )

    def named(self, label: str) -> str:
        """The label, after the side if this is one of a pair."""
        return f"{self.side}: {label}" if self.side else label

    def asked(self) -> list[float]:
        """The requests that were due, per second.

        A row counts a request only once it has ended. So where some are still under way, the
        profile gives the rate, and if it cannot there is a gap.
        """
        rates, ages = self.rate("sent", "missed"), self.load.unanswered_ages
        complete_until = (self.load.duration_ms - (ages.max_ms or 0)) / 1000 if ages else math.inf
        for place, (start, end) in enumerate(itertools.pairwise(self.edges)):
            end = min(end, self.sending_end)
            if end > complete_until and end - start > _SLIVER_S:
                due = due_between(self.load, start, end)
                rates[place] = math.nan if due is None else round(due / (end - start), 3)
        return rates

    def rate(self, *keys: str) -> list[float]:
        """The sum of these counts per second, while requests were due."""
        return self._per_second(keys, self.sending_end)

    def achieved(self) -> list[float]:
        """Answers per second. A report that does not say when they came gives the rate sent."""
        if _has_answers(self.load):
            return self._per_second(("answered",), self.edges[-1])
        return self.rate("sent")

    def users(self) -> list[float]:
        """The users under way at each point. Empty unless this is a journey."""
        counts = [max(row.users or 0 for row in rows) for rows in self.points]
        return list(counts) if any(counts) else []

    def usage(self, key: str) -> list[float]:
        """The watched process's `cpu_percent` or `memory_mb`, at its highest in each point."""
        watched = self.load.watched
        return self._highest([getattr(row, key) for row in watched.seconds] if watched else [])

    def scraped(self) -> dict[str, list[float]]:
        """The target's own series that moved with an event, at their highest in each point."""
        moved = self.load.scraped.moved if self.load.scraped else []
        return {each.series: self._highest(each.values) for each in moved}

    def events(self) -> dict[str, list[MarkedSpan]]:
        """The load's events by their kind, but for those that `lanes` has."""
        found: dict[str, list[MarkedSpan]] = {}
        for each in self.load.events:
            if each.kind not in FAULTS:
                start, end = each.from_s - self.load.start_s, each.to_s - self.load.start_s
                start = end if each.kind == "recovered" else start  # It is drawn as a moment.
                found.setdefault(each.kind, []).append(MarkedSpan(each.kind, start, end))
        return found

    def measure(self, name: str, statistic: str) -> list[float]:
        """One of `series_of` the load, at its highest in each point. Empty if it has no such."""
        rows = series_of(self.load).get(name, [])
        return self._highest([getattr(row, statistic) if row.count else None for row in rows])

    def _highest(self, by_row: Sequence[float | None]) -> list[float]:
        if not (by_row and self.points):
            return []
        merged = len(self.points[0])
        values = (
            [min(max(value, -_HUGE), _HUGE) for value in point if value is not None]
            for point in (by_row[at * merged : (at + 1) * merged] for at in range(len(self.points)))
        )
        return [max(each, default=math.nan) for each in values]

    def _per_second(self, keys: tuple[str, ...], until: float) -> list[float]:
        rates = []
        for rows, start, end in zip(self.points, self.edges, self.edges[1:], strict=False):
            count = sum(getattr(row, key) or 0 for row in rows for key in keys)
            length = min(end, until) - start
            is_enough = length > _SLIVER_S or (length > 0 and not start)
            rates.append(round(count / length, 3) if is_enough else math.nan)
        return rates

    def latency(self, key: str) -> list[float]:
        """A latency at each point: the worst of its rows, so that a spike stays visible."""
        return [
            max(filter(None, (getattr(row, key) for row in rows)), default=math.nan)
            for rows in self.points
        ]


def _has_answers(load: LoadResult) -> bool:
    return any(row.answered is not None for row in load.seconds)


def _drawn_rows(load: LoadResult) -> list[Second]:
    """The rows in which requests were due, and those after them that are at least half full."""
    due = rows_of(load)
    if not _has_answers(load):
        return due
    lasted = round(load.duration_ms / 1000 / max(1, load.seconds_per_row))
    return load.seconds[: max(len(due), lasted)]


def _began_ms(run: RunRecord, node: str, load: LoadResult) -> float:
    """Signal Lab's own reports say only when a load ended."""
    return max(step.ts for step in run.steps if step.node_id == node) - load.duration_ms


def _stretches(run: RunRecord) -> Iterator[tuple[str, list[tuple[str | None, int, int]]]]:
    for relay in run.impairments:
        its_events = (step.ts for step in run.steps if step.node_id == relay.node)
        at = relay.opened_ms or min(its_events, default=run.started_ms)
        yield relay.node, [(p.profile, at + p.from_ms, at + p.to_ms) for p in relay.phases]
    for emulator in run.emulators:
        yield emulator.node, [(None, each.from_ms, each.to_ms) for each in emulator.outages]
