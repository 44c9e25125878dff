"""Where a target's throughput stops growing in proportion to its load. No I/O."""

from collections.abc import Sequence
from statistics import median, median_high
from typing import Literal, NamedTuple

from signallab.results.loads import NoKnee

#: A level is in proportion if each unit of load got this share of the usual throughput.
_IN_PROPORTION = 0.8
#: One level below this share may be noise, but two in a row mean that growth has stopped.
_SLIGHTLY_SHORT = 0.9
#: Levels with this share of the highest throughput are on the plateau.
_NEAR_THE_TOP = 0.85
#: The step up to the knee must have brought this share of the growth that proportion asks for.
_GROWTH = 0.6


class Point(NamedTuple):
    """One level of a sweep."""

    #: The users, or the requests that were due each second.
    load: float
    #: What succeeded each second.
    throughput: float
    #: Set if our own side limited the level, so that the target might have done more.
    held_back_by: Literal["generator", "concurrency"] | None = None

    @property
    def per_unit(self) -> float:
        return self.throughput / self.load if self.load else 0


def find_knee(points: Sequence[Point]) -> int | NoKnee:
    """The position of the last level that grew about in proportion, or why there is none.

    The slope and the plateau are medians of several levels, so one noisy level moves neither.
    """
    near_the_top = _NEAR_THE_TOP * max(each.throughput for each in points)
    plateau = [at for at, each in enumerate(points) if each.throughput >= near_the_top]
    slope = median_high(each.per_unit for each in points[: plateau[0] + 1])
    if not slope:
        return "never_grew"
    if not _has_stopped_growing(points, slope):
        return "still_growing" if any(_keeps_up(points, slope)) else _never_grew(points)
    saturating_load = median(points[at].throughput for at in plateau) / slope
    grew = [
        at
        for at, keeps_up in enumerate(_keeps_up(points, slope), 1)
        if keeps_up and _share_of_step(points, at, saturating_load) >= _GROWTH
    ]
    if not grew:
        return _never_grew(points)
    beyond = points[grew[-1] + 1 :]
    if not beyond:
        return "still_growing"
    # If we held the next level back, a later one must show that the target could not have kept up.
    shown = [each.throughput for each in beyond if not each.held_back_by]
    is_shown = shown and max(shown) < _IN_PROPORTION * slope * beyond[0].load
    return beyond[0].held_back_by if beyond[0].held_back_by and not is_shown else grew[-1]


def _has_stopped_growing(points: Sequence[Point], slope: float) -> bool:
    last_two = (each.per_unit < _SLIGHTLY_SHORT * slope for each in points[-2:])
    return points[-1].per_unit < _IN_PROPORTION * slope or all(last_two)


def _keeps_up(points: Sequence[Point], slope: float) -> list[bool]:
    """For each level after the first, whether its throughput per unit of load kept up.

    It must be near the slope and near that of some earlier level. On a curve that bends from its
    very start, no level keeps up.
    """
    return [
        each.per_unit >= _IN_PROPORTION * max(slope, min(early.per_unit for early in points[:at]))
        for at, each in enumerate(points[1:], 1)
    ]


def _share_of_step(points: Sequence[Point], at: int, saturating_load: float) -> float:
    """How much of the step up to this level lies below the load that saturates the target."""
    before, load = points[at - 1].load, points[at].load
    return (saturating_load - before) / (load - before) if load > before else 0


def _never_grew(points: Sequence[Point]) -> NoKnee:
    return next(filter(None, (each.held_back_by for each in points[:2])), "never_grew")
