"""A comparison in words, for the command line, the tool and the page alike."""

from signallab.comparison.changes import signed, signed_percent, size_of
from signallab.documents.thresholds import SIGNS
from signallab.results.comparisons import Comparison, MetricChange, StepComparison
from signallab.text import cut
from signallab.wording import Wording
from signallab.wording.columns import aligned
from signallab.wording.numbers import number

_MOST_NAMED = 3


def headline(comparison: Comparison, words: Wording) -> str:
    """The verdict, and the chief changes that it rests on."""
    matched = comparison.steps and all(step.metrics or step.journey for step in comparison.steps)
    # The sides have different loads, so more runs would not help.
    if comparison.verdict == "inconclusive" and not matched:
        return words.text("comparison.unmatched")
    deciding = [
        (step.node, each)
        for step in comparison.steps
        for each in step.metrics
        if each.metric in comparison.decided_by.get(step.node, ())
    ]
    # Latencies mostly move together, so after the first change, name errors and rates before them.
    deciding[1:] = sorted(deciding[1:], key=lambda pair: pair[1].metric.endswith("_ms"))
    changes = [_change_of(node, each, words) for node, each in deciding[:_MOST_NAMED]]
    verdict = words.text(f"comparison.{comparison.verdict}", changes="; ".join(changes))
    # The maximum is one request, and would nearly always be the largest change.
    moved = [
        (step.node, each)
        for step in comparison.steps
        for each in step.metrics
        if each.change and each.metric != "max_ms"
    ]
    if comparison.verdict != "inconclusive" or not moved:
        return verdict
    largest = max(moved, key=lambda pair: _size(pair[1]))
    return f"{words.text('comparison.largest', change=_change_of(*largest, words))} {verdict}"


def _size(each: MetricChange) -> tuple[bool, float]:
    return size_of(each.metric, each.a or 0, each.b or 0, each.better)


def _change_of(node: str, each: MetricChange, words: Wording) -> str:
    a, b = (number(value, words.language) for value in (each.a, each.b))
    percent = "" if each.percent is None else f" ({signed_percent(each.percent, words.language)})"
    return f"{node} {each.metric} {a} → {b}{percent}"


def table(step: StepComparison, words: Wording) -> list[list[str]]:
    """A row of headings, then a row for each metric that either side has."""
    metric, change, interval, verdict = (
        words.text(key)
        for key in ("column.metric", "column.change", "column.interval", "column.verdict")
    )
    rows = [_row(each, words) for each in measured(step)]
    return [[metric, "a", "b", change, interval, verdict], *rows]


def measured(step: StepComparison) -> list[MetricChange]:
    """The metrics that either side has."""
    return [each for each in step.metrics if (each.a, each.b) != (None, None)]


def details(comparison: Comparison, words: Wording) -> list[str]:
    """The sides and each load's table, as lines of plain text."""
    text = [
        f"a: {comparison.a.experiment} ({cut(', '.join(comparison.runs_a))})",
        f"b: {comparison.b.experiment} ({cut(', '.join(comparison.runs_b))})",
    ]
    for step in comparison.steps:
        if step.metrics:
            node = f"{step.journey} › {step.node}" if step.journey else step.node
            text += ["", words.text("comparison.sent", node=node, a=step.sent[0], b=step.sent[1])]
            text += aligned(table(step, words), right=range(1, 5))
            text += broken_thresholds(step, words)
    return text


def broken_thresholds(step: StepComparison, words: Wording) -> list[str]:
    """A sentence for each threshold that either side broke."""
    return [
        words.text(
            "comparison.threshold_broken",
            side=side,
            threshold=f"{each.step or ''} {each.metric} {sign(each.op)} ".lstrip()
            + number(each.value, words.language),
            actual=number(each.actual, words.language),
        )
        for side, thresholds in (("a", step.thresholds_a), ("b", step.thresholds_b))
        for each in thresholds
        if not each.held
    ]


def sign(op: str) -> str:
    """A threshold's operator as its symbol, such as `<` for `lt`."""
    return SIGNS.get(op, op)


def _row(each: MetricChange, words: Wording) -> list[str]:
    if each.percent is not None:
        change = signed_percent(each.percent, words.language)
    else:
        change = signed(each.change, words.language) if each.change else "–"
    interval = " … ".join(signed_percent(end, words.language) for end in each.interval or ()) or "–"
    verdict = words.text(f"verdict.{each.verdict}")
    return [
        each.metric,
        number(each.a, words.language),
        number(each.b, words.language),
        change,
        interval,
        verdict,
    ]
