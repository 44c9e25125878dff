"""One shard in a Ray actor. Ray calls these methods on a uvloop of the actor's own."""

import asyncio
import gc
import resource
import time
from contextlib import suppress
from typing import NamedTuple

from msgspec import msgpack

from signallab.commands.loads import LoadPlan
from signallab.commands.snapshots import Snapshot
from signallab.documents.load_shapes import Profile
from signallab.errors import LabError
from signallab.problems import Problem, problem, unexpected
from signallab.runtime.tasks import Tasks, is_set_within
from signallab.settings import EngineOptions
from signallab.version import __version__
from workers.load.shard import Shard

#: `collect` answers within this time, with news or without.
COLLECT_S = 1
#: A shard stops if the driver does not collect for this long. Ray also ends a dead driver's actors,
#: but takes far longer if the driver's whole machine is gone or cut off.
LEASE_S = 3


class News(NamedTuple):
    """What a shard has to report since it was last asked."""

    snapshots: list[Snapshot]
    ended: bool
    problems: list[Problem]


class ShardActor:
    """Runs one shard for the driver, and stops it if the driver falls silent."""

    def __init__(self) -> None:
        self._snapshots: list[Snapshot] = []
        self._problems: list[Problem] = []
        self._ended = False
        self._fresh = asyncio.Event()
        self._tasks = Tasks()
        self._lease: asyncio.TimerHandle | None = None

    async def identify(self) -> tuple[str, str]:
        """Our version and the node's address. Every version must answer this call alike."""
        from ray.util import get_node_ip_address

        return __version__, get_node_ip_address()

    async def clock(self) -> float:
        """This node's clock, from which the driver works out its offset."""
        return time.monotonic()

    async def prepare(self, plan: bytes, number: int, allowed: tuple[str, ...]) -> list[Problem]:
        """Check the target against the engine's fence as this node resolves it, and connect."""
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        options = EngineOptions(data_dir="", allow_targets=allowed)
        try:
            self._shard = Shard(msgpack.decode(plan, type=LoadPlan), number, options, self._keep)
            await self._shard.prepare()
        except LabError as error:
            return error.problems
        gc.freeze()  # A full collection would otherwise hold up requests for many milliseconds.
        return []

    async def start(self, at: float) -> None:
        """Start the shard. Its first request is due when `clock` reads `at`."""
        self._renew_lease()
        self._tasks.start("shard", self._run(time.time() + at - time.monotonic()))

    async def collect(self) -> News:
        """The snapshots since the last call. Calling it also renews the lease."""
        self._renew_lease()
        await is_set_within(self._fresh, COLLECT_S)
        self._fresh.clear()
        snapshots, self._snapshots = self._snapshots, []
        return News(snapshots, self._ended, self._problems)

    async def steer(self, profile: bytes) -> bool:
        return self._shard.steer(msgpack.decode(profile, type=Profile))

    async def stop(self) -> None:
        self._shard.stop()

    async def _run(self, start_at: float) -> None:
        try:
            last, error = await self._shard.run(start_at)
            self._keep(last)
            self._problems += error.problems if error else []
        except Exception as bug:  # Only the node's log would show it.
            self._problems.append(unexpected(bug))
        self._ended = True
        self._fresh.set()

    def _keep(self, snapshot: Snapshot) -> None:
        self._snapshots.append(snapshot)
        self._fresh.set()

    def _renew_lease(self) -> None:
        if self._lease:
            self._lease.cancel()
        self._lease = asyncio.get_running_loop().call_later(LEASE_S, self._give_up)

    def _give_up(self) -> None:
        if not self._ended:
            self._problems.append(problem("load.shard_lost", detail="the driver fell silent"))
            self._shard.stop()
