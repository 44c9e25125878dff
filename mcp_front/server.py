"""A service's tools behind the SDK's server."""

import asyncio
import itertools
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from mcp_front.results import call_tool
from mcp_front.schemas import listing
from mcp_front.stdio import stdio_streams
from mcp_front.tool import Call, Service, Settings
from signallab.client import Client
from signallab.tasks import Tasks
from signallab.text import cut
from signallab.version import __version__
from signallab.wording import wording

#: Progress beyond this many unsent notifications is skipped.
MAX_PROGRESS_BACKLOG = 10_000


async def serve_stdio(service: Service, client: Client, settings: Settings) -> None:
    """Return once stdin has closed and every call is answered."""
    tools = {tool.name: tool for tool in service.tools}
    listed = types.ListToolsResult.model_validate({"tools": list(map(listing, service.tools))})
    words = wording(settings.language)
    calls = Tasks()

    async def list_tools(*_: object) -> types.ListToolsResult:
        return listed

    async def answer(
        context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        notes: asyncio.Queue[str | None] = asyncio.Queue()
        wanted = "progress_token" in (context.meta or {})

        def progress(message: str) -> None:
            if wanted and notes.qsize() < MAX_PROGRESS_BACKLOG:
                notes.put_nowait(cut(message, 500))

        # In a task of its own, the tool is cancelled once and can still await its clean-up.
        # The SDK's cancel scope would cancel that too.
        call = Call(client, words, settings, progress)
        work = calls.start(
            request.name, call_tool(tools, request.name, request.arguments or {}, call)
        )
        work.add_done_callback(lambda _: notes.put_nowait(None))
        numbers = itertools.count(1)
        try:
            while (note := await notes.get()) is not None:
                await context.session.report_progress(next(numbers), message=note)
        finally:
            work.cancel()
        return types.CallToolResult.model_validate(work.result())

    server = Server(
        service.name,
        version=__version__,
        instructions=service.instructions,
        on_list_tools=list_tools,
        on_call_tool=answer,
    )
    async with stdio_streams() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
    await calls.finish()
