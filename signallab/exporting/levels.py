"""The points of the chart of latency against throughput."""

from typing import NamedTuple

from signallab.results.loads import LoadResult, SweepLevel, Trial


class Level(NamedTuple):
    """A sweep's level, or the latest trial at one rate of a capacity search."""

    level: float
    ok_rps: float
    p50_ms: float
    p95_ms: float
    held: bool
    #: Whether it is the knee, or the capacity.
    is_found: bool


def levels_of(load: LoadResult) -> list[Level]:
    """From the lowest to the highest. Those without a latency cannot be drawn, and are left out."""
    rows: dict[float, SweepLevel | Trial] = {}
    found = None
    if load.sweep:
        rows, found = {each.level: each for each in load.sweep.levels}, load.sweep.knee
    elif load.capacity:
        rows, found = {each.rate: each for each in load.capacity.trials}, load.capacity.capacity_rps
    return [
        Level(level, row.ok_rps, row.p50_ms, row.p95_ms, row.held, level == found)
        for level, row in sorted(rows.items())
        if row.ok_rps is not None and row.p50_ms and row.p95_ms
    ]
