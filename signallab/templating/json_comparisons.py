"""Compares what a JSON path has found with the expected text, by the type of each value."""

from typing import Any, Literal

from signallab.templating.matching import Op, compare, same_json
from signallab.templating.values import structured

JsonOp = Literal[Op, "absent", "present"]
#: These take no expected value.
UNARY = ("absent", "present", "empty", "not_empty")


def json_holds(matches: list[Any], op: JsonOp, expected: str, *, is_plain: bool) -> bool:
    """A plain path has one match at most. Any other's matches are one list for `contains` and for
    an expected list, and else each must hold. Ordering what is no number raises LabError."""
    if op == "absent" or op == "present":
        return bool(matches) == (op == "present")
    if op in ("empty", "not_empty"):
        return all(map(_is_empty, matches)) == (op == "empty")
    if not is_plain:
        expects_list = op in ("eq", "ne") and isinstance(structured(expected), list)
        if expects_list or op in ("contains", "not_contains"):
            return _holds(matches, op, expected)
    return bool(matches) and all(_holds(each, op, expected) for each in matches)


def _holds(value: Any, op: Op, expected: str) -> bool:
    if op in ("eq", "ne"):
        return _equals(value, expected) == (op == "eq")
    if op in ("contains", "not_contains") and type(value) is list:
        return any(_is_within(expected, item) for item in value) == (op == "contains")
    return compare(value, op, expected)


def _equals(value: Any, expected: str) -> bool:
    if type(value) is str:  # The version "1.10" is not "1.1".
        return value == expected
    if isinstance(value, list | dict):
        return same_json(value, structured(expected))
    return compare(value, "eq", expected)


def _is_within(expected: str, item: Any) -> bool:
    """`[10]` does not contain 1, but `["access denied"]` does contain "denied"."""
    has_text = isinstance(item, str | list | dict)
    return _equals(item, expected) or (has_text and _holds(item, "contains", expected))


def _is_empty(value: Any) -> bool:
    return not value.strip() if type(value) is str else value in (None, [], {})
