"""The template language. Text is compiled once into closures; rendering is a hot path."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from itertools import islice
from typing import Any, Literal, NamedTuple
from urllib.parse import quote

import msgspec

from signallab.errors import LabError
from signallab.text import as_text, compact_json, cut, nearest

MAX_NESTING = 16
MAX_RENDERED = 32 * 2**20
NAME = r"[A-Za-z_][A-Za-z0-9_]{0,127}"
#: `json` and `urlencode` are functions only before a bracket, so they stay free as names.
RESERVED = frozenset(
    ("vars", "params", "secret", "run", "node", "now", "counter")
    + ("uuid", "random_int", "random_float", "pick")
)
_FUNCTIONS = ("uuid", "random_int", "random_float", "pick", "json", "urlencode")
_BITS = 2**64 - 1
_SHORT_TEXT = 4096

Parts = tuple[str | int, ...]


class Scope:
    """What a template can see. `begin` starts one execution of the node."""

    __slots__ = (
        "_draws",
        "_key",
        "counter",
        "node_id",
        "params",
        "run_id",
        "secrets",
        "seed",
        "variables",
    )

    def __init__(
        self,
        params: Mapping[str, str],
        *,
        variables: dict[str, Any] | None = None,
        secrets: Mapping[str, str] | None = None,
        run_id: int = 0,
        seed: int = 0,
        node_id: str = "",
    ) -> None:
        self.params = params
        self.variables = {} if variables is None else variables
        self.secrets = secrets or {}
        self.run_id = run_id
        self.seed = seed
        self.node_id = node_id
        self._key = derive_seed(seed, node_id)
        self.begin(1)

    def begin(self, counter: int) -> None:
        self.counter = counter
        self._draws = 0

    def draw(self) -> int:
        """The execution's next 64 random bits: SplitMix64 of seed, node, counter and position."""
        self._draws += 1
        bits = (self._key + (self.counter + (self._draws << 44)) * 0x9E3779B97F4A7C15) & _BITS
        bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 & _BITS
        bits = (bits ^ bits >> 27) * 0x94D049BB133111EB & _BITS
        return bits ^ bits >> 31


def derive_seed(seed: int, *stream: object) -> int:
    """A 64-bit seed for one named stream of chance, independent of all the others."""
    return int.from_bytes(hashlib.blake2b(repr((seed, *stream)).encode(), digest_size=8).digest())


Expression = Callable[[Scope], Any]


class Use(NamedTuple):
    """Something a template reads. A `name` is a variable, else a parameter."""

    kind: Literal["name", "vars", "params", "secret", "generated"]
    name: str


class Template:
    """Literal text between expressions. `uses` is what the expressions read."""

    __slots__ = ("_first", "_rest", "uses")

    def __init__(self, literals: list[str], expressions: list[Expression], uses: list[Use]) -> None:
        self._first = literals[0]
        self._rest = tuple(zip(expressions, literals[1:], strict=True))
        self.uses = uses

    def render(self, scope: Scope) -> str:
        texts, size = [self._first], 0
        for expression, literal in self._rest:
            value = expression(scope)
            if type(value) is not str:
                value = f"{value}" if type(value) is int else as_text(value)
            size += len(value)
            if size > MAX_RENDERED:
                raise LabError("template.too_large", max=MAX_RENDERED)
            texts.append(value)
            texts.append(literal)
        return "".join(texts)


def _compiled(text: str) -> Template:
    return _Parser(text).template()


# The supervisor lives long and checks every document, so it may keep only a few large bodies.
_short_template = lru_cache(maxsize=4096)(_compiled)
_long_template = lru_cache(maxsize=16)(_compiled)


def compile_template(text: str) -> Template:
    return _short_template(text) if len(text) <= _SHORT_TEXT else _long_template(text)


def parse_path(text: str) -> Parts:
    """Read a JSON path such as `$.a[0]["b c"]`; the leading `$.` is optional."""
    path = text.strip().removeprefix("$")
    parser = _Parser(path if path[:1] in ("", ".", "[") else f".{path}")
    try:
        parts = parser.parts()
        parser.expect(_END)
    except LabError:
        raise LabError("extract.path_invalid", value=cut(text, 60)) from None
    return parts


def follow(value: Any, parts: Parts, name: str) -> Any:
    """Return the part of `value` at the end of the path. `name` is for the error."""
    for part in parts:
        if isinstance(value, dict) and (key := str(part)) in value:
            value = value[key]
        elif isinstance(value, list) and isinstance(part, int) and part < len(value):
            value = value[part]
        else:
            keys = [cut(key, 40) for key in islice(value, 20)] if isinstance(value, dict) else []
            near = nearest(str(part), keys)
            raise LabError("template.no_field", name=name, part=part, keys=keys, **near)
    return value


def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\s*({pattern})")


_STRING = r""""(?:[^"\\]|\\.)*+"|'[^']*+'"""
_OPEN = re.compile(r"\\\{\{|\{\{(?!\{)")
_CLOSE, _LEFT, _RIGHT, _COMMA, _END = map(_token, (r"\}\}", r"\(", r"\)", ",", r"\Z"))
_NAME, _QUOTED, _DIGITS_KEYWORD = map(_token, (NAME, _STRING, r"digits\s*="))
_NUMBER = _token(r"[-+]?[0-9]{1,19}(?:\.[0-9]{1,19})?")
_WORD = _token(r"""[^\s,(){}"'][^,(){}]*+""")
_PART = re.compile(rf"\.([\w-]+)|\[\s*(?:([0-9]{{1,9}})|({_STRING}))\s*\]")
_BUILT_IN: dict[tuple[str | int, ...], Expression] = {
    ("counter",): lambda scope: scope.counter,
    ("run", "id"): lambda scope: scope.run_id,
    ("run", "seed"): lambda scope: scope.seed,
    ("node", "id"): lambda scope: scope.node_id,
    ("now",): lambda _: time.time_ns() // 1_000_000,
    ("now", "iso"): lambda _: f"{datetime.now(UTC).isoformat(timespec='milliseconds')[:-6]}Z",
    ("uuid",): lambda scope: _uuid(scope),
}


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        self._opened = 0
        self._uses: list[Use] = []

    def template(self) -> Template:
        literals: list[list[str]] = [[]]
        expressions: list[Expression] = []
        while opening := _OPEN.search(self._text, self._at):
            literals[-1].append(self._text[self._at : opening.start()])
            self._opened, self._at = opening.span()
            if opening[0] == "{{":
                expressions.append(self._expression(0))
                self.expect(_CLOSE)
                literals.append([])
            else:
                literals[-1].append("{{")
        literals[-1].append(self._text[self._at :])
        return Template(["".join(each) for each in literals], expressions, self._uses)

    def parts(self) -> Parts:
        parts: list[str | int] = []
        while part := _PART.match(self._text, self._at):
            self._at = part.end()
            parts.append(part[1] or (int(part[2]) if part[2] else self._unquoted(part[3])))
        return tuple(parts)

    def expect(self, token: re.Pattern[str]) -> str:
        taken = self._take(token)
        if taken is None:
            closed = "}}" in self._text[self._opened :]
            raise self._error("template.syntax" if closed else "template.unclosed")
        return taken

    def _take(self, token: re.Pattern[str]) -> str | None:
        match = token.match(self._text, self._at)
        if match is None:
            return None
        self._at = match.end()
        return match[1]

    def _error(self, code: str, **params: Any) -> LabError:
        expression, closing, _ = self._text[self._opened :].partition("}}")
        shown = cut(expression + closing, 60)
        return LabError(code, expression=shown, position=self._opened + 1, **params)

    def _unquoted(self, quoted: str) -> str:
        try:
            text: str = quoted[1:-1] if quoted[0] == "'" else json.loads(quoted, strict=False)
            text.encode()  # An escape can spell half a surrogate pair.
        except ValueError:
            raise self._error("template.syntax") from None
        return text

    def _expression(self, depth: int) -> Expression:
        if depth > MAX_NESTING:
            raise self._error("template.syntax")
        if quoted := self._take(_QUOTED):
            return _Constant(self._unquoted(quoted))
        if number := self._take(_NUMBER):
            return _Constant(float(number) if "." in number else int(number))
        name = self.expect(_NAME)
        if self._take(_LEFT):
            return self._call(name, self._arguments(name, depth))
        return self._reference(name, self.parts())

    def _arguments(self, function: str, depth: int) -> list[Expression]:
        arguments: list[Expression] = []
        while not self._take(_RIGHT):
            if arguments:
                self.expect(_COMMA)
            if function == "random_float" and len(arguments) == 2:
                self._take(_DIGITS_KEYWORD)
            word = self._take(_WORD) if function == "pick" else None
            arguments.append(_Constant(word.rstrip()) if word else self._expression(depth + 1))
        return arguments

    def _call(self, name: str, arguments: list[Expression]) -> Expression:
        if name not in _FUNCTIONS:
            raise self._error("template.function_unknown", name=name, **nearest(name, _FUNCTIONS))
        invalid = self._error_later(name)
        match name, arguments:
            case "json", [value]:
                return lambda scope: _bounded(compact_json(value(scope)))
            case "urlencode", [value]:
                return lambda scope: _bounded(quote(as_text(value(scope)), safe=""))
        self._uses.append(Use("generated", name))
        match name, arguments:
            case "uuid", []:
                return _uuid
            case "pick", [_, *_]:
                return lambda scope: arguments[scope.draw() % len(arguments)](scope)
            case "random_int", [_, _]:
                return _random_int(_folded(arguments, _int_bounds, invalid))
            case "random_float", [_, _] | [_, _, _]:
                return _random_float(_folded(arguments, _float_bounds, invalid))
        raise invalid()

    def _error_later(self, name: str) -> Callable[[], LabError]:
        call = cut(self._text[self._opened : min(self._at, self._opened + 61)], 60)
        return lambda: LabError("template.arguments", name=name, expression=call)

    def _reference(self, name: str, parts: Parts) -> Expression:
        if built_in := _BUILT_IN.get((name, *parts)):
            self._uses.append(Use("generated", name))
            return built_in
        use = Use("name", name)
        if name in ("vars", "params", "secret") and parts:
            use, parts = Use(name, str(parts[0])), parts[1:]  # type: ignore[arg-type]
        elif name in RESERVED:
            raise self._error("template.reserved", name=name)
        if use.kind == "secret" and not re.fullmatch(NAME, use.name):
            raise LabError("secret.name_invalid", name=cut(use.name, 60))
        self._uses.append(use)
        return _lookup(use, parts)


class _Constant:
    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self, _: Scope) -> Any:
        return self.value


def _lookup(use: Use, parts: Parts) -> Expression:
    kind, name = use
    may_be_variable = kind in ("name", "vars")

    def look_up(scope: Scope) -> Any:
        if may_be_variable and name in scope.variables:
            return follow(scope.variables[name], parts, name)
        texts = scope.secrets if kind == "secret" else scope.params
        if kind == "vars" or name not in texts:
            raise unknown_name(use, (*scope.variables, *scope.params))
        return follow(_as_json(texts[name]), parts, name) if parts else texts[name]

    def look_up_keys(scope: Scope) -> Any:
        """The same, without the checks while all goes well: only an object takes a text key."""
        try:
            value = scope.variables[name]
            for key in parts:
                value = value[key]
        except (KeyError, TypeError):
            return look_up(scope)
        return value

    # A bare name is often a parameter, which would cost that function an exception each time.
    has_only_keys = parts and all(isinstance(part, str) for part in parts)
    return look_up_keys if may_be_variable and has_only_keys else look_up


def unknown_name(use: Use, known: tuple[str, ...]) -> LabError:
    if use.kind == "secret":
        return LabError("secret.missing", name=use.name)
    code = "param.unknown" if use.kind == "params" else "name.unknown"
    return LabError(code, name=use.name, **nearest(use.name, known))


@lru_cache(maxsize=128)
def _as_json(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return text


def _bounded(text: str) -> str:
    if len(text) > MAX_RENDERED:
        raise LabError("template.too_large", max=MAX_RENDERED)
    return text


def _uuid(scope: Scope) -> str:
    digits = f"{scope.draw():016x}{scope.draw():016x}"
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


def _folded(
    arguments: list[Expression], read: Callable[..., Any], invalid: Callable[[], LabError]
) -> Expression:
    """Read a generator's bounds: once, now, if they are written out, else at each rendering."""

    def bounds(scope: Scope) -> Any:
        try:
            return read(*(as_text(argument(scope)) for argument in arguments))
        except ValueError:
            raise invalid() from None

    if all(isinstance(argument, _Constant) for argument in arguments):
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


def _random_int(bounds: Expression) -> Expression:
    def random_int(scope: Scope) -> Any:
        low, span = bounds(scope)
        return low + (scope.draw() * span >> 64)

    return random_int


def _random_float(bounds: Expression) -> Expression:
    def random_float(scope: Scope) -> float | int:
        low, span, digits = bounds(scope)
        value: float = low + span * scope.draw() / _BITS
        return round(value, digits) if digits else round(value)

    return random_float
