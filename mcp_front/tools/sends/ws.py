"""The tool for one WebSocket exchange."""

from collections.abc import Iterable
from typing import Annotated

from mcp_front.tool import Answer, Arguments, Call, tool
from mcp_front.tools.arguments import Headers
from mcp_front.tools.sends.base import Hex, TlsArgument, deliver, with_files
from signallab.documents import messages
from signallab.documents.fields import about
from signallab.documents.messages import Payload, Timeout
from signallab.problems import Problem, problem
from signallab.protocols.ws.commands import WsConfig, WsExchange, WsMessage


class Ws(Arguments):
    """The arguments of `send_ws`: a URL, and optionally a message and a reply to wait for."""

    url: Annotated[str, about("ws:// or wss://")]
    text: Payload | None = None
    hex: Hex | None = None
    headers: Headers = []
    protocols: list[str] = []
    expect: Annotated[str, about("wait for a message that contains this")] = ""
    expect_regex: Annotated[str, about("or that matches this")] = ""
    wait: Annotated[bool, about("or for any message")] = False
    timeout_ms: Timeout = 2000
    tls: TlsArgument = {}

    def faults(self) -> Iterable[Problem]:
        if self.text and self.hex:
            yield problem("node.text_or_hex", field="hex")
        if self.expect or self.expect_regex:
            yield from self.exactly_one("expect", "expect_regex", "wait")

    def message(self) -> WsMessage | None:
        if self.hex:
            return WsMessage(hex=self.hex)
        return None if self.text is None else WsMessage(self.text)

    def expectation(self) -> messages.Expectation | None:
        if self.expect:
            return messages.Expectation("contains", self.expect, self.timeout_ms)
        if self.expect_regex:
            return messages.Expectation("regex", self.expect_regex, self.timeout_ms)
        return messages.Expectation(timeout_ms=self.timeout_ms) if self.wait else None


@tool()
async def send_ws(arguments: Ws, call: Call) -> Answer:
    """Open a WebSocket, send text or hex if given, wait for a reply if asked to, and close."""
    config = await with_files(
        WsConfig,
        url=arguments.url,
        headers=arguments.headers,
        protocols=arguments.protocols,
        tls=arguments.tls or None,
    )
    return await deliver(WsExchange(config, arguments.message(), arguments.expectation()), call)
