"""The lab's tools over Streamable HTTP. Whoever mounts this decides who gets in."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any

import mcp_types as types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import ASGIApp

from mcp_front.batches import BatchSplitter
from mcp_front.calls import ToolCalls
from mcp_front.results import failure
from mcp_front.schemas import listing
from mcp_front.server import Context, answer_with_progress, build_server
from mcp_front.tool import Settings, Tool
from mcp_front.tools import LAB
from signallab.client import Client
from signallab.library.bundle import BUNDLED
from signallab.problems import problem
from signallab.runtime.confinement import confined_to
from signallab.settings import data_folder
from signallab.text import cut, printable
from signallab.wire.link import calling_as
from signallab.wording import wording

MAX_BODY = 24 * 2**20
MAX_SESSIONS = 1000
#: A session ends once its client has had no request and no stream open for this long.
IDLE_S = 1800
_LAST_ANSWERS_S = 2

#: How a tool's argument is named if it holds a path.
_PATH_ARGUMENT = re.compile(r"library|(.+_)?(file|files|path)")
_ON_A_HOST = """
These tools run on a lab host, which may be another machine: 127.0.0.1 is that machine, and it \
opens no path that you name. Send a file's content instead. The user can download what \
export_run wrote from this host's /api/files?path=exports/NAME."""


@asynccontextmanager
async def http_endpoint(client: Client, settings: Settings) -> AsyncIterator[ASGIApp]:
    """Give the ASGI application. Its sessions end with the block."""
    service = replace(LAB, instructions=LAB.instructions + _ON_A_HOST)
    calls = ToolCalls(service, client, settings)
    folder = data_folder(settings.data_dir)
    allowed = (BUNDLED, folder / "signals.json", folder / "emulators.json", folder / "exports")

    async def answer(context: Context, request: types.CallToolRequestParams) -> dict[str, Any]:
        paths = [
            problem("file.on_host", field=cut(key, 60), path=cut(str(value)))
            for key, value in (request.arguments or {}).items()
            if value and _PATH_ARGUMENT.fullmatch(key)
        ]
        if paths:
            return failure(paths, wording(settings.language))
        # A document may name files too, which the confinement refuses when they are read.
        with calling_as(_caller(context)), confined_to(*allowed):
            return await answer_with_progress(calls, context, request)

    sessions = StreamableHTTPSessionManager(
        build_server(service, client, settings, answer, list(map(_without_paths, service.tools))),
        session_idle_timeout=IDLE_S,
        max_request_body_size=MAX_BODY,
        max_sessions=MAX_SESSIONS,
    )
    async with sessions.run():
        yield BatchSplitter(sessions.handle_request, MAX_BODY)
        with suppress(TimeoutError):
            async with asyncio.timeout(_LAST_ANSWERS_S):
                await calls.finish()
        await asyncio.sleep(0.1)  # The SDK writes an answer a few turns of the loop later.


def _without_paths(tool: Tool) -> dict[str, Any]:
    entry = listing(tool)
    schema = entry["inputSchema"]
    schema["properties"] = {
        key: each for key, each in schema["properties"].items() if not _PATH_ARGUMENT.fullmatch(key)
    }
    return entry


def _caller(context: Context) -> str:
    """The assistant's own name for itself, at its address."""
    introduction = context.session.client_params
    name = introduction.client_info.name if introduction else "mcp"
    peer = context.request.client if context.request else None
    return f"{printable(cut(name, 60))}@{peer.host if peer else '?'}"
