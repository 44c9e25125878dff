"""Single messages, and listening."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Annotated, Any, Literal

import msgspec

from mcp_front.tool import Answer, Arguments, Call, shown_as, tool
from mcp_front.tools.arguments import Headers
from signallab.addresses import parse_bind, parse_target
from signallab.commands import sends
from signallab.commands.base import Event, SingleSend
from signallab.commands.jobs import JobStarted
from signallab.documents import messages
from signallab.documents.fields import about
from signallab.documents.messages import Auth, Bind, Method, OscArgs, Payload, Qos, Timeout
from signallab.errors import LabError, Problem, located, problem
from signallab.text import CUT

MAX_BODY = 16 * 1024

Hex = Annotated[str, about("or bytes, like de ad be ef")]
_OSC_ARGS = (
    'like [1, 0.5, "go", true], or {"type": "float", "value": 1} with a type of int, float, str, '
    "long, double, bool, blob or nil"
)


class Osc(Arguments):
    target: Annotated[str, about("host:port")]
    address: Annotated[str, about("like /cue/1/go")]
    args: Annotated[OscArgs, about(_OSC_ARGS), shown_as(type="array", items={})] = []


class Udp(Arguments):
    target: Annotated[str, about("host:port, or several with commas")]
    text: Payload | None = None
    hex: Hex | None = None

    def faults(self) -> Iterable[Problem]:
        return self.exactly_one("text", "hex")


class Http(Arguments, kw_only=True):
    method: Method = "GET"
    url: str
    headers: Headers = []
    body: Payload | None = None
    timeout_ms: Timeout = 10_000
    auth: Auth | None = None


class Mqtt(Arguments):
    broker: Annotated[str, about("host, or host:port")]
    topic: str
    payload: Payload = ""
    qos: Qos = 0
    retain: Annotated[bool, about("with an empty payload, clears the topic")] = False
    username: str = ""
    password: str = ""


class Ws(Arguments):
    url: Annotated[str, about("ws:// or wss://")]
    text: Payload | None = None
    hex: Hex | None = None
    headers: Headers = []
    protocols: list[str] = []
    expect: Annotated[str, about("wait for a message that contains this")] = ""
    expect_regex: Annotated[str, about("or that matches this")] = ""
    wait: Annotated[bool, about("or for any message")] = False
    timeout_ms: Timeout = 2000

    def faults(self) -> Iterable[Problem]:
        if self.text and self.hex:
            yield problem("node.text_or_hex", field="hex")
        if self.expect or self.expect_regex:
            yield from self.exactly_one("expect", "expect_regex", "wait")

    def message(self) -> sends.WsMessage | None:
        if self.hex:
            return sends.WsMessage(hex=self.hex)
        return None if self.text is None else sends.WsMessage(self.text)

    def expectation(self) -> messages.Expectation | None:
        if self.expect:
            return messages.Expectation("contains", self.expect, self.timeout_ms)
        if self.expect_regex:
            return messages.Expectation("regex", self.expect_regex, self.timeout_ms)
        return messages.Expectation(timeout_ms=self.timeout_ms) if self.wait else None


class Listening(Arguments):
    bind: Bind
    protocol: Literal["osc", "udp"] = "osc"
    seconds: Annotated[float, about(ge=0.1, le=60)] = 5
    max: Annotated[int, about("stop after this many", ge=1, le=1000)] = 100
    groups: Annotated[list[str], about("multicast groups to join", max_length=20)] = []


@tool()
async def send_osc(arguments: Osc, call: Call) -> Answer:
    """Send one OSC message over UDP. Nothing confirms its arrival: to check a reply, run an
    experiment whose osc node has `reply`."""
    return await deliver(sends.OscSend(arguments.target, arguments.address, arguments.args), call)


@tool()
async def send_udp(arguments: Udp, call: Call) -> Answer:
    """Send one UDP datagram, given as text or hex. Nothing confirms its arrival."""
    payload = (
        messages.HexPayload(arguments.hex)
        if arguments.hex
        else messages.TextPayload(arguments.text or "")
    )
    config = sends.BroadcastConfig(target=arguments.target, payload=payload)
    return await deliver(sends.BroadcastSend(config), call)


@tool()
async def send_http(arguments: Http, call: Call) -> Answer:
    """Send one HTTP request, and get the status, latency, headers and the body's first 16 KiB."""
    request = messages.Request(
        **{name: getattr(arguments, name) for name in Http.__struct_fields__}
    )
    return await deliver(sends.HttpRequest(request), call)


@tool()
async def send_mqtt(arguments: Mqtt, call: Call) -> Answer:
    """Publish one MQTT 3.1.1 message. To receive, run an experiment with a wait_mqtt node."""
    with located(field="broker"):
        host, port = parse_target(arguments.broker.removeprefix("mqtt://"), default_port=1883)
    config = sends.MqttConfig(host, port, username=arguments.username, password=arguments.password)
    publish = sends.MqttPublishOnce(
        config, arguments.topic, arguments.payload, arguments.qos, arguments.retain
    )
    return await deliver(publish, call)


@tool()
async def send_ws(arguments: Ws, call: Call) -> Answer:
    """Open a WebSocket, send text or hex if given, wait for a reply if asked to, and close."""
    config = sends.WsConfig(arguments.url, arguments.headers, arguments.protocols)
    return await deliver(
        sends.WsExchange(config, arguments.message(), arguments.expectation()), call
    )


@tool()
async def listen(arguments: Listening, call: Call) -> Answer:
    """Collect the OSC messages or UDP datagrams that arrive at a local port for some seconds."""

    def report(event: Event) -> None:
        if isinstance(event, JobStarted):
            call.progress(call.words.text("mcp.listening", bind=arguments.bind))

    command = sends.Listen(
        arguments.bind, arguments.protocol, arguments.seconds, arguments.max, arguments.groups
    )
    heard = await call.client.call(command, report)
    is_suspect = not heard.received and parse_bind(arguments.bind).host in ("0.0.0.0", "::")
    return Answer(
        {"received": heard.received},
        call.words.text("mcp.heard", count=len(heard.received), bind=heard.local),
        warnings=[problem("mcp.firewall")] if is_suspect else [],
        rest=call.words.text("mcp.rest_heard"),
    )


async def deliver(command: SingleSend[Any], call: Call) -> Answer:
    """Send, whether the message came as arguments or from the signal library."""
    answer = _answer(command, await call.client.call(command), call)
    if b"{{" not in msgspec.json.encode(command):
        return answer
    return replace(answer, warnings=[*answer.warnings, problem("mcp.no_templates")])


def _answer(command: SingleSend[Any], reply: Any, call: Call) -> Answer:
    match command:
        case sends.OscSend():
            summary = call.words.text("step.sent", count=reply, target=command.target)
            return Answer({"sent": True, "bytes": reply}, summary, ())
        case sends.BroadcastSend():
            size = reply.bytes // max(reply.packets, 1)
            summary = call.words.text("step.sent", count=size, target=reply.resolved)
            return Answer({"sent": reply.packets > 0, "result": reply}, summary)
        case sends.MqttPublishOnce():
            return Answer({"sent": True, "summary": command.summary(call.words)})
        case sends.HttpRequest():
            return _response(reply, command.request.url, call)
    return Answer(reply)


def _response(response: sends.HttpResponse, url: str, call: Call) -> Answer:
    if not response.status:
        raise LabError(response.failure(url))
    whole = response.body.encode()
    body = whole[:MAX_BODY].decode(errors="ignore")
    is_cut = response.truncated or len(whole) > MAX_BODY
    shown = ("status", "status_text", "latency_ms", "headers")
    return Answer(
        {name: getattr(response, name) for name in shown}
        | {"body": body, "body_bytes": response.body_bytes, "truncated": is_cut},
        call.words.text(
            "mcp.response",
            status=f"{response.status} {response.status_text}".strip(),
            ms=response.latency_ms,
            count=response.body_bytes,
        ),
        [*(f"{name}: {value}" for name, value in response.headers), f"\n{body}{CUT * is_cut}"],
        [problem("mcp.body_cut", bytes=response.body_bytes)] if is_cut else [],
    )
