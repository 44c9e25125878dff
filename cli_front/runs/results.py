"""What a run came to, for people."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from cli_front.output import Output
from cli_front.runs.plan import PlannedRun
from signallab.comparison.sentences import number, sign
from signallab.results.loads import Latencies, LoadResult
from signallab.results.runs import RunResult

_LATENCIES = ("min", "mean", "p50", "p90", "p95", "p99", "p999", "max")


def counted(counts: Mapping[str, Any]) -> str:
    """Counts under the keys that JSON results give them."""
    return "  ".join(f"{key}={value}" for key, value in counts.items())


def show_result(out: Output, run: PlannedRun, result: RunResult) -> None:
    words = out.words
    worded = {"error": words.error(result.error)} if result.error else {}
    out.event("ended", result, file=run.file, matrix=run.matrix, **worded)
    for node_id, load in result.loads.items():
        _show_load(out, node_id, load)
    title = run.titled(result.experiment)
    verdict = words.text(
        "cli.ended",
        name=title,
        outcome=words.text(f"outcome.{result.outcome}"),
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


def _show_load(out: Output, node_id: str, load: LoadResult) -> None:
    words = out.words
    figure = partial(number, language=words.language)
    counts = {name: figure(getattr(load, name)) for name in ("sent", "ok", "failed", "missed")}
    out.line(words.text("cli.load", counts, node=node_id, rate=figure(load.rps)), "heading")
    rows = [
        ["", words.text(label), *(figure(getattr(latencies, f"{each}_ms")) for each in _LATENCIES)]
        for label, latencies in _latencies(load).items()
    ]
    if rows:
        out.table([["", "ms", *_LATENCIES], *rows])
    if load.statuses:
        out.line(f"  {words.text('report.statuses')}  {counted(load.statuses)}")
    for host in load.generator.hosts if load.generator else ():
        share = {"shards": host.shards, "sent": figure(host.sent), "cpu": figure(host.cpu_percent)}
        out.line(f"  {words.text('cli.host', share, host=host.host)}")
    for each in load.thresholds:
        rule = f"{each.metric} {sign(each.op)} {each.value:g}"
        key = "cli.held" if each.held else "cli.not_held"
        line = words.text(key, threshold=rule, actual=each.actual)
        out.line(f"  {line}", "good" if each.held else "bad")
    if capacity := load.capacity:
        keys = ("rate", "p95_ms", "p99_ms", "error_rate", "missed")
        trials = [
            [
                "",
                *(figure(getattr(trial, key)) for key in keys),
                words.text("outcome.passed" if trial.held else "outcome.failed"),
            ]
            for trial in capacity.trials
        ]
        out.table([["", *keys, ""], *trials])
        key = "step.capacity" if capacity.limited_by == "target" else "cli.capacity_at_least"
        rate = figure(capacity.capacity_rps)
        out.line(words.text(key, rps=rate, limit=capacity.limited_by), "heading")


def _latencies(load: LoadResult) -> dict[str, Latencies]:
    both = {"label.latency": load, "label.corrected": load.corrected}
    return {name: each for name, each in both.items() if each and each.p50_ms is not None}
