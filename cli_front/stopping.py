"""Ctrl+C and SIGTERM as a request to wind up, for commands that have something to print then."""

import asyncio
import math
import signal
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import TypeVar

from signallab.client import Client
from signallab.command_types import Command, Job
from signallab.commands.jobs import JobStarted, JobStop
from signallab.errors import LabError
from signallab.results.events import Event
from signallab.runtime.tasks import Tasks, is_set_within
from signallab.wire.link import Emit

R = TypeVar("R")

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def stop_requests() -> Iterator[asyncio.Event]:
    """The first signal sets the event. A second ends the process, and its engine with it."""
    loop = asyncio.get_running_loop()
    requested = asyncio.Event()

    def request(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(requested.set)

    before = {number: signal.signal(number, request) for number in _SIGNALS}
    try:
        yield requested
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def call_until(
    stop: asyncio.Event, client: Client, command: Command[R], on_event: Emit | None = None
) -> R:
    """Make a call that has a job. `stop` stops the job, so the reply has what it measured."""
    job_id: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    def take(event: Event) -> None:
        if isinstance(event, JobStarted) and not job_id.done():
            job_id.set_result(event.job_id)
        if on_event:
            on_event(event)

    async def stop_when_asked() -> None:
        await stop.wait()
        with suppress(LabError):  # The call itself reports a lost engine.
            await client.call(JobStop(await job_id))

    async with Tasks() as tasks:
        tasks.start("stop", stop_when_asked())
        return await client.call(command, take)


@asynccontextmanager
async def started(client: Client, command: Command[Job]) -> AsyncIterator[Job]:
    """A job that ends with the block, also on a lab host, where it would outlive us."""
    job = await client.call(command)
    try:
        yield job
    finally:
        with suppress(LabError):
            await client.call(JobStop(job.id))


async def ticks(stop: asyncio.Event, every: float, seconds: float | None) -> AsyncIterator[None]:
    """Tick until `stop` is set or `seconds` have passed, and once more then."""
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    while not stop.is_set() and (left := deadline - time.monotonic()) > 0:
        if not await is_set_within(stop, min(every, left)):
            yield
    yield
