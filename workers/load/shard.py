"""One process's share of a load. It needs only a running loop, so a Ray actor can hold one too."""

import asyncio
import math
import time
from collections.abc import Callable
from time import perf_counter

from signallab.commands.loads import LoadPlan
from signallab.commands.snapshots import Snapshot
from signallab.documents.load_shapes import Profile
from signallab.errors import LabError, located
from signallab.problems import unexpected
from signallab.settings import EngineOptions
from workers.alarm import Alarm
from workers.engine.context import ShardContext
from workers.engine.libraries import import_libraries
from workers.load.batches import BatchSender
from workers.load.bottleneck import Bottleneck
from workers.load.pool import UserPool
from workers.load.program import LoadCompiler
from workers.load.recorder import Recorder
from workers.load.replay import ReplayCompiler
from workers.load.sender import Sender
from workers.network.outside import OUTSIDE

#: Requests that are due closer together than this leave together.
_SHORTEST_SLEEP_S = 0.00012
#: How often full buffers are binned.
_FLUSH_S = 0.01


class Shard:
    """Runs one process's share of a load, and reports on it.

    Await `prepare`, then `run`. `stop` may be called at any time, and ends either at once, but
    for a journey's teardown.
    """

    def __init__(
        self,
        plan: LoadPlan,
        number: int,
        options: EngineOptions,
        report: Callable[[Snapshot], None],
    ) -> None:
        OUTSIDE.begin(plan.exits)
        self._plan = plan
        self._number = number
        self._report = report
        self._recorder = Recorder(plan)
        self._context = ShardContext(plan, number, options, self._recorder)
        self._sleepers = self._context.sleepers
        self._ended: asyncio.Future[LabError | None] = asyncio.get_running_loop().create_future()
        self._sender: Sender | None = None
        self._is_running = self._finished = False
        self._next_flush = 0.0
        self._alarm = Alarm(self._tick, _SHORTEST_SLEEP_S)
        self._context.closers.append(self._alarm.close)

    async def prepare(self) -> None:
        """Check the targets against the fence, and connect."""
        context, recorder = self._context, self._recorder
        await import_libraries(self._plan.node)
        compiler = (ReplayCompiler if self._plan.is_replay else LoadCompiler)(context, recorder)
        drivers = list(compiler.drivers.values())
        for driver in drivers:
            if driver.endpoint:
                with located(driver.node.id, driver.endpoint.field):
                    await driver.endpoint.prepare()
        batcher = drivers[0].batcher() if context.is_plain_load else None
        if batcher:
            self._sender = BatchSender(context, recorder, drivers[0], batcher)
        else:
            self._sender = UserPool(context, recorder, compiler, self._fail)
        for login in compiler.logins:
            await login.prepare()
        await self._sender.open()

    async def run(self, start_at: float) -> tuple[Snapshot, LabError | None]:
        """Begin at this Unix time. Gives the last snapshot, and the error if one ended it."""
        sender = self._sender
        assert sender
        start = self._recorder.start = perf_counter() + start_at - time.time()
        sender.begin(start)
        self._bottleneck = Bottleneck(self._recorder, sender, start)
        self._next_report = start + self._plan.report_s
        self._cpu_before = time.thread_time()
        self._sleepers.look_at = self._wake_at
        self._wake_at(start)
        self._is_running = True
        try:
            error = await self._ended
            now, cpu_s = perf_counter(), time.thread_time() - self._cpu_before
            self._recorder.has_ended = True
            if self._finished:
                self._recorder.flush(everything=True)
                await sender.drain()
            await sender.tear_down(now)
        finally:
            self._is_running = False
        for driver in sender.drivers:
            driver.finish()
        last = self._snapshot(now, cpu_s)
        self.stop()
        return last, error

    def steer(self, profile: Profile) -> bool:
        """Follow this profile from now on. False if the shard has ended."""
        if self._ended.done() or not self._sender:
            return False
        self._plan.load.profile = profile
        self._sender.steer()
        if self._is_running:
            self._wake_at(perf_counter())
        return True

    def stop(self) -> None:
        """Requests under way are dropped: they count as unanswered, and not as sent."""
        self._end(None)
        if self._is_running:
            return  # `run` counts them first, and then calls `stop` again.
        if self._sender:
            self._sender.close()
        self._context.close()

    def _fail(self, error: Exception) -> None:
        self._end(error if isinstance(error, LabError) else LabError(unexpected(error)))

    def _end(self, error: LabError | None, *, finished: bool = False) -> None:
        if not self._ended.done():
            self._finished = finished
            self._ended.set_result(error)
            self._sleepers.next_look = -math.inf
            self._alarm.clear()

    def _tick(self) -> None:
        sender, now = self._sender, perf_counter()
        assert sender
        if self._ended.done():
            return
        if now < self._recorder.start:
            self._wake_at(self._recorder.start)
            return
        asked_for, self._sleepers.next_look = self._sleepers.next_look, -math.inf
        self._bottleneck.took(asked_for, now - asked_for)
        try:
            wanted = sender.tick(now)
        except Exception as error:  # The loop would log it, and the load would never end.
            self._fail(error)
            return
        if wanted == math.inf and now >= sender.pacer.end:
            self._end(None, finished=True)
            return
        # Bookkeeping comes after sending, so that it makes no request late.
        if now >= self._next_flush:
            self._keep_books(now)
        self._bottleneck.took(now, perf_counter() - now)
        if not self._ended.done():
            self._wake_at(
                min(sender.pacer.end if wanted == math.inf else wanted, self._next_report)
            )

    def _keep_books(self, now: float) -> None:
        self._next_flush = min(now + _FLUSH_S, self._next_report)
        if now >= self._next_report:
            every_s = self._plan.report_s
            self._next_report += every_s * (1 + (now - self._next_report) // every_s)
            self._report(self._snapshot(now, time.thread_time() - self._cpu_before))
        else:
            self._recorder.flush()
            self._bottleneck.look(now)

    def _wake_at(self, moment: float) -> None:
        now = perf_counter()
        self._sleepers.next_look = max(moment, now)
        if moment <= now:
            self._alarm.ring_soon()
        else:
            self._alarm.set(moment - now)

    def _snapshot(self, now: float, cpu_s: float) -> Snapshot:
        sender = self._sender
        assert sender
        self._recorder.flush(everything=True)
        self._bottleneck.settle(now)
        sender.take_stock(now)
        return self._recorder.snapshot(
            self._number, now, cpu_s, sender.pacer.end, sender.in_flight()
        )
