"""Single WebSocket exchanges."""

from typing import Annotated, Any, Literal

from msgspec import Struct

from signallab.command_types import SingleSend
from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.messages import Expectation, Headers, Timeout
from signallab.documents.tls import ConnectTo, Tls
from signallab.problems import Problem
from signallab.protocols.ws.nodes import HandshakeAuth, Subprotocols


class WsConfig(Part):
    """How to open a WebSocket: its URL, headers, subprotocols, time-out and TLS."""

    url: Annotated[str, about(rule=field_rules.ws_url)]
    headers: Headers = []
    protocols: Subprotocols = []
    timeout_ms: Timeout = 10_000
    tls: Tls | None = None
    connect_to: ConnectTo = ""
    auth: HandshakeAuth | None = None


class WsMessage(Part, omit_defaults=True):
    """A message to send: `text` for a text frame, or `hex` for a binary one."""

    text: str | None = None
    hex: Annotated[str, about(rule=field_rules.hex_text)] | None = None


class WsHandshake(Struct):
    """How a WebSocket opened: the final URL, both ends, the subprotocol and the time taken."""

    url: str
    peer: str
    local: str
    protocol: str | None
    ms: float


class WsReply(Struct):
    """The message that was waited for, as text, hex and JSON, and how long it took to come."""

    kind: Literal["text", "binary"]
    text: str
    hex: str
    bytes: int
    json: Any
    ms: float


class WsClosed(Struct):
    """How a WebSocket ended: the close code and reason, and which side closed it."""

    code: int | None
    reason: str
    by: str
    error: Problem | None


class WsResult(Struct):
    """A whole exchange: the handshake, what was sent, the reply if any, and the close."""

    handshake: WsHandshake
    #: Bytes sent, or null if there was no message.
    sent: int | None
    reply: WsReply | None
    closed: WsClosed


class WsExchange(SingleSend[WsResult]):
    """Connect, send a message if there is one, wait for an answer if one is expected, and close."""

    config: WsConfig
    message: WsMessage | None = None
    expect: Expectation | None = None
