"""Every kind of node: its fields, limits, outputs and example. Its step is in `workers.run`."""

from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from msgspec import field

from signallab.documents import forms
from signallab.documents.emulators import DownFault, Emulator
from signallab.documents.fields import Part, about
from signallab.documents.loads import Load
from signallab.documents.messages import (
    ArgTests,
    Bind,
    Condition,
    Expectation,
    Expected,
    Headers,
    Method,
    Name,
    OscArgs,
    Pattern,
    Pause,
    Payload,
    Port,
    Qos,
    Request,
    Status,
    Templated,
    Timeout,
)
from signallab.documents.relays import Impairments, RelayProfile
from signallab.errors import Problem, problem
from signallab.matching import Mode, Op
from signallab.text import snake_case

NodeId = Annotated[str, about(min_length=1, max_length=200)]
Host = Annotated[str, about(sees="run", form=forms.host, min_length=1)]
OscPattern = Annotated[str, about("a pattern", sees="run", form=forms.osc_pattern)]
Connection = Annotated[NodeId, about("a ws_connect's id")]


class Retry(Part):
    """Tries a failed step again. No pause exceeds 60 s."""

    attempts: Annotated[int, about(ge=1, le=10)] = 3
    delay_ms: Pause = 500
    backoff: Literal["fixed", "exponential"] = "fixed"


class Repeat(Part):
    """Sends again and again; each send renders afresh and has its own retries."""

    until: Literal["count", "duration"] = "count"
    count: Annotated[int, about(ge=2, le=10_000)] = 10
    duration_ms: Annotated[int, about(ge=1, le=300_000)] = 10_000
    interval_ms: Annotated[int, about(ge=10, le=60_000)] = 1000
    jitter_ms: Pause = 0

    @property
    def planned_ms(self) -> int:
        return (self.count - 1) * self.interval_ms if self.until == "count" else self.duration_ms


class Comparison(Part):
    value: Templated
    op: Op = "eq"
    expected: Expected = ""


class UdpReply(Expectation):
    """Sends from `bind` and waits there for the answer; silence fails the step."""

    bind: Bind = "0.0.0.0:0"
    variable: Name = "reply"


class OscReply(Part):
    """Sends from `bind` and waits there for the answer; silence fails the step."""

    address: OscPattern = "/*"
    args: ArgTests = []
    timeout_ms: Timeout = 2000
    bind: Bind = "0.0.0.0:0"
    variable: Name = "reply"


class Node(Part, kw_only=True, tag_field="type", tag=snake_case):
    outputs: ClassVar[tuple[str, ...]] = ("next",)
    optional_outputs: ClassVar[tuple[str, ...]] = ()
    example: ClassVar[dict[str, Any]] = {}
    refused = {name: f"node.{name}_unsupported" for name in ("retry", "repeat", "load")}

    id: NodeId
    x: float | None = None
    y: float | None = None

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    def sets(self, port: str) -> str | None:
        """The variable that is set when the node is left by this output."""
        return None


class Retried(Node, kw_only=True):
    retry: Retry | None = None


class Send(Retried, kw_only=True):
    repeat: Repeat | None = None
    load: Load | None = None

    def faults(self) -> Iterator[Problem]:
        if self.load and (self.retry or self.repeat):
            yield problem("node.load_alone", field="load")


class Wait(Retried, kw_only=True):
    outputs = ("matched",)
    optional_outputs = ("timeout",)

    timeout_ms: Timeout = 2000
    variable: Name = "reply"

    def sets(self, port: str) -> str | None:
        return self.variable if port == "matched" else None


class PayloadWait(Wait, kw_only=True):
    mode: Mode = "any"
    pattern: Pattern = ""


class ResponseReader(Node):
    """Reads its branch's latest HTTP response."""


class Start(Node):
    """Where the run begins. Exactly one."""


class End(Node):
    """Passes once, after the last branch. Exactly one."""

    outputs = ()


class Fork(Node):
    """Runs two branches in parallel, each with its own copy of the variables."""

    outputs = ("branch1", "branch2")


class Join(Node):
    """Waits for every incoming edge, and merges the variables; the later edge wins."""


class Delay(Node):
    """Pauses its branch."""

    example = {"ms": 500}

    ms: Pause


class Log(Node):
    """Writes a line into the steps."""

    example = {"message": "run {{run.id}} began"}

    message: Templated


class Loop(Node):
    """Runs `body`, one branch that leads back here, until the condition holds after a pass.
    Running out with a condition takes `limit`, or fails if that is not wired."""

    outputs = ("body", "done")
    optional_outputs = ("limit",)
    example = {"max": 5, "until": {"value": "{{counter}}", "op": "ge", "expected": "3"}}

    max: Annotated[int, about(ge=1, le=1000)]
    until: Comparison | None = None


class Http(Send):
    """Sends a request, following redirects. Any status passes: check it in the next node."""

    example = {"request": {"method": "GET", "url": "http://127.0.0.1:8080/health"}}

    request: Request


class Osc(Send):
    """Sends an OSC message over UDP."""

    example = {"target": "127.0.0.1:9000", "address": "/dim", "args": [{"type": "int", "value": 1}]}

    target: Annotated[str, about("host:port", sees="run", form=forms.target, min_length=1)]
    address: Annotated[str, about(sees="run", form=forms.osc_address, min_length=1)]
    args: OscArgs = []
    reply: OscReply | None = None

    def sets(self, port: str) -> str | None:
        return self.reply.variable if self.reply and not self.load else None


class Udp(Send):
    """Sends a datagram: `text` or `hex`."""

    example = {"target": "127.0.0.1:7100", "text": "STATE?", "reply": {"mode": "any"}}

    target: Annotated[
        str,
        about("host:port, or several with commas", sees="run", form=forms.targets, min_length=1),
    ]
    text: Annotated[str, about(sees="run", form=forms.datagram_text, accept=forms.json_as_text)] = (
        ""
    )
    hex: Annotated[str, about(sees="run", form=forms.datagram_hex)] = ""
    reply: UdpReply | None = None

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        if self.text and self.hex:
            yield problem("node.text_or_hex", field="hex")

    def sets(self, port: str) -> str | None:
        return self.reply.variable if self.reply and not self.load else None


class Tcp(Send):
    """Connects, writes, reads up to 1,024 bytes for 250 ms, and closes."""

    example = {"host": "127.0.0.1", "port": 7200, "payload": "PING\n"}

    host: Host
    port: Port
    payload: Payload = ""
    timeout_ms: Timeout = 4000
    variable: Annotated[Name, about("keeps the answer")] | None = None

    def sets(self, port: str) -> str | None:
        return None if self.load else self.variable


class Mqtt(Send, kw_only=True):
    """Publishes one MQTT 3.1.1 message."""

    example = {"host": "127.0.0.1", "topic": "lamp/set", "payload": "on"}

    host: Host
    port: Port = 1883
    topic: Annotated[str, about(sees="run", form=forms.topic, min_length=1)]
    payload: Payload = ""
    qos: Qos = 0
    retain: bool = False
    username: Templated = ""
    password: Templated = ""


class WsConnect(Retried):
    """Opens a WebSocket until ws_close or the run's end. Run again, it reconnects."""

    example = {"url": "ws://127.0.0.1:9001/echo"}

    url: Annotated[str, about(sees="run", form=forms.ws_url, accept=forms.trimmed, min_length=1)]
    headers: Headers = []
    protocols: Annotated[list[Annotated[str, about(form=forms.token)]], about(max_length=32)] = []
    timeout_ms: Timeout = 10_000


class WsSend(Send):
    """Sends a WebSocket message."""

    example = {"connection": "socket", "text": "hello"}

    connection: Connection
    text: Annotated[str, about(sees="run", form=forms.ws_message, accept=forms.json_as_text)] = ""
    binary: Annotated[bool, about("then text is hex")] = False


class WsClose(Node):
    """Closes a WebSocket."""

    example = {"connection": "socket"}

    connection: Connection
    code: Annotated[int, about("1000 or 3000-4999")] = 1000
    reason: Annotated[str, about(sees="run", form=forms.close_reason)] = ""

    def faults(self) -> Iterator[Problem]:
        if self.code != 1000 and not 3000 <= self.code <= 4999:
            yield problem("node.close_code", field="code", value=self.code)


class WaitOsc(Wait):
    """Waits for an OSC message. Stores address, args, from, ms."""

    example = {"bind": "127.0.0.1:9001", "address": "/pong"}

    bind: Bind
    address: OscPattern = "/*"
    args: ArgTests = []


class WaitUdp(PayloadWait):
    """Waits for a datagram. Stores text, hex, bytes, match, from, ms."""

    example = {"bind": "127.0.0.1:7101", "mode": "contains", "pattern": "ON"}

    bind: Bind


class WaitMqtt(PayloadWait, kw_only=True):
    """Waits for an MQTT message, but not a retained one. Stores as wait_udp, and topic."""

    example = {"host": "127.0.0.1", "topic": "lamp/#"}

    host: Annotated[str, about(sees="params", form=forms.host, min_length=1)]
    port: Port = 1883
    topic: Annotated[str, about("a filter", sees="params", form=forms.topic_filter, min_length=1)]
    username: Annotated[str, about(sees="setup")] = ""
    password: Annotated[str, about(sees="setup")] = ""


class WaitWs(PayloadWait):
    """Waits for a WebSocket message. Stores as wait_udp, and json, kind."""

    example = {"connection": "socket", "mode": "contains", "pattern": "hello"}

    connection: Connection


class WaitHttp(Wait, kw_only=True):
    """Waits for a request at the run's HTTP emulator on `bind`, else at a listener that answers
    204. Stores method, path, query, headers, body, json, params, from, ms."""

    example = {"bind": "127.0.0.1:8090", "method": "POST", "path": "/hooks/:id"}

    bind: Bind
    method: Method = "ANY"
    path: Annotated[str, about(sees="run", form=forms.route_path)] = "/*"
    when: Annotated[list[Condition], about(max_length=16)] = []
    variable: Name = "request"


class Extract(ResponseReader):
    """Keeps a part of the latest response in a variable."""

    example = {"variable": "token", "from": "json", "expr": "$.token"}

    variable: Name
    source: Literal["json", "header", "status", "body", "regex"] = field(name="from")
    expr: Annotated[
        str, about("JSON path, header name or regex (group 1)", form=forms.extraction)
    ] = ""

    def sets(self, port: str) -> str | None:
        return self.variable


class AssertStatus(ResponseReader):
    """Checks the latest response's status."""

    example = {"status": 200}

    status: Status


class AssertBody(ResponseReader):
    """Checks the first 256 KiB of the latest response's body."""

    example = {"contains": "ok"}

    contains: Templated


class AssertHeader(ResponseReader):
    """Checks a header of the latest response."""

    example = {"name": "content-type", "contains": "json"}

    name: Annotated[Templated, about(min_length=1)]
    contains: Annotated[Templated, about("empty: present")] = ""


class AssertLatency(ResponseReader):
    """Checks how long the latest response took."""

    example = {"max_ms": 200}

    max_ms: Annotated[float, about(ge=0, le=120_000)]


class AssertValue(Node):
    """Checks a value."""

    example = {"value": "{{counter}}", "op": "lt", "expected": "10"}

    value: Templated
    op: Op = "eq"
    expected: Expected = ""


class BranchStatus(ResponseReader):
    """Branches on the latest response's status."""

    outputs = ("yes", "no")
    example = {"status": 200}

    status: Status


class BranchValue(AssertValue):
    """Branches on a value."""

    outputs = ("yes", "no")


class EmulatorNode(Node, tag="emulator"):
    """Plays an API or a device for the whole run. The step passes at once."""

    example = {
        "emulator": {
            "protocol": "http",
            "bind": "127.0.0.1:8080",
            "routes": [{"path": "/users/:id", "responses": [{"body": "{{request.params.id}}"}]}],
        }
    }

    emulator: Emulator
    variable: Annotated[Name, about("keeps its url, address, host, port: for port 0")] | None = None

    def sets(self, port: str) -> str | None:
        return self.variable


class EmulatorState(Node):
    """Takes one of the run's emulators down, or brings it up."""

    example = {"emulator": "api", "down": True}

    emulator: Annotated[NodeId, about("an emulator node's id")]
    down: bool = True
    fault: DownFault = "unavailable"


class Impairment(Node):
    """Forwards `listen` to `target` for the whole run, degrading the traffic."""

    example = {"listen": "127.0.0.1:7000", "target": "127.0.0.1:7100", "profile": {"loss": 0.1}}

    listen: Annotated[str, about("IP:port", sees="params", form=forms.bind, min_length=1)]
    target: Annotated[str, about("host:port", sees="params", form=forms.target, min_length=1)]
    protocol: Literal["udp", "tcp"] = "udp"
    profile: RelayProfile = field(default_factory=Impairments)


class ImpairmentChange(Node):
    """Gives one of the run's relays a new profile, which begins a new phase."""

    example = {"relay": "link", "profile": {"preset": "4g"}}

    relay: Annotated[NodeId, about("an impairment node's id")]
    profile: RelayProfile = field(default_factory=Impairments)


AnyNode = (
    Start
    | End
    | Fork
    | Join
    | Delay
    | Log
    | Loop
    | Http
    | Osc
    | Udp
    | Tcp
    | Mqtt
    | WsConnect
    | WsSend
    | WsClose
    | WaitOsc
    | WaitUdp
    | WaitMqtt
    | WaitWs
    | WaitHttp
    | Extract
    | AssertStatus
    | AssertBody
    | AssertHeader
    | AssertLatency
    | AssertValue
    | BranchStatus
    | BranchValue
    | EmulatorNode
    | EmulatorState
    | Impairment
    | ImpairmentChange
)
