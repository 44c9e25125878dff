"""Long computations in a thread, which stop when their caller is cancelled."""

import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


class _Abandoned(BaseException):
    """Unwinds the thread. Like a cancellation, it passes handlers of ordinary errors."""


def stop_if_abandoned() -> None:
    """Call this often in long work. Outside `in_thread` it does nothing."""
    abandoned = _abandoned.get()
    if abandoned and abandoned.is_set():
        raise _Abandoned


async def in_thread(work: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """As `asyncio.to_thread`, but cancelling ends the work at its next `stop_if_abandoned`."""
    import asyncio  # Documents import this module, and a command that only reads them has no loop.

    abandoned = threading.Event()

    def watched() -> R:
        _abandoned.set(abandoned)  # The thread has a copy of our context.
        return work(*args, **kwargs)

    try:
        return await asyncio.to_thread(watched)
    finally:
        abandoned.set()
