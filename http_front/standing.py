"""Standing services: emulators and relays that come up with the host, and again after a crash."""

import asyncio
import time
from collections.abc import Sequence

from msgspec.structs import replace

from http_front.host import Host
from http_front.serving import log
from signallab.command_types import Job
from signallab.commands.emulators import EmulatorStart
from signallab.commands.jobs import JobEnded
from signallab.commands.relays import NetsimStart
from signallab.errors import LabError
from signallab.problems import Problem
from signallab.results.events import Event
from signallab.runtime.tasks import Tasks
from signallab.text import printable
from signallab.wire.link import calling_as
from signallab.wording import wording

Start = EmulatorStart | NetsimStart

#: The pause before a restart doubles from the first to the longest.
FIRST_PAUSE_S = 0.5
LONGEST_PAUSE_S = 30
#: A service that ran this long starts again from the first pause.
STEADY_S = 60
#: What `started_by` says of these jobs.
STARTER = "--start"


def pause_after(last_pause_s: float, ran_s: float) -> float:
    """How long to wait before the next try. `last_pause_s` is 0 before the first."""
    if ran_s >= STEADY_S:
        return FIRST_PAUSE_S
    return min(max(2 * last_pause_s, FIRST_PAUSE_S), LONGEST_PAUSE_S)


async def start_standing(starts: Sequence[Start], host: Host, tasks: Tasks) -> None:
    """Return once each has been tried, in order. They are kept up for as long as `tasks` lasts."""
    with calling_as(STARTER):
        for start in starts:
            service = _Service(start, host)
            tasks.start(f"keep {start.label()}", service.keep_up())
            await service.was_tried.wait()


class _Service:
    def __init__(self, start: Start, host: Host) -> None:
        self._start = start
        self._host = host
        self._name = printable(start.label())
        self.was_tried = asyncio.Event()

    async def keep_up(self) -> None:
        """Only a failure brings a restart. A service that someone stopped stays stopped."""
        pause_s = 0.0
        while True:
            began = time.monotonic()
            error = await self._run_once()
            if error is None or self._host.is_stopping:
                return
            pause_s = pause_after(pause_s, time.monotonic() - began)
            reason = printable(wording().problem(error))
            log.warning("%s starts again in %g s: %s", self._name, pause_s, reason)
            await asyncio.sleep(pause_s)

    async def _run_once(self) -> Problem | None:
        """Start the job and wait for its end. Give what it failed with."""
        news: asyncio.Queue[JobEnded | Problem] = asyncio.Queue()

        def take(event: Event | Problem) -> None:
            if isinstance(event, JobEnded | Problem):
                news.put_nowait(event)

        with self._host.listening(take):
            try:
                job = await self._host.call(self._start)
                self._keep_address(job)
            except LabError as error:
                return error.problem
            finally:
                self.was_tried.set()
            while True:
                item = await news.get()
                if isinstance(item, Problem):
                    # The engine may have been lost before this job began, and then it still runs.
                    if not await self._host.is_running(job.id):
                        return item
                elif item.job_id == job.id:
                    return item.error

    def _keep_address(self, job: Job) -> None:
        """With port 0 the system chose a port, where clients expect the service from now on."""
        start, local = self._start, job.params["local"]
        log.info("%s is at %s", self._name, local)
        if isinstance(start, EmulatorStart):
            self._start = replace(start, emulator=replace(start.emulator, bind=local))
        else:
            self._start = replace(start, config=replace(start.config, listen=local))
