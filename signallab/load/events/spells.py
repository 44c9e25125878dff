"""Spells: stretches of rows in which a reading stood clearly above its usual level.

This is Page's CUSUM. The usual level is the median of the latest ordinary rows, so it follows slow
changes. It is frozen during a spell, so a spell that never ends does not become the new usual.
"""

import math
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from signallab.load.events.tracks import Floats, Rows

#: How many ordinary rows make the usual level.
_HISTORY = 30
#: A long load is scanned again with this many rows merged into one, and so on.
_WIDER = 16
#: A rise must be this many standard errors. The cheap first test in `_end` asks for fewer.
_STANDARD_ERRORS, _ROUGH_ERRORS = 4.5, 3.5
#: A row belongs to a spell once it is above the usual by this share of `Readings.least`.
_EDGE = 0.6
#: A spell is over once the rows after it are ordinary with this log-likelihood ratio.
_OVER = 8
#: This many rows beside a spell show the load's level and the reading at its edge.
_BESIDE = 4
#: Ratios between two levels of the load, from which on it counts as changed, as no longer
#: comparable, and as having jumped.
_CHANGED, _ALIKE, _JUMPED = 1.02, 1.15, 1.3
#: A rise of this many times `Readings.least` within one row is too sudden to come from a ramp.
_SUDDEN = 2


@dataclass(frozen=True)
class Readings:
    """A value for each row, or NaN, on a scale where equal steps matter equally."""

    values: Floats
    #: How many requests each value is of, and the standard deviation of a single request's.
    counts: Floats
    spread: float
    #: A smaller rise is no spell, however certain it is.
    least: float
    #: The load's rate or users in each row. A rise that the load explains is no spell.
    levels: Floats


@dataclass(frozen=True)
class Spell:
    """The rows of a spell that have values, and the ordinary ones that it was compared with."""

    rows: Rows
    usual_rows: Rows
    usual: float
    rise: float
    #: Whether the spell begins at the first row that has a value, and ends at the last.
    is_first: bool
    is_last: bool


def find_spells(signal: Readings, is_real: Callable[[Spell], bool]) -> list[Spell]:
    """The spells in the readings that `is_real` confirms."""
    found, width = _both_ways(signal, is_real), _WIDER
    # The usual level follows a swell that takes minutes, which shows only in wider rows.
    while len(signal.values) >= _HISTORY * width:
        values = signal.values.copy()
        for spell in found:
            values[spell.rows] = np.nan
        found += _in_wider_rows(replace(signal, values=values), width, is_real)
        width *= _WIDER
    return found


def _in_wider_rows(signal: Readings, width: int, is_real: Callable[[Spell], bool]) -> list[Spell]:
    known = np.flatnonzero(~np.isnan(signal.values))
    groups, length = known // width, math.ceil(len(signal.values) / width)
    sizes = np.bincount(groups, minlength=length)
    values = np.bincount(groups, signal.values[known], length) / np.where(sizes, sizes, np.nan)
    counts = np.bincount(groups, signal.counts[known], length).astype(float)
    wide = replace(signal, values=values, counts=counts, levels=signal.levels[::width])

    def narrowed(spell: Spell) -> Spell:
        rows, usual_rows = (known[np.isin(groups, each)] for each in (spell.rows, spell.usual_rows))
        return replace(spell, rows=rows, usual_rows=usual_rows)

    def is_swell(spell: Spell) -> bool:
        return spell.rows.size > 2 and is_real(narrowed(spell))

    return list(map(narrowed, _both_ways(wide, is_swell)))


def _both_ways(signal: Readings, is_real: Callable[[Spell], bool]) -> list[Spell]:
    rows = np.flatnonzero(~np.isnan(signal.values))
    found = list(_Scan(signal, rows, rows, is_real).spells())
    # A spell that began with the load, or with a rise in the load, has no ordinary rows before it.
    # Scanning backwards compares it with the rows after it.
    edges = [row for spell in found for row in (spell.rows[0], spell.rows[-1] + 1)]
    for between in np.split(rows, rows.searchsorted(edges))[::2]:
        found += _Scan(signal, rows, between[::-1], is_real).spells()
    return found


class _Scan:
    """One pass over the rows in `order`, a subset of `known`. Positions are indexes of `order`."""

    def __init__(
        self, signal: Readings, known: Rows, order: Rows, is_real: Callable[[Spell], bool]
    ) -> None:
        self._signal, self._known, self._order, self._is_real = signal, known, order, is_real
        self._is_backwards = order.size > 1 and order[0] > order[-1]
        self._edge = _EDGE * signal.least
        # However many requests a row has, rows differ a little.
        variances = signal.spread**2 / signal.counts[order] + (signal.least / 6) ** 2
        self._values: list[float] = signal.values[order].tolist()
        self._variances: list[float] = variances.tolist()
        self._levels: list[float] = signal.levels[order].tolist()
        #: The latest ordinary rows, and their median.
        self._history: deque[int] = deque(maxlen=_HISTORY)
        self._usual = math.inf
        self._is_ordinary = np.zeros(order.size, bool)
        #: The load's level at the latest `_recall`, or the highest since.
        self._recalled_at = 0.0

    def spells(self) -> Iterator[Spell]:
        at = 0
        while at < len(self._values):
            if self._history and _differ(
                self._levels[at], self._levels[self._history[-1]], _JUMPED
            ):
                self._history.clear()
            if self._levels[at] * _ALIKE < self._recalled_at:
                self._recall(at)
            self._recalled_at = max(self._recalled_at, self._levels[at])
            is_high = self._history and self._values[at] > self._usual + self._edge
            spell = self._spell_at(at) if is_high else None
            if spell:
                yield spell
            else:
                self._remember(at)
            at += spell.rows.size if spell else 1

    def _remember(self, at: int) -> None:
        history, levels = self._history, self._levels
        history.append(at)
        self._is_ordinary[at] = True
        # Only rows of about the same load say what is usual.
        while len(history) > _BESIDE and _differ(levels[at], levels[history[0]], _ALIKE):
            history.popleft()
        if len(history) < _HISTORY or at % 4 == 0:  # The median is most of a long scan's cost.
            self._usual = median(self._values[each] for each in history)

    def _recall(self, at: int) -> None:
        """After a peak of the load, take the usual level from the rows at this load before the
        peak.

        Otherwise a target that never recovers from the peak would look ordinary.
        """
        levels = self._signal.levels[self._order[:at]]
        level = self._recalled_at = self._levels[at]
        earlier = np.flatnonzero(self._is_ordinary[: levels.argmax()])
        earlier = earlier[
            (levels[earlier] * _CHANGED >= level) & (levels[earlier] < _JUMPED * level)
        ]
        if earlier.size >= _BESIDE - 1 and not self._is_backwards:
            self._history = deque(earlier.tolist(), _HISTORY)
            self._usual = median(self._values[each] for each in self._history)

    def _spell_at(self, start: int) -> Spell | None:
        end = self._end(start)
        spell = self._measured(start, end)
        if not spell:
            return None
        if self._follows_load(start, end, spell):
            self._history.clear()
            return None
        # Mildly high rows before a far higher spell are no part of it, unless they are a spell
        # themselves. Giving up here lets the scan begin again at a later row.
        rises = np.array(self._values[start:end]) - self._usual
        half = np.minimum(rises[1:], rises[:-1]).max(initial=0) / 2
        late = int(np.cumsum([0, *np.clip(rises - half, -half, 0.8 * half)]).argmin())
        if late and not ((lead := self._measured(start, start + late)) and self._is_real(lead)):
            return None
        return spell if self._is_real(spell) else None

    def _end(self, start: int) -> int:
        """Where a spell that begins here ends. That is `start` if there clearly is none."""
        values, usual, level = self._values, self._usual, self._levels[start - 1]
        usual_variance = self._variances[self._history[len(self._history) // 2]]
        total = best = weight = weighted = height = errors = 0.0
        end, top = start, usual
        for at in range(start, len(values)):
            variance, is_busier = self._variances[at], self._levels[at] > _CHANGED * level
            weight += 1 / variance
            weighted += (values[at] - usual) / variance
            doubt = 3 * math.sqrt(max(variance, usual_variance))
            margin = max(self._edge, min(height / 2, max(self._signal.least, doubt)))
            # If the load has risen meanwhile, the spell ends when the reading falls by half its
            # height, even above the old usual level.
            line = max(usual + margin, top - height / 2) if is_busier else usual + margin
            # The limits keep one wild row from outweighing the ordinary one next to it.
            total += min(max(values[at] - line, -margin), 0.8 * margin) * 2 * margin / variance
            if total > best:
                best, end, errors = total, at + 1, weighted / math.sqrt(weight)
                if at < start + _BESIDE or not is_busier:
                    height = weighted / weight
                top = max(top, min(values[at], values[at - 1]))
            elif total <= 0 or (at > end and best - total > _OVER):
                break
        return end if errors >= _ROUGH_ERRORS else start

    def _measured(self, start: int, end: int) -> Spell | None:
        """These rows as a spell, or None if their rise is too small or within the noise around
        them."""
        if end == start:
            return None
        signal, order, usual = self._signal, self._order, self._usual
        values, counts, levels = signal.values, signal.counts, signal.levels
        rows, before, after = order[start:end], order[list(self._history)], order[end:][:_HISTORY]
        is_alike = np.abs(np.log(levels[after] / levels[rows[0]])) < math.log(_ALIKE)
        around = np.concatenate((before, after[is_alike]))
        weights = 1 / np.array(self._variances[start:end])
        rise = float(np.average(values[rows], weights=weights)) - usual
        # Other spells may lie nearby, so only the lower half shows how far ordinary rows wander.
        low, middle = np.percentile(values[around], (16, 50))
        wander = max((middle - low) ** 2 - np.mean(signal.spread**2 / counts[around]), 0)
        sampling = signal.spread**2 * (1 / counts[rows].sum() + 1 / counts[before].sum())
        if rise < max(signal.least, _STANDARD_ERRORS * math.sqrt(wander + sampling)):
            return None
        rows = np.sort(rows)
        is_first, is_last = bool(rows[0] == self._known[0]), bool(rows[-1] == self._known[-1])
        return Spell(rows, np.sort(before), usual, rise, is_first, is_last)

    def _follows_load(self, start: int, end: int, spell: Spell) -> bool:
        """Whether a change in the load explains the edge at which this pass met the spell."""
        levels, values = self._levels, self._values
        if self._is_backwards and max(levels[start:end]) > _JUMPED * levels[start]:
            return True  # A queue from a higher load takes its time to drain.
        lowest = min(levels[max(start - _BESIDE, 0) : start + 1])
        busier = next((at for at in range(start, end) if levels[at] > _CHANGED * lowest), end)
        if busier == end or (busier >= start + 3 and self._measured(start, busier)):
            return False
        near = levels[max(start - 2, 0) : start + 2]
        step = max(values[start : min(start + 2, end)]) - max(values[max(start - 2, 0) : start])
        if step >= _SUDDEN * self._signal.least and not _differ(min(near), max(near), _JUMPED):
            return False
        # The load is not the cause either if the spell ended while the load stayed as high.
        after = values[end : end + _BESIDE]
        is_lighter = not after or max(levels[start:end]) > _CHANGED * levels[end : end + 3][-1]
        return is_lighter or median(after) >= spell.usual + spell.rise / 2


def _differ(one: float, other: float, ratio: float) -> bool:
    return one > ratio * other or other > ratio * one
