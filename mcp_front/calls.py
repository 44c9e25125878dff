"""Tool calls under way: their progress, and what is undone when a call's answer is not sent."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from mcp_front.durations import expected_seconds
from mcp_front.progress import CallProgress
from mcp_front.results import call_tool
from mcp_front.tool import Settings, ToolCall, ToolSet, Undo
from signallab.client import Client
from signallab.command_types import Command, Job
from signallab.commands.jobs import JobStop
from signallab.errors import LabError
from signallab.runtime.tasks import Tasks
from signallab.wire.link import Emit
from signallab.wording import wording

R = TypeVar("R")
#: Takes a notification's progress, total and message.
Report = Callable[[float, float | None, str], Awaitable[None]]


class ToolCalls:
    """Answers calls to one service's tools, whatever carries them."""

    def __init__(self, service: ToolSet, client: Client, settings: Settings) -> None:
        self._tools = {tool.name: tool for tool in service.tools}
        self._client = client
        self._settings = settings
        self._tasks = Tasks()

    async def answer(
        self,
        name: str,
        arguments: dict[str, Any],
        report: Report | None,
        will_be_sent: Callable[[], bool] = lambda: True,
    ) -> dict[str, Any]:
        """The tool's result. `will_be_sent` says whether the transport can still promise that."""
        progress = CallProgress(name, is_wanted=report is not None)
        undo: list[Undo] = []
        words = wording(self._settings.language)
        client = _CallsClient(self._client, progress, undo)
        call = ToolCall(client, words, self._settings, progress, undo, self._client)
        # In a task of its own, the tool is cancelled once and can still await its clean-up.
        # The SDK's cancel scope would cancel that too.
        work = self._tasks.start(name, call_tool(self._tools, name, arguments, call))
        work.add_done_callback(lambda _: progress.end())
        is_sent = False
        try:
            async for note in progress.notes():
                assert report
                await report(*note)
            is_sent = will_be_sent()
            return work.result()
        finally:
            if not is_sent:
                work.cancel()
                self._tasks.start(f"undo {name}", _undo_after(work, undo))

    async def finish(self) -> None:
        """Wait until every cancelled call has cleaned up."""
        await self._tasks.finish()


async def _undo_after(work: asyncio.Task[Any], undo: list[Undo]) -> None:
    await asyncio.wait([work])
    for step in reversed(undo):
        with suppress(LabError):  # Nobody waits for this call any more.
            await step()


class _CallsClient(Client):
    """One call's client. It notes how long the work should take, and each job that it starts."""

    def __init__(self, client: Client, progress: CallProgress, undo: list[Undo]) -> None:
        self._progress = progress
        self._client = client
        self._undo = undo

    async def call(self, command: Command[R], on_event: Emit | None = None) -> R:
        if self._progress.is_wanted:
            self._progress.expect(await expected_seconds(command))
        reply = await self._client.call(command, on_event)
        if isinstance(reply, Job) and not command.read_only:
            self._undo.append(partial(self._client.call, JobStop(reply.id)))
        return reply

    async def close(self) -> None:
        """The client is the server's, which closes it."""
