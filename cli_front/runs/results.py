"""What a run came to, for people."""

from collections.abc import Mapping
from typing import Any

from cli_front.output import Output
from cli_front.runs.load_results import show_load
from cli_front.runs.plan import PlannedRun
from signallab.load.sentences import outcome_of
from signallab.results.loads import LoadResult
from signallab.results.runs import RunResult
from signallab.results.traces import TracedRequest, traced_lines


def counted(counts: Mapping[str, Any]) -> str:
    """Counts under the keys that JSON results give them."""
    return "  ".join(f"{key}={value}" for key, value in counts.items())


def show_traced(out: Output, traced: TracedRequest) -> None:
    """Print one request of a trace, with its answer."""
    heading, *lines = traced_lines(traced, out.words)
    out.line(heading, "heading")
    for line in (*lines, ""):
        out.line(line)


def show_result(
    out: Output, run: PlannedRun, result: RunResult, streamed: Mapping[str, LoadResult] = {}
) -> None:
    """Print a run's loads and its outcome, and after a failure how to repeat it."""
    words = out.words
    worded = {"error": words.error(result.error)} if result.error else {}
    out.event("ended", result, file=run.file, matrix=run.matrix, **worded)
    for node_id, load in result.loads.items():
        show_load(out, node_id, streamed.get(node_id, load))
    title = run.titled(result.experiment)
    verdict = words.text(
        "cli.ended",
        name=title,
        outcome=outcome_of(result, words),
        seconds=(result.ended_ms - result.started_ms) / 1000,
        seed=result.seed,
    )
    out.line(verdict, "good" if result.passed else "bad")
    if result.report_path:
        out.line(words.text("cli.report", path=result.report_path), "faint")
    if result.report_error:
        out.warn([result.report_error])
    if result.passed:
        return
    reason = words.problem(result.error) if result.error else verdict
    again = words.text("cli.repeat", seed=result.seed)
    if result.error:
        out.note(reason, "bad")
    out.note(again)
    out.annotate(f"{reason} {again}", title=title, file=run.file)
