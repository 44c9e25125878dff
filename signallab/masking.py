"""The walk through a result that hides secrets, and a run's credentials, wherever they stand."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cache, lru_cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import fields, replace

from signallab.command_types import Job
from signallab.credentials import MASK, KnownValues, Place, find_credentials, looks_generated
from signallab.credentials.finding import replaced
from signallab.credentials.flows import Flow, credentials_in, with_credentials_changed
from signallab.experiments.credentials import as_written, shareable, without_values
from signallab.protocols.http.commands import HttpResponse
from signallab.protocols.ws.commands import WsHandshake
from signallab.results.runs import Report, StepEvent
from signallab.results.samples import Sample, SlowRequest
from signallab.results.traces import TracedMessage
from signallab.wording import wording

# Fields that the engine fills from its own vocabulary or the document's names. A secret that
# happens to spell one of these words must not break the result.
_OURS = frozenset(
    ("code", "state", "outcome", "kind", "protocol", "message_key", "limited_by", "metric", "op")
    + ("node", "node_id", "nodes", "step", "field", "name", "report_path", "status", "statuses")
    + ("counts", "seconds", "histogram", "buckets", "verdict", "fate", "faults", "direction")
)
# A WebSocket's subprotocol is a peer's word, and some services pass their token in it.
_NOT_OURS = frozenset([(WsHandshake, "protocol")])
# Where our own services listen, and how to reach them. A secret as short as `1` occurs in any
# address by chance, so these are masked only if all of their text is secret.
_OWN_ADDRESSES = ("local", "listen")
_OWN_JOB_PARAMS = ("local", "url", "protocol", "ca")
# A field of type Any holds a peer's JSON, where a secret can also be a key or a number. These
# are the exceptions, whose keys are ours or the document's.
_OUR_KEYS = frozenset(("params", "message_params", "profile", "document"))
#: Results repeat their short texts many times, so this many are remembered during one masking.
REMEMBERED_TEXTS = 4096
T = TypeVar("T")

#: The facts of a message that quote the value of the variable or header which its `name` names.
_QUOTING = ("value", "actual", "expected")
_NOWHERE = Place("")


class Masking(ABC):
    """One walk through a value. A subclass says what to hide."""

    @abstractmethod
    def text(self, text: str) -> str:
        """The text with a mask in place of each thing to hide."""

    @abstractmethod
    def data(self, data: bytes) -> bytes:
        """The bytes with as many asterisks in place of each thing to hide."""

    def number(self, number: float) -> float | str:
        """A number in a peer's JSON, or a mask in its place."""
        return number

    def masked(self, value: Any, *, foreign: bool = False) -> Any:
        """A masked copy. A `foreign` value is a peer's JSON."""
        match value:
            case str():
                return self.text(value)
            case bytes():
                return self.data(value)
            case Struct():
                changes = {
                    name: self.masked(item, foreign=is_foreign)
                    for name, is_foreign in _fields_to_mask(type(value))
                    if (item := getattr(value, name))
                }
                if isinstance(value, HttpResponse) and changes.get("body", "") != value.body:
                    changes["body_hex"] = UNSET  # The hex would still hold the secret.
                for name in _OWN_ADDRESSES:
                    if changes.get(name, MASK) != MASK:
                        del changes[name]
                if isinstance(value, Job) and value.params:
                    for key in _OWN_JOB_PARAMS:
                        if changes["params"].get(key, MASK) != MASK:
                            changes["params"][key] = value.params[key]
                return replace(value, **changes) if changes else value
            case dict():
                return {
                    self.masked(key) if foreign else key: self.masked(item, foreign=foreign)
                    for key, item in value.items()
                }
            case list() | tuple():
                return type(value)(self.masked(item, foreign=foreign) for item in value)
            case int() | float() if foreign:
                return self.number(value)
        return value


@cache
def _fields_to_mask(kind: type[Struct]) -> list[tuple[str, bool]]:
    """Each field that can hold a secret, and whether it holds a peer's JSON."""
    return [
        (each.name, _holds_any(each.type) and each.name not in _OUR_KEYS)
        for each in fields(kind)
        if _holds_text(each.type) and (each.name not in _OURS or (kind, each.name) in _NOT_OURS)
    ]


def _holds_any(annotation: Any) -> bool:
    return annotation is Any or any(map(_holds_any, get_args(annotation)))


def _holds_text(annotation: Any) -> bool:
    """False for numbers and for a choice of fixed words, which a mask would make unreadable."""
    if get_origin(annotation) is Literal or annotation in (int, float, bool, type(None), UnsetType):
        return False
    parts = get_args(annotation)
    return not parts or any(map(_holds_text, parts))


class RunMasker(Masking):
    """Masks values in places that hold credentials, and those values wherever else they appear."""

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
        if (
            self.known.added != before
        ):  # A credential was learnt late, so earlier echoes were missed.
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
            masked.detail = self.text(event.detail if is_same else masked.text(wording()))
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
