"""Waiting for a due time, without ever waking early."""

import asyncio
from time import perf_counter

#: uvloop's timers have steps of 1 ms, and a shorter one does not wait at all.
TIMER_STEP_S = 0.001


async def sleep_until(due: float) -> None:
    """Return once `perf_counter` reads `due`, and never before, as uvloop's timers may."""
    while (left := due - perf_counter()) > 0:
        await asyncio.sleep(max(left, TIMER_STEP_S))
