"""Nodes for WebSockets."""

from collections.abc import Iterator
from typing import Annotated, Any

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.messages import Expectation, Headers, Name, Pattern, Timeout
from signallab.documents.nodes import Node, NodeId, PayloadWait, Retried, Send
from signallab.documents.tls import ConnectTo, Tls
from signallab.problems import Problem, problem
from signallab.protocols.http.request import BasicAuth, BearerAuth, DigestAuth, NoAuth
from signallab.templating.matching import Mode

HandshakeAuth = NoAuth | BasicAuth | DigestAuth | BearerAuth
ConnectId = Annotated[NodeId, about("a ws_connect's id")]
Subprotocols = Annotated[list[Annotated[str, about(rule=field_rules.token)]], about(max_length=32)]
MessageText = Annotated[
    str, about(scope="run", rule=field_rules.ws_message, accept=field_rules.json_as_text)
]


class AutoReply(Part, kw_only=True):
    """Answers each message that matches, which no step then sees."""

    mode: Mode
    pattern: Pattern = ""
    send: MessageText
    binary: Annotated[bool, about("then send is hex")] = False


class WsConnect(Retried):
    """Opens a WebSocket, with the cookies so far, until ws_close or the run's end.
    Run again, it reconnects."""

    in_journey = True
    example = {"url": "ws://127.0.0.1:9001/echo"}

    url: Annotated[
        str,
        about(
            scope="run",
            rule=field_rules.ws_url,
            accept=field_rules.trimmed,
            is_url=True,
            min_length=1,
        ),
    ]
    headers: Headers = []
    auth: HandshakeAuth | None = None
    protocols: Subprotocols = []
    timeout_ms: Timeout = 10_000
    tls: Tls | None = None
    connect_to: ConnectTo = ""
    auto_reply: Annotated[
        list[AutoReply], about("as to heartbeats; the first that matches", max_length=32)
    ] = []
    ping_ms: Annotated[int, about("send a ping frame this often", ge=10, le=3_600_000)] | None = (
        None
    )


class WsReply(Expectation):
    """Waits for a message that matches; silence fails the step."""

    variable: Name = "reply"


class WsSend(Send):
    """Sends a WebSocket message."""

    schemes = ("ws", "wss")
    example = {"connection": "socket", "text": "hello"}

    connection: ConnectId
    text: MessageText = ""
    binary: Annotated[bool, about("then text is hex")] = False
    reply: WsReply | None = None

    @classmethod
    def from_url(cls, url: str, body: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
        own = {key: value for key, value in given.items() if key in cls.__struct_fields__}
        rest = {key: value for key, value in given.items() if key not in own}
        return [
            {"id": "connect", "type": "ws_connect", "url": url, **rest},
            {"type": "ws_send", "connection": "connect", "text": body or "", **own},
        ]

    def sets(self, port: str) -> tuple[str, ...]:
        return (self.reply.variable,) if self.reply and not self.load else ()


class WsClose(Node):
    """Closes a WebSocket."""

    in_journey = True
    example = {"connection": "socket"}

    connection: ConnectId
    code: Annotated[int, about("1000 or 3000-4999")] = 1000
    reason: Annotated[str, about(scope="run", rule=field_rules.close_reason)] = ""

    def faults(self) -> Iterator[Problem]:
        if self.code != 1000 and not 3000 <= self.code <= 4999:
            yield problem("node.close_code", field="code", value=self.code)


class WaitWs(PayloadWait):
    """Waits for a WebSocket message. Stores as wait_udp, and json, kind."""

    in_journey = True
    example = {"connection": "socket", "mode": "contains", "pattern": "hello"}

    connection: ConnectId
