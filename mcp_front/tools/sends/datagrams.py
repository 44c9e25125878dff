"""Tools that send OSC and UDP, and listen for them."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

from mcp_front.tool import Answer, Arguments, Call, shown_as, tool
from mcp_front.tools.runs import run
from mcp_front.tools.sends.base import Hex, deliver, worded
from mcp_front.tools.sends.mqtt import listen_to_broker
from signallab.commands import sends
from signallab.commands.jobs import JobStarted
from signallab.documents import messages
from signallab.documents.fields import about
from signallab.documents.messages import Payload
from signallab.network.addresses import parse_bind
from signallab.preparing.sweeps import MAX_SECONDS, has_wave, sweep
from signallab.problems import Problem, problem
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.osc.parts import Bundle, OscArgs, Transport, sending_faults
from signallab.protocols.udp.commands import BroadcastConfig, BroadcastResult, BroadcastSend
from signallab.protocols.udp.nodes import Multicast
from signallab.results.events import Event

_OSC_ARGS = (
    'like [1, 0.5, "go", true], or {"type": "float", "value": 1} with a type of int, float, str, '
    "long, double, bool, blob or nil"
)
#: A longer sweep runs in the background, because clients give a call about a minute.
_LONGEST_WAIT_S = 50
_Multicast = Annotated[Multicast, about("{interface, ttl}"), shown_as(type="object")]


class Osc(Arguments):
    """The arguments of `send_osc`: a message or a bundle, sent once or repeated at a rate."""

    target: Annotated[str, about("host:port")]
    address: Annotated[str, about("like /cue/1/go")] = ""
    args: Annotated[OscArgs, about(_OSC_ARGS), shown_as(type="array", items={})] = []
    bundle: Annotated[
        Bundle,
        about("or several {address, args}"),
        shown_as(type="array", items={"type": "object"}),
    ] = []
    time_tag: Annotated[str, about("+250ms, or ISO 8601")] = ""
    transport: Transport = "udp"
    multicast: _Multicast | None = None
    seconds: Annotated[float, about("repeat for so long", ge=0.001, le=MAX_SECONDS)] | None = None
    rate_hz: Annotated[float, about("default 60", ge=0.01, le=1000)] | None = None

    def faults(self) -> Iterable[Problem]:
        yield from sending_faults(self)
        if self.seconds is None and (self.rate_hz or has_wave(self.sending())):
            yield problem("osc.needs_duration", option="seconds")

    def sending(self) -> dict[str, Any]:
        """The fields that a single send and an osc node have too."""
        return {name: getattr(self, name) for name in OscSend.__struct_fields__}


class Udp(Arguments):
    """The arguments of `send_udp`: text or hex, and the targets that each get it."""

    target: Annotated[str, about("host:port, or several with commas")]
    text: Payload | None = None
    hex: Hex | None = None
    multicast: _Multicast | None = None

    def faults(self) -> Iterable[Problem]:
        return self.exactly_one("text", "hex")


class Listening(Arguments):
    """The arguments of `listen`: a port or an MQTT filter, and when to stop collecting."""

    bind: Annotated[str, about("IP:port, or mqtt(s)://[user:password@]host:port/filter")]
    protocol: Literal["osc", "udp"] = "osc"
    seconds: Annotated[float, about(ge=0.1, le=60)] = 5
    max: Annotated[int, about("stop after this many", ge=1, le=1000)] = 100
    groups: Annotated[list[str], about("multicast groups to join", max_length=20)] = []
    mqtt: Annotated[dict[str, Any], about("version, client_id, tls")] = {}
    transport: Transport = "udp"


@tool()
async def send_osc(arguments: Osc, call: Call) -> Answer:
    """Send an OSC message or bundle. With `seconds` it sweeps an argument such as
    "{{wave(sine, hz=0.5, min=0, max=1)}}" (or ramp, triangle, square, noise). To check a reply,
    run an experiment whose osc node has `reply`."""
    if arguments.seconds is None:
        return await deliver(OscSend(**arguments.sending()), call)
    plan = sweep(arguments.sending(), arguments.seconds, arguments.rate_hz)
    return await run(plan, call, background=arguments.seconds > _LONGEST_WAIT_S)


@tool()
async def send_udp(arguments: Udp, call: Call) -> Answer:
    """Send one UDP datagram, given as text or hex. Nothing confirms its arrival."""
    payload = (
        messages.HexPayload(arguments.hex)
        if arguments.hex
        else messages.TextPayload(arguments.text or "")
    )
    config = BroadcastConfig(
        target=arguments.target, payload=payload, multicast=arguments.multicast
    )
    return await deliver(BroadcastSend(config), call)


@tool()
async def listen(arguments: Listening, call: Call) -> Answer:
    """Collect the OSC messages or UDP datagrams that arrive at a local port for some seconds,
    or a broker's MQTT messages, its retained ones first."""
    if "://" in arguments.bind:
        return await listen_to_broker(
            arguments.bind, arguments.seconds, arguments.max, call, arguments.mqtt
        )

    def report(event: Event) -> None:
        if isinstance(event, JobStarted):
            call.progress(call.words.text("mcp.listening", bind=arguments.bind))

    command = sends.Listen(
        arguments.bind,
        arguments.protocol,
        arguments.seconds,
        arguments.max,
        arguments.groups,
        arguments.transport,
    )
    heard = await call.client.call(command, report)
    is_suspect = not heard.received and parse_bind(arguments.bind).host in ("0.0.0.0", "::")
    return Answer(
        {"received": heard.received},
        call.words.text("mcp.heard", count=len(heard.received), bind=heard.local),
        warnings=[problem("mcp.firewall")] if is_suspect else [],
        rest=call.words.text("mcp.rest_heard"),
    )


@worded.register
def _osc_sent(command: OscSend, reply: int, call: Call) -> Answer:
    summary = call.words.text("step.sent", count=reply, target=command.target)
    return Answer({"sent": True, "bytes": reply}, summary, ())


@worded.register
def _udp_sent(_: BroadcastSend, reply: BroadcastResult, call: Call) -> Answer:
    size = reply.bytes // max(reply.packets, 1)
    summary = call.words.text("step.sent", count=size, target=reply.resolved)
    return Answer({"sent": reply.packets > 0, "result": reply}, summary)
