"""Arithmetic in templates. Text that spells a number is that number, as a table's cells are."""

import operator
import re
from collections.abc import Callable
from typing import Any

from signallab.errors import LabError
from signallab.templating.scope import Expression, Scope
from signallab.templating.values import as_str
from signallab.text import cut

#: Results stay below this, so that no template can compute a number that fills the memory.
_MAX_NUMBER = 10**40
_SPELT = re.compile(
    r"\s*[-+]?(?:([0-9]{1,40})|[0-9]{0,40}\.?[0-9]{1,40}(?:[eE][-+]?[0-9]{1,2})?)\s*"
)


def number(value: Any) -> int | float:
    """A value as a number, or a LabError."""
    if type(value) is int or type(value) is float:
        return value
    text = as_str(value)
    if len(text) <= 40 and text.isdigit() and text.isascii():
        return int(text)
    spelt = _SPELT.fullmatch(text)
    if spelt is None:
        raise LabError("template.not_number", value=cut(text, 60))
    return int(text) if spelt[1] else float(text)


def tidy(result: int | float) -> int | float:
    """Round to fifteen digits, so that 0.1 + 0.2 is 0.3, and write 6.0 as 6."""
    if isinstance(result, int):
        return result
    result = float(f"{result:.15g}")
    return int(result) if result.is_integer() and abs(result) < 1e15 else result


def _divide(left: int | float, right: int | float) -> int | float:
    """Whole numbers that divide evenly keep all their digits."""
    return left / right if left % right or isinstance(left + right, float) else left // right


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _divide,
    "//": operator.floordiv,
    "%": operator.mod,
}


class Chain(Expression):
    """Applies operators of equal precedence from left to right. `source` is for the error."""

    def __init__(self, first: Expression, rest: list[tuple[str, Expression]], source: str) -> None:
        self._first = first
        self._operations = [(OPERATORS[sign], operand) for sign, operand in rest]
        self._source = source

    def evaluate(self, scope: Scope) -> Any:
        result = number(self._first.evaluate(scope))
        for operation, operand in self._operations:
            try:
                result = operation(result, number(operand.evaluate(scope)))
            except ArithmeticError:
                result = _MAX_NUMBER
            if not abs(result) < _MAX_NUMBER:
                raise LabError("template.no_result", expression=self._source)
        return tidy(result)
