"""A reply with its sentences, for a client that asks with `?lang=` and has no catalogue."""

from typing import Any

import msgspec
from msgspec.structs import replace

from signallab.comparison import gate_sentences, sentences
from signallab.exporting.levels import levels_of
from signallab.load.events.sentences import event_lines
from signallab.load.sentences import fact_lines, levels_table, levels_title
from signallab.problems import Problem
from signallab.results.comparisons import Comparison, StepComparison
from signallab.results.gates import GateResult
from signallab.results.loads import LoadResult
from signallab.results.runs import RunRecord, StepEvent
from signallab.wording import Wording

#: The fields through which a reply leads to problems and steps. The long tables are in others.
_WORDED_FIELDS = (
    *("error", "report_error", "warnings"),
    *("steps", "load", "failures", "samples", "exchanges", "gate"),
    *("nearest", "why", "then"),
)


def worded(value: Any, words: Wording) -> Any:
    """A problem gains `message`, a step event `text`, and a comparison or a gate `headline`.

    A sweep gains a `table`, and with a search the `points` of its chart.
    A load gains its lines of `facts` and of what `happened`.
    A compared step gains a `table`, its rows' `verdicts`, and the thresholds that are `broken`.
    A run gains the `failed_percent` for its badge.
    """
    if isinstance(value, Problem):
        return words.error(value)
    if isinstance(value, list):
        return [worded(each, words) for each in value]
    if not isinstance(value, msgspec.Struct):
        return value
    inner = {
        name: worded(getattr(value, name), words)
        for name in _WORDED_FIELDS
        if name in value.__struct_fields__ and getattr(value, name)
    }
    # They are blanked first, so that nothing is converted twice.
    fields: dict[str, Any] = msgspec.to_builtins(replace(value, **dict.fromkeys(inner))) | inner
    if isinstance(value, StepEvent):
        fields["text"] = value.text(words)
    if isinstance(value, LoadResult):
        fields["facts"] = list(fact_lines(value, words, with_metrics=False))
        fields["happened"] = event_lines(value, words)
        fields["points"] = [each._asdict() for each in levels_of(value)]
        if sweep := value.sweep:
            told = {"title": levels_title(sweep, words), "table": levels_table(sweep, words)}
            fields["sweep"] |= told
    if isinstance(value, RunRecord) and value.failed_percent:
        fields["failed_percent"] = value.failed_percent
    if isinstance(value, Comparison):
        fields["headline"] = sentences.headline(value, words)
    if isinstance(value, StepComparison):
        fields["table"] = sentences.table(value, words)
        fields["verdicts"] = [each.verdict for each in sentences.measured(value)]
        fields["broken"] = sentences.broken_thresholds(value, words)
    if isinstance(value, GateResult):
        fields["headline"] = gate_sentences.headline(value, words)
        fields["table"] = gate_sentences.table(value, words)
    return fields
