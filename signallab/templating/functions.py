"""The functions that a template may call."""

import hashlib
import hmac
from binascii import b2a_base64
from collections.abc import Callable
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any
from urllib.parse import unquote_to_bytes

from signallab.errors import LabError
from signallab.templating import generators
from signallab.templating.arithmetic import number, tidy
from signallab.templating.dates import Date
from signallab.templating.escaping import COMPONENT, Encoder, inside_json_string
from signallab.templating.fakes import fake
from signallab.templating.generators import Invalid
from signallab.templating.names import ABSENT, Lookup
from signallab.templating.prompts import Words
from signallab.templating.scope import Expression, LiteralValue, Scope
from signallab.templating.values import (
    MAX_RENDERED,
    PartOfText,
    as_bytes,
    as_str,
    bounded,
    structured,
)
from signallab.templating.web_tokens import WebToken, base64url
from signallab.text import compact_json, cut


class Applied(Expression):
    """A function of one value."""

    def __init__(self, function: Callable[[Any], Any], argument: Expression) -> None:
        self._function = function
        self._argument = argument

    def evaluate(self, scope: Scope) -> Any:
        return self._function(self._argument.evaluate(scope))


class Encoded(Expression):
    """A value, percent-encoded for its place."""

    def __init__(self, argument: Expression, encoder: Encoder) -> None:
        self._argument = argument
        self._encoder = encoder

    def evaluate(self, scope: Scope) -> Any:
        value = self._argument.evaluate(scope)
        if type(value) is int:
            return str(value)
        data = as_bytes(value)
        encoded = self._encoder.encode(data)
        return value if encoded is data and type(value) is str else bounded(as_str(encoded))


class Default(Expression):
    """`default(value, fallback)`."""

    def __init__(self, value: Expression, fallback: Expression) -> None:
        self._value = value
        self._name = value if isinstance(value, Lookup) else None
        self._fallback = fallback

    def evaluate(self, scope: Scope) -> Any:
        name = self._name
        try:
            found = self._value.evaluate(scope) if name is None else name.read(scope, True)
        except LabError as error:
            if error.code not in ABSENT or isinstance(error, PartOfText):
                raise
            found = None
        is_empty = found is None or (isinstance(found, (str, bytes)) and not found)
        return self._fallback.evaluate(scope) if is_empty else found


class Concat(Expression):
    """The result is bytes if any value is, so that a signature covers what was received."""

    def __init__(self, arguments: list[Expression]) -> None:
        self._arguments = arguments

    def evaluate(self, scope: Scope) -> Any:
        pieces, size, has_bytes = [], 0, False
        for argument in self._arguments:
            value = argument.evaluate(scope)
            has_bytes = has_bytes or type(value) is bytes
            pieces.append(value if type(value) is bytes else as_str(value))
            size += len(pieces[-1])
            if size > MAX_RENDERED:
                raise LabError("template.too_large", max=MAX_RENDERED)
        return b"".join(map(as_bytes, pieces)) if has_bytes else "".join(pieces)  # type: ignore[arg-type]


class Hash(Expression):
    """`sha256` or `md5`, or with a key `hmac_sha256`."""

    def __init__(
        self, name: str, key: Expression | None, value: Expression, write: Callable[[bytes], str]
    ) -> None:
        self._hash = getattr(hashlib, name)
        self._key = key
        self._value = value
        self._write = write

    def evaluate(self, scope: Scope) -> Any:
        if self._key is None:
            return self._write(self._hash(as_bytes(self._value.evaluate(scope))).digest())
        key = as_bytes(self._key.evaluate(scope))
        return self._write(hmac.digest(key, as_bytes(self._value.evaluate(scope)), self._hash))


class Round(Expression):
    """Halves round away from zero, as on paper: 2.675 to two digits is 2.68."""

    def __init__(self, value: Expression, digits: int) -> None:
        self._value = value
        self._unit = Decimal(1).scaleb(-digits)

    def evaluate(self, scope: Scope) -> Any:
        exact = number(self._value.evaluate(scope))
        if isinstance(exact, int):
            return exact
        return tidy(float(_ON_PAPER.quantize(Decimal(repr(exact)), self._unit)))


def _json(value: Any) -> str:
    if type(value) is int:  # The JSON encoder gives the same text, but takes ten times as long.
        return str(value)
    return bounded(compact_json(as_str(value) if type(value) is bytes else value))


def _json_escape(value: Any) -> str:
    return bounded(inside_json_string(as_str(value)))


def _urldecode(value: Any) -> str:
    return as_str(unquote_to_bytes(as_bytes(value)))


def _base64(value: Any) -> str:
    return bounded(b2a_base64(as_bytes(value), newline=False).decode())


def _base64url(value: Any) -> str:
    return bounded(base64url(as_bytes(value)).decode())


def _length(value: Any) -> int:
    value = structured(value)
    if not isinstance(value, (str, bytes, list, dict)):
        raise LabError("template.no_length", value=cut(as_str(value), 60))
    return len(value)


_ON_PAPER = Context(prec=400, rounding=ROUND_HALF_UP)
#: The ways to write a hash as text.
_ENCODINGS: dict[str, Callable[[bytes], str]] = {
    "hex": bytes.hex,
    "base64": _base64,
    "base64url": _base64url,
}
_OF_ONE_VALUE: dict[str, Callable[[Any], Any]] = {
    "json": _json,
    "json_escape": _json_escape,
    "urldecode": _urldecode,
    "base64": _base64,
    "base64url": _base64url,
    "length": _length,
    "number": number,
}
#: These give another value each time that they are rendered.
GENERATORS = (
    *("uuid", "random_int", "random_float", "pick", "wave", "random_item"),
    *("fake", "date", "words"),
)
#: These do not give away what they are made of. A signing one has the position of its key.
HASHES = {"sha256": None, "md5": None, "hmac_sha256": 0, "jwt": 1}
FUNCTIONS = (
    *GENERATORS,
    *_OF_ONE_VALUE,
    *HASHES,
    *("urlencode", "default", "concat", "round"),
)


def call(
    name: str, arguments: list[Expression], named: dict[str, Expression], invalid: Invalid
) -> Expression:
    """The expression that calls a function. `named` has the arguments written as `key=value`."""
    if name == "wave" and len(arguments) == 1:
        return generators.Wave(_written_out(arguments[0], invalid), named, invalid)
    if name == "date":
        return Date(arguments, named, invalid)
    if name == "words":
        return Words(arguments, named, invalid)
    if name == "jwt":
        return WebToken(arguments, named, invalid)
    if name in ("random_float", "round") and list(named) == ["digits"]:
        arguments = [*arguments, named["digits"]]
        if len(arguments) != (2 if name == "round" else 3):
            raise invalid()
    elif named:
        raise invalid()
    count = len(arguments)
    if name in _OF_ONE_VALUE and count == 1:
        return Applied(_OF_ONE_VALUE[name], arguments[0])
    if name == "urlencode" and count == 1:
        return Encoded(arguments[0], COMPONENT)
    if name == "default" and count == 2:
        return Default(arguments[0], arguments[1])
    if name == "concat" and count:
        return Concat(arguments)
    if name == "round" and count in (1, 2):
        digits = _written_out(arguments[1], invalid) if count == 2 else 0
        if isinstance(digits, int) and 0 <= digits <= 15:
            return Round(arguments[0], digits)
    if name in ("sha256", "md5") and count in (1, 2):
        return Hash(name, None, arguments[0], _encoding(arguments[1:], invalid))
    if name == "hmac_sha256" and count in (2, 3):
        return Hash("sha256", arguments[0], arguments[1], _encoding(arguments[2:], invalid))
    if name == "uuid" and not count:
        return generators.Uuid()
    if name == "pick" and count:
        return generators.Pick(arguments)
    if name == "random_item" and count == 1:
        return generators.RandomItem(arguments[0])
    if name == "fake" and count == 1:
        return fake(as_str(_written_out(arguments[0], invalid)), invalid)
    if name == "random_int" and count == 2:
        return generators.RandomInt(arguments, invalid)
    if name == "random_float" and count in (2, 3):
        return generators.RandomFloat(arguments, invalid)
    raise invalid()


def _written_out(argument: Expression, invalid: Invalid) -> Any:
    if not isinstance(argument, LiteralValue):
        raise invalid()
    return argument.value


def _encoding(given: list[Expression], invalid: Invalid) -> Callable[[bytes], str]:
    name = _written_out(given[0], invalid) if given else "hex"
    if name not in _ENCODINGS:
        raise invalid()
    return _ENCODINGS[name]
