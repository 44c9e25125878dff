"""From what a person names or types to what the engine is asked, for scripts and the terminal."""

import asyncio
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from signallab.client import Client
from signallab.commands.saved import ExperimentFind, ExperimentsSaved, Runnable, SavedExperiment
from signallab.credentials import MASK
from signallab.documents.attaching import attach
from signallab.documents.files import YAML_ENDINGS, read_document
from signallab.documents.reading import read
from signallab.documents.walking import as_spelt
from signallab.errors import LabError
from signallab.experiments.experiment import Experiment
from signallab.library.bundle import template, template_names
from signallab.load.scripted import name_of_function, script_journey, title_of
from signallab.results.runs import Report, read_report
from signallab.scripts.files import names_a_script
from signallab.text import cut, nearest

C = TypeVar("C", bound=msgspec.Struct)
#: An experiment as a person names it.
Source = Mapping[str, Any] | str | Path | Callable[..., Any]


def names_a_file(name: str) -> bool:
    """Whether this is a path rather than the name of something bundled or in a library."""
    # Unlike Path's, these never raise, whatever the name.
    exists, is_folder = os.path.exists, os.path.isdir
    has_ending = name.lower().endswith((".json", ".har", "/", *YAML_ENDINGS))
    is_wiremock = is_folder(name if Path(name).name == "mappings" else f"{name}/mappings")
    is_file = exists(name) and not is_folder(name)
    return is_file or has_ending or is_wiremock or name.startswith(("/", "./", "../", "~/"))


def names_a_run(name: str) -> bool:
    """Whether this is how a stored run or gate is called."""
    return bool(re.fullmatch(r"(run|gate)-[0-9]+-[0-9-]+(\.json)?", name))


def find_locally(source: Source) -> Runnable | None:
    """A document, a file, a script, a report or a template. The engine finds any other name."""
    if script := script_in(source):
        return script_once(script, {})
    assert not callable(source)
    if isinstance(source, Mapping):
        return Runnable(attach(dict(source), Experiment))
    if isinstance(source, str) and names_a_run(source) and not Path(source[:255]).is_file():
        return None
    if isinstance(source, Path) or names_a_file(source) or "/" in source:
        return _from_file(source)
    return Runnable(template(source)) if source in template_names() else None


def script_in(source: object) -> str | None:
    """The script that this names, by its path or as one of its functions."""
    if callable(source):
        return name_of_function(source)
    return str(source) if isinstance(source, str | Path) and names_a_script(str(source)) else None


def script_once(script: str, request: dict[str, Any], data: str = "") -> Runnable:
    """One user's way through a script."""
    journey = script_journey(script, request, {"file": data}) | {"id": "script"}
    return Runnable(attach({"name": title_of(script), "nodes": [journey]}, Experiment))


async def find_experiment(source: Source, client: Client) -> Runnable:
    """Also a saved experiment or a stored run, from the engine's data folder."""
    with naming_a_source(source):
        found = await asyncio.to_thread(find_locally, source)
        return found or await find_named(str(source), client)


async def find_named(name: str, client: Client) -> Runnable:
    """A bundled template, a saved experiment or a stored run. The name is never a path."""
    # A name with bytes that are no text cannot be sent to the engine, and nothing there has one.
    is_text = name.encode(errors="replace").decode() == name
    if name in template_names() or not is_text:
        return Runnable(template(name))
    return await asyncio.to_thread(with_its_files, await client.call(ExperimentFind(name)))


async def saved_experiments(client: Client) -> list[SavedExperiment]:
    """The engine's saved experiments. A lab host that cannot save any has none."""
    try:
        return await client.call(ExperimentsSaved())
    except LabError as error:
        if error.code != "command.unknown":
            raise
        return []


@contextmanager
def naming_a_source(source: Source) -> Iterator[None]:
    """Word an unknown name for a place that takes a file as well as a template."""
    try:
        yield
    except LabError as error:
        if error.code not in ("templates.not_found", "command.unknown"):
            raise
        known = [*template_names(), *error.problem.params.get("known", ())]
        name = str(source)
        raise LabError("cli.source_unknown", name=cut(name), **nearest(name, known)) from None


def repeat_of(report: Report, name: str) -> Runnable:
    """What it takes to run a report's experiment again."""
    if report.document is None:
        raise LabError("runs.no_document", name=name)
    # The document names a secret for each override that was masked.
    overrides = {name: value for name, value in report.overrides.items() if MASK not in value}
    return Runnable(report.document, overrides, report.profile or "", report.seed)


def with_its_files(found: Runnable) -> Runnable:
    """A report names its files without holding them, so they are read from the current folder."""
    return replace(found, document=attach(found.document, Experiment))


def _from_file(path: str | Path) -> Runnable:
    try:
        value = as_spelt(read_document(path, spelt=True), Experiment)
    except LabError as error:
        if error.code != "file.too_large" or not str(path).endswith(".json"):
            raise
        try:  # A report may be larger than any document.
            report = read_report(path)
        except LabError:
            raise error from None
        return with_its_files(repeat_of(report, str(path)))
    if isinstance(value, dict) and {"outcome", "started_ms"} <= value.keys():
        return with_its_files(repeat_of(read_report(path), str(path)))
    return Runnable(attach(value, Experiment, Path(path).parent))


def checked(kind: type[C], /, **arguments: Any) -> C:
    """Build a struct from loose values. A wrong one is refused by name; None is the default."""
    command: C = read(arguments, kind, strict=True)[0]
    return command
