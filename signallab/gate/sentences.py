"""The gate's result in words: for the terminal, a model, a pull request and JUnit."""

from collections.abc import Iterable

from signallab.exporting import markdown
from signallab.gate.results import Finding, GateResult
from signallab.text.columns import aligned
from signallab.wording import Wording
from signallab.wording.numbers import number

_MOST_NAMED = 4


def headline(result: GateResult, words: Wording) -> str:
    """The verdict, with what got worse or else what could have escaped."""
    named = [each for each in result.findings if each.verdict == result.verdict]
    if result.verdict == "inconclusive" and not any(each.interval for each in named):
        return words.text("gate.too_few", rounds=result.rounds, seconds=result.seconds)
    named.sort(key=lambda each: not each.journey)  # A step says more than its journey's total.
    say = change_of if result.verdict == "regression" else worst_case
    changes = [say(each, words) for each in named[:_MOST_NAMED]] + ["…"] * (
        len(named) > _MOST_NAMED
    )
    facts = {"tolerance": result.tolerance, "rounds": result.rounds, "seconds": result.seconds}
    return words.text(f"gate.{result.verdict}", facts, changes="; ".join(changes))


def change_of(finding: Finding, words: Wording) -> str:
    """Such as `pay p95_ms 10 → 12 (+20.0 %)`."""
    a, b = (number(each, words.language) for each in (finding.a, finding.b))
    return f"{finding.node} {finding.metric} {a} → {b} ({_signed(finding, finding.change)})"


def worst_case(finding: Finding, words: Wording) -> str:
    """The worst change that the rounds have not ruled out."""
    if not finding.interval:
        return f"{finding.node} {finding.metric} ?"
    worst = finding.interval[finding.metric != "rps"]
    return f"{finding.node} {finding.metric} {_signed(finding, worst)}"


def table(result: GateResult, words: Wording) -> list[list[str]]:
    """A row of headings, then a row for each finding."""
    headings = [words.text(f"column.{key}") for key in ("metric", "change", "interval", "verdict")]
    rows = [
        [
            f"{each.journey} › {each.node}" if each.journey else each.node,
            each.metric,
            *(number(value, words.language) for value in (each.a, each.b)),
            _signed(each, each.change),
            " … ".join(_signed(each, end) for end in each.interval or ()) or "–",
            words.text(f"verdict.{each.verdict}"),
        ]
        for each in result.findings
    ]
    return [["", headings[0], "a", "b", *headings[1:]], *rows]


def details(result: GateResult, words: Wording) -> Iterable[str]:
    """The table as lines of plain text."""
    return aligned(table(result, words), right=range(2, 6))


def progress_line(result: GateResult, words: Wording) -> str:
    """How far the gate has come."""
    undecided = sum(each.verdict == "inconclusive" for each in result.findings)
    return words.text("gate.progress", rounds=result.rounds, seconds=result.seconds, open=undecided)


def as_markdown(result: GateResult, words: Wording) -> str:
    """For a comment on a pull request."""
    return markdown.joined(
        [
            f"**{markdown.text(headline(result, words))}**",
            markdown.bullets(map(words.problem, result.warnings)),
            markdown.table(table(result, words)),
        ]
    )


def _signed(finding: Finding, value: float) -> str:
    return f"{value:+.2f}" if finding.metric == "error_rate" else f"{value:+.1f} %"
