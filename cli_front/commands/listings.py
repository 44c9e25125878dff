"""`signallab templates`, `emulators`, `nodes` and `runs`: what there is."""

from datetime import datetime
from typing import Annotated

from typer import Argument, Option

from cli_front.options import DataDir, EmulatorsPath, EngineFlags, at_most_one
from cli_front.output import Output
from cli_front.runs.results import counted
from signallab.commands.runs import RunsDelete, RunsList
from signallab.comparison.gate_sentences import outcome_in_words
from signallab.experiments.describe import describe
from signallab.library.bundle import template_summaries
from signallab.library.libraries import emulator_library
from signallab.library.saved import SavedStore
from signallab.preparing.sources import checked, find_named, saved_experiments
from signallab.settings import data_folder
from signallab.wording.numbers import number


async def templates(
    *,
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="Print this one's document.")
    ] = None,
    engine: EngineFlags,
    out: Output,
) -> None:
    """List the bundled and the saved experiments, or print one to start a file from."""
    async with engine.client() as client:
        if name is not None:
            out.data((await find_named(name, client)).document, indent=None if out.json else 2)
            return
        if engine.server:
            saved = await saved_experiments(client)
        else:  # Reading the folder here spares the start of an engine.
            saved = SavedStore(data_folder(engine.data_dir)).listing()
    listed = template_summaries()
    out.result({"templates": listed, "saved": saved})
    rows = [(each["name"], each["experiment"], counted(each["params"])) for each in listed]
    rows += [(each.name, each.experiment, counted(each.params)) for each in saved]
    out.table(rows, out.labels("name", "experiment", "params"))


def emulators(*, library: EmulatorsPath = None, data_dir: DataDir = None, out: Output) -> None:
    """List the emulator library."""
    found = emulator_library(library, data_dir)
    out.warn(found.warnings)
    out.result({"path": str(found.path), "emulators": found.entries})
    rows = (
        (each.id, each.emulator.protocol, each.emulator.bind, each.name) for each in found.entries
    )
    out.table(rows, ("id", *out.labels("protocol", "bind", "name")))


def nodes(
    *,
    topic: Annotated[
        str | None,
        Argument(metavar="[TOPIC]", help="index, a node type, templates, load or emulators."),
    ] = None,
    out: Output,
) -> None:
    """Describe the experiment format, as JSON."""
    out.data(describe(topic), indent=None if out.json else 2)


async def runs(
    *,
    experiment: Annotated[
        str | None, Option(metavar="NAME", help="Only this experiment's runs.")
    ] = None,
    limit: Annotated[int, Option(metavar="N", help="At most 500.")] = 50,
    delete: Annotated[
        list[str] | None, Option(metavar="RUN", help="Delete this run for good. Repeatable.")
    ] = None,
    engine: EngineFlags,
    out: Output,
) -> None:
    """List stored runs, newest first, or delete some."""
    if delete:
        at_most_one(delete=delete, experiment=experiment)
        async with engine.connected() as client:
            deleted = await client.call(checked(RunsDelete, names=delete))
        said = (out.words.text("runs.deleted", name=name) for name in deleted)
        out.result({"deleted": deleted}, *said)
        return
    command = checked(RunsList, experiment=experiment, limit=limit)
    async with engine.connected() as client:
        words = out.words
        listing = await client.call(command)
    out.warn(listing.warnings)
    out.result({"runs": listing.runs})
    metrics = ("rps", "p95_ms", "error_rate")
    rows = [
        (
            run.name,
            local_time(run.started_ms),
            outcome_in_words(run, words),
            run.experiment,
            *(
                " ".join(number(getattr(load, key), words.language) for load in run.loads)
                for key in metrics
            ),
        )
        for run in listing.runs
    ]
    if rows:
        out.table(rows, (*out.labels("name", "started", "outcome", "experiment"), *metrics))
    else:
        out.note(words.text("cli.no_runs"))


def local_time(unix_ms: int) -> str:
    """A moment in this machine's time zone, to the second."""
    try:
        return f"{datetime.fromtimestamp(unix_ms / 1000):%Y-%m-%d %H:%M:%S}"
    except (ValueError, OverflowError, OSError):  # A report is a file, and may say anything.
        return str(unix_ms)
