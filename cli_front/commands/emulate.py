"""`signallab emulate`."""

from contextlib import AsyncExitStack
from typing import Annotated

import msgspec
from typer import Argument, Option

from cli_front.options import Duration, EmulatorsPath, Engine, Params, Seed, parse_params
from cli_front.output import Output
from cli_front.runs.results import counted
from cli_front.stopping import started, stop_requests, ticks
from signallab.client import Client
from signallab.commands.base import Job
from signallab.commands.emulators import EmulatorCheck, EmulatorExchanges
from signallab.errors import LabError
from signallab.libraries import EmulatorEntry, emulator_library
from signallab.results.services import Exchange, Exchanges
from signallab.sources import emulator_start, emulator_url, names_a_file

#: Each look shows this many exchanges at most, so that printing never slows the emulator.
LOOK_EVERY_S = 0.2
SHOWN_PER_LOOK = 100


async def emulate(
    *,
    sources: Annotated[
        list[str], Argument(metavar="FILE|NAME...", help="Files, or entries of the library.")
    ],
    param: Params = None,
    bind: Annotated[
        str | None, Option(metavar="IP:PORT", help="Listen here instead; port 0 picks one.")
    ] = None,
    seconds: Duration = None,
    seed: Seed = None,
    check: Annotated[bool, Option("--check", help="Only check; open no port.")] = False,
    library: EmulatorsPath = None,
    engine: Engine,
    out: Output,
) -> None:
    """Run emulators and print their exchanges, then their counts. Under load it shows a sample."""
    async with engine.connected() as client, AsyncExitStack() as running:
        entries = _entries(sources, library, engine, out)
        if bind and len(entries) > 1:
            raise LabError("cli.bind_several", size=len(entries))
        params = parse_params(param)
        starts = [emulator_start(entry, bind, params=params, seed=seed) for entry in entries]
        for start in starts:
            try:
                await client.call(EmulatorCheck(start.emulator, start.params))
            except LabError as error:
                raise LabError([each.at(file=start.source) for each in error.problems]) from None
            if check:
                out.event("valid", valid=True, id=start.source, name=start.label())
                out.line(out.words.text("cli.valid", name=start.source), "good")
        if check:
            return
        stop = running.enter_context(stop_requests())
        jobs = [await running.enter_async_context(started(client, start)) for start in starts]
        watches = [_Watch(client, job, out) for job in jobs]
        totals = []
        async for _ in ticks(stop, LOOK_EVERY_S, seconds):
            totals = [await watch.look() for watch in watches]
            if out.closed:
                stop.set()
    keys = ("job_id", "name", "protocol", "local", "counts")
    out.event("summary", emulators=[{key: getattr(each, key) for key in keys} for each in totals])
    for job, each in zip(jobs, totals, strict=True):
        out.line(f"{job.label}: {counted(msgspec.to_builtins(each.counts))}", "heading")


def _entries(
    sources: list[str], library: str | None, engine: Engine, out: Output
) -> list[EmulatorEntry]:
    entries = []
    for source in sources:
        is_file = names_a_file(source)
        found = emulator_library(source if is_file else library, engine.data_dir)
        out.warn(found.warnings)
        if is_file and not found.entries:
            raise LabError("cli.no_emulators", path=source)
        entries += found.entries if is_file else [found.find(source)]
    return entries


class _Watch:
    """Announces one emulator, and follows its exchanges."""

    def __init__(self, client: Client, job: Job, out: Output) -> None:
        self._client = client
        self._job = job
        self._out = out
        self._seen = 0
        url = emulator_url(job)
        out.event("started", job.params, job_id=job.id, url=url)
        out.note(out.words.text("cli.listening", name=job.label, url=url), "heading")

    async def look(self) -> Exchanges:
        out, job = self._out, self._job
        page = await self._client.call(EmulatorExchanges(job.id, self._seen, SHOWN_PER_LOOK))
        for exchange in page.exchanges:
            out.event("exchange", exchange, job_id=job.id, emulator=job.label)
            out.line(self._line(exchange), "bad" if exchange.error else None)
        newest = max((each.seq for each in page.exchanges), default=self._seen)
        if page.more:
            newest = max(newest, page.counts.total)
        if (count := newest - self._seen - len(page.exchanges)) > 0:
            out.event("skipped", job_id=job.id, emulator=job.label, count=count)
            out.line(f"{job.label}  {out.words.text('cli.skipped', count=count)}", "faint")
        self._seen = newest
        return page

    def _line(self, exchange: Exchange) -> str:
        answer = exchange.reply or exchange.fault or "–"
        if exchange.error:
            answer = self._out.words.problem(exchange.error)
        start = f"{self._job.label}  #{exchange.seq}  {exchange.peer}"
        return f"{start}  {exchange.request}  →  {answer}  ({exchange.ms:.1f} ms)"
