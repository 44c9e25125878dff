"""The options of a single WebSocket exchange."""

from typing import Annotated

from signallab.documents.messages import Expectation, Payload, Timeout
from signallab.documents.options import option
from signallab.protocols.sending import HEX, INTEGER, OBJECT, TEXT, SendOptions
from signallab.protocols.ws.commands import WsConfig, WsExchange, WsMessage
from signallab.protocols.ws.nodes import WsConnect


class WsOptions(SendOptions, kw_only=True):
    """Open a WebSocket, send text or hex if given, wait for a reply if asked to, and close."""

    summary = "Open a WebSocket, send a message, wait for an answer if asked to, and close."
    node = WsConnect
    left_out = ("auto_reply", "ping_ms")
    renamed = {"timeout_ms": "connect_timeout_ms"}
    positional = {"url": "URL"}
    exclusive = (("text", "hex"), ("expect", "expect_regex", "wait"))
    may_be_empty = ("text",)
    marks = {
        "url": option(about="ws:// or wss://"),
        "auth": option(schema=OBJECT, about="as in send_http, but no oauth2"),
        "protocols": option("--protocol", metavar="NAME", help="Offer a subprotocol. Repeatable."),
        "connect_timeout_ms": option(
            "--connect-timeout", metavar="MS", help="For the handshake.", schema=INTEGER
        ),
    }

    # These stand for the fields of a `ws_send` node.
    text: Annotated[Payload | None, TEXT] = None
    hex: Annotated[str | None, HEX] = None
    expect: Annotated[
        str | None, option(metavar="TEXT", about="wait for a message that contains this")
    ] = None
    expect_regex: Annotated[str | None, option(metavar="REGEX", about="or that matches this")] = (
        None
    )
    wait: Annotated[bool, option(about="or for any message")] = False
    timeout_ms: Annotated[
        Timeout, option("--timeout", metavar="MS", help="How long to wait for it.")
    ] = 2000

    def command(self) -> WsExchange:
        return WsExchange(self.build(WsConfig), self._message(), self._expectation())

    def _message(self) -> WsMessage | None:
        if self.hex is not None and not self.text:
            return WsMessage(hex=self.hex)
        return None if self.text is None else WsMessage(self.text)

    def _expectation(self) -> Expectation | None:
        if self.expect is not None:
            return Expectation("contains", self.expect, self.timeout_ms)
        if self.expect_regex is not None:
            return Expectation("regex", self.expect_regex, self.timeout_ms)
        return Expectation(timeout_ms=self.timeout_ms) if self.wait else None
