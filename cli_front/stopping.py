"""Ctrl+C and SIGTERM as a request to wind up, for commands that have something to print then."""

import asyncio
import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stop_requests() -> Iterator[asyncio.Event]:
    """The first signal sets the event. A second ends the process, and its engine with it."""
    loop = asyncio.get_running_loop()
    requested = asyncio.Event()

    def request(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(requested.set)

    before = {number: signal.signal(number, request) for number in _SIGNALS}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
