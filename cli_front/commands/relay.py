"""`signallab relay` and `signallab cut`."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated, Any, Literal

from typer import Argument, Option

from cli_front.commands.jobs import JobId
from cli_front.detaching import Detach, check_detach, start_detached
from cli_front.options import Duration, EngineFlags, Seed
from cli_front.output import Output
from cli_front.runs.results import counted
from cli_front.stopping import started, stop_requests, ticks
from signallab.client import Client
from signallab.command_types import Job
from signallab.commands.relays import NetsimCut, NetsimRead, NetsimStart, RelayConfig
from signallab.commands.traffic import TrafficPackets
from signallab.documents.files import read_json
from signallab.documents.reading import read
from signallab.documents.relays import PRESETS
from signallab.errors import LabError
from signallab.preparing.sources import names_a_file
from signallab.runtime.tasks import Tasks
from signallab.traffic.saving import CaptureFile, growing_capture

#: How often the capture's file is brought up to date. The relay's ring must last that long.
_SAVE_EVERY_S = 0.1
_SAVES_PER_COUNT = 10


async def relay(
    *,
    listen: Annotated[str, Argument(metavar="LISTEN", help="IP:port; port 0 picks one.")],
    target: Annotated[str, Argument(metavar="TARGET", help="host:port.")],
    protocol: Annotated[Literal["udp", "tcp"], Option(help="What to relay.")] = "udp",
    profile: Annotated[
        str | None,
        Option(
            metavar="PRESET|JSON|FILE",
            help=f"""One of {", ".join(PRESETS)}; or such as '{{"loss": 0.1}}'.""",
        ),
    ] = None,
    capture: Annotated[
        str | None, Option(metavar="FILE", help="Write the traffic as .pcap or .pcapng.")
    ] = None,
    keep_traffic: Annotated[
        bool, Option("--keep-traffic", help="Capture without a file, for `signallab traffic`.")
    ] = False,
    detach: Detach = False,
    seed: Seed = None,
    seconds: Duration = None,
    engine: EngineFlags,
    out: Output,
) -> None:
    """Forward LISTEN to TARGET with faults, and print the counts.

    SIGUSR1 cuts the open TCP connections.
    """
    is_file = profile and profile not in PRESETS and names_a_file(profile)
    config: dict[str, Any] = {
        "listen": listen,
        "target": target,
        "protocol": protocol,
        "seed": seed,
        "profile": read_json(str(profile)) if is_file else profile,
        "capture": bool(capture) or keep_traffic,
    }
    start = NetsimStart(read(config, RelayConfig, strict=True)[0])
    out.warn(start.config.profile.warnings(start.config.protocol))
    if keep_traffic and not engine.server:
        raise LabError("cli.needs", option="--keep-traffic", other="--server")
    if detach:
        check_detach(engine, capture=capture, **{"for": seconds})
        async with engine.client() as client:
            await start_detached(client, [start], out)
        return
    async with AsyncExitStack() as stack:
        stop = stack.enter_context(stop_requests())
        client = await stack.enter_async_context(engine.connected())
        async with started(client, start) as job, _cutting_on_signal(client, job, out):
            # Only now, so that a relay that cannot start leaves an earlier capture as it is.
            file = stack.enter_context(growing_capture(capture)) if capture else None
            out.event("started", job.params, job_id=job.id)
            out.note(out.words.text("cli.relaying", job.params, target=target), "heading")
            await _follow(client, job, file, ticks(stop, _SAVE_EVERY_S, seconds), out)
        record = await client.call(NetsimRead(job.id))
        if file:
            file.add(await client.call(TrafficPackets(job.id, file.after)))
            out.warn(file.warnings())
            out.note(out.words.text("traffic.saved", packets=file.written, path=capture))
    out.event("summary", record, job_id=job.id)
    out.line(counted(record.counts))


async def cut(job_id: JobId, engine: EngineFlags, out: Output) -> None:
    """Cut the open TCP connections of a lab host's relay, idle ones too."""
    engine.require_server()
    async with engine.client() as client:
        count = await client.call(NetsimCut(job_id))
    out.result({"cut": count}, out.words.text("impair.cut", connections=count))


async def _follow(
    client: Client, job: Job, file: CaptureFile | None, beats: AsyncIterator[None], out: Output
) -> None:
    """Save what is captured, and print the counts when they have changed."""
    shown, number = None, 0
    async for _ in beats:
        number += 1
        if file:
            file.add(await client.call(TrafficPackets(job.id, file.after)))
        if number % _SAVES_PER_COUNT == 0:
            counts = (await client.call(NetsimRead(job.id))).counts
            if counts != shown and any(counts.values()):
                shown = counts
                out.event("counts", job_id=job.id, counts=counts)
                out.note(counted(counts), "faint")


@asynccontextmanager
async def _cutting_on_signal(client: Client, job: Job, out: Output) -> AsyncIterator[None]:
    async def cut_now() -> None:
        try:
            count = await client.call(NetsimCut(job.id))
        except LabError as error:
            out.warn(error.problems)
        else:
            out.event("cut", job_id=job.id, cut=count)
            out.note(out.words.text("impair.cut", connections=count))

    loop = asyncio.get_running_loop()
    async with Tasks() as tasks:
        loop.add_signal_handler(signal.SIGUSR1, lambda: tasks.start("cut", cut_now()))
        try:
            yield
        finally:
            loop.remove_signal_handler(signal.SIGUSR1)
