"""Single calls of an MCP server's tools."""

from typing import Any

from msgspec import Struct

from signallab.command_types import SingleSend
from signallab.documents.messages import Headers, Timeout
from signallab.documents.tls import ConnectTo, Tls
from signallab.protocols.http.request import Auth, Proxy, Url
from signallab.protocols.mcp.nodes import Arguments, ProtocolVersion
from signallab.wording import Wording


class McpResponse(Struct, kw_only=True):
    """`latency_ms` is the call's alone, and `handshake_ms` what came before it."""

    result: dict[str, Any]
    latency_ms: float
    handshake_ms: float
    protocol_version: str

    def sentence(self, tool: str, words: Wording) -> str:
        """The tool and its latency in one line for a person."""
        return words.text("step.mcp", tool=tool or "tools/list", ms=self.latency_ms)


class McpCall(SingleSend[McpResponse], rename=None):
    """Call one tool of an MCP server, or without `tool` list them. The keys are the node's."""

    url: Url
    tool: str = ""
    arguments: Arguments = "{}"
    headers: Headers = []
    auth: Auth | None = None
    protocol_version: ProtocolVersion | None = None
    tls: Tls | None = None
    connect_to: ConnectTo = ""
    proxy: Proxy = ""
    timeout_ms: Timeout = 10_000
