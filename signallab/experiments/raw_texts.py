"""Walks the texts of an experiment as it was written, each with the place that it is sent to.

It needs no types, so it also serves a document that is invalid or old.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from signallab.credentials import Place
from signallab.credentials.places import place_within
from signallab.documents.files import parse_json
from signallab.errors import LabError
from signallab.runtime.abandoning import stop_if_abandoned

_EXPRESSION = re.compile(r"(?<!\\)\{\{(?!\{).*?\}\}", re.DOTALL)
#: While a template is searched, an unlikely number stands in for each expression. A number is valid
#: in JSON, URLs and headers, and under a credential's name it is found like any value.
STAND_IN = re.compile("4815162342([0-9]{7})4815162342")
#: These fields hold what is sent, so the keys inside them are the user's own.
PAYLOADS = frozenset(
    ("arguments", "body", "payload", "message", "text", "form", "multipart", "values")
)
_LISTS_OF_PAIRS = frozenset(("headers", "metadata", "form", "user_properties"))
#: These fields stay text even if they spell JSON.
_PLAIN_TEXTS = ("value", "expected", "contains", "not_contains", "pattern", "default")
#: No secret is put into these fields: they are no templates, or they hold paths and regexes.
_FIXED = frozenset(
    ("id", "type", "name", "variable", "expr", "connection", "relay", "protocols", "thresholds")
    + ("edges", "params", "profiles", "profile", "data", "base64", "file", "topic", "host")
    + ("attribute", "matches")
)


@dataclass
class RawText:
    """A template in a document, or a number in a body that is written as JSON."""

    value: str
    place: Place
    #: The keys that lead to the text, without those inside a payload.
    fields: tuple[str, ...]
    is_number: bool = False

    @property
    def in_emulator(self) -> bool:
        return "emulator" in self.fields


class SearchableTemplate:
    """A template with a stand-in for each expression, so that it can be searched like any text."""

    def __init__(self, template: str) -> None:
        self._expressions: list[str] = []
        self.text = _EXPRESSION.sub(lambda each: self.stand_in(each[0]), template)

    def stand_in(self, expression: str) -> str:
        self._expressions.append(expression)
        return f"4815162342{len(self._expressions) - 1:07}4815162342"

    def restored(self, text: str) -> str:
        return STAND_IN.sub(lambda each: "".join(self._expressions[int(each[1]) :][:1]), text)


def with_texts(value: Any, change: Callable[[RawText], str], fields: tuple[str, ...] = ()) -> Any:
    """A copy of a part of a document, in which each template is what `change` gives for it."""
    stop_if_abandoned()
    field = fields[-1] if fields else ""
    if field in PAYLOADS | _LISTS_OF_PAIRS:
        value = value if field in PAYLOADS - _LISTS_OF_PAIRS else parsed(value)
        return _with_members(value, change, fields, ())
    if isinstance(value, str) and field not in _PLAIN_TEXTS:
        value = parsed(value) if field != "each" else value
    if isinstance(value, list | tuple):
        return [with_texts(each, change, fields) for each in value]
    if isinstance(value, dict):
        is_regex = value.get("op") == "matches" or value.get("mode") == "regex"
        changed = dict(value)
        for key, each in value.items():
            if key in ("value", "contains", "not_contains") and "name" in value and not is_regex:
                changed[key] = _with_members(each, change, (*fields, key), (str(value["name"]),))
            elif key not in _FIXED and not (is_regex and key in ("value", "expected", "pattern")):
                changed[key] = with_texts(each, change, (*fields, key))
        return changed
    return _changed_leaf(value, change, fields, Place(field))


def _with_members(
    value: Any, change: Callable[[RawText], str], fields: tuple[str, ...], names: tuple[str, ...]
) -> Any:
    """As `with_texts`, inside headers, a form or a body. `names` are the user's keys so far."""
    is_listed = not names and fields[-1] in (*_LISTS_OF_PAIRS, "multipart")
    match value:
        case [str(name), each] if is_listed:
            return [name, _with_members(each, change, fields, (name,))]
        case {"file": _} if fields[-1] == "multipart":
            return value
        case {"name": str(name), "value": each} if Place(name).may_hold:
            return value | {"value": _with_members(each, change, fields, (*names, name))}
        case list() | tuple():
            return [_with_members(each, change, fields, names) for each in value]
        case dict():
            return {
                key: _with_members(each, change, fields, (*names, str(key)))
                for key, each in value.items()
            }
    outer = names[-3:-1] if isinstance(value, str) else ()
    place = place_within(outer, names[-1] if names else "")
    is_json = bool(names) and fields[-1] in ("arguments", "body", "payload", "message", "text")
    return _changed_leaf(value, change, fields, place, is_json=is_json)


def _changed_leaf(
    value: Any,
    change: Callable[[RawText], str],
    fields: tuple[str, ...],
    place: Place,
    *,
    is_json: bool = False,
) -> Any:
    if type(value) is str:
        return change(RawText(value, place, fields))
    if type(value) is int and place.holds(str(value)):
        changed = change(RawText(str(value), place, fields, is_number=is_json))
        return value if changed == str(value) else changed
    return value


def raw_nodes(value: Any) -> Iterator[dict[str, Any]]:
    """Each node and step, after those inside it."""
    value = parsed(value)
    if isinstance(value, list):
        for each in value:
            yield from raw_nodes(each)
    elif isinstance(value, dict):
        for key in ("nodes", "setup", "steps", "teardown", "options"):
            yield from raw_nodes(value.get(key))
        yield value


def parsed(value: Any) -> Any:
    """Parse an object or an array that was given as a JSON string, as some MCP clients do."""
    if isinstance(value, str) and re.match(r'\s*(\{\s*"|\[\s*[\[{])', value):
        with suppress(LabError):
            return parse_json(value, "document")
    return value
