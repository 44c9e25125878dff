"""The parts that a JSONPath query (RFC 9535) is made of. All of this is a hot path.

A document is made of dicts and lists. If a decoder has left out what the query does not read, a
struct stands for an object or a list, and `field_of` names its members.
"""

import sys
from collections.abc import Callable
from typing import Any

from msgspec import UNSET

from signallab.templating.matching import MAX_MATCHES, same_json, within_limit

#: The RFC's "Nothing": what a query gives where a value is wanted and there is none.
NOTHING: Any = UNSET


def field_of(key: str | int) -> str:
    """The name of the struct's field that holds this key or position."""
    if isinstance(key, int):
        return f"at_{key}"
    return "key_" + key.encode(errors="surrogatepass").hex()


class Evaluation:
    """One run of a query. It keeps what filters have found from the root, to find that once."""

    def __init__(self, root: Any) -> None:
        self.root = root
        self.found: dict[Selector, list[Any]] = {}


class Selector:
    """A step of a query."""

    def select(self, values: list[Any], evaluation: Evaluation | None) -> list[Any]:
        """What it selects from each of the values, in order. Only filters need the evaluation."""
        raise NotImplementedError


class Term:
    """An expression within a filter."""

    def evaluate(self, current: Any, evaluation: Evaluation | None) -> Any:
        """Its value for the item that the filter looks at, which a query calls `@`."""
        raise NotImplementedError


class Segments(Selector):
    """Each selector takes what the one before it has selected."""

    def __init__(self, selectors: list[Selector]) -> None:
        self._selectors = selectors

    def select(self, values: list[Any], evaluation: Evaluation | None) -> list[Any]:
        for selector in self._selectors:
            values = within_limit(selector.select(values, evaluation))
        return values


class Several(Selector):
    """`[a, b]`: all the selectors take each value in turn."""

    def __init__(self, selectors: list[Selector]) -> None:
        self._selectors = selectors

    def select(self, values: list[Any], evaluation: Evaluation | None) -> list[Any]:
        found: list[Any] = []
        for value in values:
            for selector in self._selectors:
                found += selector.select([value], evaluation)
        return found


class Child(Selector):
    """A key or a position. In a plain path, `[0]` also stands for the key "0"."""

    def __init__(self, key: str | int, *, is_plain: bool = False) -> None:
        self._name = str(key) if is_plain or isinstance(key, str) else None
        self._position = key if isinstance(key, int) else None
        self._field = sys.intern(field_of(key))

    def of(self, value: Any) -> Any:
        """That child of the value, or `NOTHING`."""
        if type(value) is dict:
            members: dict[Any, Any] = value
            return members.get(self._name, NOTHING)
        if type(value) is list:
            at = self._position
            return value[at] if at is not None and -len(value) <= at < len(value) else NOTHING
        return getattr(value, self._field, NOTHING)

    def select(self, values: list[Any], evaluation: Evaluation | None) -> list[Any]:
        found = []
        for value in values:
            child = self.of(value)
            if child is not NOTHING:
                found.append(child)
        return found


class Children(Selector):
    """`*`, or with a test the filter `?test`."""

    def __init__(self, test: Term | None) -> None:
        self._test = test

    def select(self, values: list[Any], evaluation: Evaluation | None) -> list[Any]:
        children: list[Any] = []
        for value in values:
            if type(value) is list:
                children += value
            elif type(value) is dict:
                children += value.values()
        test = self._test
        if test is None:
            return children
        return [child for child in children if test.evaluate(child, evaluation)]


class Slice(Selector):
    """`[start:end:step]`."""

    def __init__(self, span: slice) -> None:
        self._span = span

    def select(self, values: list[Any], evaluation: Evaluation | None) -> list[Any]:
        lists = [value for value in values if type(value) is list and self._span.step != 0]
        return [item for items in lists for item in items[self._span]]


class Descendants(Selector):
    """`..`: each object and list, and all those within it, in the order in which they begin."""

    def select(self, values: list[Any], evaluation: Evaluation | None) -> list[Any]:
        found: list[Any] = []
        pending = [value for value in values[::-1] if type(value) is dict or type(value) is list]
        while pending and len(found) <= MAX_MATCHES:
            container, before = pending.pop(), len(pending)
            found.append(container)
            if type(container) is dict:
                members: dict[str, Any] = container
                for each in members.values():
                    if type(each) is dict or type(each) is list:
                        pending.append(each)
            else:
                pending += [each for each in container if type(each) is dict or type(each) is list]
            if len(pending) > before + 1:
                pending[before:] = pending[before:][::-1]  # The first child is taken next.
        return found


class Fixed(Term):
    """A literal."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def evaluate(self, current: Any, evaluation: Evaluation | None) -> Any:
        return self._value


class Singular(Term):
    """A query of keys and positions alone. It gives its one match, or `NOTHING`."""

    def __init__(self, children: list[Child]) -> None:
        self._children = children

    def evaluate(self, current: Any, evaluation: Evaluation | None) -> Any:
        for child in self._children:
            current = child.of(current)
        return current


class Subquery(Term):
    """Any query, from `@` or from `$`. It gives the list of its matches."""

    def __init__(self, selector: Selector, *, is_relative: bool) -> None:
        self._selector = selector
        self._is_relative = is_relative

    def evaluate(self, current: Any, evaluation: Evaluation | None) -> Any:
        selector = self._selector
        if self._is_relative:
            return selector.select([current], evaluation)
        assert evaluation is not None
        if selector not in evaluation.found:
            evaluation.found[selector] = selector.select([evaluation.root], evaluation)
        return evaluation.found[selector]


class FunctionOf(Term):
    """A function of one value, or of two."""

    def __init__(self, function: Callable[..., Any], first: Term, second: Term | None = None):
        self._function = function
        self._first = first
        self._second = second

    def evaluate(self, current: Any, evaluation: Evaluation | None) -> Any:
        first = self._first.evaluate(current, evaluation)
        if self._second is None:
            return self._function(first)
        return self._function(first, self._second.evaluate(current, evaluation))


class Junction(Term):
    """`&&` or `||`."""

    def __init__(self, left: Term, sign: str, right: Term) -> None:
        self._left, self._right = left, right
        self._needs_both = sign == "&&"

    def evaluate(self, current: Any, evaluation: Evaluation | None) -> Any:
        if bool(self._left.evaluate(current, evaluation)) != self._needs_both:
            return not self._needs_both
        return self._right.evaluate(current, evaluation)


class Relation(Term):
    """`==`, `!=`, `<`, `<=`, `>` or `>=`. Only two numbers or two texts have an order."""

    def __init__(self, left: Term, sign: str, right: Term) -> None:
        self._left, self._right = (right, left) if ">" in sign else (left, right)
        self._if_less = "<" in sign or ">" in sign
        self._if_same = "=" in sign
        self._is_negated = "!" in sign

    def evaluate(self, current: Any, evaluation: Evaluation | None) -> Any:
        left = self._left.evaluate(current, evaluation)
        right = self._right.evaluate(current, evaluation)
        if self._if_less and _have_order(left, right) and left < right:
            return True
        if self._if_same and left == right and same_json(left, right):
            return not self._is_negated
        return self._is_negated


def _have_order(left: Any, right: Any) -> bool:
    if type(left) is int or type(left) is float:
        return type(right) is int or type(right) is float
    return type(left) is str and type(right) is str
