"""Reads a load's `scrape` endpoint each second, in a process of its own, away from the shards."""

import asyncio
import math
import time
from collections.abc import Hashable
from contextlib import closing

from signallab.commands.loads import ShardsStart
from signallab.commands.scraping import Scrape, ScraperRun
from signallab.errors import LabError
from signallab.load.scraping import ScrapeReader
from signallab.protocols.http.nodes import Http
from signallab.protocols.http.request import Request
from workers.engine.channel import Channel
from workers.engine.once import OnceContext, send_in
from workers.network.outside import OUTSIDE
from workers.runtime import JobContext, unless_set

MAX_BODY = 8 * 2**20
TIMEOUT_MS = 5000
_HEADERS = [("Accept", "text/plain;version=0.0.4, */*;q=0.1")]


async def work(task: ScraperRun, job: JobContext) -> None:
    """Read from the load's start until the job is stopped."""
    OUTSIDE.begin(task.exits)

    start = job.expect(ShardsStart)
    job.ready()
    with closing(OnceContext(job.options, has_templates=False, body_limit=MAX_BODY)) as context:
        context.is_of_load = True
        await unless_set(job.stopping, "scrape", _read_on(task.url, context, start, job))


async def _read_on(
    url: str, context: OnceContext, start: asyncio.Future[ShardsStart], job: JobContext
) -> None:
    request = Request(url=url, headers=_HEADERS, timeout_ms=TIMEOUT_MS, follow_redirects=False)
    node, reader = Http(id="", request=request), ScrapeReader()
    channels: dict[Hashable, Channel] = {}
    start_at, second = (await start).at, 0
    while True:
        await asyncio.sleep(start_at + second - time.time())
        try:
            text = await _fetched(context, node, channels)
            job.emit(reader.read(text, time.time() - start_at))
        except LabError as error:
            error.problem.field = None
            job.emit(Scrape(from_s=second, to_s=second, error=error.problem))
        second = max(second + 1, math.ceil(time.time() - start_at))


async def _fetched(context: OnceContext, node: Http, channels: dict[Hashable, Channel]) -> str:
    user = await send_in(context, node, channels)
    if user.problem:
        raise LabError(user.problem)
    assert user.answer
    if user.answer.outcome != 200:
        raise LabError("scrape.no_metrics", detail=f"HTTP {user.answer.outcome}")
    if user.answer.is_truncated():
        raise LabError("scrape.too_large", max=MAX_BODY // 2**20)
    return user.answer.content().decode(errors="replace")
