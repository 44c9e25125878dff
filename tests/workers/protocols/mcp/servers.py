"""MCP servers made with the official SDKs, which count their calls and sessions themselves."""

import asyncio
import json
import logging
import subprocess
import sys
from collections import Counter
from contextlib import asynccontextmanager, contextmanager
from typing import Annotated
from urllib.request import urlopen

from bench.peers import program
from tests.node import NODE, package


class Server:
    """`/mcp` answers in event streams, and `/json/mcp` in JSON. Both have the tool `add`."""

    def __init__(self, root):
        self.root, self.url = root, f"{root}/mcp"
        self._before = Counter()

    def ask(self, path):
        with urlopen(self.root + path) as answer:
            return json.load(answer)

    def counts(self):
        """The calls and the sessions opened since `begin`, and the sessions that are open."""
        counts = Counter(self.ask("/counts"))
        return tuple(counts[name] - self._before[name] for name in ("calls", "opened", "left"))

    def begin(self):
        self._before = Counter(self.ask("/counts"))
        return self

    def forget_sessions(self):
        self.ask("/forget")


@contextmanager
def _started(*command):
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Server(f"http://127.0.0.1:{int(process.stdout.readline())}")
        finally:
            process.kill()


def typescript_server():
    package("@modelcontextprotocol/sdk")
    return _started(program("node"), NODE / "server.mjs")


def python_server():
    return _started(sys.executable, "-m", __name__)


def _python_tools(counts):
    from mcp.server.mcpserver import Context, MCPServer
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.shared.exceptions import MCPError
    from mcp.shared.message import ServerMessageMetadata
    from mcp_types import EmptyResult, PingRequest
    from pydantic import Field

    server = MCPServer("python")

    @server.tool()
    async def add(a: int, b: int, context: Context, pause_ms: int = 0) -> int:
        counts["calls"] += 1
        await context.info("adding")
        await asyncio.sleep(pause_ms / 1000)
        if a < 0:
            raise ToolError("below zero")
        return a + b

    @server.tool()
    async def refuse() -> None:
        raise MCPError(-32001, "not today")

    @server.tool()
    async def ping_first(context: Context) -> str:
        related = ServerMessageMetadata(related_request_id=context.request_context.request_id)
        await context.session.send_request(PingRequest(), EmptyResult, metadata=related)
        return "pong"

    @server.tool()
    async def visit(city: Annotated[str, Field(json_schema_extra={"x-mcp-header": "City"})]) -> str:
        return city

    return server


def _serve():
    import socket

    import uvicorn
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Mount, Route

    counts = Counter()
    servers = streaming, plain = _python_tools(counts), _python_tools(counts)
    apps = streaming.streamable_http_app(), plain.streamable_http_app(json_response=True)

    class Sessions(dict):
        """In place of a session manager's own table."""

        def __setitem__(self, key, value):
            counts["opened"] += 1
            super().__setitem__(key, value)

    tables = Sessions(), Sessions()
    for server, table in zip(servers, tables, strict=True):
        server.session_manager._server_instances = table

    async def tell(request):
        for table in tables if request.url.path == "/forget" else ():
            table.clear()
        return JSONResponse({**counts, "left": sum(map(len, tables))})

    @asynccontextmanager
    async def lifespan(_):
        async with streaming.session_manager.run(), plain.session_manager.run():
            yield

    routes = [Route("/counts", tell), Route("/forget", tell), Mount("/json", apps[1])]
    app = Starlette(routes=[*routes, Mount("", apps[0])], lifespan=lifespan)
    logging.disable()
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none")).run([listener])


if __name__ == "__main__":
    _serve()
