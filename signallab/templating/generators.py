"""The functions that draw on the seed or the clock."""

import math
from collections.abc import Callable
from typing import Any

from signallab.errors import LabError
from signallab.templating.scope import ALL_BITS, Constant, Expression, Scope, random_bits
from signallab.templating.values import as_str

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


def uuid(scope: Scope) -> str:
    """A version 4 UUID."""
    digits = f"{scope.draw():016x}{scope.draw():016x}"
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


def pick(choices: list[Expression]) -> Expression:
    """One of the choices, each as likely as the others."""
    return lambda scope: choices[scope.draw() % len(choices)](scope)


def random_int(arguments: list[Expression], invalid: Invalid) -> Expression:
    """A whole number between two bounds, both included."""
    bounds = _folded(arguments, _int_bounds, invalid)
    if all(isinstance(argument, Constant) for argument in arguments):
        lowest, count = bounds(Scope({}))
        return lambda scope: lowest + (scope.draw() * count >> 64)

    def draw(scope: Scope) -> Any:
        low, span = bounds(scope)
        return low + (scope.draw() * span >> 64)

    return draw


def random_float(arguments: list[Expression], invalid: Invalid) -> Expression:
    """A number between two bounds, rounded to some digits."""
    bounds = _folded(arguments, _float_bounds, invalid)

    def draw(scope: Scope) -> float | int:
        low, span, digits = bounds(scope)
        return _rounded(low + span * scope.draw() / ALL_BITS, digits)

    return draw


def wave(shape: str, given: dict[str, Expression], invalid: Invalid) -> Expression:
    """A wave's value when the send is due. Noise changes `hz` times a second, else each time."""
    defaults = {"hz": 1, "min": 0, "max": 1, "digits": 6}
    if shape not in WAVE_SHAPES or not given.keys() <= defaults.keys():
        raise invalid()
    arguments = [given.get(key, Constant(default)) for key, default in defaults.items()]
    settings, periodic = _folded(arguments, _wave_settings, invalid), _WAVES.get(shape)

    def sample(scope: Scope) -> float | int:
        hz, low, span, digits = settings(scope)
        # Rounded, so that a send that is due just as a period begins falls within that period.
        periods, phase = divmod(round(scope.due_s * hz, 9), 1)
        if periodic:
            height = periodic(phase)
        else:
            bits = random_bits(scope.key, int(periods)) if "hz" in given else scope.draw()
            height = bits / ALL_BITS
        return _rounded(low + span * height, digits)

    return sample


def _rounded(value: float, digits: int) -> float | int:
    return round(value, digits) + 0.0 if digits else round(value)  # Adding 0 turns -0.0 into 0.0.


def _folded(arguments: list[Expression], read: Callable[..., Any], invalid: Invalid) -> Expression:
    """Read a generator's bounds: once, now, if they are written out, else at each rendering."""

    def bounds(scope: Scope) -> Any:
        try:
            return read(*(as_str(argument(scope)) for argument in arguments))
        except ValueError:
            raise invalid() from None

    if all(isinstance(argument, Constant) for argument in arguments):
        fixed = bounds(Scope({}))
        return lambda _: fixed
    return bounds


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
