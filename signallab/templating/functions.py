"""The functions that a template may call."""

import base64
import hashlib
import hmac
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from json.encoder import encode_basestring
from typing import Any
from urllib.parse import quote, unquote

from signallab.errors import LabError
from signallab.templating import generators
from signallab.templating.arithmetic import number, tidy
from signallab.templating.generators import Invalid
from signallab.templating.names import ABSENT
from signallab.templating.scope import Constant, Expression, Scope
from signallab.templating.values import MAX_RENDERED, as_bytes, as_str, bounded, structured
from signallab.text import compact_json, cut


def _json(value: Any) -> str:
    if type(value) is int:  # The JSON encoder gives the same text, but takes ten times as long.
        return f"{value}"
    return bounded(compact_json(as_str(value) if type(value) is bytes else value))


def _json_escape(value: Any) -> str:
    if type(value) is int:
        return f"{value}"
    return bounded(encode_basestring(value if type(value) is str else as_str(value))[1:-1])


def _length(value: Any) -> int:
    value = structured(value)
    if not isinstance(value, str | bytes | list | dict):
        raise LabError("template.no_length", value=cut(as_str(value), 60))
    return len(value)


#: The ways to write bytes as text. base64url has no padding, as in a JSON Web Token.
_ENCODINGS: dict[str, Callable[[bytes], str]] = {
    "hex": bytes.hex,
    "base64": lambda data: base64.b64encode(data).decode(),
    "base64url": lambda data: base64.urlsafe_b64encode(data).rstrip(b"=").decode(),
}
_OF_ONE_VALUE: dict[str, Callable[[Any], Any]] = {
    "json": _json,
    "json_escape": _json_escape,
    "urlencode": lambda value: bounded(quote(as_bytes(value), safe="")),
    "urldecode": lambda value: unquote(as_str(value)),
    "base64": lambda value: bounded(_ENCODINGS["base64"](as_bytes(value))),
    "base64url": lambda value: bounded(_ENCODINGS["base64url"](as_bytes(value))),
    "length": _length,
    "number": number,
}
#: These give another value each time that they are rendered.
GENERATORS = ("uuid", "random_int", "random_float", "pick", "wave")
FUNCTIONS = (*GENERATORS, *_OF_ONE_VALUE, "default", "concat", "round", "sha256", "hmac_sha256")


def call(
    name: str, arguments: list[Expression], named: dict[str, Expression], invalid: Invalid
) -> Expression:
    """The expression that calls a function. `named` has the arguments written as `key=value`."""
    if name == "wave" and len(arguments) == 1 and isinstance(arguments[0], Constant):
        return generators.wave(arguments[0].value, named, invalid)
    if name in ("random_float", "round") and list(named) == ["digits"]:
        arguments = [*arguments, named["digits"]]
        if len(arguments) != (2 if name == "round" else 3):
            raise invalid()
    elif named:
        raise invalid()
    match name, arguments:
        case _, [value] if name in _OF_ONE_VALUE:
            function = _OF_ONE_VALUE[name]
            return lambda scope: function(value(scope))
        case "default", [value, fallback]:
            return _default(value, fallback)
        case "concat", [_, *_]:
            return _concat(arguments)
        case "round", [value]:
            return _round(value, 0)
        case "round", [value, Constant(value=int(digits))] if 0 <= digits <= 15:
            return _round(value, digits)
        case "sha256", [value, *encoding]:
            write = _encoding(encoding, invalid)
            return lambda scope: write(hashlib.sha256(as_bytes(value(scope))).digest())
        case "hmac_sha256", [key, value, *encoding]:
            write = _encoding(encoding, invalid)
            return lambda scope: write(
                hmac.digest(as_bytes(key(scope)), as_bytes(value(scope)), "sha256")
            )
        case "uuid", []:
            return generators.uuid
        case "pick", [_, *_]:
            return generators.pick(arguments)
        case "random_int", [_, _]:
            return generators.random_int(arguments, invalid)
        case "random_float", [_, _] | [_, _, _]:
            return generators.random_float(arguments, invalid)
    raise invalid()


def _encoding(given: list[Expression], invalid: Invalid) -> Callable[[bytes], str]:
    match given:
        case []:
            return _ENCODINGS["hex"]
        case [Constant(value=name)] if name in _ENCODINGS:
            return _ENCODINGS[name]
    raise invalid()


def _default(value: Expression, fallback: Expression) -> Expression:
    def default(scope: Scope) -> Any:
        try:
            found = value(scope)
        except LabError as error:
            if error.code not in ABSENT:
                raise
            found = None
        return fallback(scope) if found is None or found in ("", b"") else found

    return default


def _concat(arguments: list[Expression]) -> Expression:
    def concat(scope: Scope) -> str | bytes:
        """The result is bytes if any value is, so that a signature covers what was received."""
        pieces, size = [], 0
        for argument in arguments:
            value = argument(scope)
            pieces.append(value if type(value) is bytes else as_str(value))
            size += len(pieces[-1])
            if size > MAX_RENDERED:
                raise LabError("template.too_large", max=MAX_RENDERED)
        if bytes in map(type, pieces):
            return b"".join(map(as_bytes, pieces))
        return "".join(map(as_str, pieces))

    return concat


def _round(value: Expression, digits: int) -> Expression:
    """Halves round away from zero, as on paper: 2.675 to two digits is 2.68."""
    unit, context = Decimal(1).scaleb(-digits), Context(prec=400, rounding=ROUND_HALF_UP)

    def rounded(scope: Scope) -> int | float:
        exact = number(value(scope))
        if isinstance(exact, int):
            return exact
        return tidy(float(Decimal(repr(exact)).quantize(unit, context=context)))

    return rounded
