"""A run's output worker: it pushes metrics and writes the file of requests."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from signallab.commands.outputs import MetricsPush, OutputsClose, OutputsRun, RowsWrite
from signallab.errors import located
from signallab.wire.link import Emit
from workers.outputs.rows import RequestFile
from workers.runtime import JobContext, unless_set

#: When all jobs are stopped at once, the run's last results have this long to come.
_PARTING_S = 0.8
#: The lowest priority. Where cores are short, rows wait and the load goes first.
_NICENESS = 19


async def work(task: OutputsRun, job: JobContext) -> None:
    """Serve the supervisor until it closes the outputs."""
    # On Linux each thread has its own priority, so heartbeats and pushes keep theirs.
    low_priority = ThreadPoolExecutor(1, initializer=os.nice, initargs=(_NICENESS,))

    async def push(metrics: MetricsPush, _: Emit) -> None:
        await receiver.push(metrics)

    async def write(rows: RowsWrite, _: Emit) -> int:
        threads = None if rows.has_run_ended else low_priority
        return await asyncio.get_running_loop().run_in_executor(threads, file.write, rows)

    with ExitStack() as cleanup:
        if task.out.otlp:
            from workers.outputs.otlp import OtlpReceiver  # protobuf is slow to import.

            with located(field=("out", "otlp")):
                receiver = OtlpReceiver(task.out.otlp, job.options)
                await receiver.check_fence()
        if task.out.requests:
            file = cleanup.enter_context(closing(RequestFile(task.out.requests)))
        job.answer(MetricsPush, push)
        job.answer(RowsWrite, write)
        closed = job.expect(OutputsClose)
        job.ready()
        await unless_set(job.stopping, "close", asyncio.shield(closed))
        await asyncio.wait([closed], timeout=_PARTING_S)
