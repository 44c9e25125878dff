"""One step's slow spells and spells of errors, with their sizes and their exact edges."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from signallab.load.events.spells import Readings, Spell, find_spells
from signallab.load.events.tracks import Floats, Rows, Track

#: Added to latencies before they are compared by ratio, as a few ms more are any machine's noise.
_SLACK_MS, _TAIL_SLACK_MS = 3, 20
#: A slow spell at least doubles the typical latency, or triples p95.
_SLOWER, _TAIL_SLOWER = 2, 3
#: A slow spell must last twice `HICCUP_S`, or once if it is `_MUCH_SLOWER` times as slow. Anything
#: shorter is a hiccup, and no event.
HICCUP_S, _MUCH_SLOWER = 0.9, 5
#: A row needs this many requests to have a p95, and a spell in p95 alone needs this many rows.
_TAIL_REQUESTS, _TAIL_ROWS = 40, 4
#: The first seconds of a load, in which connections open and caches fill, may be slow.
_COLD_S = 3
#: The least rise in failures, on the arcsine scale: from none to 2 %, or from 5 % to 13 %.
_MORE_ERRORS = 0.14
_FEWEST_REQUESTS = 3
#: The log-likelihood ratio that rules out chance, before allowing for the number of rows.
_BEYOND_CHANCE = 6


@dataclass(frozen=True)
class Trouble:
    """A spell, with its times in rows since the load began."""

    spell: Spell
    start: float
    end: float
    metric: str
    before: float
    value: float
    requests: int
    #: When its worst part was over.
    eased: float

    @property
    def is_severe(self) -> bool:
        return self.spell.rise >= math.log(_MUCH_SLOWER)


class StepTrouble:
    """Finds the slow spells and the spells of errors in one step's track."""

    def __init__(self, track: Track, levels: Floats, per_row: int, *, is_closed: bool) -> None:
        self._track, self._levels = track, levels
        self._per_row, self._is_closed = per_row, is_closed
        self._timed = track.timed
        self._tries = np.maximum(track.sent, track.failed)
        # How quickly requests fail, or time out, says nothing about the answers.
        is_usable = (self._timed > 0) & (track.failed <= track.sent / 2)
        self.p50_ms = np.where(is_usable, track.percentiles(50), np.nan)
        has_tail = is_usable & (self._timed >= _TAIL_REQUESTS)
        self.p95_ms = np.where(has_tail, track.percentiles(95), np.nan)

    def usual_p95_ms(self) -> float:
        """The p95 of a typical row, which spells do not affect. It is 0 without answers."""
        usable = self._track.percentiles(95)[~np.isnan(self.p50_ms)]
        return float(np.percentile(usable, 40)) if usable.size else 0

    def slow(self, trend_ms: Floats | None = None) -> Iterator[Trouble]:
        """The slow spells. `trend_ms` is the drift of the median, which is subtracted first."""
        track, timed = self._track, self._timed
        if np.isnan(self.p50_ms).all():
            return
        lift = np.zeros(len(timed))
        if trend_ms is not None:
            lift = np.log((trend_ms + _SLACK_MS) / (trend_ms[0] + _SLACK_MS))
        logs = np.log(track.middles_ms + _SLACK_MS)
        counts = np.where(np.isnan(self.p50_ms), np.nan, timed)
        means = np.einsum("rb,b->r", track.bands, logs) / counts
        within = np.einsum("rb,b->r", track.bands, logs**2) - counts * means**2
        spread = _spread(means, counts, float(np.nansum(within)), float(np.nansum(counts - 1)))
        signal = Readings(means - lift, counts, spread, math.log(_SLOWER), self._levels)

        def good(spell: Spell) -> Floats:
            limit = spell.usual + lift[spell.rows[0]] + spell.rise / 2
            quick: Floats = track.bands[:, logs < limit].sum(axis=1, dtype=np.float64)
            return quick

        tails = np.log(self.p95_ms + _TAIL_SLACK_MS) - lift
        for spell in find_spells(signal, lambda each: self._is_slow(each, good(each))):
            tails[max(spell.rows[0] - 1, 0) : spell.rows[-1] + 2] = np.nan
            yield self._sized(spell, *self._edges(spell, good(spell), timed))
        signal = Readings(tails, timed, _spread(tails, timed), math.log(_TAIL_SLOWER), self._levels)
        for spell in find_spells(signal, lambda each: self._is_slow_tail(each, tails)):
            yield self._sized(spell, spell.rows[0], spell.rows[-1] + 1)

    def errors(self) -> Iterator[Trouble]:
        """The spells of errors. Unlike slowness, errors count even if a higher load explains
        them."""
        failed, tries = self._track.failed, self._tries
        if not failed.any():
            return
        shares, ok = failed / np.where(tries > 0, tries, np.nan), tries - failed
        # On this scale the noise of a share does not depend on its size.
        signal = Readings(np.arcsin(np.sqrt(shares)), tries, 0.5, _MORE_ERRORS, np.ones(len(tries)))
        for spell in find_spells(signal, lambda each: _is_beyond_chance(each, ok, tries)):
            start, end = self._edges(spell, ok, tries)
            before, value = (
                100 * failed[rows].sum() / tries[rows].sum()
                for rows in (_inner(spell.usual_rows), _inner(spell.rows))
            )
            # Both rows are only partly in the spell, so the higher share is nearer the truth.
            if spell.rows.size == 2:
                value = 100 * shares[spell.rows].max()
            count = int(failed[max(spell.rows[0] - 1, 0) : spell.rows[-1] + 2].sum())
            yield Trouble(spell, start, end, "error_rate", before, value, count, end)

    def _is_slow(self, spell: Spell, good: Floats) -> bool:
        slow_s = self._bad_parts(spell, good, self._timed, spell.rows).sum() * self._per_row
        is_severe = spell.rise >= math.log(_MUCH_SLOWER)
        least_s = HICCUP_S if is_severe else 2 * HICCUP_S
        return (
            slow_s >= least_s
            and (
                spell.rows.size > 2
                or (self._timed - good)[spell.rows].sum() >= 3 * _FEWEST_REQUESTS
            )
            and self._has_footing(spell)
            and _is_beyond_chance(spell, good, self._timed)
        )

    def _is_slow_tail(self, spell: Spell, tails: Floats) -> bool:
        high = tails[spell.rows] > spell.usual + spell.rise / 2
        return bool(high.sum() >= _TAIL_ROWS and high.mean() >= 0.8) and self._has_footing(spell)

    def _has_footing(self, spell: Spell) -> bool:
        """Whether a spell at the load's start or end has enough ordinary rows to be compared
        with."""
        if spell.is_first:
            is_cold = (spell.rows[-1] + 1) * self._per_row <= _COLD_S
            return not is_cold and len(self._timed) - spell.rows[-1] > max(3, spell.rows.size / 4)
        return not spell.is_last or spell.usual_rows.size > 1 or spell.rise >= math.log(10)

    def _bad_parts(self, spell: Spell, good: Floats, counts: Floats, rows: Rows) -> Floats:
        """How much of each of these rows was not as usual, from 0 to 1."""
        usual = spell.usual_rows
        expected = counts[rows] * good[usual].sum() / counts[usual].sum()
        # Waiting users send less, so judge by the good requests that are lacking.
        if self._is_closed:
            nearest = usual[np.argsort(np.abs(usual - spell.rows[0]))[:5]]
            per_user = good[nearest].sum() / self._levels[nearest].sum()
            expected = per_user * self._levels[rows]
        parts: Floats = np.clip(1 - good[rows] / np.maximum(expected, 1e-9), 0, 1)
        return np.where(good[rows] < counts[rows], parts, 0)

    def _edges(self, spell: Spell, good: Floats, counts: Floats) -> tuple[float, float]:
        """A spell's start and end in fractions of a row, from the bad share of the rows at its
        edges."""
        first, last = int(spell.rows[0]), int(spell.rows[-1])
        inside = self._bad_parts(spell, good, counts, spell.rows)
        depth = max(float(np.median(inside[1:-1])), 0.01) if inside.size > 2 else 1
        beside = np.clip([first - 1, first, last, last + 1], 0, len(counts) - 1)
        before, head, tail, after = np.minimum(
            self._bad_parts(spell, good, counts, beside) / depth, 1
        ).tolist()
        if first == last and head < 0.9:
            return first + (1 - head) / 2, first + (1 + head) / 2
        before *= first - 1 in spell.usual_rows or spell.usual_rows[0] > first
        start = first if spell.is_first else first + 1 - head - before * (head > 0.9)
        return start, last + 1 if spell.is_last else last + tail + after * (tail > 0.9)

    def _sized(self, spell: Spell, start: float, end: float) -> Trouble:
        """Give a spell its size: by the median if that doubled, and else by p95."""
        track, rows = self._track, spell.rows
        for percent in (50, 95):
            before = track.percentile(percent, spell.usual_rows)
            value = track.percentile(percent, _inner(rows))
            if value >= _SLOWER * before:
                break
        by_row = (self.p50_ms if percent == 50 else self.p95_ms)[rows]
        worst = rows[by_row >= 0.75 * np.percentile(np.nan_to_num(by_row), 75)]
        eased = min(int(worst.max(initial=rows[0])) + 1, end)
        count = int(self._timed[rows].sum())
        return Trouble(spell, start, end, f"p{percent}_ms", before, value, count, eased)


def _inner(rows: Rows) -> Rows:
    """Without the rows at the edges, which hold ordinary requests too."""
    return rows[1:-1] if rows.size > 2 else rows


def _spread(values: Floats, counts: Floats, squares: float = 0, freedom: float = 0) -> float:
    """The standard deviation of one request: from within the rows, and from row to row."""
    known = ~np.isnan(values)
    values, counts = values[known], counts[known]
    steps = np.sort(np.diff(values) ** 2 / (1 / counts[1:] + 1 / counts[:-1]))
    steps = steps[: max(len(steps) - 2 - len(steps) // 20, 0)]  # The largest are spells' edges.
    return math.sqrt(max(squares + steps.sum(), 0) / max(freedom + len(steps), 1))


def _is_beyond_chance(spell: Spell, good: Floats, counts: Floats) -> bool:
    """A G-test of the spell's share of bad requests against the usual share."""
    usual = spell.usual_rows
    usual = np.union1d(usual, np.setdiff1d(_rows_around(spell, len(counts)), spell.rows))
    table = np.array(
        [[good[rows].sum(), (counts[rows] - good[rows]).sum()] for rows in (spell.rows, usual)]
    )
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    if table[0, 1] < max(_FEWEST_REQUESTS, expected[0, 1]):
        return False
    seen = table > 0
    ratio = (table[seen] * np.log(table[seen] / expected[seen])).sum()
    return bool(ratio >= _BEYOND_CHANCE + math.log(len(counts)))


def _rows_around(spell: Spell, length: int) -> Rows:
    return np.arange(max(spell.rows[0] - 60, 0), min(spell.rows[-1] + 61, length))
