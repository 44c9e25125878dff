"""One shard of a load: a plan in, snapshots out. It knows nothing of jobs or of who hosts it."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import perf_counter

from signallab.commands.loads import LoadPlan, Snapshot
from signallab.documents.loads import Max, Poisson
from signallab.errors import LabError, unexpected
from signallab.load.schedule import moments
from signallab.options import EngineOptions
from signallab.templating import derive_seed
from workers.load.driver import OneWayDriver
from workers.load.drivers import driver_for
from workers.load.pacer import OneWay, Pacer
from workers.load.queue import Queue
from workers.load.recorder import BATCH_BYTES, LATE_S, Recorder
from workers.load.slots import Pool

#: How often the reason for late and missed requests is looked for.
_BLAME_S = 0.1
#: Busy for this share of the time, slots are busy because their answers are still unread.
_BUSY = 0.9


class Shard:
    """Await `prepare`, then `run`. `stop` ends either at once, and may be called at any time."""

    def __init__(
        self,
        plan: LoadPlan,
        number: int,
        options: EngineOptions,
        report: Callable[[Snapshot], None],
    ) -> None:
        self._plan = plan
        self._number = number
        self._report = report
        self._recorder = Recorder(plan.load)
        self._driver = driver_for(plan, options, self._recorder)
        self._loop = asyncio.get_running_loop()
        self._ended: asyncio.Future[LabError | None] = self._loop.create_future()
        self._pacer: Pacer | None = None
        self._timer: asyncio.Handle | None = None
        self._stalled = self._finished = False
        self._culprit = "generator"

    async def prepare(self) -> None:
        """Check the target against the fence, and connect."""
        driver, load, shards = self._driver, self._plan.load, self._plan.shards
        await driver.ready()
        self._recorder.timeout_s = driver.timeout_s
        if isinstance(driver, OneWayDriver) and driver.timeout_s is None:
            self._pacer = OneWay(driver, self._recorder, self._end)
        else:
            self._pacer = Pool(driver, self._recorder, self._end)
        slots = len(range(self._number, load.concurrency, shards))
        if not isinstance(load.profile, Max | Poisson):
            slots = min(slots, math.ceil(load.profile.planned / shards))
        await self._pacer.open(max(slots, 1))

    async def run(self, start_at: float) -> tuple[Snapshot, LabError | None]:
        """Begin at this Unix time. Gives the last snapshot, and the error if one ended it."""
        plan, profile, pacer = self._plan, self._plan.load.profile, self._pacer
        assert pacer
        start = self._recorder.start = perf_counter() + start_at - time.time()
        pacer.counter, pacer.stride = plan.first_counter + self._number, plan.shards
        if not isinstance(profile, Max):
            chunks = moments(
                profile, derive_seed(plan.seed, plan.node.id, "arrivals"), self._number, plan.shards
            )
            pacer.queue = Queue(chunks, start, pacer.counter, pacer.stride, self._recorder.miss)
        pacer.end = start + profile.duration_ms / 1000
        self._next_report = start + plan.report_s
        self._cpu_before = time.thread_time()
        self._blamed = start, _busy_s()
        self._wake_at(start, perf_counter())
        error = await self._ended
        now = perf_counter()
        if self._finished:
            await pacer.drain()
        self.stop()
        return self._snapshot(now), error

    def stop(self) -> None:
        """Requests under way are dropped: they count neither as sent nor as missed."""
        self._end(None)
        if self._pacer:
            self._pacer.close()

    def _end(self, error: LabError | None, *, finished: bool = False) -> None:
        if not self._ended.done():
            self._finished = finished
            self._ended.set_result(error)
        if self._timer:
            self._timer.cancel()

    def _tick(self) -> None:
        pacer, recorder, now = self._pacer, self._recorder, perf_counter()
        assert pacer
        if self._ended.done():
            return None
        if now < recorder.start:
            return self._wake_at(recorder.start, now)
        self._stalled |= now - self._wanted > LATE_S
        # Bookkeeping comes before sending, when the fewest requests are under way.
        if now >= self._next_report:
            self._next_report += self._plan.report_s * (
                1 + (now - self._next_report) // self._plan.report_s
            )
            self._report(self._snapshot(now))
        elif len(recorder.samples) >= BATCH_BYTES:
            recorder.flush()
        if now >= self._blamed[0] + _BLAME_S:
            self._blame(now)
        try:
            wanted = pacer.tick(perf_counter())
        except Exception as error:  # The loop would log it, and the load would never end.
            return self._end(error if isinstance(error, LabError) else LabError(unexpected(error)))
        self._stalled |= perf_counter() - now > LATE_S
        if wanted == math.inf and now >= pacer.end:
            return self._end(None, finished=True)
        until = pacer.end if wanted == math.inf else wanted
        return self._wake_at(min(until, self._next_report), perf_counter())

    def _wake_at(self, moment: float, now: float) -> None:
        self._wanted = max(moment, now)
        if moment <= now:
            self._timer = self._loop.call_soon(self._tick)
        else:  # uvloop's timers have steps of 1 ms, and a shorter one would spin.
            self._timer = self._loop.call_later(max(moment - now, 0.001), self._tick)

    def _blame(self, now: float) -> None:
        """Requests were held up by the slots only if this process was neither busy nor stalled."""
        pacer, recorder, busy = self._pacer, self._recorder, _busy_s()
        assert pacer
        then, busy_then = self._blamed
        overworked = self._stalled or busy - busy_then > _BUSY * max(now - then, _BLAME_S)
        if overworked or pacer.starved:
            self._culprit = "generator" if overworked else "concurrency"
        recorder.tally.counts[self._culprit] += recorder.held_up
        recorder.held_up = 0
        self._blamed = now, busy
        self._stalled = pacer.starved = False

    def _snapshot(self, now: float) -> Snapshot:
        self._recorder.flush()
        self._blame(now)
        return self._recorder.snapshot(self._number, now, time.thread_time() - self._cpu_before)


def _busy_s() -> float:
    """How long this thread has run, or on Linux also waited for a core that others had."""
    waited_ns = 0
    with suppress(OSError):
        waited_ns = int(Path("/proc/thread-self/schedstat").read_bytes().split()[1])
    return time.thread_time() + waited_ns / 1e9
