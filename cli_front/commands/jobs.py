"""`signallab jobs`, `logs`, `steer` and `stop`, on a lab host."""

from typing import Annotated

from typer import Argument, Option

from cli_front.commands.listings import local_time
from cli_front.options import EngineFlags
from cli_front.output import Output
from signallab.client import Client
from signallab.commands.jobs import JobLogs, JobsEnded, JobsList, JobStop
from signallab.commands.steering import LoadSteer
from signallab.errors import LabError
from signallab.preparing.sources import checked
from signallab.problems import Exit, problem

JobId = Annotated[int, Argument(metavar="ID", min=1, max=2**63 - 1, help="As `jobs` lists it.")]


async def jobs(
    *,
    ended: Annotated[bool, Option("--ended", help="Also the last 100 that ended.")] = False,
    engine: EngineFlags,
    out: Output,
) -> None:
    """List a lab host's jobs."""
    async with _host(engine) as client:
        running = await client.call(JobsList())
        past = await client.call(JobsEnded()) if ended or out.json else []
    out.result({"jobs": running, "ended": past})
    states = [*((job, "running") for job in running), *((job, job.state) for job in past)]
    rows = (
        (
            job.id,
            job.kind,
            out.words.text(f"outcome.{state}"),
            local_time(job.started_ms),
            job.parent or "",
            job.label,
        )
        for job, state in states
    )
    out.table(rows, ("id", *out.labels("kind", "state", "started", "parent", "label")))


async def logs(job_id: JobId, engine: EngineFlags, out: Output) -> None:
    """Show the last output of a lab host's job, running or ended."""
    async with _host(engine) as client:
        log = await client.call(JobLogs(job_id))
    out.result(log, *log.lines)


async def steer(
    job_id: JobId,
    *,
    rate: Annotated[
        float | None, Option(metavar="N", help="Requests a second from now on. 0 pauses.")
    ] = None,
    users: Annotated[int | None, Option(metavar="N", help="Users from now on. 0 pauses.")] = None,
    seconds: Annotated[
        float | None, Option(metavar="N", help="The load's whole length, from its start.")
    ] = None,
    node: Annotated[
        str | None, Option(metavar="ID", help="Which load, if the run has several under way.")
    ] = None,
    engine: EngineFlags,
    out: Output,
) -> None:
    """Change a running load. --server is its lab host, or the address of its --dashboard."""
    command = checked(LoadSteer, jobId=job_id, rate=rate, users=users, seconds=seconds, node=node)
    if not engine.server:
        raise LabError("steer.no_server")
    async with engine.client() as client:
        steered = await client.call(command)
    out.result(steered, steered.sentence(out.words))


async def stop(job_id: JobId, engine: EngineFlags, out: Output) -> Exit:
    """Stop a lab host's job and its children."""
    async with _host(engine) as client:
        stopped = await client.call(JobStop(job_id))
    if not stopped:
        return out.failure([problem("cli.not_running", job_id=job_id)], Exit.FAILED)
    out.result({"stopped": True}, out.words.text("job.stopped", job_id=job_id))
    return Exit.PASSED


def _host(engine: EngineFlags) -> Client:
    engine.require_server()
    return engine.client()
