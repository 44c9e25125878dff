"""What the supervisor asks of the worker that reads a load's `scrape` endpoint, and gets back."""

from typing import ClassVar

from signallab.command_types import Command
from signallab.network.fence import ExitPort
from signallab.problems import Problem
from signallab.results.events import Event


class Scrape(Event, kw_only=True):
    """One reading, for the time since the one before, in seconds since the load began."""

    from_s: float
    to_s: float
    #: The names of the series that are new, and the values of all series so far, as float32.
    names: list[str] = []
    values: bytes = b""
    #: Whether the endpoint has more series than are read.
    is_cut: bool = False
    error: Problem | None = None


class ScraperRun(Command[None]):
    """The scraper's task: say Ready, and from `ShardsStart` on read the endpoint each second."""

    public = False
    event: ClassVar[type[Event]] = Scrape

    url: str
    exits: list[ExitPort]
