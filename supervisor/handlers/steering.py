"""The command that changes a running load."""

import asyncio

from msgspec.structs import replace

from signallab.commands.steering import LoadSteer, Steered
from signallab.errors import LabError
from signallab.runtime.tasks import is_set_within
from supervisor.engine import CommandCall, handles
from supervisor.runs import Run
from supervisor.steering import Steering

#: A run that was started a moment ago gets this long to begin its load.
_START_S = 5


@handles(LoadSteer)
async def steer(command: LoadSteer, call: CommandCall) -> Steered:
    """Change a load, and its run's time-out and document with it."""
    if problems := list(command.faults()):
        raise LabError(problems)
    jobs = call.engine.jobs
    job = jobs.running.get(command.job_id)
    # Users may pick the id of one of the run's shards or services from the list of jobs.
    run_id = (job.info.parent if job else None) or command.job_id
    run = call.engine.runs.running.get(run_id)
    if run is None or run_id not in jobs.running:
        raise jobs.not_running(run_id, "job.not_running")
    await is_set_within(run.has_begun_a_load, _START_S)
    command = replace(command, job_id=run_id)
    # Cancelling halfway would leave the shards with another profile than ours.
    return await asyncio.shield(_change(run, _steering(run, command), command))


def _steering(run: Run, command: LoadSteer) -> Steering:
    if not run.loads:
        raise LabError("steer.no_load", job_id=command.job_id)
    chosen = [node for node in run.loads if command.node in ("", node)]
    if len(chosen) != 1:
        raise LabError("steer.which", field="node", choices=list(run.loads))
    if chosen[0] not in run.steerings:
        raise LabError("steer.series", node=chosen[0])
    return run.steerings[chosen[0]]


async def _change(run: Run, steering: Steering, command: LoadSteer) -> Steered:
    async with steering.turn:
        load = steering.plan.load
        before_ms = load.length_ms
        steered = await steering.change(command)
        run.note_profile(steered.node, load.profile)
        await run.move_timeout((load.length_ms - before_ms) / 1000)
        return steered
