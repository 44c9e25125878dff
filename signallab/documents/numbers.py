"""Reads a field's number, however it was typed, and holds it to the field's limits."""

import json
import math
import re
from typing import Any

from msgspec import inspect

from signallab.errors import LabError
from signallab.text import cut

NumberType = inspect.IntType | inspect.FloatType

_NUMBER = re.compile(r"\s*[-+]?[0-9]{1,19}(\.[0-9]{1,19})?([eE][-+]?[0-9]{1,2})?\s*")
_WIDEST = 2**63 - 1


def read_number(value: Any, kind: NumberType) -> int | float:
    """A number, or text that spells one, as this type."""
    whole = isinstance(kind, inspect.IntType)
    number = value
    spelt = _NUMBER.fullmatch(value) if isinstance(value, str) else None
    if spelt:
        number = float(value) if spelt[1] or spelt[2] else int(value)
    fits = type(number) is int or (
        type(number) is float and (number.is_integer() if whole else math.isfinite(number))
    )
    if not fits:
        raise wrong_kind("integer" if whole else "number", value)
    low = -_WIDEST if kind.ge is None else kind.ge
    high = _WIDEST if kind.le is None else kind.le
    if not low <= number <= high:
        raise LabError("node.range", min=low, max=high, value=cut(str(number), 24))
    return int(number) if whole else float(number)


def wrong_kind(expected: str, value: Any) -> LabError:
    """The error for a value that is not the kind of thing `expected`, such as `integer`."""
    if isinstance(value, dict):
        shown = "{…}"
    elif isinstance(value, list):
        shown = "[…]"
    else:
        shown = cut(json.dumps(value, default=str), 40)
    return LabError(f"node.not_{expected}", value=shown)
