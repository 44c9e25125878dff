"""A tool call's progress notifications."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from time import monotonic
from typing import NamedTuple

from signallab.runtime.tasks import is_set_within
from signallab.text import cut

#: Progress beyond this many unsent notifications is skipped.
MAX_BACKLOG = 10_000
#: A client may give up on a silent call, so the last message is repeated after this long.
REPEAT_S = 1.5


class Note(NamedTuple):
    """One notification. With a `total`, `progress` is in seconds; without, it counts the notes."""

    progress: float
    total: float | None
    message: str


class CallProgress:
    """Call it with a message. Nothing is kept unless the client has asked for progress."""

    def __init__(self, first_message: str, *, is_wanted: bool) -> None:
        self.is_wanted = is_wanted
        self._last_message = first_message
        self._unsent: deque[str] = deque()
        self._changed = asyncio.Event()
        self._is_over = False
        self._began = monotonic()
        self._total_s: float | None = None

    def __call__(self, message: str) -> None:
        if self.is_wanted and len(self._unsent) < MAX_BACKLOG:
            self._unsent.append(cut(message, 500))
            self._changed.set()

    def expect(self, seconds: float | None) -> None:
        """Say how long the call should take, if that is known."""
        self._total_s = seconds or self._total_s

    def end(self) -> None:
        self._is_over = True
        self._changed.set()

    async def notes(self) -> AsyncIterator[Note]:
        """Until `end`. The protocol demands that each note's progress is above the one before."""
        progress = 0.0
        while self._unsent or not self._is_over:
            if self._unsent:
                self._last_message = self._unsent.popleft()
            else:
                self._changed.clear()
                if await is_set_within(self._changed, REPEAT_S) or not self.is_wanted:
                    continue
            if self._total_s is None:
                progress += 1
                yield Note(progress, None, self._last_message)
            else:
                progress = round(max(progress + 0.001, monotonic() - self._began), 3)
                yield Note(progress, max(self._total_s, progress), self._last_message)
