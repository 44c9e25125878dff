"""Runs and comparisons as Markdown, for a pull request or a ticket."""

import re
from collections.abc import Iterable, Iterator, Sequence

from signallab.comparison import gate_sentences, sentences
from signallab.load.events.sentences import event_lines
from signallab.load.sentences import (
    fact_lines,
    levels_table,
    levels_title,
    passes_line,
    remarks,
    sent_by,
)
from signallab.results.comparisons import Comparison
from signallab.results.gates import GateResult
from signallab.results.loads import LoadResult
from signallab.results.measures import value_of
from signallab.results.runs import NamedReports, Report
from signallab.results.series import Series
from signallab.results.services import Downtime, Phase
from signallab.text import cut, printable
from signallab.wording import Wording, numbers

MAX_ROWS = 200

_NUMBERS = ("sent", "failed", "error_rate", "rps", "p50_ms", "p95_ms", "p99_ms", "max_ms")
_OF_STREAMS = ("first_event_p50_ms", "first_event_p95_ms", "per_token_p50_ms", "per_token_p95_ms")
#: An underscore inside a word is never emphasis, so metric names stay readable.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&#$!]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|:(?=//)|(?<=www)\.")


def text(value: object) -> str:
    """The value as Markdown that shows just that text: no markup, link or mention."""
    escaped = _MARKUP.sub(r"\\\g<0>", printable(str(value)).strip())
    return escaped.replace("@", "@&#8203;")


def table(rows: Iterable[Sequence[object]]) -> str:
    """The first row holds the headings."""
    headings, *body = ([text(cell) for cell in row] for row in rows)
    if len(body) > MAX_ROWS:
        body[MAX_ROWS:] = [["…"] * len(headings)]
    lines = (headings, ["---"] * len(headings), *body)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def bullets(lines: Iterable[str]) -> str:
    """A list with an item for each line."""
    return "\n".join(f"- {text(line)}" for line in lines)


def joined(blocks: Iterable[str]) -> str:
    """The blocks that are not empty, as one document."""
    return "\n\n".join(filter(None, blocks)) + "\n"


def runs_markdown(runs: NamedReports, words: Wording, comparison: Comparison | None) -> str:
    """The comparison if there is one, then each run."""
    blocks = list(_comparison(comparison, words)) if comparison else []
    return joined(blocks + [block for name, run in runs for block in _run(name, run, words)])


def gate_markdown(result: GateResult, words: Wording) -> str:
    """For a comment on a pull request."""
    return joined(_gate(result, words))


def _gate(result: GateResult, words: Wording) -> Iterator[str]:
    yield f"**{text(gate_sentences.headline(result, words))}**"
    yield bullets(map(words.problem, result.warnings))
    yield table(gate_sentences.table(result, words))


def _comparison(comparison: Comparison, words: Wording) -> Iterator[str]:
    yield f"## {text(sentences.headline(comparison, words))}"
    yield bullets(map(words.problem, comparison.warnings))
    for step in comparison.steps:
        if step.metrics:
            yield f"### {text(step.node)}"
            yield table(sentences.table(step, words))


def _run(name: str, run: Report, words: Wording) -> Iterator[str]:
    heading = f"## {text(run.experiment)}: {words.text(f'outcome.{run.outcome}')}"
    noted = remarks(run.loads.values(), words)
    yield f"{heading} ({text(noted)})" if noted else heading
    if run.gate:
        yield text(", ".join((name, *(f"{key}={value}" for key, value in run.params.items()))))
        yield from _gate(run.gate, words)
        return
    seconds = numbers.number((run.ended_ms - run.started_ms) / 1000, words.language)
    yield text(f"{name}, {seconds} s, {words.text('label.seed')} {run.seed}")
    yield bullets(map(words.problem, filter(None, (run.error, *run.warnings))))
    yield bullets(_faults(run, words))
    for node, load in run.loads.items():
        yield f"### {text(node)}"
        yield from _load(node, load, words)
    last = {step.node_id: step for step in run.steps if not step.load}
    rows = [
        (node, words.text(f"state.{step.state}"), cut(step.text(words)))
        for node, step in last.items()
        if node not in run.loads and run.nodes.get(node) not in ("start", "end")
    ]
    if rows:
        yield f"### {words.text('report.steps')}"
        yield table([(words.text("label.name"), words.text("label.state"), ""), *rows])


def _faults(run: Report, words: Wording) -> Iterator[str]:
    """When relays and emulators misbehaved, by the same clock as a load's failures."""
    stretches: list[tuple[str, str, Phase | Downtime]] = [
        (relay.node, each.profile, each) for relay in run.impairments for each in relay.phases
    ]
    outage = words.text("chart.outage")
    stretches += [(one.node, outage, each) for one in run.emulators for each in one.outages]
    for node, label, each in stretches[:MAX_ROWS]:
        if each.to_s:  # Older reports have no such times.
            span = words.text("load.span", first_s=each.from_s, last_s=each.to_s)
            yield f"{node}: {label} {span}"


def _load(node: str, load: LoadResult, words: Wording) -> Iterator[str]:
    def shown(value: float | None) -> str:
        return numbers.number(value, words.language)

    def figures(title: str, parts: dict[str, Series]) -> str:
        rows = ((name, *(shown(getattr(of, k)) for k in _NUMBERS)) for name, of in parts.items())
        return table([(title, *_NUMBERS), *rows])

    yield bullets(event_lines(load, words))
    yield figures("", {node: load, **{step.step: step for step in load.steps}})
    if load.groups:
        yield figures(words.text("report.groups"), {each.step: each for each in load.groups})
    if load.stream:
        times = {metric: value_of(load, metric) for metric in _OF_STREAMS}
        yield table([list(times), list(map(shown, times.values()))])
    if load.sweep:
        yield text(levels_title(load.sweep, words))
        yield table(levels_table(load.sweep, words))
    if load.missed:
        yield f"missed: {shown(load.missed)} / {shown(load.planned)}"
    yield bullets((*passes_line(load, words), *fact_lines(load, words)))
    yield bullets(
        f"{'✓' if each.held else '✗'} {each.step or node} {each.metric} "
        f"{sentences.sign(each.op)} {shown(each.value)}: {shown(each.actual)}"
        for each in load.thresholds
    )
    failures = [
        (
            each.step or node,
            each.status,
            *map(shown, (sample.count, sample.first_s, sample.last_s)),
            cut(words.problem(sample.error) if sample.error else sample.body)
            + (f" ({sent_by(sample, words)})" if sample.user else ""),
        )
        for each in load.failures
        for sample in each.samples
    ]
    if failures:
        yield table([("", "status", "count", "first_s", "last_s", ""), *failures])
