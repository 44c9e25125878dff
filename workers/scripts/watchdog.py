"""Finds the line of a script that blocks the loop, and interrupts one that is stuck."""

import asyncio
import ctypes
import logging
import signal
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import FrameType

from signallab.load.diagnosis import PAUSED_S
from signallab.problems import Problem, problem
from workers.scripts.modules import line_of

_LOOK_S = 0.04
#: A longer gap between two looks means that the whole process was paused, not the script.
_LONGEST_LOOK_S = 0.2
#: Fewer than the 7 after which the supervisor kills a worker, so that we can name the line.
STUCK_HEARTBEATS = 5
#: A script that sleeps in blocking calls for this share of the time is what limits the load.
_LIMITING_SHARE = 0.1
_SIGNAL = signal.SIGUSR2


class Stuck(BaseException):
    """Raised inside a script that has held the loop for too long."""


class Watchdog:
    """A thread that looks at what the loop's thread is doing. It costs a request nothing.

    `blame` is called on the loop, with a warning and whether the script limits the load.
    """

    def __init__(self, heartbeat_s: float, blame: Callable[[Problem, bool], None]) -> None:
        #: Set from the moment that `Stuck` is raised until the loop runs again.
        self.failure: Problem | None = None
        #: Blocking during a script's import is harmless, since nothing is measured yet.
        self.is_importing = False
        self._limit_s = STUCK_HEARTBEATS * heartbeat_s
        self._blame = blame
        self._loop = asyncio.get_running_loop()
        self._thread = threading.current_thread()
        self._native_id = threading.get_native_id()  # After a fork, `Thread.native_id` is stale.
        self._began = time.perf_counter()
        #: How long scripts have run since the loop last turned.
        self._held_s = 0.0
        self._is_asking = False
        #: By line, the time that the loop has spent asleep in it.
        self._blocked_s: defaultdict[str, float] = defaultdict(float)
        self._closed = threading.Event()
        if self._thread is threading.main_thread():
            signal.signal(_SIGNAL, self._raise_stuck)
        threading.Thread(target=self._watch, name="watchdog", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _watch(self) -> None:
        looked = time.perf_counter()
        with suppress(RuntimeError):  # The loop has been closed.
            while not self._closed.wait(_LOOK_S):
                before, looked = looked, time.perf_counter()
                if line := self._line():
                    self._found_in_script(line, min(looked - before, _LONGEST_LOOK_S))

    def _found_in_script(self, line: str, seconds: float) -> None:
        if self._is_asking:
            self._held_s += seconds
        else:
            self._is_asking = True
            self._loop.call_soon_threadsafe(self._loop_turned)
        if not self.is_importing and self._is_asleep() and self._line() == line:
            self._blocked_s[line] += seconds
        blocked_s = sum(self._blocked_s.values())
        least_s = max(PAUSED_S, _LIMITING_SHARE * (time.perf_counter() - self._began))
        if self._held_s >= self._limit_s:
            self._break_out(line)
        elif not self.is_importing and (blocked_s >= least_s or self._held_s >= PAUSED_S):
            is_limit = blocked_s >= least_s
            worst = max(self._blocked_s, key=self._blocked_s.__getitem__) if is_limit else line
            warning = problem("script.blocking", place=worst)
            self._loop.call_soon_threadsafe(self._blame, warning, is_limit)

    def _loop_turned(self) -> None:
        self._held_s, self._is_asking, self.failure = 0.0, False, None

    def _line(self) -> str:
        return line_of(sys._current_frames().get(self._thread.ident or 0))

    def _is_asleep(self) -> bool:
        """Whether the loop's thread is asleep in a system call.

        Reading the file releases the GIL, so a thread that only waited for that shows as running.
        """
        try:
            stat = Path(f"/proc/self/task/{self._native_id}/stat").read_bytes()
        except OSError:  # Outside Linux, only a line that holds the loop for long is found.
            return False
        return stat.rpartition(b") ")[2][:1] in (b"S", b"D")

    def _break_out(self, line: str) -> None:
        if self.failure is None:
            self.failure = problem("script.stuck", place=line, seconds=self._limit_s)
            logging.getLogger("signallab").error("stuck at %s", line)
        thread = self._thread.ident
        assert thread
        if self._thread is threading.main_thread():
            signal.pthread_kill(thread, _SIGNAL)  # Only a signal also ends a system call.
        else:  # A Ray actor's loop has a thread of its own.
            raise_in = ctypes.pythonapi.PyThreadState_SetAsyncExc
            raise_in(ctypes.c_ulong(thread), ctypes.py_object(Stuck))

    def _raise_stuck(self, _: int, frame: FrameType | None) -> None:
        if self.failure is not None and line_of(frame):
            raise Stuck
