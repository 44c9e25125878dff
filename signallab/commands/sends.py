"""Single sends, and listening by hand."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Struct, UnsetType

from signallab.addresses import Address
from signallab.commands.base import Event, JobWork, SingleSend
from signallab.documents import forms
from signallab.documents.fields import Part, about
from signallab.documents.messages import (
    Bind,
    Expectation,
    Headers,
    HexPayload,
    OscArgs,
    Port,
    Qos,
    Request,
    TextPayload,
    Timeout,
)
from signallab.errors import Problem, problem
from signallab.text import cut
from signallab.wording import Wording


class OscSend(SingleSend[int]):
    """Send one OSC message. The reply is its size in bytes."""

    target: Annotated[str, about("host:port", form=forms.target)]
    address: Annotated[str, about(form=forms.osc_address)]
    args: OscArgs = []


class BroadcastConfig(Part, kw_only=True):
    mode: Literal["list"] = "list"
    target: Annotated[str, about("host:port, or several with commas", form=forms.targets)]
    payload: TextPayload | HexPayload


class BroadcastResult(Struct):
    targets: int
    packets: int
    bytes: int
    errors: int
    resolved: list[str]
    summary: str


class BroadcastSend(SingleSend[BroadcastResult]):
    """Send one datagram to each target."""

    config: BroadcastConfig


class HttpResponse(Struct, kw_only=True):
    """With no answer, `status` is 0, `cause` is the last word of the code, and `problem` is set."""

    ok: bool
    status: int
    status_text: str = ""
    latency_ms: float
    headers: list[tuple[str, str]] = []
    body: str = ""
    #: The bytes themselves, only where `body` could not hold them all as text.
    body_hex: str | UnsetType = UNSET
    body_bytes: int = 0
    truncated: bool = False
    error: str | None = None
    cause: str | None = None
    problem: Problem | None = None

    def failure(self, url: str) -> Problem:
        """Why there was no answer. A Signal Lab server gives only `cause` and `error`."""
        code = f"transport.{self.cause or 'failed'}"
        return self.problem or problem(code, target=url, detail=self.error)


class HttpRequest(SingleSend[HttpResponse]):
    """Send one HTTP request."""

    request: Request


class WsConfig(Part):
    url: Annotated[str, about(form=forms.ws_url)]
    headers: Headers = []
    protocols: Annotated[list[Annotated[str, about(form=forms.token)]], about(max_length=32)] = []
    timeout_ms: Timeout = 10_000


class WsMessage(Part, omit_defaults=True):
    text: str | None = None
    hex: Annotated[str, about(form=forms.hex_text)] | None = None


class WsHandshake(Struct):
    url: str
    peer: str
    local: str
    protocol: str | None
    ms: float


class WsReply(Struct):
    kind: Literal["text", "binary"]
    text: str
    hex: str
    bytes: int
    json: Any
    ms: float


class WsClosed(Struct):
    code: int | None
    reason: str
    by: str
    error: Problem | None


class WsResult(Struct):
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


class MqttConfig(Part):
    host: Annotated[str, about(form=forms.host)]
    port: Port = 1883
    client_id: Annotated[str, about("empty: a fresh one")] = ""
    username: str = ""
    password: str = ""


class MqttPublishOnce(SingleSend[str]):
    """Publish one message. The reply is a one-line summary."""

    config: MqttConfig
    topic: Annotated[str, about(form=forms.topic)]
    payload: str = ""
    qos: Qos = 0
    retain: bool = False

    def summary(self, words: Wording) -> str:
        broker = Address(self.config.host, self.config.port)
        facts = {"count": len(self.payload.encode()), "topic": cut(self.topic), "qos": self.qos}
        return words.text("step.mqtt", facts, target=str(broker))


#: {ms, from, osc: [{address, args: [{type, value}]}]} or {ms, from, bytes, text, hex}.
Datagram = dict[str, Any]


class DatagramHeard(Event):
    datagram: Datagram


class Heard(Struct):
    received: list[Datagram]
    local: str


class Listen(JobWork[Heard]):
    """Collect datagrams until `seconds` have passed or `max` have come."""

    public = False
    worker = "workers.listener"
    kind = "listener"

    bind: Bind
    protocol: Literal["osc", "udp"] = "osc"
    seconds: Annotated[float, about(ge=0.1, le=60)] = 5
    max: Annotated[int, about(ge=1, le=1000)] = 100
    groups: Annotated[list[str], about("multicast groups to join", max_length=20)] = []

    def label(self) -> str:
        return f"{self.protocol} {self.bind}"


class ServeSends(JobWork[None]):
    """The sender's task: answer single sends until stopped."""

    public = False
    worker = "workers.sender"
    kind = "sender"
