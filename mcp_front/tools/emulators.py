"""Emulators that run by themselves, outside any experiment."""

import asyncio
from collections.abc import Iterable
from typing import Annotated, Any

from msgspec.structs import replace

from mcp_front.folding import page
from mcp_front.results import PAGE, plain
from mcp_front.tool import Arguments, ToolCall, ToolResult, tool
from mcp_front.tools.arguments import Library, Params, Seed
from signallab.commands.emulators import (
    EmulatorDown,
    EmulatorExchanges,
    EmulatorReadState,
    EmulatorResetState,
)
from signallab.credentials.secret_names import stand_ins_sentence
from signallab.documents.emulators import DownFault
from signallab.documents.fields import about
from signallab.errors import located
from signallab.library import libraries
from signallab.preparing import emulating, recording
from signallab.problems import Problem, problem
from signallab.results.services import Exchange
from signallab.traffic import exchange_filters

_EXAMPLE = (
    'like {"protocol": "http", "bind": "127.0.0.1:0", "routes": [{"path": "/health", '
    '"responses": [{"status": 200, "body": "ok"}]}]}; see describe_nodes, topic emulators'
)


class Emulators(Arguments, kw_only=True):
    """The arguments of `list_emulators`, and a base of others: which library to read."""

    library: Library = ""

    async def read(self, call: ToolCall) -> libraries.Library[libraries.EmulatorEntry]:
        path = self.library or call.settings.emulators
        return await asyncio.to_thread(libraries.emulator_library, path, call.settings.data_dir)


class StartEmulator(Emulators):
    """The arguments of `start_emulator`: a document, a library entry or a file, and overrides."""

    emulator: Annotated[dict[str, Any], about(_EXAMPLE)] | None = None
    name: Annotated[str, about("or an id or name from list_emulators")] | None = None
    file: Annotated[str, about("or a file, also OpenAPI or HAR")] | None = None
    bind: Annotated[str, about("IP:port instead of its own; port 0 picks a free one")] = ""
    params: Params = {}
    seed: Seed | None = None

    def faults(self) -> Iterable[Problem]:
        return self.exactly_one("emulator", "name", "file")


class UpdateEmulator(Arguments):
    """The arguments of `update_emulator`: a running emulator and its new document."""

    job_id: int
    emulator: Annotated[dict[str, Any], about("the whole new document")] | None = None
    file: str | None = None
    params: dict[str, Any] = {}

    def faults(self) -> Iterable[Problem]:
        return self.exactly_one("emulator", "file")


class ReadExchanges(Arguments):
    """The arguments of `emulator_exchanges`: which exchanges to show or count, and which fields."""

    job_id: int
    after: Annotated[int, about("only exchanges with a higher seq", ge=0)] = 0
    limit: Annotated[int, about(ge=1, le=500)] = 500
    where: Annotated[
        dict[str, Any], about('like {"method": "POST", "status": {"ge": 500}}', max_length=16)
    ] = {}
    fields: Annotated[list[str], about('only these, like ["path", "json.id"]', max_length=32)] = []
    count_by: Annotated[str, about("a field: gives counts by its value")] = ""


class ReadState(Arguments):
    """The arguments of `emulator_state`, which reads, resets or sets an emulator's state."""

    job_id: int
    reset: bool = False
    values: Annotated[dict[str, Any], about("resets, then sets these")] = {}
    limit: Annotated[int, about("items of each resource", ge=0, le=10_000)] = 20


class SaveRecording(Arguments):
    """The arguments of `emulator_recording`: the emulator, and a file for what it recorded."""

    job_id: int
    file: Annotated[str, about("write it here")] = ""
    replace: bool = False


class SetEmulatorDown(Arguments):
    """The arguments of `set_emulator_down`: down or up again, and how HTTP fails meanwhile."""

    job_id: int
    down: bool
    fault: Annotated[DownFault, about("how HTTP fails meanwhile")] = "unavailable"


@tool(read_only=True)
async def list_emulators(arguments: Emulators, call: ToolCall) -> ToolResult:
    """The saved emulators, for start_emulator's `name`. For running ones, use list_jobs."""
    library = await arguments.read(call)
    entries = [emulating.as_written(entry) for entry in library.entries]
    return ToolResult(
        {"path": str(library.path), "emulators": entries},
        warnings=library.warnings,
        rest=call.words.text("mcp.rest_library", path=str(library.path)),
    )


@tool()
async def start_emulator(arguments: StartEmulator, call: ToolCall) -> ToolResult:
    """Start a mock HTTP API or WebSocket server, an OSC, UDP or TCP device, or an MQTT broker. It
    answers until stop_job; emulator_exchanges shows what it received."""
    if arguments.name:
        library = await arguments.read(call)
        found = emulating.FoundEmulator(library.find(arguments.name), library.warnings)
    else:
        found = await _found(arguments)
    options = {"params": arguments.params, "seed": arguments.seed}
    start, warnings = await asyncio.to_thread(
        emulating.emulator_start, found.emulator, arguments.bind, **options
    )
    job = await call.client.call(start)
    facts = {
        key: job.params[key] for key in ("name", "protocol", "local", "ca") if key in job.params
    }
    url = emulating.emulator_url(job) if facts["protocol"] in ("http", "ws") else None
    return ToolResult(
        {"job_id": job.id, **facts, "url": url},
        call.words.text("mcp.started", job_id=job.id, local=facts["local"]),
        warnings=found.warnings + warnings,
    )


@tool()
async def update_emulator(arguments: UpdateEmulator, call: ToolCall) -> ToolResult:
    """Swap a running emulator's document. Its port, state and exchanges stay."""
    found = await _found(arguments)
    update, warnings = await asyncio.to_thread(
        emulating.emulator_update, arguments.job_id, found.emulator, params=arguments.params
    )
    warnings += await call.client.call(update)
    rules = len(update.emulator.numbered_rules())
    return ToolResult(
        {"job_id": arguments.job_id, "rules": rules}, warnings=found.warnings + warnings
    )


@tool(read_only=True)
async def emulator_exchanges(arguments: ReadExchanges, call: ToolCall) -> ToolResult:
    """An emulator's exact counts, and its last 500 requests and replies, oldest first."""
    searches = bool(arguments.where or arguments.count_by)
    query = EmulatorExchanges(arguments.job_id, arguments.after, arguments.limit)
    first = await call.client.call(query)
    searched = await emulating.all_exchanges(first, call.client) if searches else first.exchanges
    found = exchange_filters.matching(searched, arguments.where)
    facts: dict[str, Any] = {"searched": len(searched), "matched": len(found)} if searches else {}
    hints = []
    if searches and first.dropped:
        hints.append(problem("emulator.only_kept", searched=len(searched), dropped=first.dropped))
    if arguments.count_by:
        with located(field="count_by"):
            read = exchange_filters.field_reader(arguments.count_by, searched)
        facts |= exchange_filters.count_by(found, read)
        found = found if arguments.fields else []

    exchanges = plain(_narrowed(found[: arguments.limit], arguments.fields, searched), call.words)
    shown = exchanges[: page(exchanges, PAGE)]
    more = len(shown) < len(found) or (first.more and not searches)
    if more and shown:
        after = shown[-1]["seq"]
        hints.append(
            problem("mcp.more_exchanges", after=after, newest=max(after, first.counts.total - 20))
        )
    head = plain(replace(first, exchanges=[]), call.words)
    return ToolResult(head | facts | {"exchanges": shown, "more": more}, warnings=hints)


@tool()
async def emulator_state(arguments: ReadState, call: ToolCall) -> ToolResult:
    """Read or reset a running emulator's state and resources."""
    if arguments.reset or arguments.values:
        await call.client.call(EmulatorResetState(arguments.job_id, arguments.values))
    return ToolResult(await call.client.call(EmulatorReadState(arguments.job_id, arguments.limit)))


@tool()
async def emulator_recording(arguments: SaveRecording, call: ToolCall) -> ToolResult:
    """A document that replays what a running emulator's `proxy` passed on."""
    document, replaced, warnings = await recording.fetch(call.client, arguments.job_id)
    facts = {"routes": len(document["routes"]), "replaced": replaced}
    said = stand_ins_sentence(replaced, call.words) if replaced else ""
    if not arguments.file:
        rest = call.words.text("emulator.rest_recording")
        return ToolResult(facts | {"emulator": document}, said, warnings=warnings, rest=rest)
    path = await asyncio.to_thread(
        recording.save, document, arguments.file, replace=arguments.replace
    )
    return ToolResult(facts | {"path": str(path)}, said, warnings=warnings)


@tool()
async def set_emulator_down(arguments: SetEmulatorDown, call: ToolCall) -> ToolResult:
    """Take a running emulator down to simulate an outage, or bring it back with down: false."""
    await call.client.call(EmulatorDown(arguments.job_id, arguments.down, arguments.fault))
    fault = {"fault": arguments.fault} if arguments.down else {}
    return ToolResult({"job_id": arguments.job_id, "down": arguments.down, **fault})


async def _found(arguments: StartEmulator | UpdateEmulator) -> emulating.FoundEmulator:
    if arguments.file:
        return await asyncio.to_thread(emulating.emulator_in, arguments.file)
    return emulating.FoundEmulator(arguments.emulator or {}, [])


def _narrowed(exchanges: list[Exchange], fields: list[str], among: list[Exchange]) -> list[Any]:
    """Each with its `seq` and these fields alone, or whole if there are none."""
    if not fields:
        return exchanges
    with located(field="fields"):
        readers = {name: exchange_filters.field_reader(name, among) for name in ("seq", *fields)}
    return [{name: read(each) for name, read in readers.items()} for each in exchanges]
