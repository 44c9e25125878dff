"""The gate's result in words: for the terminal, a model, a pull request and JUnit."""

from collections.abc import Iterable

from signallab.comparison.changes import harm_of_a_rise, signed, signed_percent, size_of
from signallab.documents.metrics import statistic_in
from signallab.load.sentences import outcome_of
from signallab.results.gates import SHARES, Finding, GateResult
from signallab.results.runs import RunSummary
from signallab.wording import Wording
from signallab.wording.columns import aligned
from signallab.wording.numbers import in_language, number

_MOST_NAMED = 4


def headline(result: GateResult, words: Wording) -> str:
    """The verdict, with what got worse. An inconclusive one begins with the largest change."""
    named = [each for each in result.findings if each.verdict == result.verdict]
    named.sort(key=lambda each: size_of(each.metric, each.a, each.b, each.better), reverse=True)
    if result.verdict != "inconclusive":
        named.sort(key=lambda each: not each.journey)  # A step says more than its journey's total.
        return _verdict(result, [change_of(each, words) for each in named], words)
    said = [words.text("comparison.largest", change=change_of(each, words)) for each in named[:1]]
    if any(each.interval for each in named):
        said.append(_verdict(result, [worst_case(each, words) for each in named], words))
    else:
        said.append(words.text("gate.too_few", rounds=result.rounds, seconds=result.seconds))
    if result.strict:
        said.append(words.text("gate.strict"))
    return " ".join(said)


def _verdict(result: GateResult, changes: list[str], words: Wording) -> str:
    if len(changes) > _MOST_NAMED:
        changes = [*changes[:_MOST_NAMED], "…"]
    facts = {"tolerance": result.tolerance, "rounds": result.rounds, "seconds": result.seconds}
    return words.text(f"gate.{result.verdict}", facts, changes="; ".join(changes))


def change_of(finding: Finding, words: Wording) -> str:
    """Such as `pay p95_ms 10 → 12 (+20.0 %)`."""
    a, b = (number(each, words.language) for each in (finding.a, finding.b))
    return f"{finding.node} {finding.metric} {a} → {b} ({_signed(finding, finding.change, words)})"


def worst_case(finding: Finding, words: Wording) -> str:
    """The worst change that the rounds have not ruled out."""
    if not finding.interval:
        return f"{finding.node} {finding.metric} ?"
    worst = finding.interval[harm_of_a_rise(finding.metric, finding.better) > 0]
    return f"{finding.node} {finding.metric} {_signed(finding, worst, words)}"


def table(result: GateResult, words: Wording) -> list[list[str]]:
    """A row of headings, then a row for each finding."""
    headings = [words.text(f"column.{key}") for key in ("metric", "change", "interval", "verdict")]
    rows = [
        [
            f"{each.journey} › {each.node}" if each.journey else each.node,
            each.metric,
            *(number(value, words.language) for value in (each.a, each.b)),
            _signed(each, each.change, words),
            " … ".join(_signed(each, end, words) for end in each.interval or ()) or "–",
            words.text(f"verdict.{each.verdict}"),
        ]
        for each in result.findings
    ]
    return [["", headings[0], "a", "b", *headings[1:]], *rows]


def details(result: GateResult, words: Wording) -> Iterable[str]:
    """The table as lines of plain text."""
    return aligned(table(result, words), right=range(2, 6))


def outcome_in_words(run: RunSummary, words: Wording) -> str:
    """For a list of runs. A gate that passed may have been inconclusive, so its verdict follows."""
    outcome = outcome_of(run, words)
    return f"{outcome} ({words.text(f'verdict.{run.gate}')})" if run.gate else outcome


def progress_line(result: GateResult, words: Wording) -> str:
    """How far the gate has come."""
    undecided = sum(each.verdict == "inconclusive" for each in result.findings)
    return words.text("gate.progress", rounds=result.rounds, seconds=result.seconds, open=undecided)


def _signed(finding: Finding, value: float, words: Wording) -> str:
    if statistic_in(finding.metric):
        return signed(value, words.language)
    if finding.metric in SHARES:
        return in_language(f"{value:+.2f}", words.language)
    return signed_percent(value, words.language)
