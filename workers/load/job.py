"""A load worker: one shard as a job."""

import asyncio
import gc

from signallab.commands.loads import ShardsRun, ShardsStart
from signallab.commands.steering import ShardsSteer
from signallab.wire.link import Emit
from workers.load.shard import Shard
from workers.runtime import JobContext


async def work(task: ShardsRun, job: JobContext) -> None:
    """Prepare the shard, wait for the common start, and run it."""
    (number,) = task.numbers
    shard = Shard(task.plan, number, job.options, job.emit)
    start: asyncio.Future[float] = asyncio.get_running_loop().create_future()

    async def take_start(command: ShardsStart, _: Emit) -> None:
        start.set_result(command.at)

    async def steer(command: ShardsSteer, _: Emit) -> bool:
        return shard.steer(command.profile)

    async def prepare() -> float:
        await shard.prepare()
        gc.freeze()  # A full collection would otherwise hold up requests for many milliseconds.
        job.ready(shard=number + 1, shards=task.plan.shards)
        return await start

    job.answer(ShardsStart, take_start)
    job.answer(ShardsSteer, steer)
    stopping = job.tasks.start("stop", job.stopping.wait())
    stopping.add_done_callback(lambda _: shard.stop())
    preparing = job.tasks.start("prepare", prepare())
    await asyncio.wait((preparing, stopping), return_when=asyncio.FIRST_COMPLETED)
    if preparing.done():
        last, error = await shard.run(preparing.result())
        await job.flushed()  # So the last snapshot is never skipped.
        job.emit(last)
        if error:
            raise error
