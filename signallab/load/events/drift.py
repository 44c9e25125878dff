"""Whether a series, such as a latency or the memory in use, rose steadily."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from signallab.documents.loads import DRIFT_S
from signallab.load.events.tracks import Floats

#: The series is cut into this many blocks, and each counts with its median.
_BLOCKS = 10
#: At most this many candidates are tried for the moment at which the rise began.
_POINTS = 400
#: A rise is steady if it is this many standard errors, and this many times the line's misfit.
_STANDARD_ERRORS, _MISFITS = 4, 7
#: If more than this share of the rise lies between two neighbouring blocks, it is a jump.
_JUMP = 0.48


class Growth(NamedTuple):
    """A series that held `before` until the row `start`, and then went evenly to `value`."""

    start: float
    before: float
    value: float
    #: Whether the series rose all along and is still rising, rather than by a jump or by chance.
    is_steady: bool = False

    @property
    def percent(self) -> float:
        return round(100 * (self.value / self.before - 1), 1)

    def line(self, length: int) -> Floats:
        """The fitted value in each row."""
        rows = np.arange(length) + 0.5
        return np.asarray(np.interp(rows, (self.start, length), (self.before, self.value)))


def growth_of(values: Floats) -> Growth | None:
    """Fit a rise to the series, or give None if too few rows have a value above 0.

    A rise that may be chance counts as no rise.
    """
    rows = np.flatnonzero(values > 0)
    if rows.size < DRIFT_S:
        return None
    times, known = rows + 0.5, values[rows]
    middles, blocks = _medians(times, _BLOCKS), _medians(known, _BLOCKS)
    # The standard error of the whole rise, as a logarithm, from how much neighbours differ.
    noise = np.median(np.abs(np.diff(np.log(known)))) * np.sqrt(12 / rows.size)
    # For each block, the lowest level from there on. A slow spell that has passed does not raise
    # it.
    floor = np.minimum.accumulate(blocks[::-1])[::-1]
    if floor[-1] > 1.1 * floor[0] and np.diff(floor).max() <= _JUMP * (floor[-1] - floor[0]):
        # A median of neighbours keeps a slope as it is, and takes out hiccups.
        smooth = np.median(sliding_window_view(np.pad(known, 2, "edge"), 5), axis=1)
        smooth = np.minimum(smooth, 1.6 * np.interp(times, middles, [*floor[1:], floor[-1]]))
        points = _medians(times, _POINTS)
        starts = points[(points > 0.15 * len(values)) & (points < 0.8 * points[-1])]
        growth = _fitted(points, _medians(smooth, _POINTS), [0, *starts], len(values))
        fitted = _medians(growth.line(len(values))[rows], _BLOCKS)
        if _is_clear(growth, noise) and _fits(growth, fitted, blocks):
            return growth._replace(is_steady=True)
    growth = _fitted(middles, blocks, [0], len(values))
    return growth if _is_clear(growth, noise) else growth._replace(value=growth.before)


def _medians(values: Floats, count: int) -> Floats:
    if len(values) <= count:
        return values
    # The first parts are one value longer than the rest. Parts of one length take one call.
    length, longer = divmod(len(values), count)
    first, rest = np.split(values, [longer * (length + 1)])
    parts = first.reshape(-1, length + 1), rest.reshape(-1, length)
    return np.concatenate([np.median(each, axis=1) for each in parts])


def _is_clear(growth: Growth, noise: float) -> bool:
    return growth.value > growth.before * math.exp(_STANDARD_ERRORS * noise)


def _fits(growth: Growth, fitted: Floats, blocks: Floats) -> bool:
    """Whether the fitted line describes the blocks well, and they are still rising at the end."""
    # Leave out the two blocks that fit worst, since a slow spell may lie in them.
    misfit = np.sort(np.abs(np.log(blocks / fitted)))[:-2].mean()
    half = len(blocks) // 2
    late_rise, fitted_rise = (
        each[-2:].mean() - each[half - 1 : half + 1].mean() for each in (blocks, fitted)
    )
    # A cache that fills, or a heap that finds its size, levels off.
    is_still_rising = late_rise > 0.3 * fitted_rise
    return bool(is_still_rising and math.log(growth.value / growth.before) > _MISFITS * misfit)


def _fitted(times: Floats, values: Floats, starts: list[float], length: int) -> Growth:
    """The best flat line that turns into a slope at one of `starts`, by weighted least squares."""
    # Noise grows with the value, so high values get less weight.
    weights = 1 / np.maximum(values, 0.05 * values.max()) ** 2
    weights /= weights.sum()
    since = np.maximum(times - np.array(starts)[:, None], 0)
    mean_since, mean = (since * weights).sum(axis=1), (values * weights).sum()
    since -= mean_since[:, None]
    slopes = (since * weights * (values - mean)).sum(axis=1) / (since**2 * weights).sum(axis=1)
    errors = ((values - mean - slopes[:, None] * since) ** 2 * weights).sum(axis=1)
    # In a series that wanders, some later start always fits a little better. So a later start is
    # taken only if it fits far better.
    best = int(errors.argmin()) if errors.min() < errors[0] / 3 else 0
    before = mean - slopes[best] * mean_since[best]
    value = before + slopes[best] * (length - starts[best])
    return Growth(float(starts[best]), float(max(before, values.min() / 2)), float(value))
