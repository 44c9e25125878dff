"""From an emulator as a person gives it to what the engine is asked, the same on every front."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import to_builtins

from signallab.client import Client
from signallab.command_types import Job
from signallab.commands.emulators import EmulatorExchanges, EmulatorStart, EmulatorUpdate
from signallab.documents.attaching import attach, without_contents
from signallab.documents.fields import Part
from signallab.documents.messages import Seed
from signallab.documents.reading import Reader, read
from signallab.errors import LabError
from signallab.experiments.emulators import Emulator
from signallab.experiments.experiment import ParamValues
from signallab.library.libraries import EmulatorEntry, emulator_library
from signallab.network.addresses import url_of
from signallab.problems import Problem
from signallab.results.services import Exchange, Exchanges
from signallab.text import cut

#: A document, or an entry of a library or a file.
Given = Mapping[str, Any] | EmulatorEntry

_ANY_PORT = "127.0.0.1:0"
_SECURE_SCHEMES = {"http": "https", "ws": "wss", "mqtt": "mqtts"}


class _Options(Part):
    params: ParamValues = {}
    seed: Seed | None = None


class FoundEmulator(NamedTuple):
    """An emulator, and what was odd about the file that it came from."""

    emulator: Given
    warnings: list[Problem]


def emulator_in(path: str | Path) -> FoundEmulator:
    """The one emulator that a file holds."""
    library = emulator_library(path)
    if len(library.entries) != 1:
        raise LabError("emulator.not_one", path=str(path), size=len(library.entries))
    return FoundEmulator(library.entries[0], library.warnings)


def emulator_start(
    given: Given, bind: str | None = None, **options: Any
) -> tuple[EmulatorStart, list[Problem]]:
    """The command that starts it, at `bind` if that is given, and the document's warnings."""
    emulator, warnings = _read(given, {}, {"bind": bind} if bind else {})
    chosen: _Options = read(options, _Options, strict=True)[0]
    source = given.id if isinstance(given, EmulatorEntry) else ""
    return EmulatorStart(emulator, chosen.params, chosen.seed, source), warnings


def emulator_update(
    job_id: int, given: Given, bind: str | None = None, params: Mapping[str, Any] | None = None
) -> tuple[EmulatorUpdate, list[Problem]]:
    """The command that swaps it in, and the document's warnings. It needs no `bind`."""
    emulator, warnings = _read(given, {"bind": _ANY_PORT}, {"bind": bind} if bind else {})
    chosen: _Options = read({"params": params}, _Options, strict=True)[0]
    return EmulatorUpdate(job_id, emulator, chosen.params), warnings


def running_emulator(jobs: Iterable[Job], name: str | int) -> Job:
    """The one of these jobs that is an emulator with this id or, in any case, this name."""
    running = [job for job in jobs if job.kind == "emulator" and "local" in job.params]
    found = [job for job in running if job.id == name]
    found = found or [
        job for job in running if job.label.casefold() == str(name).strip().casefold()
    ]
    found = found or [job for job in running if str(job.id) == name]
    if not found:
        known = [job.label for job in running]
        raise LabError("emulator.none_running", name=cut(str(name)), known=known)
    if len(found) > 1:
        ids = [job.id for job in found]
        raise LabError("emulator.several_running", name=cut(str(name)), ids=ids)
    return found[0]


def emulator_url(job: Job) -> str:
    """Where a client on the engine's machine reaches a running emulator."""
    protocol = job.params["protocol"]
    scheme = _SECURE_SCHEMES.get(protocol, protocol) if job.params.get("tls") else protocol
    return url_of(scheme, job.params["local"])


async def all_exchanges(first: Exchanges, client: Client) -> list[Exchange]:
    """This page's exchanges, and the later ones that the emulator had when the page was read."""
    latest, exchanges = first, list(first.exchanges)
    while latest.more and exchanges[-1].seq < first.counts.total:
        latest = await client.call(EmulatorExchanges(first.job_id, exchanges[-1].seq))
        exchanges += latest.exchanges
    return exchanges


def as_written(entry: EmulatorEntry) -> dict[str, Any]:
    """A library's entry as JSON, with each file as its path and not its content."""
    written: dict[str, Any] = without_contents(to_builtins(entry), EmulatorEntry)
    return written


def _read(
    given: Given, defaults: dict[str, str], changes: dict[str, str]
) -> tuple[Emulator, list[Problem]]:
    if isinstance(given, EmulatorEntry):
        if not changes:
            return given.emulator, []
        document = to_builtins(given.emulator, builtin_types=[bytes])
    else:
        document = attach(dict(given), Emulator)
    reader = Reader()
    emulator = reader.read(defaults | document | changes, Emulator, at=("emulator",))
    if reader.problems:
        # An unknown key often explains a missing one.
        raise LabError(reader.problems + reader.warnings)
    return emulator, reader.warnings
