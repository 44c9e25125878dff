"""The walk through a result that reaches every text which may hold a secret or a credential."""

from abc import ABC, abstractmethod
from functools import cache
from typing import Any, Literal, get_args, get_origin

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import fields, replace

from signallab.protocols.http.commands import HttpResponse
from signallab.protocols.ws.commands import WsHandshake

# Fields that the engine fills from its own vocabulary or the document's names. A secret that
# happens to spell one of these words must not break the result.
_OURS = frozenset(
    ("code", "state", "outcome", "kind", "protocol", "message_key", "limited_by", "metric", "op")
    + ("node", "node_id", "nodes", "step", "field", "name", "report_path", "status", "statuses")
    + ("counts", "seconds", "histogram", "buckets", "verdict", "fate", "faults", "direction")
)
# A WebSocket's subprotocol is a peer's word, and some services pass their token in it.
_NOT_OURS = frozenset([(WsHandshake, "protocol")])
# A field of type Any holds a peer's JSON, where a secret can also be a key or a number. These
# are the exceptions, whose keys are ours or the document's.
_OUR_KEYS = frozenset(("params", "message_params", "profile", "document"))
#: Results repeat their short texts many times, so this many are remembered during one masking.
REMEMBERED_TEXTS = 4096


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
                    changes["body_hex"] = UNSET  # Its hex would hide an encoded secret from us.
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
