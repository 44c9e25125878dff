"""Why requests left late or not at all: our own process, or slots that waited for the target."""

import time
from contextlib import suppress
from pathlib import Path

from signallab.commands.snapshots import Silence
from workers.load.recorder import LATE_S, Recorder
from workers.load.sender import Sender

#: How often the blame is assigned.
_EVERY_S = 0.1
#: Above this CPU share, full slots are our fault: their answers are waiting to be read.
_BUSY = 0.9


class Bottleneck:
    """Counts late and missed requests against the generator or the target, as they happen."""

    def __init__(self, recorder: Recorder, sender: Sender, start: float) -> None:
        self._recorder = recorder
        self._sender = sender
        self._since, self._busy_then = start, _busy_s()
        self._stalled = False
        self._limit = "generator"

    def took(self, began: float, seconds: float) -> None:
        """Note that the loop was blocked for this long, from `began` on."""
        if seconds > LATE_S:
            self._stalled = True
            if seconds > self._recorder.longest_pause.length_s:
                self._recorder.longest_pause = Silence(began - self._recorder.start, seconds)

    def look(self, now: float) -> None:
        if now >= self._since + _EVERY_S:
            self.settle(now)

    def settle(self, now: float) -> None:
        """Count the requests that were late or missed since the last call against their cause."""
        recorder, sender, busy = self._recorder, self._sender, _busy_s()
        is_busy = busy - self._busy_then > _BUSY * max(now - self._since, _EVERY_S)
        sender.overworked = is_busy
        recorder.busy_s += (now - self._since) * is_busy
        # If the target has answered nothing meanwhile, it is to blame however slow we were.
        is_unanswered = recorder.answered_at < min(self._since, now - _EVERY_S)
        if sender.starved and (is_unanswered or not (self._stalled or is_busy)):
            self._limit = "target"
        elif self._stalled or is_busy:
            self._limit = "generator"
        recorder.tally.counts[f"late_{self._limit}"] += recorder.late
        recorder.tally.counts[f"missed_{self._limit}"] += recorder.missed
        recorder.late = recorder.missed = 0
        self._since, self._busy_then = now, busy
        self._stalled = sender.starved = False


def _busy_s() -> float:
    """How long this thread has run, or on Linux also waited for a core that others had."""
    waited_ns = 0
    with suppress(OSError):
        waited_ns = int(Path("/proc/thread-self/schedstat").read_bytes().split()[1])
    return time.thread_time() + waited_ns / 1e9
