"""A reply with its sentences, for a client that asks with `?lang=` and has no catalogue."""

from typing import Any

import msgspec

from signallab.comparison.results import Comparison
from signallab.comparison.sentences import headline
from signallab.errors import Problem
from signallab.results.runs import StepEvent
from signallab.wording import Wording

#: The fields through which a reply leads to problems and steps. The long tables are in others.
_WORDED_FIELDS = ("error", "report_error", "warnings", "steps", "exchanges")


def worded(value: Any, words: Wording) -> Any:
    """Each problem gains `message`, each step event `text`, and a comparison `headline`."""
    if isinstance(value, Problem):
        return words.error(value)
    if isinstance(value, list):
        return [worded(each, words) for each in value]
    if not isinstance(value, msgspec.Struct):
        return value
    fields: dict[str, Any] = msgspec.to_builtins(value)
    for name in _WORDED_FIELDS:
        if fields.get(name):
            fields[name] = worded(getattr(value, name), words)
    if isinstance(value, StepEvent):
        fields["text"] = words.step(value)
    if isinstance(value, Comparison):
        fields["headline"] = headline(value, words)
    return fields
