"""When an emulator is down: by its schedule, or because it was told to be. No I/O."""

import math
from collections import deque

from signallab.documents.emulators import DownFault, Outage
from signallab.results.services import Downtime

MAX_STRETCHES = 1000


class Outages:
    """Tracks outages, in Unix ms. `advance` updates `fault`, which is None while it is up."""

    def __init__(self, schedule: Outage | None, began: float) -> None:
        self.forced: DownFault | None = None
        self.fault: DownFault | None = None
        self._schedule = schedule
        self._began = began
        self._down_since = began
        self._stretches: deque[Downtime] = deque(maxlen=MAX_STRETCHES)

    def reschedule(self, schedule: Outage | None, now: float) -> None:
        """Follow another schedule, which begins now."""
        self._schedule, self._began = schedule, now

    def advance(self, now: float) -> None:
        """Work out `fault` for this moment, and note when a downtime begins or ends."""
        scheduled = self._schedule.fault if self._schedule and self._phase(now)[0] else None
        fault = self.forced or scheduled
        if fault and not self.fault:
            self._down_since = now
        elif self.fault and not fault:
            self._stretches.append(Downtime(round(self._down_since), round(now)))
        self.fault = fault

    def next_change_ms(self, now: float) -> float:
        """How long until the schedule next goes down or comes up."""
        return self._phase(now)[1]

    def retry_after(self, now: float) -> int | None:
        """Whole seconds until the emulator is up again, or None if it was taken down by hand."""
        if self.forced:
            return None
        is_down, left_ms = self._phase(now)
        return math.ceil(left_ms / 1000) if is_down else 1

    def stretches(self, now: float) -> list[Downtime]:
        """The latest downtimes, including one that is still going on."""
        current = [Downtime(round(self._down_since), round(now))] if self.fault else []
        return [*self._stretches, *current][-MAX_STRETCHES:]

    def _phase(self, now: float) -> tuple[bool, float]:
        """Whether the schedule says down, and for how many more ms it says so."""
        if self._schedule is None:
            return False, math.inf
        up, period = self._schedule.up_ms, self._schedule.up_ms + self._schedule.down_ms
        into = (now - self._began) % period
        return (False, up - into) if into < up else (True, period - into)
