"""What --junit, --report and --out ask for."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec
from typer import Option

from cli_front.options import split_pair
from cli_front.runs.plan import PlannedRun
from signallab.client import Client
from signallab.commands.outputs import Out
from signallab.commands.runs import RunReport
from signallab.credentials import masked_text
from signallab.errors import LabError
from signallab.exporting.destinations import check_export, write_export
from signallab.preparing.outputs import with_checked_file
from signallab.preparing.sources import checked
from signallab.results.runs import REPORT_VERSION, Report, RunResult
from signallab.text import cut
from signallab.wording import Wording


@dataclass(kw_only=True)
class Records:
    """The options that say where results go, and the writing of the first two's files."""

    junit: Annotated[str | None, Option(metavar="PATH", help="Write JUnit XML here.")] = None
    report: Annotated[
        str | None,
        Option(metavar="PATH", help="Copy the report to this file; several runs' to this folder."),
    ] = None

    outputs: Annotated[
        list[str] | None,
        Option(
            "--out",
            metavar="otlp=URL|requests=FILE",
            help="Push metrics, or write a row for each request. Repeatable.",
        ),
    ] = None
    tag: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Label pushed metrics. Repeatable.")
    ] = None

    def prepare(self, runs: Sequence[PlannedRun]) -> None:
        """Refuse a path that cannot be written now, before the first run."""
        if self.report and (len(runs) > 1 or os.path.isdir(self.report)):  # noqa: PTH112
            self.report = os.path.join(self.report, "")  # noqa: PTH118 - it keeps the slash
        if self.junit:
            check_export(self.junit)
        if self.report:
            check_export(self.report + "run.json" if self.report.endswith("/") else self.report)
        if self.outputs or self.tag:
            out = self._out()
            for number, run in enumerate(runs, 1):
                run.command.out = with_checked_file(_numbered(out, number) if runs[1:] else out)

    def _out(self) -> Out:
        given = dict(split_pair(each, "=", "--out") for each in self.outputs or ())
        is_known = given.keys() <= {"otlp", "requests"} and all(given.values())
        if not is_known or len(given) < len(self.outputs or ()):
            value = cut(masked_text(" ".join(self.outputs or ())), 60)
            raise LabError("cli.pair", option="--out", form="otlp=URL, requests=FILE", value=value)
        tags = dict(split_pair(each, "=", "--tag") for each in self.tag or ())
        return checked(Out, **given, tags=tags, replace=True)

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


def _numbered(out: Out, number: int) -> Out:
    """Each of several runs has a file of its own, such as requests-2.csv."""
    stem, ending = os.path.splitext(out.requests)  # noqa: PTH122 - it never raises
    return msgspec.structs.replace(out, requests=stem and f"{stem}-{number}{ending}")
