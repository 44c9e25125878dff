"""Joining a Ray cluster that runs already, and asking it for CPUs and actors."""

import asyncio
import importlib
import logging
import os
import re
import time
from typing import Any

from signallab.commands.loads import LoadPlan
from signallab.errors import LabError
from signallab.load.shares import shared_out
from signallab.text import cut
from workers.cluster.actor import ShardActor

#: Left to itself, Ray keeps trying for minutes.
JOIN_S = 10
#: The CPUs of a load that has just ended take a moment to show as free.
FREEING_S = 3

# Only these are accepted: Ray would start a cluster for `local`, and use Ray Client for a URL.
_ADDRESS = re.compile(r"auto|[^/\s]+:\d{1,5}")


class Cluster:
    """The Ray cluster that this process has joined."""

    def __init__(self, ray: Any) -> None:
        self._ray = ray

    async def share_out(self, plan: LoadPlan) -> LoadPlan:
        """Give the plan its number of shards, or refuse it: Ray would wait for CPUs for ever."""
        nodes = await asyncio.to_thread(self._ray.nodes)
        cpus = [int(node["Resources"].get("CPU", 0)) for node in nodes if node["Alive"]]
        machines = sum(map(bool, cpus))
        wanted = shared_out(plan, sum(cpus), machines).shards
        deadline = time.monotonic() + (FREEING_S if wanted <= sum(cpus) else 0)
        while (free := await self._free_cpus()) < wanted and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        plan = shared_out(plan, free, machines)
        if plan.shards > free:
            raise LabError("cluster.too_few_cpus", needed=plan.shards, free=free)
        return plan

    def actors(self, count: int) -> list[Any]:
        """Make shard actors. Ray ends them, and frees their CPUs, when this process exits."""
        kind = self._ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(ShardActor)
        return [kind.remote() for _ in range(count)]

    async def _free_cpus(self) -> int:
        return int((await asyncio.to_thread(self._ray.available_resources)).get("CPU", 0))


async def join(address: str | None) -> Cluster:
    """Connect to a cluster.

    Ray's blocking calls run in threads, so the job can still be stopped.
    """
    if not address or not _ADDRESS.fullmatch(address):
        raise LabError("cluster.no_address", detail=address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.chdir("/")  # Ray puts this folder first on the actors' path, where it could shadow our code.
    try:
        ray = await asyncio.to_thread(importlib.import_module, "ray")
    except ImportError as error:
        raise LabError("cluster.extra_missing", detail=str(error)) from error
    try:
        async with asyncio.timeout(JOIN_S):
            await asyncio.to_thread(
                ray.init, address, log_to_driver=False, logging_level=logging.ERROR
            )
    except Exception as error:  # Ray raises many kinds here, and has none for a mismatch.
        said = " ".join(str(error).split())
        if said.startswith("Version mismatch"):
            raise LabError("cluster.version_mismatch", detail=cut(said)) from error
        raise LabError("cluster.unreachable", address=address, detail=cut(said) or None) from error
    return Cluster(ray)
