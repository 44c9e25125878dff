"""Reports as the command line names them: by a run's name, or by a file's path."""

import os

from signallab.client import Client
from signallab.commands.runs import RunReport
from signallab.results.reports import read_report
from signallab.results.runs import Report


def is_path(run: str) -> bool:
    return os.sep in run or os.path.isfile(run)  # noqa: PTH113  (Path.is_file raises on a long name.)


async def fetch_report(run: str, client: Client) -> Report:
    """A path is read on this machine, and so starts no engine."""
    return read_report(run) if is_path(run) else await client.call(RunReport(run))
