"""`signallab traffic`."""

from datetime import datetime
from typing import Annotated, Literal

from typer import Option

from cli_front.commands.jobs import JobId
from cli_front.options import EngineFlags
from cli_front.output import Output
from signallab.commands.traffic import Decoding, TrafficPackets, TrafficRead
from signallab.documents.relays import Direction
from signallab.errors import LabError
from signallab.preparing.sources import checked
from signallab.problems import problem
from signallab.results.packets import CapturedPacket, Fate, Fault
from signallab.text import compact_json
from signallab.traffic.saving import save_capture


async def traffic(
    *,
    job_id: JobId,
    after: Annotated[int, Option(metavar="SEQ", help="Only later packets.")] = 0,
    limit: Annotated[int, Option(metavar="N", help="At most this many; up to 1,000.")] = 100,
    newest: Annotated[bool, Option("--newest", help="The last packets, not the first.")] = False,
    decode: Annotated[Decoding, Option(help="How to read the bytes.")] = "auto",
    direction: Annotated[Direction | None, Option(help="up is towards the target.")] = None,
    fate: Annotated[
        Literal[Fate, Fault] | None, Option(help="Only packets with this fate or fault.")
    ] = None,
    connection: Annotated[int | None, Option(metavar="N", help="Only this connection.")] = None,
    contains: Annotated[str, Option(metavar="TEXT", help="Only packets that hold this.")] = "",
    full: Annotated[bool, Option("--full", help="Show all of each packet.")] = False,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help="Write all of it as .pcap or .pcapng."),
    ] = None,
    engine: EngineFlags,
    out: Output,
) -> None:
    """Show what a lab host's relay captured, while it runs or after it has ended."""
    engine.require_server()
    paging = {"after": after, "limit": limit, "newest": newest, "decode": decode}
    filters = {"direction": direction, "fate": fate, "connection": connection, "contains": contains}
    query = checked(TrafficRead, jobId=job_id, **paging, **filters)
    if output:
        for name, value in (paging | filters).items():
            if value != getattr(TrafficRead(job_id), name):
                raise LabError("cli.exclusive", options=["--output", f"--{name}"])
        await _save(job_id, output, engine, out)
        return
    async with engine.client() as client:
        found = await client.call(query)
    out.result(found, *(line for packet in found.packets for line in _lines(packet, full=full)))
    if found.evicted > after:
        out.warn([problem("traffic.evicted", packets=found.evicted)])
    if found.more and not newest:
        out.note(out.words.text("traffic.more", after=found.packets[-1].seq), "faint")


async def _save(job_id: int, path: str, engine: EngineFlags, out: Output) -> None:
    async with engine.client() as client:
        capture = await client.call(TrafficPackets(job_id))
    file = save_capture(path, capture)
    out.warn(file.warnings())
    saved = {"packets": file.written, "path": path}
    out.result(saved, out.words.text("traffic.saved", saved))


def _lines(packet: CapturedPacket, *, full: bool) -> list[str]:
    clock = datetime.fromtimestamp(packet.ts / 1000).astimezone().strftime("%H:%M:%S.%f")[:-3]
    fate = ",".join((packet.fate, *packet.faults))
    head = f"{packet.seq:>6}  {clock}  #{packet.connection:<3} {packet.direction:<4}  {fate:<9}"
    lines = [f"{head}  {packet.bytes:>5} B  {packet.summary}"]
    if full:
        details = (*map(compact_json, packet.messages), packet.text, packet.hex)
        lines += (f"        {detail}" for detail in details if detail)
    return lines
