"""What an MCP client sends, in each version of the protocol. No I/O."""

import re
from base64 import b64encode
from collections.abc import Iterator
from itertools import count
from typing import Any, NamedTuple

from msgspec import Raw, json

from signallab.protocols.mcp.nodes import STATELESS
from signallab.text import as_text
from signallab.version import __version__
from workers.protocols.http.requests import Header, Prepared

CALL, LIST, INITIALIZE = "tools/call", "tools/list", "initialize"

_CLIENT = {"name": "signallab", "version": __version__}
#: In the stateless version, each request says what `initialize` used to.
_META = {
    "io.modelcontextprotocol/protocolVersion": STATELESS,
    "io.modelcontextprotocol/clientInfo": _CLIENT,
    "io.modelcontextprotocol/clientCapabilities": {},
}
_ACCEPT = Header(b"Accept", b"application/json, text/event-stream", True)
_CONTENT_TYPE = Header(b"Content-Type", b"application/json", True)
_METHOD_NOT_FOUND = {"code": -32601, "message": "Method not found"}
#: Visible ASCII with spaces only inside, which does not look as if it were encoded.
_is_header_safe = re.compile(r"(?! |=\?base64\?.*\?=\Z)[ -~]*(?<! )").fullmatch
_is_token = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+").fullmatch
_ids = count(1)

Message = dict[str, Any]


class Mirror(NamedTuple):
    """An argument that a tool also wants as a header: the keys that lead to it, and the name."""

    path: tuple[str, ...]
    header: bytes


class Terms:
    """What a client and a server have agreed on, and so how a message is sent."""

    def __init__(self) -> None:
        self.version = ""
        self.session_id = b""
        #: Each tool's mirrored arguments, which only the stateless version has.
        self.mirrors: dict[str, list[Mirror]] = {}

    def carrying(self, message: Message | None, base: Prepared) -> Prepared:
        """The HTTP request for a message, or without one the request that ends the session.

        `base` has the URL and the node's own headers, which replace ours of the same name.
        """
        ours = [_ACCEPT]
        if self.version:
            ours.append(Header(b"MCP-Protocol-Version", _header_value(self.version)))
        if self.session_id:
            ours.append(Header(b"Mcp-Session-Id", self.session_id))
        if message and self.version == STATELESS and "method" in message:
            ours += self._routing_headers(message["method"], message["params"])
            message = message | {"params": message["params"] | {"_meta": _META}}
        body = json.encode(message) if message else b""
        if message:
            ours += (_CONTENT_TYPE, Header(b"Content-Length", b"%d" % len(body)))
        own = [each for each in base.headers if not _is_for_any_request(each)]
        taken = {each.name.lower() for each in own}
        request = base.copy(own + [each for each in ours if each.name.lower() not in taken])
        request.method, request.body = b"POST" if message else b"DELETE", body
        return request

    def _routing_headers(self, method: str, params: Message) -> Iterator[Header]:
        yield Header(b"Mcp-Method", method.encode())
        if method != CALL:
            return
        yield Header(b"Mcp-Name", _header_value(params["name"]))
        mirrors = self.mirrors.get(params["name"], ())
        arguments = json.decode(params["arguments"]) if mirrors else None
        for path, header in mirrors:
            value: Any = arguments
            for key in path:
                value = value.get(key) if isinstance(value, dict) else None
            if isinstance(value, str | int | float):
                yield Header(header, _header_value(as_text(value)))


def request(method: str, params: Message) -> Message:
    """A JSON-RPC request. Its id is unique in this process, and so in every session."""
    return {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}


def tool_call(tool: str, arguments: str) -> Message:
    """A `tools/call` request. `arguments` must be a JSON object."""
    return request(CALL, {"name": tool, "arguments": Raw(arguments)})


def initialize(version: str) -> Message:
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": _CLIENT}
    return request(INITIALIZE, params)


def initialized() -> Message:
    return {"jsonrpc": "2.0", "method": "notifications/initialized"}


def response_to(method: str, number: Any) -> Message:
    """We have declared no capabilities, so of a server's requests only `ping` can succeed."""
    outcome = {"result": {}} if method == "ping" else {"error": _METHOD_NOT_FOUND}
    return {"jsonrpc": "2.0", "id": number, **outcome}


def mirrors_of(tools: Any) -> dict[str, list[Mirror]]:
    """The mirrored arguments of each tool whose input schema has an `x-mcp-header`."""
    return {
        as_text(tool.get("name")): mirrors
        for tool in (tools if isinstance(tools, list) else ())
        if isinstance(tool, dict) and (mirrors := list(_mirrors_in(tool.get("inputSchema"), ())))
    }


def _mirrors_in(schema: Any, path: tuple[str, ...]) -> Iterator[Mirror]:
    properties = schema.get("properties") if isinstance(schema, dict) else None
    for key, inner in properties.items() if isinstance(properties, dict) else ():
        name = inner.get("x-mcp-header") if isinstance(inner, dict) else None
        if isinstance(name, str) and _is_token(name):
            yield Mirror((*path, key), b"Mcp-Param-" + name.encode())
        yield from _mirrors_in(inner, (*path, key))


def _header_value(text: str) -> bytes:
    data = text.encode()
    return data if _is_header_safe(text) else b"=?base64?%b?=" % b64encode(data)


def _is_for_any_request(header: Header) -> bool:
    """Whether this is a default header of a POST without a body, which ours must replace."""
    return header.name == b"Content-Length" or header.line == b"Accept: */*\r\n"
