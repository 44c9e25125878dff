"""The time as results state it."""

import time


def now_ms() -> int:
    """Whole milliseconds since the Unix epoch, by the wall clock."""
    return time.time_ns() // 1_000_000


def ms_since(began: float) -> float:
    """Milliseconds since a reading of `time.perf_counter`, which all our processes share."""
    return round((time.perf_counter() - began) * 1000, 3)
