"""Runs as CSV: a row for each second of each load, and of each step of a journey."""

import csv
import io

from signallab.errors import LabError
from signallab.results.gates import GateResult
from signallab.results.loads import LoadResult
from signallab.results.measures import series_of
from signallab.results.metrics import MetricSecond
from signallab.results.runs import NamedReports
from signallab.results.series import Series
from signallab.text import printable

_NUMBERS = ("sent", "answered", "failed", "missed", "mean_ms", "p50_ms", "p95_ms", "p99_ms")
COLUMNS = ("run", "load", "step", "second", "seconds", *_NUMBERS, "run_s")
GATE_COLUMNS = ("load", "step", "metric", "a", "b", "change", "low", "high", "verdict")
REQUEST_COLUMNS = (
    *("load", "step", "level", "status", "ok", "run_s", "unix_s"),
    *("latency_ms", "first_byte_ms", "late_ms", "bytes"),
)
#: A spreadsheet runs a cell that begins with one of these, or with their full-width forms.
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def seconds_csv(runs: NamedReports) -> str:
    """In a load's own rows, `step` is empty. A row covers `seconds` seconds from the load's
    `second`, which is `run_s` by the run's clock. A load's own rows also have further columns."""
    if not any(report.loads for _, report in runs):
        raise LabError("export.no_load")
    text = io.StringIO()
    writer = csv.writer(text)
    loads = (load for _, report in runs for load in report.loads.values())
    further = list(dict.fromkeys(column for load in loads for column in _further_columns(load)))
    writer.writerow((*COLUMNS, *map(inert, further)))
    for name, report in runs:
        for node, load in report.loads.items():
            parts: dict[str, Series] = {"": load, **{step.step: step for step in load.steps}}
            for step, series in parts.items():
                labels, length = list(map(inert, (name, node, step))), series.seconds_per_row
                known = _further_columns(load) if series is load else {}
                writer.writerows(
                    (
                        *labels,
                        at * length,
                        length,
                        *(getattr(row, key) for key in _NUMBERS),
                        round(load.start_s + at * length, 3),
                        *(known.get(column, {}).get(at) for column in further),
                    )
                    for at, row in enumerate(series.seconds)
                )
    return text.getvalue()


def _further_columns(load: LoadResult) -> dict[str, dict[int, float | None]]:
    """The values by row of its named metrics, its streams' times and its scraped series."""
    columns = {
        f"{name}.{key}": {at: getattr(row, key) for at, row in enumerate(rows)}
        for name, rows in series_of(load).items()
        for key in MetricSecond.__struct_fields__
    }
    moved = load.scraped.moved if load.scraped else []
    return columns | {f"scraped.{each.series}": dict(enumerate(each.values)) for each in moved}


def findings_csv(result: GateResult) -> str:
    """A row for each metric of each step of a gate."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(GATE_COLUMNS)
    for each in result.findings:
        load, step = (each.journey, each.node) if each.journey else (each.node, "")
        numbers = (each.a, each.b, each.change, *(each.interval or (None, None)))
        writer.writerow((*map(inert, (load, step, each.metric)), *numbers, each.verdict))
    return text.getvalue()


def inert(text: str) -> str:
    """The text as a cell that no spreadsheet takes for a formula.

    Where the separator is a semicolon, a spreadsheet also begins a cell after each of those.
    """
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part
        for part in printable(text).split(";")
    )
