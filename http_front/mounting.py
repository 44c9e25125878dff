"""An application that is opened at its first request, so that a host without it stays small."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Self

from starlette.types import ASGIApp, Receive, Scope, Send

from signallab.errors import LabError
from signallab.runtime.tasks import Tasks

Opener = Callable[[], AbstractAsyncContextManager[ASGIApp]]


class OnDemand:
    """The ASGI application that `opener` gives. It is closed with this object's block."""

    def __init__(self, opener: Opener) -> None:
        self._opener = opener
        self._app: ASGIApp | None = None
        self._is_wanted = asyncio.Event()
        self._is_settled = asyncio.Event()
        self._is_closing = asyncio.Event()
        self._tasks = Tasks()

    async def __aenter__(self) -> Self:
        self._tasks.start("mounted application", self._keep_open())
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the application if it was opened, and refuse requests from now on."""
        self._is_closing.set()
        self._is_wanted.set()
        await self._tasks.finish()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._is_wanted.set()
        await self._is_settled.wait()
        if self._is_closing.is_set():
            raise LabError("engine.stopping")
        if self._app is None:
            raise LabError("engine.internal", detail="it did not start; see the host's log")
        await self._app(scope, receive, send)

    async def _keep_open(self) -> None:
        """One task enters and leaves the block, as the task groups inside it require."""
        try:
            await self._is_wanted.wait()
            if not self._is_closing.is_set():
                async with self._opener() as self._app:
                    self._is_settled.set()
                    await self._is_closing.wait()
        finally:
            self._is_settled.set()
