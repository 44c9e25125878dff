"""YAML as the JSON values that documents are made of.

Values are built from libyaml's events, which lets depth and aliases be bounded before they
cost anything. Plain scalars follow YAML 1.2, so `on`, `no` and dates are text. So are all keys,
numbers with leading zeros, and whole numbers with a plus sign.
"""

import re
from collections.abc import Callable
from typing import Any

from yaml import CSafeDumper, CSafeLoader, YAMLError, dump, events
from yaml import parse as parse_events

from signallab.errors import LabError
from signallab.text import as_text

#: How many values and characters all aliases together may stand for.
MAX_ALIASED = 2**24

_WORDS: dict[str, bool | None] = dict.fromkeys(("", "~", "null", "Null", "NULL"))
_WORDS |= dict.fromkeys(("true", "True", "TRUE"), True)
_WORDS |= dict.fromkeys(("false", "False", "FALSE"), False)
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18})|0x[0-9a-fA-F]{1,15}|0o[0-7]{1,20}")
_FRACTION = re.compile(
    r"[-+]?((0|[1-9][0-9]{0,18})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-2]?[0-9]{1,2})?"
)

#: Makes a `Spelt` of a value and its YAML text, where JSON would spell the value differently.
Spelling = Callable[[Any, str], Any]


def parse(data: str | bytes, source: str, max_depth: int, spelling: Spelling | None) -> Any:
    """Parse one YAML document from `source`. Errors never quote the content."""
    try:
        return _Builder(data, source, max_depth, spelling).document()
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        detail = getattr(error, "problem", None) or getattr(error, "reason", None)
        raise _invalid(source, mark, detail) from None


def write(value: Any) -> str:
    """A JSON value as YAML, with its keys in their order."""
    return dump(value, Dumper=_Writer, sort_keys=False, allow_unicode=True, width=2**30)


class _Writer(CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# The library writes YAML 1.1, and so would leave text such as 1e3 or 0o7 without quotes.
_Writer.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(f"({_INTEGER.pattern}|{_FRACTION.pattern})$"), None
)


def _invalid(source: str, mark: Any, detail: str | None) -> LabError:
    line, column = (mark.line + 1, mark.column + 1) if mark else (1, 1)
    return LabError("file.yaml_invalid", path=source, line=line, column=column, detail=detail)


def _scalar(event: Any) -> Any:
    text: str = event.value
    is_phone_number = text[:1] == "+" and text[1:].isdigit()
    if event.style or str(event.tag).endswith(":str") or is_phone_number:
        return text
    if _INTEGER.fullmatch(text):
        return int(text, 0)
    return float(text) if _FRACTION.fullmatch(text) else _WORDS.get(text, text)


class _Builder:
    """Builds one document's value from the parser's events."""

    def __init__(
        self, data: str | bytes, source: str, max_depth: int, spelling: Spelling | None
    ) -> None:
        self._events = parse_events(data, CSafeLoader)
        self._source = source
        self._max_depth = max_depth
        self._spelling = spelling
        #: Each anchor's value and size.
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0
        self._aliased = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if not isinstance(event, events.DocumentStartEvent):
                continue
            value = self._value(next(self._events), 0)
            if found is not None and value is not None:
                raise _invalid(self._source, event.start_mark, "expected a single document")
            found = found if value is None else value
        return found

    def _value(self, event: Any, depth: int) -> Any:
        if depth > self._max_depth:
            raise LabError("file.too_deep", path=self._source, max=self._max_depth)
        if isinstance(event, events.AliasEvent):
            return self._aliased_value(event)
        size_before = self._size
        self._size += 1
        value: Any
        if isinstance(event, events.ScalarEvent):
            self._size += len(event.value)
            value = _scalar(event)
            is_respelt = isinstance(value, int | float) and as_text(value) != event.value
            if is_respelt and self._spelling:
                value = self._spelling(value, event.value)
        elif isinstance(event, events.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in iter(self._next_inside, None)]
        else:
            value = self._mapping(depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _next_inside(self) -> Any:
        """The event that begins the collection's next item or key, or None at its end."""
        event = next(self._events)
        return None if isinstance(event, events.CollectionEndEvent) else event

    def _aliased_value(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _invalid(self._source, event.start_mark, "found an undefined alias")
        value, size = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        if self._aliased > MAX_ALIASED:
            raise LabError(
                "file.aliases",
                path=self._source,
                line=event.start_mark.line + 1,
                max_mib=MAX_ALIASED >> 20,
            )
        return value

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for event in iter(self._next_inside, None):
            # An unquoted {{template}} reads as a mapping whose key is a mapping.
            if not isinstance(event, events.ScalarEvent):
                raise _invalid(self._source, event.start_mark, "a key must be text")
            key, value = event.value, self._value(next(self._events), depth + 1)
            others = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(other, dict) for other in others):
                for other in others:
                    merged = other | merged
            elif own.setdefault(key, value) != value:
                raise LabError("file.key_repeated", path=self._source, key=key[:60])
        return merged | own
