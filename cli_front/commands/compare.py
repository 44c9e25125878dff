"""`signallab compare`."""

from typing import Annotated

from typer import Argument

from cli_front.options import Engine
from cli_front.output import Output
from cli_front.stored import fetch_report, is_path
from signallab.client import Client
from signallab.commands.comparisons import ExperimentCompare
from signallab.comparison.results import Comparison
from signallab.comparison.sentences import details, headline
from signallab.comparison.sides import Measured, names_in
from signallab.errors import Exit

_STYLES = {"regression": "bad", "inconclusive": "warning"}


async def compare(
    a: Annotated[str, Argument(help="Before: runs' names or reports' paths, with commas between.")],
    b: Annotated[str, Argument(help="After, likewise.")],
    engine: Engine,
    out: Output,
) -> Exit:
    """Compare the loads of two runs, or of several a side. Exits 1 on a regression."""
    async with engine.client() as client:
        comparison = await _compare(names_in(a, "a"), names_in(b, "b"), client)
    out.result(comparison, *details(comparison, out.words), "")
    out.warn(comparison.warnings)
    out.line(headline(comparison, out.words), _STYLES.get(comparison.verdict, "good"))
    if comparison.verdict != "regression":
        return Exit.PASSED
    out.annotate(headline(comparison, out.words), title="regression")
    return Exit.FAILED


async def _compare(a: list[str], b: list[str], client: Client) -> Comparison:
    if not any(map(is_path, a + b)):
        return await client.call(ExperimentCompare(",".join(a), ",".join(b)))
    from signallab.comparison import judging

    return judging.compare(
        [Measured.of(run, await fetch_report(run, client)) for run in a],
        [Measured.of(run, await fetch_report(run, client)) for run in b],
    )
