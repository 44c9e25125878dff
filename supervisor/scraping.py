"""The worker that reads a load's `scrape` endpoint, and what it has read."""

from contextlib import suppress

from signallab.commands.loads import LoadPlan, ShardsStart
from signallab.commands.scraping import Scrape, ScraperRun
from signallab.errors import LabError
from signallab.load.quick import without_login
from signallab.load.scraping import TargetMetrics
from signallab.results.events import Event
from signallab.text import cut
from supervisor.engine import CommandCall


class Scraper:
    """Whatever becomes of its worker, the load goes on."""

    def __init__(self, plan: LoadPlan, call: CommandCall) -> None:
        self.metrics = TargetMetrics(cut(without_login(plan.load.scrape)))
        self.job = call.engine.jobs.start(
            ScraperRun(plan.load.scrape, plan.exits),
            worker="workers.load.scraper",
            kind="scraper",
            label=self.metrics.url,
            parent=call.caller,
            on_event=self._take,
        )

    async def ready(self) -> None:
        """Wait until it can begin, so that its start does not disturb the load's."""
        with suppress(LabError):
            await self.job.ready()

    async def follow(self, start: ShardsStart) -> None:
        """Have it read from the load's start on, and count its early end as a failure."""
        with suppress(LabError):
            await self.job.link.call(start)
        await self.job.ended.wait()
        if self.job.error:
            self.metrics.add(Scrape(from_s=0, to_s=0, error=self.job.error))

    def _take(self, event: Event) -> None:
        if isinstance(event, Scrape):
            self.metrics.add(event)
