"""How far a metric moved, compared with how far it moves by chance.

The scale is logarithmic, except for metrics that may well be 0 or less.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

import numpy as np
from numpy.typing import NDArray

from signallab.comparison.outages import outage_metrics
from signallab.comparison.sides import length_in_rows, rows_of
from signallab.comparison.student import critical
from signallab.documents.metrics import statistic_in
from signallab.results.loads import LoadResult
from signallab.results.measures import path_to, series_of, value_of
from signallab.results.metrics import MetricSecond

Floats = NDArray[np.float64]
#: Takes values to the scale on which their noise is about the same everywhere.
Scale = Callable[[Floats], Floats]

RESAMPLES = 1000
#: Pairing halves the degrees of freedom, which shorter runs cannot spare.
_FEWEST_PAIRED_ROWS = 6
#: Equal values may be equal only because the histogram is no finer than this.
_RESOLUTION = 0.005
#: A capacity search stops within 5 %, so one step of it is no change.
_SEARCH_RESOLUTION = 0.03
_PERCENTILES = {"p50_ms": 0.5, "p90_ms": 0.9, "p95_ms": 0.95, "p99_ms": 0.99}


@dataclass(frozen=True)
class Shift:
    """The logarithm of b / a, and what is known of its error."""

    size: float
    #: The standard error that the data show, with its degrees of freedom.
    error: float
    freedom: float
    #: The least standard error, however well a few runs or seconds happen to agree.
    floor: float
    #: Set on a linear scale, where the other fields are differences in multiples of this unit.
    unit: float | None = None

    def bounds(self, chance: float) -> tuple[float, float]:
        """The interval that misses the true shift with this chance."""
        reach = max(
            critical(chance, self.freedom) * self.error,
            NormalDist().inv_cdf(1 - chance / 2) * self.floor,
        )
        return self.size - reach, self.size + reach


def shifts(
    metrics: Sequence[str], a: Sequence[LoadResult], b: Sequence[LoadResult]
) -> dict[str, Shift]:
    """The shift of each of these metrics whose noise the data can show."""
    seconds = _Resampling.of(a[0], b[0]) if len(a) == len(b) == 1 else None
    searched = any(load.capacity for load in (*a, *b))
    outage = outage_metrics(a, b)
    found = {}
    for metric in metrics:
        # One request's worth is added to what is counted, so that 0 has a logarithm.
        offset = _one_request(metric, [*a, *b])
        values = [np.array([value_of(load, metric) for load in side], float) for side in (a, b)]
        is_linear = statistic_in(metric) or metric.startswith("goodput_")
        unit = float(np.abs(np.concatenate(values)).max()) if is_linear else None
        scale = _scale(offset, unit)
        scaled_a, scaled_b = map(scale, values)
        if not np.isfinite([*scaled_a, *scaled_b]).all():
            continue
        spread = seconds.spread(metric, scale) if seconds else _between_runs(scaled_a, scaled_b)
        if metric in outage:
            # An outage is no noise, so only the floor applies: the chance in the counts.
            spread = 0.0, 1
        if spread:
            size = float(scaled_b.mean() - scaled_a.mean())
            counted = float(np.concatenate(values).sum()) / offset if offset else None
            finest = _SEARCH_RESOLUTION if searched and metric == "rps" else _RESOLUTION
            floor = finest if counted is None else 2 / math.sqrt(counted + 1)
            found[metric] = Shift(size, *spread, floor, unit)
    return found


def _scale(offset: float, unit: float | None) -> Scale:
    def scale(values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.log(values + offset) if unit is None else values / unit

    return scale


def _one_request(metric: str, loads: Sequence[LoadResult]) -> float:
    if metric == "error_rate":
        return 100 / max(1, fmean(load.sent for load in loads))
    return 1 if metric == "missed" else 0


def _between_runs(a: Floats, b: Floats) -> tuple[float, float] | None:
    """The error of a difference of means and its degrees of freedom, by Welch's method."""
    fewer, more = sorted((a, b), key=len)
    if len(more) < 2:
        return None
    if len(fewer) == 1:  # A lone run shows no spread, so it is given that of the other side.
        return math.sqrt(more.var(ddof=1) * (1 + 1 / len(more))), len(more) - 1
    of_a, of_b = (float(side.var(ddof=1)) / len(side) + 1e-12 for side in (a, b))
    freedom = (of_a + of_b) ** 2 / (of_a**2 / (len(a) - 1) + of_b**2 / (len(b) - 1))
    if len(fewer) < len(more):
        # When a few noisy runs happen to agree, Welch's formula trusts them too much: with two
        # against ten, its interval misses 12 % of the time. This cap keeps that under 7 %.
        freedom = min(freedom, 1.5 * (len(fewer) - 1))
    return math.sqrt(of_a + of_b), freedom


class _Resampling:
    """A block bootstrap of two single runs: each is rebuilt many times from its own seconds."""

    def __init__(self, a: "_Timeline", b: "_Timeline", *, paired: bool) -> None:
        self._sides = (a, b)
        self._paired = paired

    @classmethod
    def of(cls, a: LoadResult, b: LoadResult) -> "_Resampling | None":
        rows_a, rows_b = rows_of(a), rows_of(b)
        if min(len(rows_a), len(rows_b)) < 2:
            return None
        # Runs of one plan draw the same blocks, so that a ramp or a fault in both is not noise.
        paired = a.profile == b.profile and len(rows_a) == len(rows_b) >= _FEWEST_PAIRED_ROWS
        return cls(_Timeline(a, seed=0), _Timeline(b, seed=0 if paired else 1), paired=paired)

    def spread(self, metric: str, scale: Scale) -> tuple[float, float] | None:
        a, b = self._sides
        with np.errstate(all="ignore"):
            draws_a, draws_b = (scale(side.draws(metric)) for side in (a, b))
            usable = np.isfinite(draws_b - draws_a)
        if usable.mean() < 0.9:  # The rows lack this metric, or too few of them have it.
            return None
        if self._paired:
            return math.sqrt(a.variance(draws_b[usable] - draws_a[usable])), a.freedom
        of_a, of_b = a.variance(draws_a[usable]) + 1e-12, b.variance(draws_b[usable]) + 1e-12
        welch = (of_a + of_b) ** 2 / (of_a**2 / a.freedom + of_b**2 / b.freedom)
        return math.sqrt(of_a + of_b), round(welch)


class _Timeline:
    def __init__(self, load: LoadResult, *, seed: int) -> None:
        self._load = load
        self._rows = rows_of(load)
        count = len(self._rows)
        # Neighbouring seconds are alike, so they are drawn in blocks, which wrap around the end.
        self._block = int(np.cbrt(count))
        self.freedom = count // self._block - 1
        starts = np.random.default_rng(seed).integers(count, size=(RESAMPLES, self.freedom + 2, 1))
        drawn = (starts + np.arange(self._block)).reshape(RESAMPLES, -1)[:, :count] % count
        cells = (drawn + count * np.arange(RESAMPLES)[:, None]).ravel()
        #: How often each resample holds each row.
        self._times = np.bincount(cells, minlength=cells.size).reshape(drawn.shape).astype(float)

    def variance(self, draws: Floats) -> float:
        """The draws' variance, corrected for how much resampling few blocks understates it."""
        return float(draws.var() / (1 - self._block / len(self._rows)))

    def draws(self, metric: str) -> Floats:
        """The metric in each resample, up to a constant factor; NaN if the rows cannot give it."""
        sent = self._column("sent")
        if metric in _PERCENTILES:
            logs = np.log([self._column(key) for key in ("p50_ms", "p95_ms", "p99_ms")])
            return np.exp(self._percentile(_PERCENTILES[metric], logs, sent))
        *way, statistic = path_to(metric)
        if rows := series_of(self._load).get(".".join(way)):
            return self._of_series(rows[: len(sent)], statistic.removesuffix("_ms"))
        if metric == "mean_ms":
            means = self._column("mean_ms")
            return self._ratio(sent * np.nan_to_num(means), sent * np.isfinite(means))
        if metric == "error_rate":
            return 100 * self._ratio(self._column("failed"), sent)
        lengths = np.minimum(length_in_rows(self._load) - np.arange(len(sent)), 1)
        answered = sent if self._rows[0].answered is None else self._column("answered")
        is_all_good = value_of(self._load, "goodput_share") == 100
        if metric == "rps" or (metric == "goodput_rps" and is_all_good):
            return self._ratio(answered, lengths)
        watched = self._load.watched
        if metric == "cpu_us_per_request" and watched and len(watched.seconds) >= len(sent):
            busy = np.array([row.cpu_percent for row in watched.seconds[: len(sent)]])
            return self._ratio(busy * lengths, answered)
        if metric == "missed" and self._column("missed").any() == bool(self._load.missed):
            return self._total(self._column("missed"))
        return np.full(RESAMPLES, np.nan)

    def _of_series(self, rows: list[MetricSecond], statistic: str) -> Floats:
        counts, means, *columns = np.array(
            [(row.count, row.mean, row.p50, row.p95, row.p99) for row in rows], float
        ).T
        unit = np.abs(np.nan_to_num([means, *columns])).max() or 1
        if statistic == "mean":
            return self._ratio(counts * np.nan_to_num(means / unit), counts) * float(unit)
        if share := _PERCENTILES.get(f"{statistic}_ms"):
            return self._percentile(share, np.array(columns) / unit, counts) * float(unit)
        return np.full(RESAMPLES, np.nan)

    def _column(self, key: str) -> Floats:
        return np.array([getattr(row, key) for row in self._rows], float)

    def _ratio(self, above: Floats, below: Floats) -> Floats:
        return self._total(above) / self._total(below)

    def _total(self, column: Floats) -> Floats:
        return np.asarray(self._times @ column)

    def _percentile(self, share: float, columns: Floats, counts: Floats) -> Floats:
        """A percentile of each resample.

        Percentiles cannot be averaged, so each row's distribution is sketched from its p50, p95 and
        p99, and the sketches are mixed. A tail from one bad second is then absent from the
        resamples without it.
        """
        p50, p95, p99 = columns
        known = np.isfinite(p50 + p95 + p99)
        if known.sum() < 2:
            return np.full(RESAMPLES, np.nan)
        knots = np.stack([2 * p50 - p95, p50, p95, p99, 2 * p99 - p95], axis=1)[known]
        knots += np.arange(-1, 4) * 1e-6  # Interpolation needs them to rise.
        grid = np.quantile(knots, np.linspace(0, 1, 256))
        shares = np.array([np.interp(grid, row, (0, 0.5, 0.95, 0.99, 1)) for row in knots])
        weights = (self._times * counts)[:, known]
        mixed = (weights / weights.sum(axis=1, keepdims=True)) @ shares
        return _crossings(mixed, share, grid)


def _crossings(curves: Floats, level: float, grid: Floats) -> Floats:
    """Where on the grid each rising curve reaches the level: `np.interp` for all rows at once."""
    right = np.clip((curves <= level).sum(axis=1), 1, len(grid) - 1)
    rows, left = np.arange(len(curves)), right - 1
    low, high = curves[rows, left], curves[rows, right]
    part = np.clip((level - low) / (high - low), 0, 1)
    return np.asarray(grid[left] + part * (grid[right] - grid[left]))
