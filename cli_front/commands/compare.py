"""`signallab compare`."""

from typing import Annotated

from typer import Argument

from cli_front.options import EngineFlags
from cli_front.output import Output
from cli_front.stored import fetch_comparison, runs_in
from signallab.comparison.sentences import details, headline
from signallab.problems import Exit

_STYLES = {"regression": "bad", "inconclusive": "warning"}


async def compare(
    a: Annotated[
        str,
        Argument(help="Before: runs' names or reports' paths, with commas; or last:3:EXPERIMENT."),
    ],
    b: Annotated[str, Argument(help="After, likewise.")],
    engine: EngineFlags,
    out: Output,
) -> Exit:
    """Compare the loads of two runs, or of several a side.

    Exits 1 on a regression, and 2 if the runs have no load in common.
    """
    async with engine.client() as client:
        before, after = await runs_in(a, "a", client), await runs_in(b, "b", client)
        comparison = await fetch_comparison(before, after, client)
    out.result(comparison, *details(comparison, out.words), "")
    out.warn(comparison.warnings)
    out.line(headline(comparison, out.words), _STYLES.get(comparison.verdict, "good"))
    if not comparison.has_common_load:
        return Exit.INVALID
    if comparison.verdict != "regression":
        return Exit.PASSED
    out.annotate(headline(comparison, out.words), title="regression")
    return Exit.FAILED
