"""`--detach`: start jobs on a lab host, and leave them running there."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from typer import Option

from cli_front.options import EngineFlags, at_most_one
from cli_front.output import Output
from signallab.client import Client
from signallab.command_types import Job, JobStart
from signallab.commands.jobs import JobStop
from signallab.errors import LabError
from signallab.preparing.emulating import emulator_url

Detach = Annotated[bool, Option("--detach", help="Leave it running on the lab host, and exit.")]


def check_detach(engine: EngineFlags, **excluded: object) -> None:
    """Refuse `--detach` without a lab host, or beside an option that needs this command to stay."""
    if not engine.server:
        raise LabError("cli.detach_needs_server")
    at_most_one(detach=True, **excluded)


async def start_detached(client: Client, starts: Sequence[JobStart], out: Output) -> None:
    """Start all of these jobs or none, and print their ids."""
    jobs: list[Job] = []
    try:
        for start in starts:
            jobs.append(await client.call(start))
    except BaseException:
        for job in jobs:
            with suppress(LabError):
                await client.call(JobStop(job.id))
        raise
    for job in jobs:
        url = emulator_url(job)
        out.event("started", job.params, job_id=job.id, url=url)
        out.line(out.words.text("cli.detached", name=job.label, url=url, job_id=job.id))
