"""The tool that listens at a port, or to an MQTT broker."""

import asyncio
from typing import Annotated, Any, Literal

from mcp_front.tool import Arguments, ToolCall, ToolResult, tool
from signallab.commands import sends
from signallab.commands.jobs import JobStarted
from signallab.documents.attaching import attach
from signallab.documents.fields import about
from signallab.errors import located
from signallab.network.addresses import parse_bind
from signallab.preparing.sources import checked
from signallab.problems import problem
from signallab.protocols.mqtt.commands import ListenMqtt, listening_to
from signallab.protocols.osc.parts import Transport
from signallab.results.events import Event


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
async def listen(arguments: Listening, call: ToolCall) -> ToolResult:
    """Collect the OSC messages or UDP datagrams that arrive at a local port for some seconds,
    or a broker's MQTT messages, its retained ones first."""
    if "://" in arguments.bind:
        return await _listen_to_broker(arguments, call)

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
    return ToolResult(
        {"received": heard.received},
        call.words.text("mcp.heard", count=len(heard.received), bind=heard.local),
        warnings=[problem("mcp.firewall")] if is_suspect else [],
        rest=call.words.text("mcp.rest_heard"),
    )


async def _listen_to_broker(arguments: Listening, call: ToolCall) -> ToolResult:
    with located(field="bind"):
        source = listening_to(arguments.bind, **arguments.mqtt)
    source = await asyncio.to_thread(attach, source, ListenMqtt)
    command = checked(ListenMqtt, **source, seconds=arguments.seconds, max=arguments.max)
    heard = await call.client.call(command)
    return ToolResult(
        {"received": heard.received},
        call.words.text("mqtt.heard", count=len(heard.received), source=heard.local),
        warnings=[heard.lost] if heard.lost else [],
        rest=call.words.text("mcp.rest_heard"),
    )
