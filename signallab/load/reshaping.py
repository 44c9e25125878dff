"""A load's profile with other levels or another length, for a sweep and for steering. No I/O."""

from typing import Literal

from signallab.documents.load_shapes import (
    MIN_RATE,
    Constant,
    Max,
    Poisson,
    PoissonStages,
    Profile,
    Stage,
    Stages,
    Stretch,
    Users,
)
from signallab.documents.loads import Load

#: What a load's level counts.
Pace = Literal["rate", "users"]


def pace_of(load: Load) -> Pace:
    """Whether the load keeps a rate or a number of users."""
    return "users" if load.profile.is_closed else "rate"


def level_at(load: Load, at_ms: int) -> float:
    """The rate or the number of users just before this moment."""
    return _until(_course(load), max(at_ms, 1))[-1].last_rate


def peak_of(load: Load) -> float:
    """The highest rate or number of users."""
    return max(max(first, last) for first, last, _ in _course(load))


def with_peak(load: Load, pace: Pace, peak: float) -> Profile:
    """The same course over time, scaled so that this is its highest level."""
    old = peak_of(load)
    scaled = [
        Stretch(first / old * peak, last / old * peak, ms) for first, last, ms in _course(load)
    ]
    return _profile(scaled, pace, load)


def with_level(load: Load, level: float, from_ms: int) -> Profile:
    """The same course until that moment, and from there on this level."""
    rest = Stretch(level, level, load.profile.length_ms - from_ms)
    return _profile([*_until(_course(load), from_ms), rest], pace_of(load), load)


def with_length(load: Load, length_ms: int) -> Profile:
    """The same course, cut off there or with its last level held until then."""
    if isinstance(load.profile, Max):
        return Max(length_ms)
    course = _course(load)
    held = Stretch(course[-1].last_rate, course[-1].last_rate, length_ms)
    return _profile(_until([*course, held], length_ms), pace_of(load), load)


def _course(load: Load) -> list[Stretch]:
    """The rate or the number of users over time."""
    profile = load.profile
    if isinstance(profile, Max):
        return [Stretch(load.slots, load.slots, profile.length_ms)]
    return profile.levels()


def _until(course: list[Stretch], end_ms: int) -> list[Stretch]:
    kept, left_ms = [], end_ms
    for first, last, ms in course:
        if left_ms >= ms:
            kept.append(Stretch(first, last, ms))
        elif left_ms > 0:
            kept.append(Stretch(first, first + (last - first) * left_ms / ms, left_ms))
        left_ms -= ms
    return kept


def _profile(course: list[Stretch], pace: Pace, load: Load) -> Profile:
    """The plainest profile that follows this course. Random arrivals stay random."""
    start, length_ms = course[0].first_rate, sum(each.ms for each in course)
    is_steady = start >= MIN_RATE and all(each[:2] == (start, start) for each in course)
    if pace == "users":
        if is_steady:
            return Users(round(start), length_ms)
        return Users(int(start) or None, stages=_stages(int(start), course))
    if load.profile.is_random:
        if is_steady:
            return Poisson(start, length_ms)
        return PoissonStages(start=start, stages=_stages(start, course))
    if is_steady:
        return Constant(start, length_ms)
    return Stages(start=start, stages=_stages(start, course))


def _stages(level: float, course: list[Stretch]) -> list[Stage]:
    stages = []
    for first, last, ms in course:
        if first != level:
            stages.append(Stage(first, 0))
        stages.append(Stage(last, ms))
        level = last
    return stages
