"""Which of the target's own series moved with an event."""

import math
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from signallab.load.events.drift import growth_of
from signallab.load.events.tracks import Floats
from signallab.load.scraping import TargetMetrics
from signallab.results.load_events import Lead, LoadEvent, Scraped, ScrapedSeries

#: An event names at most this many series, and a result keeps the values of this many.
MAX_LEADS, MAX_KEPT = 4, 8
#: A series has moved if it changed by this share of its size, and this many standard deviations.
_SHARE, _DEVIATIONS = 0.2, 4
#: The ordinary rows on either side of an event that it is compared with.
_AROUND = 30


class Leads:
    """The series of one load. Times are in seconds since it began."""

    def __init__(self, metrics: TargetMetrics, trouble: Sequence[LoadEvent], end_s: float) -> None:
        self._metrics = metrics
        self._table = metrics.table()[: math.ceil(end_s / metrics.seconds_per_row)]
        self._is_ordinary = np.ones(len(self._table), bool)
        for event in trouble:
            first, end = self._rows(event)
            self._is_ordinary[max(first - 1, 0) : end + 1] = False

    def of(self, event: LoadEvent) -> list[Lead]:
        """The series that moved with an event: the strongest first, and one for each metric
        name."""
        found = self._rose_steadily(event) if event.kind == "drift" else self._stood_out(event)
        by_metric: dict[str, Lead] = {}
        # What rose is more often of interest than what fell, which is mostly the throughput.
        for _, lead in sorted(found, key=lambda each: (each[1].value < each[1].before, -each[0])):
            by_metric.setdefault(lead.series.partition("{")[0], lead)
        return list(by_metric.values())[:MAX_LEADS]

    def scraped(self, events: Sequence[LoadEvent], rows: int, seconds_per_row: int) -> Scraped:
        """The result's `scraped`, with the values of the series that these events name."""
        metrics = self._metrics
        ranked = [(n, lead.series) for each in events for n, lead in enumerate(each.moved)]
        names = list(dict.fromkeys(name for _, name in sorted(ranked, key=lambda each: each[0])))
        moved = []
        for name in names[:MAX_KEPT]:
            by_second = np.repeat(
                self._table[:, metrics.names.index(name)], metrics.seconds_per_row
            )
            padded = np.full(rows * seconds_per_row, np.nan)
            padded[: by_second.size] = by_second[: padded.size]
            # The highest of a row, so that a spike stays visible.
            highest = np.fmax.reduce(padded.reshape(rows, seconds_per_row), axis=1).tolist()
            moved.append(
                ScrapedSeries(name, [None if math.isnan(v) else _shown(v) for v in highest])
            )
        return Scraped(
            url=metrics.url,
            scrapes=metrics.scrapes,
            failed=metrics.failed,
            series=len(metrics.names),
            moved=moved,
        )

    def _rows(self, event: LoadEvent) -> tuple[int, int]:
        per_row = self._metrics.seconds_per_row
        first = math.floor(event.from_s / per_row)
        return first, max(math.ceil(event.to_s / per_row), first + 1)

    def _stood_out(self, event: LoadEvent) -> Iterator[tuple[float, Lead]]:
        first, end = self._rows(event)
        ordinary = np.flatnonzero(self._is_ordinary)
        earlier, later = ordinary[ordinary < first][-_AROUND:], ordinary[ordinary >= end][:_AROUND]
        # A series may not return after the event, so compare with the time before if there is one.
        usual_rows = earlier if earlier.size > 1 else np.concatenate((earlier, later))
        inside = self._table[first:end].astype(np.float64)
        if not (usual_rows.size and len(inside)):
            return
        inside = inside[1:-1] if len(inside) > 3 else inside
        usual = self._table[usual_rows].astype(np.float64)
        with warnings.catch_warnings(action="ignore"):  # A series may have no value in these rows.
            before, value = np.nanmean(usual, axis=0), np.nanmean(inside, axis=0)
            around = self._table[np.concatenate((earlier, later))]
            # Steps from row to row show the noise, also of a series that has moved for good.
            steps = np.nan_to_num(np.nanmedian(np.abs(np.diff(around, axis=0)), axis=0))
            noise = np.maximum(np.nanstd(usual, axis=0), steps)
            size, change = np.maximum(np.abs(before), np.abs(value)), np.abs(value - before)
            strength = change / (noise + 0.02 * size)
            # A series that was already heading there, such as a clock, has not moved with the
            # event.
            slope = np.nan_to_num(np.nanmedian(np.diff(usual, axis=0), axis=0))
            expected = slope * ((first + end) / 2 - usual_rows.mean())
            is_news = expected / (value - before) < 0.5
        moved = (strength >= _DEVIATIONS) & (change >= _SHARE * size) & is_news
        for column in np.flatnonzero(moved).tolist():
            yield strength[column], self._lead(column, before[column], value[column])

    def _rose_steadily(self, event: LoadEvent) -> Iterator[tuple[float, Lead]]:
        first, end = self._rows(event)
        table = self._table[first:end][self._is_ordinary[first:end]]
        if not len(table):
            return
        for column in _ending_higher(table):
            growth = growth_of(table[:, column].astype(np.float64))
            if growth and growth.is_steady and not self._is_clock(table[:, column]):
                share = (growth.value - growth.before) / (abs(growth.value) or 1)
                if share >= _SHARE:
                    yield share, self._lead(column, growth.before, growth.value)

    def _is_clock(self, values: NDArray[np.float32]) -> bool:
        per_second = np.nanmedian(np.diff(values)) / self._metrics.seconds_per_row
        return any(abs(per_second / unit - 1) < 0.01 for unit in (1, 1000))

    def _lead(self, column: int, before: float, value: float) -> Lead:
        return Lead(self._metrics.names[column], _shown(before), _shown(value))


def _ending_higher(table: NDArray[np.float32]) -> list[int]:
    """The columns that end clearly higher than they begin. Only those are worth fitting."""
    fifth = max(len(table) // 5, 1)
    first: Floats = np.fmin.reduce(table[:fifth], axis=0)
    last: Floats = np.fmin.reduce(table[-fifth:], axis=0)
    return list(np.flatnonzero(last - first > _SHARE / 2 * np.abs(last)).tolist())


def _shown(value: float) -> float:
    return float(f"{value:.4g}")
