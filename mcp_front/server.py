"""A service's tools, reports and prompts behind the SDK's server."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from mcp_front.calls import ToolCalls
from mcp_front.prompts import prompt_handlers
from mcp_front.resources import report_handlers
from mcp_front.schemas import listing
from mcp_front.stdio import stdio_streams
from mcp_front.tool import Settings, ToolSet
from signallab.client import Client
from signallab.version import __version__
from signallab.wording import wording

Context = ServerRequestContext[Any]
#: Takes a call to a tool, and gives its result as plain JSON.
Answering = Callable[[Context, types.CallToolRequestParams], Awaitable[dict[str, Any]]]


def build_server(
    service: ToolSet,
    client: Client,
    settings: Settings,
    answer: Answering,
    tools: list[dict[str, Any]],
) -> Server[Any]:
    """The server for one transport, which decides how `tools` are listed and answered."""
    listed = types.ListToolsResult.model_validate({"tools": tools})
    names, words = {tool.name for tool in service.tools}, wording(settings.language)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return listed

    async def call_tool(
        context: Context, request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        return types.CallToolResult.model_validate(await answer(context, request))

    return Server(
        service.name,
        version=__version__,
        instructions=service.instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        **prompt_handlers(names, words),
        **(report_handlers(client, words) if "list_runs" in names else {}),
    )


async def answer_with_progress(
    calls: ToolCalls,
    context: Context,
    request: types.CallToolRequestParams,
    will_be_sent: Callable[[], bool] = lambda: True,
) -> dict[str, Any]:
    """A tool's result. Its progress goes to a client that asked for it."""
    report = context.session.report_progress if "progress_token" in (context.meta or {}) else None
    return await calls.answer(request.name, request.arguments or {}, report, will_be_sent)


async def serve_stdio(service: ToolSet, client: Client, settings: Settings) -> None:
    """Return once stdin has closed and every call is answered."""
    calls = ToolCalls(service, client, settings)

    async def answer(context: Context, request: types.CallToolRequestParams) -> dict[str, Any]:
        promise = partial(streams.promise_answer, context.request_id)
        return await answer_with_progress(calls, context, request, promise)

    server = build_server(service, client, settings, answer, list(map(listing, service.tools)))
    async with stdio_streams() as streams:
        await server.run(streams.incoming, streams.outgoing, server.create_initialization_options())
    await calls.finish()
