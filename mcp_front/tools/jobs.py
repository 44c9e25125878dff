"""Seeing and stopping jobs."""

from contextlib import suppress
from dataclasses import replace
from typing import Annotated

from mcp_front.tool import Arguments, ToolCall, ToolResult, tool
from mcp_front.tools.outcomes import outcome_of
from signallab.command_types import Job
from signallab.commands.jobs import EndedJob, JobLogs, JobsEnded, JobsList, JobStop
from signallab.commands.runs import RunGet
from signallab.documents.fields import about
from signallab.errors import LabError
from signallab.problems import problem
from signallab.text import compact_json, printable
from signallab.wording import Wording

#: How long a stopped run may take to write its report.
_REPORT_WAIT_S = 10


class JobId(Arguments):
    """The arguments of `job_logs` and `stop_job`, which each act on one job."""

    id: Annotated[int, about("a job_id")]


@tool(read_only=True)
async def list_jobs(_: Arguments, call: ToolCall) -> ToolResult:
    """The running jobs (runs, loads, emulators, relays, listeners), and under `ended` how the
    last 100 ended, newest first."""
    running = await call.client.call(JobsList())
    ended = await call.client.call(JobsEnded())
    gone = {job.id for job in ended}  # A job may end between the two questions.
    running = [job for job in running if job.id not in gone]
    return ToolResult(
        {"jobs": running, "ended": ended},
        call.words.text("mcp.jobs", running=len(running), ended=len(ended)),
        [_line(job, call.words) for job in (*running, *ended)],
        rest=call.words.text("mcp.rest_jobs"),
        essential=lambda job: isinstance(job, dict) and bool(job.get("error")),
    )


def _line(job: Job, words: Wording) -> str:
    line = f"{job.id} {job.kind} “{printable(job.label)}”"
    if not isinstance(job, EndedJob):
        return (
            f"{line}: running {compact_json({'pid': job.pid, 'parent': job.parent} | job.params)}"
        )
    return f"{line}: {job.state}" + (f" – {words.problem(job.error)}" if job.error else "")


@tool(read_only=True)
async def job_logs(arguments: JobId, call: ToolCall) -> ToolResult:
    """The last output of a job's process, running or ended. Use it when a job crashed."""
    log = await call.client.call(JobLogs(arguments.id))
    return ToolResult(
        log, call.words.text("mcp.job_log", job_id=log.id, state=log.state), log.lines
    )


@tool()
async def stop_job(arguments: JobId, call: ToolCall) -> ToolResult:
    """Stop a run, emulator, relay or listener, and whatever it started. A load's numbers so far
    come back."""
    is_run = any(
        job.id == arguments.id and job.kind == "experiment"
        for job in await call.client.call(JobsList())
    )
    if not await call.client.call(JobStop(arguments.id)):
        warning = problem("mcp.nothing_to_stop", job_id=arguments.id)
        return ToolResult({"stopped": False}, warnings=[warning])
    said = call.words.text("job.stopped", job_id=arguments.id)
    if is_run:
        with suppress(LabError):  # The job has stopped, whether or not its numbers can be had.
            run = await call.client.call(RunGet(arguments.id, wait_seconds=_REPORT_WAIT_S))
            if run.loads:
                outcome = outcome_of(run, call.words)
                data = {"stopped": True, **outcome.data}
                return replace(outcome, data=data, summary=f"{said}\n{outcome.summary}")
    return ToolResult({"stopped": True}, said, ())
