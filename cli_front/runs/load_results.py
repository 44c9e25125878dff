"""A load's numbers in the terminal."""

from collections.abc import Iterable

from cli_front.output import Output
from signallab.comparison.sentences import sign
from signallab.load import sentences
from signallab.load.events.sentences import event_lines
from signallab.results.loads import CapacityResult, LoadResult
from signallab.results.series import Latencies
from signallab.text import printable
from signallab.wording.numbers import number

_LATENCIES = ("min", "mean", "p50", "p90", "p95", "p99", "p999", "max")
_STEP_KEYS = ("sent", "failed", "rps", "p50_ms", "p95_ms", "p99_ms", "max_ms")
#: Offered and answered rates that are closer than this are shown as one.
_SAME_RATE = 0.01


def show_load(out: Output, node_id: str, load: LoadResult) -> None:
    """Print a load's counts, latencies, failures and thresholds."""
    words = out.words
    out.line(_heading(out, node_id, load), "heading")
    _section(out, "report.events", event_lines(load, words))
    rows = [
        ["", words.text(label), *_figures(out, latencies, (f"{each}_ms" for each in _LATENCIES))]
        for label, latencies in _latencies(load).items()
    ]
    if rows:
        out.table([["", "ms", *_LATENCIES], *rows])
    steps = load.steps if len(load.steps) > 1 else []
    for title, parts in (("report.by_step", steps), ("report.groups", load.groups)):
        if parts:
            rows = [["", printable(each.step), *_figures(out, each, _STEP_KEYS)] for each in parts]
            out.table([["", words.text(title), *_STEP_KEYS], *rows])
    if load.statuses:
        counts = "  ".join(f"{status}={count}" for status, count in load.statuses.items())
        out.line(f"  {words.text('report.statuses')}  {counts}")
    for lines in (
        sentences.passes_line,
        sentences.fact_lines,
        sentences.usage_line,
        sentences.mqtt_line,
    ):
        for line in lines(load, words):
            out.line(f"  {line}")
    if load.phases and load.phases.connections:
        out.line(
            f"  {words.text('report.connections', connections=load.phases.connections)}", "faint"
        )
    for host in load.generator.hosts if load.generator else ():
        sent, cpu = _figures(out, host, ("sent", "cpu_percent"))
        share = words.text("cli.host", host=host.host, shards=host.shards, sent=sent, cpu=cpu)
        out.line(f"  {share}")
    _section(out, "report.failures", list(sentences.failure_lines(load, words, body_length=200)))
    _section(out, "report.slowest", list(sentences.slowest_lines(load, words, 3)))
    for each in load.thresholds:
        rule = printable(f"{each.label} {sign(each.op)} {each.value:g}")
        key = "cli.held" if each.held else "cli.not_held"
        line = words.text(key, threshold=rule, actual=each.actual)
        out.line(f"  {line}", "good" if each.held else "bad")
    if load.capacity:
        _show_trials(out, load.capacity)
    if load.sweep:
        out.line(f"  {sentences.levels_title(load.sweep, words)}")
        out.table(["", *row] for row in sentences.levels_table(load.sweep, words))


def _heading(out: Output, node_id: str, load: LoadResult) -> str:
    words, names = out.words, ("sent", "ok", "failed", "missed")
    offered = load.rps if load.offered_rps is None else load.offered_rps
    counts = dict(zip(names, _figures(out, load, names), strict=True))
    parts = [words.text("cli.load", counts, node=node_id, rate=number(offered, words.language))]
    if abs(offered - load.rps) > _SAME_RATE * offered:
        parts.append(words.text("load.answered_at", rps=number(load.rps, words.language)))
    return "; ".join(filter(None, (*parts, sentences.remarks([load], words))))


def _latencies(load: LoadResult) -> dict[str, Latencies]:
    phases, tokens = load.phases, load.stream and load.stream.tokens
    named = {
        "label.latency": load,
        "report.successful": load.successful if load.failed else None,
        "label.corrected": load.corrected,
        "load.first_event": load.stream.first_event if load.stream else None,
        "load.between_events": load.stream.between_events if load.stream else None,
        "load.per_token": tokens.per_token if tokens else None,
        "report.first_byte": phases and phases.first_byte,
        "report.connect": phases and phases.connect,
        "load.tls": phases and phases.tls,
    }
    return {name: each for name, each in named.items() if each and each.p50_ms is not None}


def _section(out: Output, title: str, lines: list[str]) -> None:
    if lines:
        out.line(f"  {out.words.text(title)}")
    for line in lines:
        out.line(f"    {line}")


def _show_trials(out: Output, capacity: CapacityResult) -> None:
    words, keys = out.words, ("rate", "p95_ms", "p99_ms", "error_rate", "missed")
    trials = [
        [
            "",
            *_figures(out, trial, keys),
            words.text(f"outcome.{'passed' if trial.held else 'failed'}"),
        ]
        for trial in capacity.trials
    ]
    out.table([["", *keys, ""], *trials])
    key = "step.capacity" if capacity.limited_by == "target" else "cli.capacity_at_least"
    rate = number(capacity.capacity_rps, words.language)
    out.line(words.text(key, rps=rate, limit=capacity.limited_by), "heading")


def _figures(out: Output, source: object, keys: Iterable[str]) -> list[str]:
    return [number(getattr(source, key), out.words.language) for key in keys]
