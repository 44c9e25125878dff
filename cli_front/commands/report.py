"""`signallab report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cli_front.options import Engine
from cli_front.output import Output
from cli_front.stored import fetch_comparison, fetch_report, runs_in
from signallab.errors import LabError
from signallab.pictures.page import page_html


async def report(
    run: Annotated[str, Argument(help="A run's name, or a report's path.")],
    engine: Engine,
    out: Output,
    other: Annotated[
        str | None,
        Argument(help="A later run, to compare and overlay. Commas give several a side."),
    ] = None,
    output: Annotated[
        str | None,
        Option("-o", "--output", metavar="FILE", help="[default: the run's name, with .html]"),
    ] = None,
) -> None:
    """Write a run, or two, as one HTML page that needs nothing else."""
    sides = [[run]] if other is None else [runs_in(run, "run"), runs_in(other, "other")]
    async with engine.client() as client:
        runs = [(Path(first).name, await fetch_report(first, client)) for first, *_ in sides]
        comparison = None if other is None else await fetch_comparison(sides[0], sides[1], client)
    path = Path(output or "-".join(name.removesuffix(".json") for name, _ in runs) + ".html")
    if path.suffix == ".json":  # A slip that would put the page in the place of a report.
        raise LabError("report.output_json", path=str(path))
    page = page_html(runs, out.words, comparison).encode(errors="replace")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(page)
    except OSError as error:
        raise LabError("file.unwritable", path=str(path), detail=error.strerror) from None
    out.result({"path": str(path.absolute()), "bytes": len(page)}, str(path.absolute()))
