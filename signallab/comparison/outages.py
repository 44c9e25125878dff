"""Outages, which the spread between seconds or between runs would take for noise."""

from signallab.comparison.sides import Loads, rows_of
from signallab.results.loads import LoadResult

#: Error rates this many percentage points apart, and one at least twice the other, are an outage.
_POINTS = 10
#: A second is down if it had under this share of the good answers of the other side's same second.
_DOWN_SHARE = 1 / 3
#: With fewer answers than this in the other side's second, that may be chance.
_FEWEST_ANSWERS = 5
#: A run had an outage if this share of its seconds was down.
_OUTAGE_SHARE = 0.2


def outage_metrics(a: Loads, b: Loads) -> set[str]:
    """The metrics to judge by their counts alone, since every run of one side had an outage."""
    for sick, sound in ((a, b), (b, a)):
        if all(_was_down(one, other) for one in sick for other in sound):
            return {"error_rate", "rps", "missed"}
    for sick, sound in ((a, b), (b, a)):
        usual = max(load.error_rate for load in sound)
        if min(load.error_rate for load in sick) >= max(usual + _POINTS, 2 * usual):
            return {"error_rate"}
    return set()


def _was_down(load: LoadResult, other: LoadResult) -> bool:
    """Whether a load has many seconds with far fewer good answers than the other has.

    That finds a target that hangs, which fails few requests or none.
    """
    if load.seconds_per_row != other.seconds_per_row:
        return False
    pairs = list(zip(_good_answers(load), _good_answers(other), strict=False))
    down = sum(theirs >= _FEWEST_ANSWERS and ours < _DOWN_SHARE * theirs for ours, theirs in pairs)
    up = sum(ours >= _FEWEST_ANSWERS and theirs < _DOWN_SHARE * ours for ours, theirs in pairs)
    return down - up >= max(1, _OUTAGE_SHARE * len(pairs))


def _good_answers(load: LoadResult) -> list[int]:
    return [
        max(0, (row.sent if row.answered is None else row.answered) - row.failed)
        for row in rows_of(load)
    ]
