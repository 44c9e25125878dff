"""A single call of an MCP server's tool."""

import json

from msgspec.structs import asdict

from signallab.errors import LabError
from signallab.protocols.mcp.commands import McpCall, McpResponse
from signallab.protocols.mcp.nodes import Mcp
from signallab.settings import EngineOptions
from workers.engine.once import sent_alone
from workers.protocols.mcp.sessions import Post


async def send(command: McpCall, options: EngineOptions) -> McpResponse:
    """Call a tool in a session of its own. Any failure is raised, including `isError`."""
    user = await sent_alone(Mcp(id="", **asdict(command)), options)
    if user.problem:
        raise LabError(user.problem)
    assert user.answer and isinstance(user.request, Post) and user.request.session
    session = user.request.session
    return McpResponse(
        result=json.loads(user.answer.body),
        latency_ms=user.answer.latency_ms,
        handshake_ms=round(session.handshake_s * 1000, 3),
        protocol_version=session.terms.version,
    )


SENDS = {McpCall: send}
