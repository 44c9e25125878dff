"""Reports as the command line names them: by a run's name, or by a file's path."""

import os

from signallab.client import Client
from signallab.commands.comparisons import ExperimentCompare
from signallab.commands.runs import RunReport
from signallab.comparison.sides import Latest, Measured, check_sides, names_in
from signallab.errors import located
from signallab.masking import without_credentials
from signallab.results.comparisons import Comparison
from signallab.results.runs import Report, read_report


def _is_file(run: str) -> bool:
    return os.path.isfile(run)  # noqa: PTH113  (Path.is_file raises on a long name.)


def _is_path(run: str) -> bool:
    return os.sep in run or _is_file(run)


async def runs_in(side: str, field: str, client: Client) -> list[str]:
    """The runs that one side names: `last:N:NAME`, a file, or a list with commas."""
    with located(field=field):
        latest = Latest.of(side)
        if latest:
            return latest.names((await client.call(latest.listing())).runs)
    return [side] if _is_file(side) else names_in(side, field)


async def fetch_report(run: str, client: Client) -> Report:
    """A report by its run's name or its path. A path is read here, without an engine."""
    if _is_path(run):
        return without_credentials(read_report(run))
    return await client.call(RunReport(run))


async def fetch_comparison(a: list[str], b: list[str], client: Client) -> Comparison:
    """Compare two sides: in the engine, or here if any run is given by its path."""
    if not any(map(_is_path, a + b)):
        return await client.call(ExperimentCompare(",".join(a), ",".join(b)))
    from signallab.comparison import judging

    before = [Measured.of(run, await fetch_report(run, client)) for run in a]
    after = [Measured.of(run, await fetch_report(run, client)) for run in b]
    check_sides(before, after)
    return judging.compare(before, after)
