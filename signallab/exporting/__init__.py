"""A run, or two compared, as a page, a chart or another file to send to someone."""

from pathlib import Path

from msgspec import Struct

from signallab.errors import LabError
from signallab.results.comparisons import Comparison
from signallab.results.runs import NamedReports
from signallab.wording import Wording

_FORMATS = {".png": "png", ".csv": "csv", ".md": "md", ".markdown": "md"}


class Exported(Struct):
    """The file that was written."""

    path: str
    bytes: int


def format_of(path: str | Path) -> str:
    """`png`, `csv` or `md` by the file's ending, and `html` for any other."""
    ending = Path(path).suffix.lower()
    if ending == ".json":  # A slip that would put the page in the place of a report.
        raise LabError("report.output_json", path=str(path))
    return _FORMATS.get(ending, "html")


def exported(
    kind: str, runs: NamedReports, words: Wording, comparison: Comparison | None = None
) -> bytes:
    """The file's content. A PNG and JUnit XML show the last of the runs."""
    # Each is imported only when asked for, because matplotlib is slow to load.
    if kind == "png":
        from signallab.exporting.chart import chart_png

        return chart_png(runs[-1][1], words)
    if kind == "csv":
        from signallab.exporting.spreadsheet import findings_csv, seconds_csv

        gate = runs[-1][1].gate
        rows = findings_csv(gate) if gate else seconds_csv(runs)
        return rows.encode("utf-8-sig", "replace")  # Excel needs the mark.
    if kind == "md":
        from signallab.exporting.markdown import runs_markdown

        return runs_markdown(runs, words, comparison).encode(errors="replace")
    if kind == "junit":
        from signallab.experiments.experiment import outline
        from signallab.exporting.junit import Suite, suites_xml

        name, run = runs[-1]
        return suites_xml([Suite(run.experiment, outline(run.document), run, report=name)], words)
    from signallab.exporting.page import page_html

    return page_html(runs, words, comparison).encode(errors="replace")
