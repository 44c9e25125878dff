"""Commands about the engine as a whole."""

import asyncio
import platform
from collections import Counter

from signallab.commands.host import AppFacts, AppInfo, EventsWatch, RunningLoad, Vitals, VitalsRead
from signallab.commands.jobs import JobsList
from signallab.version import __version__
from supervisor.engine import CommandCall, handles
from supervisor.handlers.jobs import list_jobs


@handles(AppInfo)
async def app_info(_: AppInfo, call: CommandCall) -> AppFacts:
    """Tell the engine's version, its data folder and its platform."""
    return AppFacts(
        version=__version__,
        mode="server",
        secrets_writable=False,
        data_dir=call.engine.options.data_dir,
        os=platform.system().lower().replace("darwin", "macos"),
        arch=platform.machine(),
    )


@handles(VitalsRead)
async def vitals(_: VitalsRead, call: CommandCall) -> Vitals:
    """Count the jobs, and take the numbers of each load that runs or has just ended."""
    kinds = Counter(job.kind for job in await list_jobs(JobsList(), call))
    loads = [
        RunningLoad(job_id, run.job.info.label, node, so_far)
        for job_id, run in call.engine.runs.running.items()
        for node, so_far in run.so_far("running").loads.items()
        if node in run.loads
    ]
    running = {(each.job_id, each.node) for each in loads}
    finished = call.engine.runs.finished_loads.recent()
    loads += (each for each in finished if (each.job_id, each.node) not in running)
    return Vitals(dict(kinds), call.engine.jobs.crashes, loads)


@handles(EventsWatch)
async def watch_events(_: EventsWatch, call: CommandCall) -> None:
    """Pass on what the engine publishes, until the caller cancels."""
    call.engine.watchers.append(call.emit)
    try:
        await asyncio.Event().wait()
    finally:
        call.engine.watchers.remove(call.emit)
