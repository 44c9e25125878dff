"""Hides a run's credentials in its events, its result and its report."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.structs import replace

from signallab.credentials import MASK, KnownValues, Place, find_credentials, looks_generated
from signallab.credentials.finding import replaced
from signallab.credentials.flows import Flow, credentials_in, with_credentials_changed
from signallab.experiments.credentials import as_written, shareable, without_values
from signallab.masking import REMEMBERED_TEXTS, Masking
from signallab.results.loads import Sample, SlowRequest
from signallab.results.runs import Report, StepEvent
from signallab.results.traces import TracedMessage
from signallab.wording import wording

T = TypeVar("T")

#: The facts of a message that quote the value of the variable or header which its `name` names.
_QUOTING = ("value", "actual", "expected")
_NOWHERE = Place("")


class RunMasker(Masking):
    """Masks what stands in a place for credentials, and whatever was seen in one before."""

    def __init__(self, flows: Iterable[Flow] = (), values: Iterable[str] = ()) -> None:
        self.flows = list(flows)
        self.known = KnownValues(values)
        self._remembered = lru_cache(REMEMBERED_TEXTS)(self._under)

    def learn(self, values: Iterable[str]) -> None:
        """Mask these values from now on, wherever they turn up."""
        self.known.add(values)

    def mask(self, value: T) -> T:
        """A copy without credentials."""
        before = self.known.added
        self._remembered.cache_clear()
        masked: T = self.masked(value)
        if self.known.added != before:  # An echo may have come before the value's own place.
            self._remembered.cache_clear()
            masked = self.masked(value)
        return masked

    def variables(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """Variables or parameters, in which even a value as short as `1` is masked."""
        self.learn(credentials_in(variables, self.flows))
        return with_credentials_changed(variables, self.flows, lambda *_: MASK)

    def text(self, text: str) -> str:
        return self._remembered(text, _NOWHERE)

    def data(self, data: bytes) -> bytes:
        text = data.decode("latin-1")
        finds = [*find_credentials(text), *self.known.find(text)]
        return replaced(text, finds, lambda _, written: "*" * len(written)).encode("latin-1")

    def masked(self, value: Any, *, foreign: bool = False) -> Any:
        match value:
            case StepEvent():
                return self._step(value)
            case Sample() | SlowRequest() | TracedMessage():
                headers = [(name, self._under(text, Place(name))) for name, text in value.headers]
                value = replace(value, headers=headers)
            case {"name": str(name)} if not foreign:
                quoted = (key for key in _QUOTING if isinstance(value.get(key), str))
                value = value | {key: self.variables({name: value[key]})[name] for key in quoted}
        return super().masked(value, foreign=foreign)

    def _step(self, event: StepEvent) -> StepEvent:
        variables = event.vars and self.variables(event.vars)
        masked: StepEvent = super().masked(replace(event, vars=variables, detail=None))
        if event.detail:
            is_same = (masked.message_params, masked.error) == (event.message_params, event.error)
            masked.detail = self.text(event.detail if is_same else wording().step(masked))
        return masked

    def _under(self, text: str, place: Place) -> str:
        placed = find_credentials(text, place)
        if placed:  # A word that merely follows `token=` somewhere is not looked for elsewhere.
            self.learn(each.value for each in placed if looks_generated(each.value))
        finds = placed + self.known.find(text)
        return replaced(text, finds, lambda *_: MASK) if finds else text


def masked_head(head: Report, document: Any) -> tuple[Report, RunMasker]:
    """A report with this document and no credentials, and the masker for the rest of its run."""
    shared = shareable(as_written(document), head.overrides)
    masker = RunMasker(shared.flows, shared.values)
    params, overrides = masker.variables(head.params), masker.variables(head.overrides)
    masked = masker.mask(replace(head, params=params, overrides=overrides, document=None))
    return replace(masked, document=shared.document, credentials_masked=True), masker


def without_credentials(report: Report) -> Report:
    """A stored report as it may be shown. One from an earlier release still holds credentials."""
    if report.credentials_masked:
        return report
    masked, masker = masked_head(report, report.document)
    return replace(masked, document=without_values(masked.document, masker.known))
