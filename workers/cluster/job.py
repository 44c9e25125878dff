"""The Ray driver: a load worker whose shards are actors, and which passes on what they report."""

import asyncio
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from msgspec import msgpack
from msgspec.structs import replace

from signallab.commands.loads import LoadPlan, ShardsRun, ShardsStart
from signallab.commands.steering import ShardsSteer
from signallab.errors import LabError, located
from signallab.problems import Problem
from signallab.text import cut
from signallab.version import __version__
from signallab.wire.link import Emit
from workers.cluster.actor import News
from workers.cluster.joining import join
from workers.runtime import JobContext, unless_set

#: How long Ray may take to start the actors' processes, many at once on a node.
PLACING_S = 60
#: A running shard that is silent for this long is lost. Ray needs longer to give up on a node.
SILENCE_S = 5
#: How long to wait for the last snapshots of shards that were told to stop.
PARTING_S = 0.6
#: From the order to start until the first request: a base, and the time to tell each shard.
LEAD_S, LEAD_PER_SHARD_S = 0.3, 0.002
CLOCK_READINGS = 8

_FIELD = ("load", "cluster")

T = TypeVar("T")


@dataclass
class Placed:
    """A shard's actor, and the node that it runs on."""

    actor: Any
    host: str
    #: Its clock minus our Unix time.
    offset_s: float = 0


async def work(task: ShardsRun, job: JobContext) -> None:
    """Place and prepare the shards, start them together, and pass on their snapshots."""
    start = job.expect(ShardsStart)

    async def get_ready() -> list[Placed]:
        with located(field=_FIELD):
            plan, shards = await _place(task.plan, job.options.ray)
        await _prepare(plan, shards, job.options.allow_targets)
        job.answer(ShardsSteer, partial(_steer, shards))
        job.ready(shards=plan.shards, lead_s=LEAD_S + LEAD_PER_SHARD_S * plan.shards)
        await start
        return shards

    if shards := await unless_set(job.stopping, "prepare", get_ready()):
        await _run(shards, start.result().at, job, PARTING_S + task.teardown_s)


async def _place(plan: LoadPlan, address: str | None) -> tuple[LoadPlan, list[Placed]]:
    cluster = await join(address)
    plan = await cluster.share_out(plan)
    actors = cluster.actors(plan.shards)
    identities = await _before_start(asyncio.gather(*(each.identify.remote() for each in actors)))
    for version, host in identities:
        if version != __version__:
            versions = f"signallab {version} on {host}, {__version__} here"
            raise LabError("cluster.version_mismatch", detail=versions)
    return plan, [Placed(actor, host) for actor, (_, host) in zip(actors, identities, strict=True)]


async def _prepare(plan: LoadPlan, shards: list[Placed], allowed: tuple[str, ...]) -> None:
    packed = msgpack.encode(for_the_nodes(plan))
    calls = [each.actor.prepare.remote(packed, at, allowed) for at, each in enumerate(shards)]
    # Connecting has the step's own time-out.
    for problems in await _before_start(asyncio.gather(*calls), None):
        if problems:
            raise LabError(problems)
    offsets = await _before_start(asyncio.gather(*(clock_offset(each.actor) for each in shards)))
    for shard, offset_s in zip(shards, offsets, strict=True):
        shard.offset_s = offset_s


def for_the_nodes(plan: LoadPlan) -> LoadPlan:
    """Of the run's secrets, only those that this load uses leave the machine."""
    texts = msgpack.encode((plan.node, plan.connection, plan.load))
    used = {
        name: value
        for name, value in plan.secrets.items()
        if name.encode() in texts or value.encode() in texts
    }
    return replace(plan, secrets=used)


async def clock_offset(actor: Any) -> float:
    """An actor's clock minus ours. As in NTP, the quickest round trip gives the best reading."""
    readings: list[tuple[float, float]] = []
    for _ in range(CLOCK_READINGS):
        asked = time.time()
        there = await actor.clock.remote()
        answered = time.time()
        readings.append((answered - asked, there - (asked + answered) / 2))
    return min(readings)[1]


async def _before_start(calls: Awaitable[T], seconds: float | None = PLACING_S) -> T:
    try:
        return await asyncio.wait_for(calls, seconds)
    except Exception as error:
        raise LabError("cluster.node_failed", field=_FIELD, detail=_gist(error)) from error


async def _run(shards: list[Placed], at: float, job: JobContext, parting_s: float) -> None:
    """Follow the shards to their end.

    The first failure stops the rest, which keep their numbers.
    """
    problems: list[Problem] = []

    async def follow(shard: Placed) -> None:
        try:
            with located(job_id=job.id):
                await _pass_on(shard, at, job)
        except LabError as error:
            problems.extend([] if problems else error.problems)
            job.stopping.set()

    async def stop() -> None:
        await job.stopping.wait()
        for shard in shards:
            shard.actor.stop.remote()
        await asyncio.sleep(parting_s)

    following = asyncio.gather(*(job.tasks.start("follow", follow(each)) for each in shards))
    ends: list[asyncio.Future[Any]] = [following, job.tasks.start("part", stop())]
    await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
    if problems:
        raise LabError(problems)
    if following.done():
        following.result()


async def _steer(shards: list[Placed], command: ShardsSteer, _: Emit) -> bool:
    """Whether any shard still runs. A lost one is left for `_pass_on` to report."""
    packed = msgpack.encode(command.profile)
    calls = (asyncio.wait_for(each.actor.steer.remote(packed), SILENCE_S) for each in shards)
    return True in await asyncio.gather(*calls, return_exceptions=True)


async def _pass_on(shard: Placed, at: float, job: JobContext) -> None:
    async def heard(call: Awaitable[T]) -> T:
        try:
            return await asyncio.wait_for(call, SILENCE_S)
        except Exception as error:
            raise LabError("load.shard_lost", detail=f"{shard.host}: {_gist(error)}") from error

    await heard(shard.actor.start.remote(at + shard.offset_s))
    while True:
        news: News = await heard(shard.actor.collect.remote())
        await job.flushed()  # A snapshot's rows are not sent again, so none may be skipped.
        for snapshot in news.snapshots:
            job.emit(replace(snapshot, host=shard.host))
        if news.problems:
            raise LabError(news.problems)
        if news.ended:
            return


def _gist(error: Exception) -> str:
    """Ray's errors carry the remote traceback, whose last line says what happened."""
    lines = str(error).strip().splitlines()
    return cut(lines[-1].strip()) if lines else "no answer"
