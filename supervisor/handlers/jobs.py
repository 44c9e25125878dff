"""Commands that start, ask, list and stop jobs of any kind."""

import asyncio
from typing import Any

import msgspec

from signallab.command_types import Job, JobQuery, JobStart, JobWork, SingleSend
from signallab.commands.emulators import EmulatorCheck, EmulatorStart, EmulatorUpdate
from signallab.commands.jobs import (
    EndedJob,
    JobLog,
    JobLogs,
    JobsEnded,
    JobsList,
    JobsStopAll,
    JobStarted,
    JobStop,
    Ready,
)
from signallab.commands.relays import NetsimStart
from signallab.commands.sends import ServeSends
from signallab.errors import LabError
from signallab.experiments.validation import check_emulator
from signallab.network.addresses import parse_target
from signallab.network.fence import Onward
from signallab.problems import Problem
from signallab.results.events import Event
from signallab.runtime.abandoning import in_thread
from signallab.wire.link import Emit
from supervisor.engine import CommandCall, handles
from supervisor.exits import announce_exits, onward_of
from supervisor.jobs import RunningJob
from supervisor.tls_secrets import has_tls_secrets, with_tls_secrets


def _start(task: JobWork[Any], call: CommandCall, on_event: Emit | None = None) -> RunningJob[Any]:
    return call.engine.jobs.start(
        task,
        worker=task.worker,
        kind=task.kind,
        label=task.label(),
        parent=call.caller,
        on_event=on_event,
    )


@handles(JobWork)
async def do_in_a_worker(task: JobWork[Any], call: CommandCall) -> Any:
    """Fork a worker for the task, and pass on its events and its reply."""

    def forward(event: Event) -> None:
        call.emit(JobStarted(job.id) if isinstance(event, Ready) else event)

    job = _start(task, call, forward)
    reply = await job.result()
    if reply is None and job.state == "stopped":
        raise LabError("job.stopped", job_id=job.id)
    return reply


@handles(JobStart)
async def start_job(task: JobStart, call: CommandCall) -> Job:
    """Start a job, and reply once it is ready. If it fails later, its parent fails too."""
    run = call.engine.runs.running.get(call.caller.id) if call.caller else None

    def to_run(event: Event) -> None:
        if run and not isinstance(event, Ready):
            run.take(event)

    job = _start(task, call, to_run)
    try:
        info = await job.ready()
    except LabError as error:
        raise LabError([_with_holder(each, call) for each in error.problems]) from None
    try:
        await _note_onward(job, task, call)
    except asyncio.CancelledError:
        job.stop()  # Nobody will learn its id.
        raise
    if call.caller:
        node = getattr(task, "source", None)
        call.engine.tasks.start("child's end", _fail_with_child(call.caller, job, node))
    return info


async def _note_onward(job: RunningJob[Any], command: object, call: CommandCall) -> None:
    """Remember where a relay or an emulator passes traffic on to, for the fence around loads."""
    if isinstance(command, NetsimStart):
        job.onward = [Onward(parse_target(command.config.target), command.config.protocol == "udp")]
    elif isinstance(command, EmulatorStart | EmulatorUpdate):
        job.params = job.params | command.params
        job.onward = await in_thread(onward_of, command.emulator, job.params)
    if job.onward:
        await announce_exits(call.engine.jobs)


def _with_holder(error: Problem, call: CommandCall) -> Problem:
    """Name the job that has the taken port, if it is one of ours."""
    if error.code == "transport.address_in_use":
        for job in call.engine.jobs.running.values():
            if job.info.params.get("local") == error.params["target"]:
                return error.at(holder=job.id)
    return error


async def _fail_with_child(
    parent: RunningJob[Any], child: RunningJob[Any], node: str | None
) -> None:
    await child.ended.wait()
    if child.error:
        parent.stop(child.error.at(node))


@handles(EmulatorCheck)
async def check(command: EmulatorCheck, _: CommandCall) -> None:
    """Raise the problems of an emulator's document, without starting the emulator."""
    await in_thread(check_emulator, command.emulator, command.params)


@handles(EmulatorStart)
async def start_emulator(task: EmulatorStart, call: CommandCall) -> Any:
    """Check the emulator's templates before a worker is forked for it."""
    async with call.engine.jobs.preparing("job.stopped_early"):
        await in_thread(check_emulator, task.emulator, task.params)
    return await start_job(task, call)


@handles(EmulatorUpdate)
async def update_emulator(update: EmulatorUpdate, call: CommandCall) -> Any:
    """Pass the update on, and note where the new document forwards traffic."""
    warnings = await ask_job(update, call)
    job = call.engine.jobs.running.get(update.job_id)
    if job:
        await _note_onward(job, update, call)
    return warnings


@handles(JobQuery)
async def ask_job(query: JobQuery[Any], call: CommandCall) -> Any:
    """Pass a query to a running job, or answer it from what an ended one left."""
    job = call.engine.jobs.running.get(query.job_id)
    if job and job.info.kind == query.kind:
        if not job.is_ready:
            raise LabError(query.not_running, job_id=job.id, state="starting")
        try:
            return await job.link.call(query, call.emit)
        except LabError:
            if not (query.last_state and job.process.has_exited):
                raise
        await job.ended.wait()  # It ended before it could answer.
    remains = call.engine.jobs.ended.get(query.job_id)
    if remains and remains.job.kind == query.kind and remains.last_state and query.last_state:
        return await asyncio.to_thread(_answer_from, remains.last_state, query)
    raise call.engine.jobs.not_running(query.job_id, query.not_running)


def _answer_from(last_state: bytes, query: JobQuery[Any]) -> Any:
    return query.answer_from(msgspec.msgpack.decode(last_state, type=query.last_state))


@handles(SingleSend)
async def send(command: SingleSend[Any], call: CommandCall) -> Any:
    """Pass a single send to the sender, which is started if none is running."""
    engine = call.engine
    if has_tls_secrets(command):
        command = await asyncio.to_thread(with_tls_secrets, command, engine.secrets)
    if engine.sender is None or engine.sender.is_ending:
        engine.sender = _start(ServeSends(), call)
    sender = engine.sender
    await sender.ready(stop_if_cancelled=False)
    return await sender.link.call(command)


@handles(JobsList)
async def list_jobs(_: JobsList, call: CommandCall) -> list[Job]:
    """The running jobs, without the engine's own worker for single sends."""
    return [job.info for job in call.engine.jobs.running.values() if job is not call.engine.sender]


@handles(JobsEnded)
async def list_ended(_: JobsEnded, call: CommandCall) -> list[EndedJob]:
    """The ended jobs, newest first. The sender is listed only if it failed."""
    ended = (remains.job for remains in reversed(call.engine.jobs.ended.values()))
    return [job for job in ended if job.kind != ServeSends.kind or job.error]


@handles(JobLogs)
async def logs(command: JobLogs, call: CommandCall) -> JobLog:
    """The latest output of a job that is running, or that has ended and is still kept."""
    jobs = call.engine.jobs
    job = jobs.running.get(command.id)
    if job:
        return JobLog(job.id, "running", job.process.output)
    remains = jobs.ended.get(command.id)
    if remains:
        return JobLog(command.id, remains.job.state, remains.output)
    raise LabError("job.unknown", job_id=command.id)


@handles(JobStop)
async def stop(command: JobStop, call: CommandCall) -> bool:
    """Stop a job, and reply once it has ended and a run's report is written."""
    job = call.engine.jobs.running.get(command.id)
    if job is None:
        return False
    run = call.engine.runs.running.get(job.id)
    job.stop()
    await (run.done if run else job.ended).wait()
    return True


@handles(JobsStopAll)
async def stop_all(_: JobsStopAll, call: CommandCall) -> None:
    """End every running job, whoever started it."""
    await call.engine.jobs.stop_all()
