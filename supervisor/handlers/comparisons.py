"""Comparing stored runs, and storing what a gate found."""

import asyncio

from msgspec.structs import replace

from signallab.commands.comparisons import ExperimentCompare, GateStore
from signallab.comparison.sides import Latest, Measured, check_sides, names_in
from signallab.errors import LabError, located
from signallab.experiments.validation import validate
from signallab.masking import masked_head
from signallab.results.comparisons import Comparison
from signallab.results.gates import GateResult
from signallab.results.runs import REPORT_VERSION, Report
from signallab.runtime.clock import now_ms
from supervisor.engine import CommandCall, Engine, handles
from supervisor.reports import ReportStore


@handles(ExperimentCompare)
async def compare_stored(command: ExperimentCompare, call: CommandCall) -> Comparison:
    """Read and compare the reports in a thread, since both take a while."""
    return await asyncio.to_thread(_compare, command, call.engine.reports)


@handles(GateStore)
async def store_gate(command: GateStore, call: CommandCall) -> GateResult:
    """A verdict that cannot be stored still stands, with a warning."""
    return await asyncio.to_thread(_store_gate, command, call.engine)


def _store_gate(command: GateStore, engine: Engine) -> GateResult:
    result, ended_ms = command.result, now_ms()
    plan = validate(
        command.document,
        overrides=command.overrides,
        profile=command.profile,
        secret=engine.secrets.get,  # Reading them tells the masker what to look for.
        allow_code=engine.options.allow_code,
    )
    report = Report(
        version=REPORT_VERSION,
        experiment=plan.experiment.name,
        outcome=result.outcome,
        profile=plan.profile,
        params=plan.params,
        started_ms=max(0, ended_ms - round(result.seconds * 1000)),
        ended_ms=ended_ms,
        gate=result,
        document_version=plan.experiment.version,
        overrides=command.overrides,
    )
    report, masker = masked_head(report, command.document)
    # A side's parameter is called `a.NAME` or `b.NAME`.
    report.params = {
        label: masker.mask(masker.variables({name: value})[name])
        for label, value in command.sides.items()
        for name in [label.rpartition(".")[2]]
    }
    try:
        return replace(result, name=engine.reports.add_gate(engine.masker.mask(report)))
    except LabError as error:
        return replace(result, warnings=[*result.warnings, error.problem])


def _compare(command: ExperimentCompare, reports: ReportStore) -> Comparison:
    from signallab.comparison.judging import compare  # numpy would slow every engine's start.

    def side(names: str, field: str) -> list[Measured]:
        with located(field=field):
            latest = Latest.of(names)
            if latest:
                listed = reports.newest(latest.listing())
                names = ",".join(latest.names(listed.runs))
            return [
                Measured.of(reports.path(name).name, reports.shown(name))
                for name in names_in(names, field)
            ]

    a, b = side(command.a, "a"), side(command.b, "b")
    check_sides(a, b)
    return compare(a, b)
