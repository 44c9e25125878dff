"""The time as results state it, and when it is safe to call a request late."""

import asyncio
import time
from collections.abc import Callable


def now_ms() -> int:
    """Whole milliseconds since the Unix epoch, by the wall clock."""
    return time.time_ns() // 1_000_000


def ms_since(began: float) -> float:
    """Milliseconds since a reading of `time.perf_counter`, which all our processes share."""
    return round((time.perf_counter() - began) * 1000, 3)


def after_next_poll(look: Callable[[float], object], now: float) -> None:
    """Call `look(now)` once the loop has read what had arrived by now.

    After a pause of this process, an answer may wait unread in its socket. It is not late.
    """
    loop = asyncio.get_running_loop()
    loop.call_soon(loop.call_soon, look, now)
