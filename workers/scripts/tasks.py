"""The task that libraries take for a script's own."""

import asyncio
from typing import Any, Protocol

from signallab.runtime.tasks import Tasks


class Cancellable(Protocol):
    def cancel(self, message: Any = None) -> None: ...

    def is_waking(self) -> bool: ...


class ParkedTask(asyncio.Future[None]):
    """A real task, which waits for this future for ever, and so costs a request nothing.

    `asyncio.timeout` and anyio cancel the current task, and a task passes that on to the future
    that it waits for. This one passes it on to the script.
    """

    def __init__(self, script: Cancellable, tasks: Tasks) -> None:
        super().__init__()
        self._script = script
        waiting = self._wait()
        waiting.send(None)  # From here on, it survives a cancellation before its first step.
        self.task = tasks.start("script", waiting)

    def cancel(self, msg: Any = None) -> bool:
        self._script.cancel(msg)
        return True

    def done(self) -> bool:
        """anyio does not cancel a task whose result is on its way."""
        return super().done() or self._script.is_waking()

    def end(self) -> None:
        self.set_result(None)

    async def _wait(self) -> None:
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError as error:
            self._script.cancel(*error.args)
        await self
