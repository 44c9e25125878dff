"""The bodies of `/api/start` and `/api/run`, which say what to run."""

import asyncio
from typing import Annotated, Any

from msgspec import Struct, structs

from signallab.client import Client
from signallab.commands.outputs import Out
from signallab.commands.runs import (
    ExperimentRun,
    ExperimentStart,
    Once,
    ProfileName,
    RunTimeout,
    Trace,
)
from signallab.commands.saved import Runnable
from signallab.documents.fields import Part, about
from signallab.documents.messages import Method, Seed
from signallab.errors import LabError
from signallab.experiments.experiment import DEFAULT_TIMEOUT, ParamValues
from signallab.experiments.validation import fitting_timeout
from signallab.library.bundle import BUNDLED
from signallab.load.quick import load_document
from signallab.preparing.sources import find_named
from signallab.runtime.confinement import confined_to


class QuickLoad(Part, kw_only=True):
    """A load on one URL, at a `rate` or with `max`."""

    strict = True

    url: str
    seconds: float = 10
    rate: float | None = None
    max: bool = False
    method: Method | None = None
    body: str | None = None
    concurrency: int | None = None
    thresholds: Annotated[list[str], about("such as p95_ms<50", max_length=16)] = []
    name: str | None = None


class StartRequest(Struct):
    """Start a document, a named experiment or a load on a URL. The reply is its job."""

    document: Any = None
    template: Annotated[str, about("a template's, saved experiment's or run's name")] | None = None
    load: QuickLoad | None = None
    overrides: ParamValues = {}
    profile: ProfileName | None = None
    seed: Seed | None = None
    timeout: RunTimeout | None = None
    once: Once = False
    trace: Trace = False
    out: Out | None = None

    async def start(self, client: Client) -> ExperimentStart:
        """The command that starts it. The default time-out has room for all that it plans."""
        if [self.document, self.template, self.load].count(None) != 2:
            raise LabError("command.one_of", names=["document", "template", "load"])
        with confined_to(BUNDLED):  # A URL may name a script, and a stored run its files.
            if self.template is not None:
                found = await find_named(self.template, client)
            elif self.load is not None:
                found = Runnable(load_document(**structs.asdict(self.load)))
            else:
                found = Runnable(self.document)
        settings = found.settings(self.overrides, self.profile, self.seed)
        timeout = self._timeout() or await asyncio.to_thread(
            fitting_timeout, found.document, settings["profile"], settings["overrides"]
        )
        return ExperimentStart(
            **settings, timeout=timeout, once=self.once, trace=self.trace, out=self.out
        )

    def _timeout(self) -> float | None:
        return self.timeout


class RunRequest(StartRequest):
    """Run a document, a named experiment or a load on a URL to its end."""

    keep_report: bool = True

    async def run(self, client: Client) -> ExperimentRun:
        """The command that runs it to its end."""
        start = await self.start(client)
        return ExperimentRun(**structs.asdict(start), keep_report=self.keep_report)

    def _timeout(self) -> float | None:
        """Clients of this route leave out a time-out that equals the default."""
        return self.timeout or (None if self.load else DEFAULT_TIMEOUT)
