"""The task that asyncio and libraries see as the current one while a script runs."""

import asyncio
from typing import Any, Protocol

from signallab.runtime.tasks import Tasks


class Cancellable(Protocol):
    def cancel(self, message: Any = None) -> None: ...

    def is_waking(self) -> bool: ...


class ParkedTask(asyncio.Future[None]):
    """A future that a real task awaits for ever, so that the task costs a request nothing.

    `asyncio.timeout` and anyio cancel the current task, which then cancels the future that it
    awaits. This future passes the cancellation on to the script instead.
    """

    def __init__(self, script: Cancellable, tasks: Tasks) -> None:
        super().__init__()
        self._script = script
        waiting = self._wait()
        # Start it now, so that it survives a cancellation before its first step.
        waiting.send(None)
        self.task = tasks.start("script", waiting)

    def cancel(self, msg: Any = None) -> bool:
        self._script.cancel(msg)
        return True

    def done(self) -> bool:
        """Also true while the script is about to resume, so that anyio does not cancel it then."""
        return super().done() or self._script.is_waking()

    def end(self) -> None:
        self.set_result(None)

    async def _wait(self) -> None:
        try:
            await asyncio.sleep(0)
        except asyncio.CancelledError as error:
            self._script.cancel(*error.args)
        await self
