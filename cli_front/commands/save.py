"""`signallab save`."""

from typing import Annotated

from typer import Argument, Option

from cli_front.options import EngineFlags
from cli_front.output import Output
from signallab.commands.saved import ExperimentSave
from signallab.credentials.secret_names import secrets_sentence
from signallab.preparing.sources import find_experiment


async def save(
    *,
    source: Annotated[str, Argument(metavar="FILE|RUN", help="A document, a report or a run.")],
    name: Annotated[str, Argument(help="Letters, digits, - and _.")],
    replace: Annotated[
        bool, Option("--replace", help="Overwrite another experiment of this name.")
    ] = False,
    engine: EngineFlags,
    out: Output,
) -> None:
    """Keep an experiment in the data folder, so that `signallab run NAME` runs it."""
    async with engine.connected() as client:
        found = await find_experiment(source, client)
        saved = await client.call(ExperimentSave(name, found.as_it_ran(), replace))
    out.result(saved, out.words.text("saved.done", name=saved.name))
    if saved.secrets:
        out.note(secrets_sentence(saved.secrets, out.words))
