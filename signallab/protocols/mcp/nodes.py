"""The node that calls a tool of an MCP server."""

from typing import Annotated, Any, Literal

import msgspec

from signallab.documents import field_rules
from signallab.documents.fields import about
from signallab.documents.messages import Headers, Timeout
from signallab.documents.nodes import Send
from signallab.documents.tls import ConnectTo, Tls
from signallab.errors import LabError
from signallab.protocols.http.request import Auth, Proxy, Request, Url

ProtocolVersion = Literal["2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
#: The last version that begins with `initialize`, and the one that has no sessions.
LATEST_WITH_SESSIONS, STATELESS = "2025-11-25", "2026-07-28"

_parse_object = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def _json_object(text: str, _: Any) -> None:
    try:
        _parse_object(text)
    except (ValueError, RecursionError) as error:
        raise LabError("mcp_call.arguments_invalid", detail=str(error)) from None


Arguments = Annotated[str, about(scope="run", rule=_json_object, accept=field_rules.json_as_text)]


class Mcp(Send, kw_only=True):
    """Calls a tool of an MCP server over Streamable HTTP, in its user's session. `isError` and
    JSON-RPC errors fail. Checks read the result, such as `content[0].text`."""

    example = {"url": "http://127.0.0.1:8000/mcp", "tool": "add", "arguments": {"a": 1, "b": 2}}
    closing_s = 10

    url: Url
    tool: Annotated[str, about(scope="run", min_length=1)]
    arguments: Arguments = "{}"
    headers: Headers = []
    auth: Auth | None = None
    protocol_version: (
        Annotated[ProtocolVersion, about("default: a session, if the server has them")] | None
    ) = None
    tls: Tls | None = None
    connect_to: ConnectTo = ""
    proxy: Proxy = ""
    timeout_ms: Timeout = 10_000

    @classmethod
    def from_url(cls, url: str, body: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
        return [{"type": "mcp", "url": url, "arguments": body} | given]

    def shown_target(self) -> str:
        return f"{self.url} {self.tool}"

    @property
    def request(self) -> Request:
        """The settings that all HTTP requests of this node share."""
        shared = ("url", "headers", "auth", "tls", "connect_to", "proxy", "timeout_ms")
        return Request(method="POST", **{name: getattr(self, name) for name in shared})

    @property
    def gives_response(self) -> bool:
        return self.load is None
