"""Passes what arrives at an emulator on to the waits of the run that shares its port."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from signallab.commands.emulators import Arrival, Arrivals
from signallab.wire.link import Emit

#: Under load a batch has only the newest arrivals, so that watching cannot slow the emulator.
MAX_BATCH = 1024
BATCH_PAUSE_S = 0.002
FULL_BATCH_PAUSE_S = 0.1
MAX_BATCH_BYTES = 8 * 2**20


class Watches:
    """Batches what arrives, for the runs that are watching."""

    def __init__(self) -> None:
        self.emits: list[Emit] = []
        self._waiting: deque[tuple[float, Any, int]] = deque()
        self._bytes = 0
        self._dropped = 0
        self._arrived = asyncio.Event()

    def offer(self, at: float, request: Any, size: int) -> None:
        """Queue a request for the watchers. A hot path, so callers check `emits` first."""
        waiting = self._waiting
        if not waiting:
            self._arrived.set()
        waiting.append((at, request, size))
        self._bytes += size
        while len(waiting) > MAX_BATCH or self._bytes > MAX_BATCH_BYTES:
            self._bytes -= waiting.popleft()[2]
            self._dropped += 1

    async def watch(self, _: object, emit: Emit) -> None:
        """Stream batches until the caller cancels. An empty first batch confirms the start."""
        self.emits.append(emit)
        try:
            emit(Arrivals([]))
            await asyncio.Future()
        finally:
            self.emits.remove(emit)

    async def send_batches(
        self, arrival: Callable[[float, Any], Arrival], flushed: Callable[[], Awaitable[None]]
    ) -> None:
        """Send what has been offered, for ever. The fuller a batch, the longer the next pause."""
        while await self._arrived.wait():
            batch = Arrivals([arrival(at, raw) for at, raw, _ in self._waiting], self._dropped)
            self._waiting.clear()
            self._arrived.clear()
            self._bytes = self._dropped = 0
            for emit in self.emits:
                emit(batch)
            await flushed()
            await asyncio.sleep(BATCH_PAUSE_S + FULL_BATCH_PAUSE_S * len(batch.items) / MAX_BATCH)
