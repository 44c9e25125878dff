"""The files that --junit and --report ask for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Option

from cli_front.runs.plan import PlannedRun
from signallab.client import Client
from signallab.commands.runs import RunReport
from signallab.exporting.destinations import check_export, write_export
from signallab.results.runs import REPORT_VERSION, Report, RunResult
from signallab.wording import Wording


@dataclass(kw_only=True)
class Records:
    """The options --junit and --report, and the writing of their files."""

    junit: Annotated[str | None, Option(metavar="PATH", help="Write JUnit XML here.")] = None
    report: Annotated[
        str | None,
        Option(metavar="PATH", help="Copy the report to this file; several runs' to this folder."),
    ] = None

    def prepare(self, runs: Sequence[PlannedRun]) -> None:
        """Refuse a path that cannot be written now, before the first run."""
        if self.report and (len(runs) > 1 or os.path.isdir(self.report)):  # noqa: PTH112
            self.report = os.path.join(self.report, "")  # noqa: PTH118 - it keeps the slash
        if self.junit:
            check_export(self.junit)
        if self.report:
            check_export(self.report + "run.json" if self.report.endswith("/") else self.report)

    async def copy_report(self, client: Client, result: RunResult) -> None:
        """Write a run's report where --report asks, if it was given."""
        if not self.report:
            return
        if result.name or result.report_path:
            report = await client.call(RunReport(result.name or Path(str(result.report_path)).name))
        else:  # The engine stored none, so the result is all there is.
            report = msgspec.convert(
                msgspec.to_builtins(result) | {"version": REPORT_VERSION}, Report
            )
        name = Path(result.name or f"run-{result.started_ms}-{result.job_id}.json").name
        destination = self.report + name if self.report.endswith("/") else self.report
        write_export(destination, msgspec.json.encode(report) + b"\n")

    def write_junit(self, runs: Sequence[PlannedRun], words: Wording) -> None:
        """Write all runs where --junit asks, if it was given."""
        if self.junit:
            from cli_front.runs.junit import junit_xml

            write_export(self.junit, junit_xml(runs, words))
