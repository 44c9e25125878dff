"""Commands that keep experiments by name, and find them again."""

import asyncio

from msgspec.structs import replace

from signallab.commands.saved import (
    ExperimentFind,
    ExperimentSave,
    ExperimentsSaved,
    Runnable,
    SavedExperiment,
)
from signallab.documents.files import parse_json
from signallab.errors import LabError
from signallab.experiments.credentials import shareable
from signallab.experiments.validation import validate
from signallab.library.bundle import template, template_names
from signallab.library.saved import SavedStore
from signallab.preparing.sources import names_a_run, repeat_of
from signallab.settings import EngineOptions
from signallab.text import cut, nearest
from supervisor.engine import CommandCall, Engine, handles


@handles(ExperimentSave)
async def save(command: ExperimentSave, call: CommandCall) -> SavedExperiment:
    """Validate a document and write it to the data folder."""
    return await asyncio.to_thread(_save, command, call.engine.options)


@handles(ExperimentsSaved)
async def listing(_: ExperimentsSaved, call: CommandCall) -> list[SavedExperiment]:
    """The experiments that were saved by name in the data folder."""
    return await asyncio.to_thread(SavedStore(call.engine.options.data_dir).listing)


@handles(ExperimentFind)
async def find(command: ExperimentFind, call: CommandCall) -> Runnable:
    """Look a name up among the stored runs, the templates and the saved experiments."""
    return await asyncio.to_thread(_find, command.name, call.engine)


def _save(command: ExperimentSave, options: EngineOptions) -> SavedExperiment:
    document = command.document
    if isinstance(document, str):
        document = parse_json(document, "document")
    # Its secrets need to exist only when it runs.
    validate(document, secret=lambda name: name, allow_code=options.allow_code)
    shared = shareable(document)
    saved = SavedStore(options.data_dir).save(
        command.name, shared.document, replace=command.replace
    )
    return replace(saved, secrets=shared.secrets)


def _find(name: str, engine: Engine) -> Runnable:
    if names_a_run(name):
        return repeat_of(engine.reports.read(name), name)
    store = SavedStore(engine.options.data_dir)
    if name in template_names():
        return Runnable(template(name))
    if name in store.names():
        return Runnable(store.read(name))
    known = [*store.names(), *template_names()]
    raise LabError("templates.not_found", name=cut(name), known=known[:50], **nearest(name, known))
