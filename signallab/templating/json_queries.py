"""Reads RFC 9535 JSONPath queries into our own selectors.

The library parses a query and checks its types. Its own evaluator takes fifteen times as long as
parsing the JSON does, rounds long ids in filters, and runs a filter's regex on an engine that can
take for ever.
"""

import operator
import re
from functools import lru_cache, partial
from typing import Any

import jsonpath_rfc9535 as library
from jsonpath_rfc9535 import filter_expressions as expressions
from jsonpath_rfc9535 import segments, selectors

from signallab.errors import LabError
from signallab.templating import json_selectors as own
from signallab.templating.json_selectors import NOTHING, Selector, Term
from signallab.templating.matching import regex

#: Keys and positions that lead into a document. None stands for all the children of a value.
Outline = tuple[str | int | None, ...]

#: In a regex: an escape, a class of characters, or a dot outside of both.
_DOT_OR_NOT = re.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]|\.")


class JsonQuery:
    """Raises ValueError, with the reason, for a text that is no query.

    Each method gets the outline `at` of the values that its part of the query is applied to.
    """

    def __init__(self, text: str) -> None:
        #: The parts of a document that it may read, each with all that is within it.
        self.reads: list[Outline] = []
        try:
            parsed = library.compile(text)
            self.selector = self._query(parsed, ())
        except (library.JSONPathError, OverflowError, RecursionError) as error:
            raise ValueError(error.args[0]) from None
        #: Its keys and positions, if it has nothing else.
        self.parts = _parts(parsed)

    def _query(self, query: Any, at: Outline) -> Selector:
        steps: list[Selector] = []
        for segment in query.segments:
            if isinstance(segment, segments.JSONPathRecursiveDescentSegment):
                self.reads.append(at)
                steps.append(own.Descendants())
            if len(segment.selectors) > 1:
                self.reads.append(at)
            chosen = [self._selector(each, at) for each in segment.selectors]
            steps.append(chosen[0] if len(chosen) == 1 else own.Several(chosen))
            at = (*at, _key(segment.selectors[0]))
        self.reads.append(at)
        return own.Segments(steps)

    def _selector(self, selector: Any, at: Outline) -> Selector:
        match selector:
            case selectors.SliceSelector(slice=span):
                return own.Slice(span)
            case selectors.FilterSelector(expression=expression):
                return own.Children(self._test(expression, (*at, None)))
        key = _key(selector)
        return own.Children(None) if key is None else own.Child(key)

    def _test(self, expression: Any, at: Outline) -> Term:
        """An expression that is true or false."""
        match expression:
            case expressions.FilterExpression():
                return self._test(expression.expression, at)
            case expressions.PrefixExpression():
                return own.FunctionOf(operator.not_, self._test(expression.right, at))
            case expressions.LogicalExpression(left=left, operator=sign, right=right):
                return own.Junction(self._test(left, at), sign, self._test(right, at))
            case expressions.ComparisonExpression(left=left, operator=sign, right=right):
                return own.Relation(self._value(left, at), sign, self._value(right, at))
            case expressions.FunctionExtension(name="match" | "search", args=[text, pattern]):
                if isinstance(pattern, expressions.StringLiteral):
                    _regex(pattern.value)  # A mistake in it would otherwise just match nothing.
                matches = partial(_matches, "fullmatch" if expression.name == "match" else "search")
                return own.FunctionOf(matches, self._value(text, at), self._value(pattern, at))
        return self._subquery(expression, at)  # A query holds if it finds anything.

    def _value(self, expression: Any, at: Outline) -> Term:
        """An expression that gives one value, or `NOTHING`."""
        match expression:
            case expressions.FilterExpressionLiteral():
                written = expression.token.value
                is_whole = type(expression.value) is int and written.lstrip("-").isdigit()
                return own.Fixed(int(written) if is_whole else expression.value)
            case expressions.RelativeFilterQuery():
                parts = _parts(expression.query) or ()  # The library allows no other query here.
                self.reads.append((*at, *parts))
                return own.Singular([own.Child(each) for each in parts])
            case expressions.FunctionExtension(name="length"):
                return own.FunctionOf(_length, self._value(expression.args[0], at))
            case expressions.FunctionExtension(name="count"):
                return own.FunctionOf(len, self._subquery(expression.args[0], at))
            case expressions.FunctionExtension(name="value"):
                expression = expression.args[0]
        return own.FunctionOf(_only, self._subquery(expression, at))

    def _subquery(self, expression: Any, at: Outline) -> Term:
        if not isinstance(expression, expressions.FilterQuery):
            raise ValueError(f"{expression} cannot stand here")
        is_relative = isinstance(expression, expressions.RelativeFilterQuery)
        selector = self._query(expression.query, at if is_relative else ())
        return own.Subquery(selector, is_relative=is_relative)


def _key(selector: Any) -> str | int | None:
    match selector:
        case selectors.NameSelector(name=key) | selectors.IndexSelector(index=key):
            return key
    return None


def _parts(query: Any) -> tuple[str | int, ...] | None:
    parts = []
    for segment in query.segments:
        is_single = isinstance(segment, segments.JSONPathChildSegment) and not segment.selectors[1:]
        key = _key(segment.selectors[0]) if is_single else None
        if key is None:
            return None
        parts.append(key)
    return tuple(parts)


def _matches(method: str, text: Any, pattern: Any) -> bool:
    if type(text) is not str or type(pattern) is not str:
        return False
    try:
        return getattr(_regex(pattern), method)(text.encode()) is not None
    except LabError:
        return False


@lru_cache(maxsize=256)
def _regex(pattern: str) -> Any:
    """The RFC's dot, unlike RE2's, does not match a carriage return."""
    return regex(_DOT_OR_NOT.sub(lambda each: r"[^\n\r]" if each[0] == "." else each[0], pattern))


def _length(value: Any) -> Any:
    return len(value) if type(value) in (str, list, dict) else NOTHING


def _only(matches: list[Any]) -> Any:
    return matches[0] if len(matches) == 1 else NOTHING
