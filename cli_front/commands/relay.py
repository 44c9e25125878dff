"""`signallab relay`."""

from typing import Annotated, Literal

from typer import Argument, Option

from cli_front.options import Duration, Engine, Seed
from cli_front.output import Output
from cli_front.runs.results import counted
from cli_front.stopping import started, stop_requests, ticks
from signallab.commands.relays import NetsimRead, NetsimStart, RelayConfig
from signallab.documents.files import read_json
from signallab.documents.reading import read
from signallab.documents.relays import PRESETS
from signallab.sources import names_a_file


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
    seed: Seed = None,
    seconds: Duration = None,
    engine: Engine,
    out: Output,
) -> None:
    """Forward LISTEN to TARGET, impairing both directions, and print the counts."""
    is_file = profile and profile not in PRESETS and names_a_file(profile)
    config = {"listen": listen, "target": target, "protocol": protocol, "seed": seed}
    config["profile"] = read_json(str(profile)) if is_file else profile
    start = NetsimStart(read(config, RelayConfig, strict=True)[0])
    out.warn(start.config.profile.warnings(start.config.protocol))
    with stop_requests() as stop:
        async with engine.connected() as client, started(client, start) as job:
            out.event("started", job.params, job_id=job.id)
            line = out.words.text("cli.relaying", job.params, target=target)
            out.note(line, "heading")
            shown = None
            async for _ in ticks(stop, 1, seconds):
                record = await client.call(NetsimRead(job.id))
                if record.counts != shown and any(record.counts.values()):
                    out.event("counts", job_id=job.id, counts=record.counts)
                    out.note(counted(shown := record.counts), "faint")
    out.event("summary", record, job_id=job.id)
    out.line(counted(record.counts))
