"""`signallab emulate`."""

from contextlib import AsyncExitStack
from typing import Annotated, Any

import msgspec
from typer import Argument, Option

from cli_front.detaching import Detach, check_detach, start_detached
from cli_front.emulators.following import Follower
from cli_front.emulators.sources import EmulatorSource, Watcher, read_source
from cli_front.options import (
    Duration,
    EmulatorsPath,
    EngineFlags,
    Params,
    Replace,
    Seed,
    parse_params,
)
from cli_front.output import Output
from cli_front.runs.results import counted
from cli_front.stopping import started, stop_requests, ticks
from signallab.client import Client
from signallab.command_types import Job
from signallab.commands.emulators import EmulatorCheck, EmulatorStart
from signallab.credentials.secret_names import stand_ins_sentence
from signallab.errors import LabError
from signallab.exporting.destinations import write_export
from signallab.preparing import recording
from signallab.preparing.emulating import emulator_start
from signallab.runtime.outputs import check_output

LOOK_EVERY_S = 0.2
_RECORDER_BIND = "127.0.0.1:8080"


async def emulate(
    *,
    sources: Annotated[
        list[str] | None,
        Argument(metavar="FILE|NAME...", help="Files, or entries of the library."),
    ] = None,
    param: Params = None,
    bind: Annotated[
        str | None, Option(metavar="IP:PORT", help="Listen here instead; port 0 picks one.")
    ] = None,
    seconds: Duration = None,
    seed: Seed = None,
    check: Annotated[bool, Option("--check", help="Only check; open no port.")] = False,
    watch: Annotated[bool, Option("--watch", help="Take up changes to the files.")] = False,
    record: Annotated[
        str | None, Option(metavar="URL", help="Pass requests on to this service, and record them.")
    ] = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Where the recording goes.")
    ] = None,
    replace: Replace = False,
    ca_out: Annotated[
        str | None, Option(metavar="FILE", help="With tls: true, write the authority's PEM here.")
    ] = None,
    detach: Detach = False,
    library: EmulatorsPath = None,
    engine: EngineFlags,
    out: Output,
) -> None:
    """Run emulators and print their exchanges, then their counts. Under load it shows a sample."""
    if detach:
        staying = {"watch": watch, "record": record, "output": output, "ca_out": ca_out}
        check_detach(engine, **staying, **{"for": seconds})
    if bool(sources) == bool(record):
        raise LabError("command.one_of", names=["FILE|NAME", "--record"])
    if record and not output:
        raise LabError("emulator.output_needed")
    async with engine.connected() as client, AsyncExitStack() as running:
        read = [read_source(each, library, engine.data_dir, out) for each in sources or ()]
        starts = _starts(read, record, bind, params=parse_params(param), seed=seed)
        if output and not any(getattr(start.emulator, "proxy", "") for start in starts):
            raise LabError("emulator.nothing_to_record")
        for start in starts:
            await _check(client, start)
            if check:
                out.event("valid", valid=True, id=start.source, name=start.label())
                out.line(out.words.text("cli.valid", name=start.source), "good")
        if check:
            return
        if detach:
            await start_detached(client, starts, out)
            return
        if output:
            check_output(output, replace=replace)
        stop = running.enter_context(stop_requests())
        jobs = [await running.enter_async_context(started(client, start)) for start in starts]
        _show_authorities(jobs, ca_out, out)
        followers = [Follower(client, job, out) for job in jobs]
        watcher = Watcher(client, read, jobs, bind, out) if watch else None
        totals = []
        async for _ in ticks(stop, LOOK_EVERY_S, seconds):
            totals = [await follower.look() for follower in followers]
            if watcher:
                await watcher.look()
            if out.closed:
                stop.set()
        for follower in followers:
            follower.finish()
        if output:
            await _save_recording(client, jobs, output, replace, out)
    keys = ("job_id", "name", "protocol", "local", "counts")
    out.event("summary", emulators=[{key: getattr(each, key) for key in keys} for each in totals])
    for job, each in zip(jobs, totals, strict=True):
        out.line(f"{job.label}: {counted(msgspec.to_builtins(each.counts))}", "heading")


def _starts(
    sources: list[EmulatorSource], record: str | None, bind: str | None, **options: Any
) -> list[EmulatorStart]:
    if record:
        proxy = {"name": "recorder", "protocol": "http", "bind": _RECORDER_BIND, "proxy": record}
        return [emulator_start(proxy, bind, **options)[0]]
    entries = [entry for source in sources for entry in source.entries]
    if bind and len(entries) > 1:
        raise LabError("cli.bind_several", size=len(entries))
    return [emulator_start(entry, bind, **options)[0] for entry in entries]


async def _check(client: Client, start: EmulatorStart) -> None:
    try:
        await client.call(EmulatorCheck(start.emulator, start.params))
    except LabError as error:
        place = start.source or "--record"
        raise LabError([each.at(file=place) for each in error.problems]) from None


def _show_authorities(jobs: list[Job], path: str | None, out: Output) -> None:
    authorities = "".join(job.params.get("ca") or "" for job in jobs)
    if path and not authorities:
        raise LabError("emulator.no_authority")
    if path:
        write_export(path, authorities.encode())
    elif authorities:
        out.note(out.words.text("emulator.ca_hint"), "faint")


async def _save_recording(
    client: Client, jobs: list[Job], path: str, replace: bool, out: Output
) -> None:
    document, replaced, warnings = await recording.fetch(client, *(job.id for job in jobs))
    out.warn(warnings)
    written, routes = str(recording.save(document, path, replace=replace)), len(document["routes"])
    out.event("recorded", path=written, routes=routes, replaced=replaced)
    if replaced:
        out.note(stand_ins_sentence(replaced, out.words))
    out.line(out.words.text("emulator.recorded", path=written, routes=routes), "good")
