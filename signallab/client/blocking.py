"""A client for code that has no event loop: the loop runs in a thread."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, Self, TypeVar

import uvloop

from signallab.client import Client
from signallab.command_types import Command
from signallab.wire.link import Emit

R = TypeVar("R")


class BlockingClient:
    """Wraps a `Client` for synchronous code, and runs its calls on a loop in a thread."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._loop = uvloop.new_event_loop()
        self._thread = threading.Thread(
            target=self._loop.run_forever, name="signallab", daemon=True
        )
        self._thread.start()

    def submit(self, command: Command[R], on_event: Emit | None = None) -> Future[R]:
        """Begin a call. `on_event` runs in the client's thread."""
        return asyncio.run_coroutine_threadsafe(self._client.call(command, on_event), self._loop)

    def call(self, command: Command[R], on_event: Emit | None = None) -> R:
        return self.wait_for(lambda client: client.call(command, on_event))

    def wait_for(self, work: Callable[[Client], Coroutine[Any, Any, R]]) -> R:
        """Wait for a coroutine that makes any number of calls."""
        reply = asyncio.run_coroutine_threadsafe(work(self._client), self._loop)
        try:
            return reply.result()
        finally:
            reply.cancel()  # After Ctrl+C, this ends the work.

    def close(self) -> None:
        if self._loop.is_closed():
            return
        asyncio.run_coroutine_threadsafe(self._client.close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
