"""What a load's profile says about the requests that are due, and the time that is left."""

from contextlib import suppress

import msgspec

from signallab.documents.load_shapes import Profile, Shape
from signallab.results.loads import LoadResult


def due_between(load: LoadResult, start_s: float, end_s: float) -> float | None:
    """How many requests were due in this time, or None if the profile does not tell."""
    shape = _shape_of(load)
    if not shape or not shape.stretches() or load.journeys:  # A journey's rate counts passes.
        return None
    before, after = (min(_due_by(shape, each), load.planned) for each in (start_s, end_s))
    return after - before


def seconds_left(load: LoadResult) -> float | None:
    """Until its profile ends. In a sweep or a search, that is the profile of one level."""
    shape = _shape_of(load)
    length_ms = shape.length_ms if shape else (load.profile or {}).get("duration_ms")
    return max(0, length_ms - load.duration_ms) / 1000 if length_ms else None


def may_end_early(load: LoadResult) -> bool:
    """A result does not tell of `count`, but a rate's `planned` gives it away."""
    shape = _shape_of(load)
    return not shape or shape.is_closed or bool(load.journeys) or load.planned < shape.planned


def _shape_of(load: LoadResult) -> Shape | None:
    """A replay's result lacks its log, and Signal Lab's own reports have no profile."""
    with suppress(msgspec.ValidationError):
        shape: Shape = msgspec.convert(load.profile, Profile)
        return shape
    return None


def _due_by(shape: Shape, seconds: float) -> float:
    due = 0.0
    for first, last, ms in shape.stretches():
        within = min(max(seconds, 0), ms / 1000)
        if within:
            due += within * (first + (last - first) * within * 500 / ms)
        seconds -= ms / 1000
    return due
