"""`signallab listen`."""

import asyncio
from typing import Annotated, Literal

from typer import Argument, Option

from cli_front.options import Engine
from cli_front.output import Output
from cli_front.stopping import call_until, stop_requests
from signallab.addresses import parse_bind
from signallab.commands.base import Event
from signallab.commands.jobs import JobsList, JobStarted
from signallab.commands.sends import Datagram, DatagramHeard, Heard, Listen
from signallab.sources import checked
from signallab.text import compact_json


async def listen(
    *,
    bind: Annotated[str, Argument(metavar="BIND", help="IP:port.")],
    protocol: Annotated[Literal["osc", "udp"], Option(help="How to read datagrams.")] = "osc",
    seconds: Annotated[float, Option(metavar="N", help="How long; at most 60.")] = 5,
    most: Annotated[int, Option("--max", metavar="N", help="Stop after this many.")] = 100,
    group: Annotated[
        list[str] | None, Option(metavar="IP", help="Join a multicast group. Repeatable.")
    ] = None,
    engine: Engine,
    out: Output,
) -> None:
    """Print the datagrams that reach a port, as they come."""
    command = checked(Listen, bind=bind, protocol=protocol, seconds=seconds, max=most, groups=group)
    address = parse_bind(bind)

    events: asyncio.Queue[Event | None] = asyncio.Queue()  # --max bounds it.

    async def hear() -> Heard:
        try:
            return await call_until(stop, client, command, events.put_nowait)
        finally:
            events.put_nowait(None)

    async def show() -> None:
        """Through a queue, since datagrams must wait for the port's announcement."""
        while event := await events.get():
            if isinstance(event, JobStarted):
                jobs = await client.call(JobsList())  # Only the job knows which port 0 has become.
                local = next((job.params["local"] for job in jobs if job.id == event.job_id), bind)
                out.event("started", job_id=event.job_id, local=local)
                out.note(out.words.text("cli.listening", name=protocol, url=local), "heading")
            elif isinstance(event, DatagramHeard):
                _show(out, event.datagram)
            if out.closed:
                stop.set()

    with stop_requests() as stop:
        async with engine.connected() as client:
            heard, _ = await asyncio.gather(hear(), show())
    out.event("summary", received=len(heard.received), local=heard.local)
    out.note(out.words.text("cli.received", count=len(heard.received)))
    if not heard.received and address != address.reachable():
        out.note(out.words.text("cli.firewall"))


def _show(out: Output, datagram: Datagram) -> None:
    out.event("datagram", datagram)
    for content in _contents(datagram):
        out.line(f"{datagram['ms']:9.1f} ms  {datagram['from']}  {content}")


def _contents(datagram: Datagram) -> list[str]:
    if "osc" not in datagram:
        return [f"{compact_json(datagram['text'])}  [{datagram['hex']}]"]
    return [
        " ".join([message["address"], *(compact_json(arg["value"]) for arg in message["args"])])
        for message in datagram["osc"]
    ]
