"""Comparing stored runs."""

import asyncio

from signallab.commands.comparisons import ExperimentCompare
from signallab.comparison.sides import Latest, Measured, names_in
from signallab.errors import located
from signallab.results.comparisons import Comparison
from supervisor.engine import Call, handles
from supervisor.reports import ReportStore


@handles(ExperimentCompare)
async def compare_stored(command: ExperimentCompare, call: Call) -> Comparison:
    """Read and compare the reports in a thread, since both take a while."""
    return await asyncio.to_thread(_compare, command, call.engine.reports)


def _compare(command: ExperimentCompare, reports: ReportStore) -> Comparison:
    from signallab.comparison.judging import compare  # numpy would slow every engine's start.

    def side(names: str, field: str) -> list[Measured]:
        with located(field=field):
            latest = Latest.of(names)
            if latest:
                listed = reports.newest(latest.experiment, latest.listing().limit)
                names = ",".join(latest.names(listed.runs))
            return [
                Measured.of(reports.path(name).name, reports.read(name))
                for name in names_in(names, field)
            ]

    return compare(side(command.a, "a"), side(command.b, "b"))
