"""The values of expressions: as text, as bytes, and their parts."""

from functools import lru_cache
from itertools import islice
from typing import Any

import msgspec

from signallab.errors import LabError
from signallab.runtime import octets
from signallab.text import as_text, cut, nearest

MAX_RENDERED = 32 * 2**20
_ABSENT = object()
_MOST_OF_18_DIGITS = 10**18

#: The path to a part of a value: keys, and positions in lists.
Parts = tuple[str | int, ...]


class PartOfText(LabError):
    """A part was asked of text that is not JSON. `default` does not stand in for that, or a check
    of an error page could never fail."""


def as_str(value: Any) -> str:
    """A value as it goes into text."""
    if type(value) is str:
        return value
    if type(value) is int:
        return str(value)
    return value.decode(errors="replace") if type(value) is bytes else as_text(value)


def as_bytes(value: Any) -> bytes:
    """A value as it goes on the wire: bytes as they are, and anything else as its text."""
    if type(value) is int and 0 <= value < _MOST_OF_18_DIGITS:
        return octets.decimal(value)
    return value if type(value) is bytes else as_str(value).encode()


def bounded(text: str) -> str:
    """Refuse text that has grown past what a template may give."""
    if len(text) > MAX_RENDERED:
        raise LabError("template.too_large", max=MAX_RENDERED)
    return text


def follow(value: Any, parts: Parts, name: str) -> Any:
    """Return the part of `value` at the end of the path. `name` is for the error."""
    for part in parts:
        value = _member(value, part, name, False)
    return value


def part_of(value: Any, parts: Parts, name: str, may_lack: bool = False) -> Any:
    """As `follow`, for a template, which reads JSON text as JSON. A hot path.

    A part that it `may_lack` is None if it is missing.
    """
    for part in parts:
        value = structured(value)
        if type(value) is str and value:
            raise PartOfText("template.no_field", name=name, part=_shown(part), detail=cut(value))
        value = _member(value, part, name, may_lack)
    return value


def _member(value: Any, part: str | int, name: str, may_lack: bool) -> Any:
    if isinstance(value, dict):
        found = value.get(part if type(part) is str else str(part), _ABSENT)
        if found is not _ABSENT:
            return found
    elif isinstance(value, list) and isinstance(part, int) and -len(value) <= part < len(value):
        return value[part]
    if may_lack:
        return None
    keys = [cut(key, 40) for key in islice(value, 20)] if isinstance(value, dict) else []
    near = nearest(str(part), keys)
    raise LabError("template.no_field", name=name, part=_shown(part), keys=keys, **near)


def _shown(part: str | int) -> str | int:
    return cut(part, 60) if isinstance(part, str) else part


def structured(value: Any) -> Any:
    """The list or object that a text spells, as a parameter's does. Anything else is unchanged."""
    if type(value) is not str or value.lstrip()[:1] not in ("[", "{"):
        return value
    return _short_json(value) if len(value) <= 64 * 1024 else _json(value)


def _json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


_short_json = lru_cache(maxsize=128)(_json)
