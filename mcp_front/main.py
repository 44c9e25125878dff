"""Runs an MCP server on stdin and stdout. Importing this does not import the SDK."""

import asyncio
import importlib
import os
import signal
from collections.abc import Callable

import uvloop

from mcp_front.tool import Settings, ToolSet
from signallab.client import Client
from signallab.client.embedded import EmbeddedClient
from signallab.runtime.startup import loading_for_good
from signallab.runtime.tasks import Tasks

_LAST_MOMENTS_S = 2


def serve(
    make_client: Callable[[], Client], settings: Settings, service: ToolSet | None = None
) -> None:
    """Serve until stdin closes, then stop the client. The default service is the lab's tools."""
    uvloop.run(_serve(make_client, settings, service))


async def _serve(
    make_client: Callable[[], Client], settings: Settings, service: ToolSet | None
) -> None:
    async with make_client() as client, Tasks() as tasks:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: tasks.start("quit", _quit(client))
            )
        if isinstance(client, EmbeddedClient):
            client.start()
        # The SDK's import is slow. In a thread, it overlaps the engine's start.
        with loading_for_good():
            await asyncio.to_thread(importlib.import_module, "mcp_front.server")
        from mcp_front.server import serve_stdio

        if service is None:
            from mcp_front.tools import LAB

            service = LAB
        if service.on_start:
            tasks.start("start", service.on_start(client))
        await serve_stdio(service, client, settings)


async def _quit(client: Client) -> None:
    """Exit without cancelling the calls, which on a lab host would stop its runs."""
    try:
        await asyncio.wait_for(client.close(), _LAST_MOMENTS_S)
    finally:
        os._exit(0)
