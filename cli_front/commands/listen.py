"""`signallab listen`."""

import asyncio
from typing import TYPE_CHECKING, Annotated, Literal, cast

from typer import Argument, Option

from cli_front.options import EngineFlags
from cli_front.output import Output
from cli_front.send_flags import SendFlags, send_flags
from cli_front.stopping import call_until, stop_requests
from signallab.command_types import Command
from signallab.commands.jobs import JobsList, JobStarted
from signallab.commands.sends import Listen
from signallab.network.addresses import parse_bind
from signallab.preparing.sources import checked
from signallab.problems import Exit
from signallab.protocols.mqtt.commands import HeardMqtt, ListenMqtt, listening_to
from signallab.protocols.mqtt.send import MqttOptions
from signallab.protocols.osc.parts import Transport
from signallab.protocols.udp.commands import Datagram, DatagramHeard, Heard
from signallab.results.events import Event
from signallab.text import compact_json, printable
from signallab.wording import Wording

if TYPE_CHECKING:
    BrokerFlags = SendFlags
else:
    BrokerFlags = send_flags(MqttOptions, only=("username", "version", "client_id", "tls"))


async def listen(
    *,
    bind: Annotated[
        str, Argument(metavar="BIND", help="IP:port, or mqtt(s)://HOST[:PORT]/FILTER for a broker.")
    ],
    protocol: Annotated[Literal["osc", "udp"], Option(help="How to read datagrams.")] = "osc",
    seconds: Annotated[float, Option(metavar="N", help="How long; at most 60.")] = 5,
    most: Annotated[int, Option("--max", metavar="N", help="Stop after this many.")] = 100,
    group: Annotated[
        list[str] | None, Option(metavar="IP", help="Join a multicast group. Repeatable.")
    ] = None,
    transport: Annotated[Transport, Option(help="OSC also comes over TCP.")] = "udp",
    topic: Annotated[
        str | None,
        Option(metavar="FILTER", help="The filter, if BIND is ws(s)://HOST:PORT/PATH of a broker."),
    ] = None,
    broker: BrokerFlags,
    engine: EngineFlags,
    out: Output,
) -> Exit:
    """Print the datagrams that reach a port, or a broker's messages, as they come."""
    command: Listen | ListenMqtt
    if "://" in bind:
        source = listening_to(bind, topic, **broker.given())
        command, name = checked(ListenMqtt, **source, seconds=seconds, max=most), "mqtt"
        may_be_blocked = False
    else:
        command = checked(
            Listen,
            bind=bind,
            protocol=protocol,
            seconds=seconds,
            max=most,
            groups=group,
            transport=transport,
        )
        address, name = parse_bind(bind), protocol
        may_be_blocked = address != address.reachable()

    listening = cast(Command[Heard], command)
    events: asyncio.Queue[Event | None] = asyncio.Queue()  # --max bounds it.

    async def hear() -> Heard:
        try:
            return await call_until(stop, client, listening, events.put_nowait)
        finally:
            events.put_nowait(None)

    async def show() -> None:
        """Print events from a queue, so that no datagram comes before the port is announced."""
        while event := await events.get():
            if isinstance(event, JobStarted):
                jobs = await client.call(JobsList())  # Only the job knows which port 0 has become.
                asked = command.source() if isinstance(command, ListenMqtt) else bind
                local = next((job.params["local"] for job in jobs if job.id == event.job_id), asked)
                out.event("started", job_id=event.job_id, local=local)
                out.note(out.words.text("cli.listening", name=name, url=local), "heading")
            elif isinstance(event, DatagramHeard):
                _show(out, event.datagram)
            if out.closed:
                stop.set()

    with stop_requests() as stop:
        async with engine.connected() as client:
            heard, _ = await asyncio.gather(hear(), show())
    out.event("summary", received=len(heard.received), local=heard.local)
    if isinstance(heard, HeardMqtt):
        out.note(out.words.text("mqtt.heard", count=len(heard.received), source=heard.local))
        return out.failure([heard.lost], Exit.FAILED) if heard.lost else Exit.PASSED
    out.note(out.words.text("cli.received", count=len(heard.received)))
    if not heard.received and may_be_blocked:
        out.note(out.words.text("cli.firewall"))
    return Exit.PASSED


def _show(out: Output, datagram: Datagram) -> None:
    out.event("datagram", datagram)
    for content in _contents(datagram, out.words):
        out.line(f"{datagram['ms']:9.1f} ms  {datagram['from']}  {content}")


def _contents(datagram: Datagram, words: Wording) -> list[str]:
    if "topic" in datagram:
        is_text = "\ufffd" not in datagram["text"]
        parts = [datagram["topic"], datagram["text"] if is_text else f"[{datagram['hex']}]"]
        if datagram["properties"]:
            parts.append(compact_json(datagram["properties"]))
        if datagram["retained"]:
            parts.append(f"({words.text('mqtt.retained')})")
        return [printable("  ".join(parts))]
    if "osc" not in datagram:
        return [f"{compact_json(datagram['text'])}  [{datagram['hex']}]"]
    return [
        " ".join([message["address"], *(compact_json(arg["value"]) for arg in message["args"])])
        for message in datagram["osc"]
    ]
