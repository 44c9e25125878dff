"""One timer that is finer than the loop's, whose steps are 1 ms."""

import asyncio
import ctypes
import os
import struct
import sys
import time
from collections.abc import Callable
from time import perf_counter

#: uvloop's timers have steps of this length, and a shorter one would spin.
LOOP_TIMER_S = 0.001

_ITIMERSPEC = struct.Struct("4l")


class LoopAlarm:
    """The loop's own timer. It may ring a little early."""

    def __init__(self, ring: Callable[[], None], shortest_s: float) -> None:
        self._ring = ring
        self._shortest_s = max(shortest_s, LOOP_TIMER_S)
        self._timer: asyncio.Handle | None = None

    def set(self, seconds: float) -> None:
        """Ring after this long, in place of any earlier setting."""
        self.clear()
        wait = max(seconds, self._shortest_s)
        self._timer = asyncio.get_running_loop().call_later(wait, self._ring)

    def ring_soon(self) -> None:
        """At the loop's next turn."""
        self.clear()
        self._timer = asyncio.get_running_loop().call_soon(self._ring)

    def clear(self) -> None:
        """Forget the setting."""
        if self._timer:
            self._timer.cancel()

    close = clear


class KernelAlarm:
    """Linux's timerfd, which `os` has only from Python 3.13. It rings until set or cleared.

    It never waits less than `shortest_s`, so that dense traffic leaves in batches rather than
    waking the process for each packet.
    """

    def __init__(self, ring: Callable[[], None], shortest_s: float) -> None:
        self._shortest_s = shortest_s
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._descriptor: int = self._libc.timerfd_create(time.CLOCK_MONOTONIC, os.O_CLOEXEC)
        if self._descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        asyncio.get_running_loop().add_reader(self._descriptor, ring)

    def set(self, seconds: float) -> None:
        """Ring after this long, in place of any earlier setting."""
        self._arm(int(max(seconds, self._shortest_s) * 1e9))

    def ring_soon(self) -> None:
        """At the loop's next turn."""
        self._arm(1)

    def clear(self) -> None:
        """Stop ringing, and forget the setting."""
        self._arm(0)

    def close(self) -> None:
        asyncio.get_running_loop().remove_reader(self._descriptor)
        os.close(self._descriptor)

    def _arm(self, nanoseconds: int) -> None:
        once = _ITIMERSPEC.pack(0, 0, *divmod(nanoseconds, 10**9))
        self._libc.timerfd_settime(self._descriptor, 0, once, None)


Alarm = KernelAlarm if sys.platform == "linux" else LoopAlarm


async def sleep_until(due: float) -> None:
    """Sleep until `perf_counter` reads `due`. uvloop's timers alone may fire early."""
    while (left := due - perf_counter()) > 0:
        await asyncio.sleep(max(left, LOOP_TIMER_S))
