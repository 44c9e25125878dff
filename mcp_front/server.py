"""A service's tools behind the SDK's server."""

from functools import partial
from typing import Any

import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from mcp_front.calls import ToolCalls
from mcp_front.schemas import listing
from mcp_front.stdio import stdio_streams
from mcp_front.tool import Service, Settings
from signallab.client import Client
from signallab.version import __version__


async def serve_stdio(service: Service, client: Client, settings: Settings) -> None:
    """Return once stdin has closed and every call is answered."""
    listed = types.ListToolsResult.model_validate({"tools": list(map(listing, service.tools))})
    calls = ToolCalls(service, client, settings)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return listed

    async def answer(
        context: ServerRequestContext[Any], request: types.CallToolRequestParams
    ) -> types.CallToolResult:
        wants_progress = "progress_token" in (context.meta or {})
        result = await calls.answer(
            request.name,
            request.arguments or {},
            context.session.report_progress if wants_progress else None,
            partial(streams.promise_answer, context.request_id),
        )
        return types.CallToolResult.model_validate(result)

    server = Server(
        service.name,
        version=__version__,
        instructions=service.instructions,
        on_list_tools=list_tools,
        on_call_tool=answer,
    )
    async with stdio_streams() as streams:
        await server.run(streams.incoming, streams.outgoing, server.create_initialization_options())
    await calls.finish()
