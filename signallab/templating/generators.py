"""The functions that draw on the seed or the clock."""

import math
from collections.abc import Callable
from typing import Any

from signallab.errors import LabError
from signallab.templating.scope import Expression, LiteralValue, Scope, random_bits
from signallab.templating.values import as_str, structured
from signallab.text import cut

#: Makes the error that says that this call's arguments are wrong.
Invalid = Callable[[], LabError]

#: Each periodic shape's height, from 0 to 1, at a phase from 0 to 1.
_WAVES: dict[str, Callable[[float], float]] = {
    "sine": lambda phase: (1 + math.sin(math.tau * phase)) / 2,
    "ramp": lambda phase: phase,
    "triangle": lambda phase: 1 - abs(1 - 2 * phase),
    "square": lambda phase: phase < 0.5,
}
WAVE_SHAPES = (*_WAVES, "noise")
#: How many different numbers `Scope.draw` gives.
_DRAWS = 2.0**64
_LOW_48_BITS = 0xFFFFFFFFFFFF


class Uuid(Expression):
    """A version 4 UUID."""

    def evaluate(self, scope: Scope) -> Any:
        high = scope.draw()
        low = scope.draw()
        return (
            f"{high >> 32:08x}-{high >> 16 & 0xFFFF:04x}-4{high & 0xFFF:03x}"
            f"-{0x8000 | low >> 48 & 0x3FFF:04x}-{low & _LOW_48_BITS:012x}"
        )


class Pick(Expression):
    """One of the choices, each as likely as the others."""

    def __init__(self, choices: list[Expression]) -> None:
        self._choices = choices

    def evaluate(self, scope: Scope) -> Any:
        count = len(self._choices)
        chosen = self._choices[scope.draw() % count]
        return chosen.evaluate(scope)


class RandomItem(Expression):
    """One item of a list, each as likely as the others."""

    def __init__(self, items: Expression) -> None:
        self._items = items

    def evaluate(self, scope: Scope) -> Any:
        items = structured(self._items.evaluate(scope))
        if type(items) is not list or not items:
            raise LabError("template.no_item", value=cut(as_str(items), 60))
        count = len(items)
        return items[scope.draw() % count]


class Bounds:
    """A generator's arguments. Literals are read only once, and any others at each rendering."""

    def __init__(
        self, arguments: list[Expression], read: Callable[..., Any], invalid: Invalid
    ) -> None:
        self._arguments = arguments
        self._read = read
        self._invalid = invalid
        self._fixed: tuple[Any, ...] | None = None
        if all([isinstance(argument, LiteralValue) for argument in arguments]):  # noqa: C419
            self._fixed = self.within(Scope({}))

    def within(self, scope: Scope) -> tuple[Any, ...]:
        if self._fixed is not None:
            return self._fixed
        texts = [as_str(argument.evaluate(scope)) for argument in self._arguments]
        try:
            return tuple(self._read(*texts))
        except ValueError:
            raise self._invalid() from None


class RandomInt(Expression):
    """A whole number between two bounds, both included."""

    def __init__(self, arguments: list[Expression], invalid: Invalid) -> None:
        self._bounds = Bounds(arguments, _int_bounds, invalid)

    def evaluate(self, scope: Scope) -> Any:
        low, span = self._bounds.within(scope)
        return low + (span * scope.draw() >> 64)


class RandomFloat(Expression):
    """A number between two bounds, rounded to some digits."""

    def __init__(self, arguments: list[Expression], invalid: Invalid) -> None:
        self._bounds = Bounds(arguments, _float_bounds, invalid)

    def evaluate(self, scope: Scope) -> Any:
        low, span, digits = self._bounds.within(scope)
        return _rounded(low + span * scope.draw() / _DRAWS, digits)


class Wave(Expression):
    """A wave's value when the send is due. Noise changes `hz` times a second, else each time."""

    def __init__(self, shape: str, given: dict[str, Expression], invalid: Invalid) -> None:
        defaults = {"hz": 1, "min": 0, "max": 1, "digits": 6}
        if shape not in WAVE_SHAPES or not given.keys() <= defaults.keys():
            raise invalid()
        arguments = [given.get(key, LiteralValue(default)) for key, default in defaults.items()]
        self._settings = Bounds(arguments, _wave_settings, invalid)
        self._periodic = _WAVES.get(shape)
        self._has_rate = "hz" in given

    def evaluate(self, scope: Scope) -> Any:
        hz, low, span, digits = self._settings.within(scope)
        # Rounded, so that a send that is due just as a period begins falls within that period.
        periods, phase = divmod(round(hz * scope.due_s, 9), 1)
        if self._periodic:
            height = self._periodic(phase)
        elif self._has_rate:
            height = random_bits(scope.key, int(periods)) / _DRAWS
        else:
            height = scope.draw() / _DRAWS
        return _rounded(low + span * height, digits)


def _rounded(value: float, digits: int) -> float | int:
    return round(value, digits) + 0.0 if digits else round(value)  # Adding 0 turns -0.0 into 0.0.


def _int_bounds(low: str, high: str) -> tuple[int, int]:
    span = int(high) - int(low) + 1
    if not 0 < span <= 2**64:
        raise ValueError(span)
    return int(low), span


def _float_bounds(low: str, high: str, digits: str = "3") -> tuple[float, float, int]:
    span = float(high) - float(low)
    if not (0 <= span < 1e30 and 0 <= int(digits) <= 15):
        raise ValueError(span)
    return float(low), span, int(digits)


def _wave_settings(hz: str, low: str, high: str, digits: str) -> tuple[float, float, float, int]:
    """`max` may be below `min`, which turns the wave upside down."""
    span = float(high) - float(low)
    if not (0 < float(hz) <= 1e6 and abs(span) < 1e30 and 0 <= int(digits) <= 15):
        raise ValueError(hz)
    return float(hz), float(low), span, int(digits)
