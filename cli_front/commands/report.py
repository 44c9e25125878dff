"""`signallab report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli_front.options import EngineFlags
from cli_front.output import Output
from cli_front.stored import fetch_comparison, fetch_report, runs_in
from signallab.exporting import Exported, exported, format_of
from signallab.exporting.destinations import write_export


async def report(
    run: Annotated[str, Argument(help="A run's name, a report's path, or last:1:EXPERIMENT.")],
    engine: EngineFlags,
    out: Output,
    other: Annotated[
        str | None,
        Argument(help="A later run, to compare and overlay. Commas give several a side."),
    ] = None,
    output: Annotated[
        str | None,
        Option(
            "-o",
            "--output",
            metavar="FILE",
            help="Ends in .html, .png, .csv or .md. [default: the run's name, with .html]",
        ),
    ] = None,
) -> None:
    """Write a run, or two, as an HTML page that needs nothing else, a chart, CSV or Markdown."""
    async with engine.client() as client:
        sides = [await runs_in(run, "run", client)]
        if other is not None:
            sides.append(await runs_in(other, "other", client))
        elif len(sides[0]) > 1:
            sides = [[run]]  # Several runs cannot be shown alone, so refuse it as a name.
        runs = [(Path(first).name, await fetch_report(first, client)) for first, *_ in sides]
        comparison = None if other is None else await fetch_comparison(sides[0], sides[1], client)
    path = output or "-".join(name.removesuffix(".json") for name, _ in runs) + ".html"
    content = exported(format_of(path), runs, out.words, comparison)
    written = str(write_export(path, content, runs))
    out.result(Exported(written, len(content)), written)
