"""The options of a single call of an MCP server's tool."""

from typing import Annotated, Any

from signallab.documents.options import option
from signallab.network.addresses import with_scheme
from signallab.protocols.mcp.commands import McpCall
from signallab.protocols.mcp.nodes import Mcp
from signallab.protocols.sending import OBJECT, SendOptions


class McpOptions(SendOptions, kw_only=True):
    """Call a tool of another MCP server over Streamable HTTP, in a session of its own."""

    summary = "Call one tool of an MCP server, or list them. The result is JSON on stdout."
    node = Mcp
    positional = {"url": "URL", "tool": "[TOOL]"}
    marks = {
        "arguments": option(
            *("--body", "--arguments"),
            metavar="JSON|@FILE",
            help="The tool's arguments; @- is stdin.",
            schema=OBJECT,
        ),
        "auth": option(schema=OBJECT, about="as in send_http"),
        "protocol_version": option(
            metavar="DATE", about="2026-07-28 is stateless", schema={"type": "string"}
        ),
    }

    tool: Annotated[str, option(about="without it, the tools are listed")] = ""

    @classmethod
    def accept(cls, value: dict[str, Any]) -> Any:
        """As in curl, a URL needs no scheme."""
        url = value.get("url")
        return value | {"url": with_scheme(url)} if isinstance(url, str) else value

    def command(self) -> McpCall:
        return self.build(McpCall)
