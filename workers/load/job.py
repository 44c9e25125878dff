"""A load worker: one shard as a job."""

import gc

from signallab.commands.loads import ShardsRun, ShardsStart
from signallab.commands.steering import ShardsSteer
from signallab.wire.link import Emit
from workers.load.shard import Shard
from workers.runtime import JobContext, unless_set


async def work(task: ShardsRun, job: JobContext) -> None:
    """Prepare the shard, wait for the common start, and run it."""
    (number,) = task.numbers
    shard = Shard(task.plan, number, job.options, job.emit)
    start = job.expect(ShardsStart)

    async def steer(command: ShardsSteer, _: Emit) -> bool:
        return shard.steer(command.profile)

    async def prepare() -> ShardsStart:
        await shard.prepare()
        gc.freeze()  # A full collection would otherwise hold up requests for many milliseconds.
        job.ready(shard=number + 1, shards=task.plan.shards)
        return await start

    job.answer(ShardsSteer, steer)
    stopping = job.tasks.start("stop", job.stopping.wait())
    stopping.add_done_callback(lambda _: shard.stop())
    if started := await unless_set(job.stopping, "prepare", prepare()):
        last, error = await shard.run(started.at)
        await job.flushed()  # So the last snapshot is never skipped.
        job.emit(last)
        if error:
            raise error
