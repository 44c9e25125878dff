"""Evaluates RFC 9535 JSONPath queries. All of it is a hot path.

The library parses a query and checks its types, and each piece of its tree becomes a function here.
Its own evaluator takes fifteen times as long as parsing the JSON does, rounds long ids in filters,
and runs a filter's regex on an engine that can take for ever.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import jsonpath_rfc9535 as library
from jsonpath_rfc9535 import filter_expressions as expressions
from jsonpath_rfc9535 import segments, selectors

from signallab.errors import LabError
from signallab.templating.matching import regex, same_json, within_limit

#: The RFC's "Nothing": what a query gives where a value is wanted and there is none.
_NOTHING = object()
_NUMBERS = (int, float)
#: In a regex: an escape, a class of characters, or a dot outside of both.
_DOT_OR_NOT = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]|\.")


class _Document:
    """The root, and what a filter's queries from there have found, so that each runs only once."""

    def __init__(self, root: Any) -> None:
        self.root = root
        self.found: dict[object, list[Any]] = {}


#: Gives the values that it selects from each of some values, in order.
_Select = Callable[[list[Any], _Document], list[Any]]
#: Gives what an expression is for a filter's current value, which a query calls `@`.
_Evaluate = Callable[[Any, _Document], Any]


class Query:
    """Raises ValueError, with the reason, for a text that is no query."""

    def __init__(self, text: str) -> None:
        try:
            parsed = library.compile(text)
            self._select = _query(parsed)
        except (library.JSONPathError, OverflowError, RecursionError) as error:
            raise ValueError(error.args[0]) from None
        #: Its keys and positions, with None for each `*`, if it has nothing else.
        self.outline = _outline(parsed)

    def find(self, root: Any) -> list[Any]:
        return self._select([root], _Document(root))


def _outline(query: Any) -> tuple[str | int | None, ...] | None:
    outline: list[str | int | None] = []
    for segment in query.segments:
        match segment.selectors if isinstance(segment, segments.JSONPathChildSegment) else ():
            case [selectors.NameSelector(name=part) | selectors.IndexSelector(index=part)]:
                outline.append(part)
            case [selectors.WildcardSelector()]:
                outline.append(None)
            case _:
                return None
    return tuple(outline)


def _query(query: Any) -> _Select:
    steps = [_segment(each) for each in query.segments]

    def select(values: list[Any], document: _Document) -> list[Any]:
        for step in steps:
            values = within_limit(step(values, document))
        return values

    return select


def _segment(segment: Any) -> _Select:
    chosen = [_selector(each) for each in segment.selectors]

    def each_in_turn(values: list[Any], document: _Document) -> list[Any]:
        return [found for value in values for one in chosen for found in one([value], document)]

    select = chosen[0] if len(chosen) == 1 else each_in_turn
    if not isinstance(segment, segments.JSONPathRecursiveDescentSegment):
        return select

    def at_any_depth(values: list[Any], document: _Document) -> list[Any]:
        containers: list[Any] = []
        for value in values:
            if type(value) is dict or type(value) is list:
                _add_containers(value, within_limit(containers))
        return select(containers, document)

    return at_any_depth


def _add_containers(container: Any, found: list[Any]) -> None:
    found.append(container)
    for each in container.values() if type(container) is dict else container:
        if type(each) is dict or type(each) is list:
            _add_containers(each, found)


def _selector(selector: Any) -> _Select:
    match selector:
        case selectors.NameSelector(name=name):
            return lambda values, _: [v[name] for v in values if type(v) is dict and name in v]
        case selectors.IndexSelector(index=at):
            return lambda values, _: [
                v[at] for v in values if type(v) is list and -len(v) <= at < len(v)
            ]
        case selectors.SliceSelector(slice=span):
            return lambda values, _: [
                item for v in values if type(v) is list and span.step != 0 for item in v[span]
            ]
        case selectors.FilterSelector(expression=expression):
            holds = _test(expression)
            return lambda values, document: [v for v in _children(values) if holds(v, document)]
    return lambda values, _: _children(values)


def _children(values: list[Any]) -> list[Any]:
    children: list[Any] = []
    for value in values:
        if type(value) is list:
            children += value
        elif type(value) is dict:
            children += value.values()
    return children


def _test(expression: Any) -> _Evaluate:
    """An expression that is true or false."""
    match expression:
        case expressions.FilterExpression():
            return _test(expression.expression)
        case expressions.PrefixExpression():
            holds = _test(expression.right)
            return lambda current, document: not holds(current, document)
        case expressions.LogicalExpression():
            left, right = _test(expression.left), _test(expression.right)
            if expression.operator == "&&":
                return lambda at, document: left(at, document) and right(at, document)
            return lambda at, document: left(at, document) or right(at, document)
        case expressions.ComparisonExpression():
            left, right = _value(expression.left), _value(expression.right)
            compare = _COMPARISONS[expression.operator]
            return lambda at, document: compare(left(at, document), right(at, document))
        case expressions.FunctionExtension(name="match" | "search"):
            return _regex_test(expression)
    return _matches(expression)  # A query holds if it finds anything.


def _value(expression: Any) -> _Evaluate:
    """An expression that gives one value, or `_NOTHING`."""
    match expression:
        case expressions.FilterExpressionLiteral():
            written = expression.token.value
            is_whole = type(expression.value) is int and written.lstrip("-").isdigit()
            literal = int(written) if is_whole else expression.value
            return lambda current, document: literal
        case expressions.RelativeFilterQuery():
            return _part(_outline(expression.query) or ())
        case expressions.FunctionExtension(name="length"):
            measured = _value(expression.args[0])
            return lambda current, document: _length(measured(current, document))
        case expressions.FunctionExtension(name="count"):
            counted = _matches(expression.args[0])
            return lambda current, document: len(counted(current, document))
        case expressions.FunctionExtension(name="value"):
            expression = expression.args[0]
    find = _matches(expression)
    return lambda at, document: found[0] if len(found := find(at, document)) == 1 else _NOTHING


def _part(parts: tuple[Any, ...]) -> _Evaluate:
    """The library has made sure that the query has only keys and positions."""

    def evaluate(value: Any, document: _Document) -> Any:
        for part in parts:
            if type(value) is dict:
                value = value.get(part, _NOTHING)
            elif type(value) is list and type(part) is int and -len(value) <= part < len(value):
                value = value[part]
            else:
                return _NOTHING
        return value

    return evaluate


def _matches(expression: Any) -> _Evaluate:
    """A query inside a filter, which gives a list."""
    if not isinstance(expression, expressions.FilterQuery):
        raise ValueError(f"{expression} cannot stand here")
    select = _query(expression.query)
    if isinstance(expression, expressions.RelativeFilterQuery):
        return lambda current, document: select([current], document)

    def from_root(current: Any, document: _Document) -> list[Any]:
        if select not in document.found:
            document.found[select] = select([document.root], document)
        return document.found[select]

    return from_root


def _regex_test(call: Any) -> _Evaluate:
    subject, pattern = map(_value, call.args)
    method = "fullmatch" if call.name == "match" else "search"
    if isinstance(call.args[1], expressions.StringLiteral):
        _regex(call.args[1].value)  # A mistake in it would otherwise just match nothing.

    def holds(current: Any, document: _Document) -> bool:
        text, written = subject(current, document), pattern(current, document)
        if type(text) is not str or type(written) is not str:
            return False
        try:
            return getattr(_regex(written), method)(text.encode()) is not None
        except LabError:
            return False

    return holds


@lru_cache(maxsize=256)
def _regex(pattern: str) -> Any:
    """The RFC's dot, unlike RE2's, does not match a carriage return."""
    return regex(_DOT_OR_NOT.sub(lambda each: r"[^\n\r]" if each[0] == "." else each[0], pattern))


def _length(value: Any) -> Any:
    return len(value) if type(value) in (str, list, dict) else _NOTHING


def _less(left: Any, right: Any) -> bool:
    are_numbers = type(left) in _NUMBERS and type(right) in _NUMBERS
    return (are_numbers or type(left) is type(right) is str) and left < right


_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": same_json,
    "!=": lambda left, right: not same_json(left, right),
    "<": _less,
    ">": lambda left, right: _less(right, left),
    "<=": lambda left, right: _less(left, right) or same_json(left, right),
    ">=": lambda left, right: _less(right, left) or same_json(left, right),
}
