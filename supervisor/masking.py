"""Hides secrets from whatever leaves the engine."""

import threading
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, Literal, TypeVar, get_args, get_origin

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import fields, replace

from signallab.protocols.http.commands import HttpResponse
from signallab.protocols.ws.commands import WsHandshake
from supervisor.traces import Traces

MASK = "••••"

T = TypeVar("T")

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
_REMEMBERED_TEXTS = 4096


class Masker:
    """Knows every secret that this engine has read, so it also masks what other jobs saw.

    Any thread may use it. Masking a large result takes long, so keep that off the loop.
    """

    def __init__(self) -> None:
        self._secrets: dict[str, Traces] = {}
        self._adding = threading.Lock()

    @property
    def has_secrets(self) -> bool:
        """Whether any secret has been read, so that there is anything to mask."""
        return bool(self._secrets)

    def add(self, value: str) -> None:
        """Mask this secret from now on, in every thread."""
        with self._adding:
            if value not in self._secrets:  # A new dict, because other threads are reading ours.
                self._secrets = self._secrets | {value: Traces(value)}

    def mask(self, value: T) -> T:
        """A copy without secrets. In text they become MASK, and in bytes as many asterisks."""
        masked: T = _Masking(self._secrets).masked(value) if self._secrets else value
        return masked


class _Masking:
    """One walk through a value."""

    def __init__(self, secrets: dict[str, Traces]) -> None:
        self._secrets = secrets
        self._text = lru_cache(_REMEMBERED_TEXTS)(lambda text: _covered(text, secrets, _as_mask))

    def masked(self, value: Any, *, foreign: bool = False) -> Any:
        match value:
            case str():
                return self._text(value)
            case bytes():
                return _covered(value.decode("latin-1"), self._secrets, _as_stars).encode("latin-1")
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
            case int() | float() if foreign and str(value) in self._secrets:
                return MASK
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


def _as_mask(_: int) -> str:
    return MASK


def _as_stars(length: int) -> str:
    return "*" * length


def _covered(text: str, secrets: dict[str, Traces], cover: Callable[[int], str]) -> str:
    """Traces that overlap share one cover."""
    # Unlike `str.lower`, this keeps every position.
    ascii_lower = text.encode("ascii", "replace").lower().decode()
    spans = sorted(span for each in secrets.values() for span in each.find(text, ascii_lower))
    if not spans:
        return text
    merged: list[list[int]] = []
    for start, end in spans:
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    parts: list[str] = []
    position = 0
    for start, end in merged:
        parts += (text[position:start], cover(end - start))
        position = end
    return "".join((*parts, text[position:]))
