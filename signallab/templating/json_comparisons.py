"""Compares what a JSON path has found with the expected text, by the type of each value."""

import operator
from itertools import repeat
from typing import Any, Literal

from signallab.templating.matching import ORDERINGS, Op, compare, exact_number, same_json
from signallab.templating.values import structured

JsonOp = Literal[Op, "absent", "present"]
#: These take no expected value.
UNARY = ("absent", "present", "empty", "not_empty")
_OF_NUMBERS = ORDERINGS | {"eq": operator.eq, "ne": operator.ne}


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
    return bool(matches) and _each_holds(matches, op, expected)


def _each_holds(values: list[Any], op: Op, expected: str) -> bool:
    """A hot path. Numbers are compared as they are, which is ten times as fast as by their text."""
    exact = exact_number(expected) if op in _OF_NUMBERS else None
    if exact is None:
        return all(map(_holds, values, repeat(op), repeat(expected)))
    holds, rounded = _OF_NUMBERS[op], float(exact)
    for each in values:
        if type(each) is int or type(each) is float:
            if not holds(each, exact if type(each) is int else rounded):
                return False
        elif not _holds(each, op, expected):
            return False
    return True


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
