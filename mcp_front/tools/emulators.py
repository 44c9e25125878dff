"""Emulators that run by themselves, outside any experiment."""

import asyncio
from collections.abc import Iterable
from typing import Annotated, Any

from msgspec.structs import replace

from mcp_front.folding import page
from mcp_front.results import PAGE, plain
from mcp_front.tool import Answer, Arguments, Call, tool
from mcp_front.tools.arguments import Library, Params, Seed
from signallab import libraries
from signallab.addresses import url_of
from signallab.commands.emulators import EmulatorDown, EmulatorExchanges, EmulatorStart
from signallab.documents.emulators import DownFault, Emulator
from signallab.documents.fields import about
from signallab.documents.reading import Reader
from signallab.errors import LabError, Problem, problem

_EXAMPLE = (
    'like {"protocol": "http", "bind": "127.0.0.1:0", "routes": [{"path": "/health", '
    '"responses": [{"status": 200, "body": "ok"}]}]}; see describe_nodes, topic emulators'
)


class Emulators(Arguments, kw_only=True):
    library: Library = ""

    async def read(self, call: Call) -> libraries.Library[libraries.EmulatorEntry]:
        path = self.library or call.settings.emulators
        return await asyncio.to_thread(libraries.emulator_library, path, call.settings.data_dir)


class Starting(Emulators):
    emulator: Annotated[dict[str, Any], about(_EXAMPLE)] | None = None
    name: Annotated[str, about("or an id or name from list_emulators")] | None = None
    bind: Annotated[str, about("IP:port instead of its own; port 0 picks a free one")] = ""
    params: Params = {}
    seed: Seed | None = None

    def faults(self) -> Iterable[Problem]:
        return self.exactly_one("emulator", "name")


class Reading(Arguments):
    job_id: int
    after: Annotated[int, about("only exchanges with a higher seq", ge=0)] = 0
    limit: Annotated[int, about(ge=1, le=500)] = 500


class Outage(Arguments):
    job_id: int
    down: bool
    fault: Annotated[DownFault, about("how HTTP fails meanwhile")] = "unavailable"


@tool(read_only=True)
async def list_emulators(arguments: Emulators, call: Call) -> Answer:
    """The saved emulators, for start_emulator's `name`. For running ones, use list_jobs."""
    library = await arguments.read(call)
    return Answer(
        {"path": str(library.path), "emulators": library.entries},
        warnings=library.warnings,
        rest=call.words.text("mcp.rest_library", path=str(library.path)),
    )


@tool()
async def start_emulator(arguments: Starting, call: Call) -> Answer:
    """Start a mock HTTP API, an OSC, UDP or TCP device, or an MQTT broker. It answers until
    stop_job; emulator_exchanges shows what it received."""
    moved = {"bind": arguments.bind} if arguments.bind else {}
    if arguments.name:
        library = await arguments.read(call)
        entry = library.find(arguments.name)
        emulator, source, warnings = replace(entry.emulator, **moved), entry.id, library.warnings
    else:
        reader = Reader()
        emulator = reader.read((arguments.emulator or {}) | moved, Emulator, at=("emulator",))
        if reader.problems:
            # An unknown key often explains a missing one.
            raise LabError(reader.problems + reader.warnings)
        source, warnings = "", reader.warnings
    job = await call.client.call(EmulatorStart(emulator, arguments.params, arguments.seed, source))
    name, protocol, local = (job.params[key] for key in ("name", "protocol", "local"))
    url = url_of(protocol, local) if protocol == "http" else None
    return Answer(
        {"job_id": job.id, "name": name, "protocol": protocol, "local": local, "url": url},
        call.words.text("mcp.started", job_id=job.id, local=local),
        warnings=warnings,
    )


@tool(read_only=True)
async def emulator_exchanges(arguments: Reading, call: Call) -> Answer:
    """A running emulator's exact counts, and its last 500 requests and replies, oldest first."""
    query = EmulatorExchanges(arguments.job_id, arguments.after, arguments.limit)
    found = plain(await call.client.call(query), call.words)
    exchanges = found["exchanges"]
    shown = exchanges[: page(exchanges, PAGE)]
    more = found["more"] or len(shown) < len(exchanges)
    hints = []
    if more and shown:
        after = shown[-1]["seq"]
        newest = max(after, found["counts"]["total"] - 20)
        hints.append(problem("mcp.more_exchanges", after=after, newest=newest))
    return Answer(found | {"exchanges": shown, "more": more}, warnings=hints)


@tool()
async def set_emulator_down(arguments: Outage, call: Call) -> Answer:
    """Take a running emulator down to simulate an outage, or bring it back with down: false."""
    await call.client.call(EmulatorDown(arguments.job_id, arguments.down, arguments.fault))
    fault = {"fault": arguments.fault} if arguments.down else {}
    return Answer({"job_id": arguments.job_id, "down": arguments.down, **fault})
