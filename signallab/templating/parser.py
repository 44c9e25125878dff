"""Reads template text, and JSON paths, which are written like a name's parts."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from signallab.errors import LabError
from signallab.templating import arithmetic, functions, names
from signallab.templating.names import NAME, Role, Use
from signallab.templating.scope import Expression, LiteralValue
from signallab.templating.template import Hole, Template
from signallab.templating.values import Parts
from signallab.templating.web_tokens import ALGORITHMS
from signallab.text import cut, nearest

#: Sixteen for what is written, and one for the escaping that a JSON body adds around it.
MAX_NESTING = 17
_SHORT_TEXT = 4096


def _compiled(text: str) -> Template:
    return _TemplateParser(text).template()


# The supervisor lives long and checks every document, so it may keep only a few large bodies.
_short_template = lru_cache(maxsize=4096)(_compiled)
_long_template = lru_cache(maxsize=16)(_compiled)


def compile_template(text: str) -> Template:
    """The template that a text spells, or a LabError that says where it cannot be read."""
    return _short_template(text) if len(text) <= _SHORT_TEXT else _long_template(text)


def typed_keys(text: str) -> list[tuple[int, int, str]]:
    """The signing keys that are typed into a template: where each begins and ends, and its text."""
    parser = _TemplateParser(text)
    parser.template()
    return parser.typed_keys


def parse_path(text: str) -> Parts:
    """Read a JSON path such as `$.a[0]["b c"]`; the leading `$.` is optional."""
    path = text.strip().removeprefix("$")
    parser = _TemplateParser(path if path[:1] in ("", ".", "[") else f".{path}")
    try:
        parts = parser.parts()
        parser.expect(_END)
    except LabError:
        raise LabError("extract.path_invalid", value=cut(text, 60)) from None
    return parts


def _token(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\s*({pattern})")


_STRING = r""""(?:[^"\\]|\\.)*+"|'[^']*+'"""
_OPEN = re.compile(r"\\\{\{|\{\{(?!\{)")
_CLOSE, _LEFT, _RIGHT, _COMMA, _END = map(_token, (r"\}\}", r"\(", r"\)", ",", r"\Z"))
_NAME, _QUOTED, _MINUS, _INDEX_END = map(_token, (NAME, _STRING, "-", r"\]"))
_ADDING, _MULTIPLYING = _token("[-+]"), _token("//?|[*%]")
_INDEX = re.compile(r"(\[)")
_KEYWORD = re.compile(rf"\s*({NAME})\s*=")
_NUMBER = _token(r"[-+]?[0-9]{1,19}(?:\.[0-9]{1,19})?")
_WORD = _token(r"""[^\s,(){}"'][^,(){}]*+""")
_ALGORITHM = _token(rf"(?:{'|'.join(ALGORITHMS)})\b")
_PART = re.compile(rf"\.([\w-]+)|\[\s*(?:([0-9]{{1,9}})|({_STRING}))\s*\]")

_NAME_WITH_PARTS = re.compile(rf"\s*(?:(?:vars|params)\.)?({NAME})(?:\.[\w-]+|\[[0-9]+\])*\s*")


def _only_names(text: str, start: int, end: int) -> str | None:
    """If every argument there could be a name or a part of one: the names, with commas between."""
    words = [_NAME_WITH_PARTS.fullmatch(each) for each in text[start:end].split(",")]
    return ",".join(each[1] for each in words if each) if all(words) else None


class _TemplateParser:
    """A recursive-descent parser that builds each expression's tree as it reads."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._at = 0
        #: Where the braces of the expression that is being read opened.
        self._opened = 0
        self._uses: list[Use] = []
        #: Whether this is within the first argument of a `default`.
        self._optional = False
        self._role: Role = "shown"
        self.typed_keys: list[tuple[int, int, str]] = []

    def template(self) -> Template:
        literals: list[list[str]] = [[]]
        holes: list[tuple[Expression, str, list[Use]]] = []
        while opening := _OPEN.search(self._text, self._at):
            literals[-1].append(self._text[self._at : opening.start()])
            self._opened, self._at = opening.span()
            if opening[0] == "{{":
                self._uses = []
                expression = self._sum(0)
                holes.append((expression, self._text[opening.end() : self._at].strip(), self._uses))
                self.expect(_CLOSE)
                literals.append([])
            else:
                literals[-1].append("{{")
        literals[-1].append(self._text[self._at :])
        first, *rest = map("".join, literals)
        return Template(
            first, [Hole(*each, after) for each, after in zip(holes, rest, strict=True)]
        )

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

    def _read_so_far(self) -> str:
        return cut(self._text[self._opened : min(self._at, self._opened + 61)], 60)

    def _unquoted(self, quoted: str) -> str:
        try:
            text: str = quoted[1:-1] if quoted[0] == "'" else json.loads(quoted, strict=False)
            text.encode()  # An escape can spell half a surrogate pair.
        except ValueError:
            raise self._error("template.syntax") from None
        return text

    def _sum(self, depth: int) -> Expression:
        return self._chain(_ADDING, self._product, depth)

    def _product(self, depth: int) -> Expression:
        return self._chain(_MULTIPLYING, self._operand, depth)

    def _chain(
        self, signs: re.Pattern[str], operand: Callable[[int], Expression], depth: int
    ) -> Expression:
        first, rest = operand(depth), []
        while sign := self._take(signs):
            rest.append((sign, operand(depth)))
        return arithmetic.Chain(first, rest, self._read_so_far()) if rest else first

    def _operand(self, depth: int) -> Expression:
        if depth > MAX_NESTING:
            raise self._error("template.syntax")
        name = self._take(_NAME)
        if name:
            return self._call(name, depth) if self._take(_LEFT) else self._indexed(name, depth)
        quoted = self._take(_QUOTED)
        if quoted:
            return LiteralValue(self._unquoted(quoted))
        number = self._take(_NUMBER)
        if number:
            return LiteralValue(float(number) if "." in number else int(number))
        if self._take(_MINUS):
            negated = [("-", self._operand(depth + 1))]
            return arithmetic.Chain(LiteralValue(0), negated, self._read_so_far())
        self.expect(_LEFT)
        inner = self._sum(depth + 1)
        self.expect(_RIGHT)
        return inner

    def _call(self, name: str, depth: int) -> Expression:
        arguments: list[Expression] = []
        named: dict[str, Expression] = {}
        opened = self._at
        while not self._take(_RIGHT):
            if arguments or named:
                self.expect(_COMMA)
            keyword = self._take(_KEYWORD) if name != "pick" else None
            if keyword in named or (named and not keyword):
                raise self._error("template.syntax")
            if keyword:
                named[keyword] = self._argument(name, keyword, depth + 1)
            else:
                arguments.append(self._argument(name, len(arguments), depth + 1))
        if name not in functions.FUNCTIONS:
            near = nearest(name, functions.FUNCTIONS)
            raise self._error("template.function_unknown", name=name, **near)
        if name in functions.GENERATORS:
            written = _only_names(self._text, opened, self._at - 1) if name == "pick" else None
            self._uses.append(Use("generated", name, key=written))
        source = self._read_so_far()

        def invalid() -> LabError:
            return LabError("template.arguments", name=name, expression=source)

        return functions.call(name, arguments, named, invalid)

    def _argument(self, function: str, place: int | str, depth: int) -> Expression:
        """The argument at this position or keyword. Some may be bare words, which stand for
        themselves: `pick`'s choices, a wave's shape, a kind of `fake` and a token's algorithm."""
        takes_word = function == "pick" or (function in ("wave", "fake") and place == 0)
        if takes_word and (word := self._take(_WORD)):
            return LiteralValue(word.rstrip())
        if function == "jwt" and place in (2, "alg") and (word := self._take(_ALGORITHM)):
            return LiteralValue(word)
        outside, start = (self._optional, self._role), self._at
        self._optional |= function == "default" and place == 0
        is_key = functions.HASHES.get(function) == place
        if function in functions.HASHES:
            self._role = "signing" if is_key else "hashed"
        argument = self._sum(depth)
        if is_key and isinstance(argument, LiteralValue):
            self.typed_keys.append((start, self._at, str(argument.value)))
        self._optional, self._role = outside
        return argument

    def _indexed(self, name: str, depth: int) -> Expression:
        """A name, its parts that are written out, and then any that are computed."""
        whole, keys = self._reference(name, self.parts()), []
        while self._take(_INDEX):
            keys.append(self._sum(depth + 1))
            self.expect(_INDEX_END)
            keys += map(LiteralValue, self.parts())
        return names.Indexed(whole, keys, name) if keys else whole

    def _reference(self, name: str, parts: Parts) -> Expression:
        built_in = names.BUILT_IN.get((name, *parts))
        if built_in:
            self._uses.append(Use("generated", name))
            return built_in
        if name == "journey" and parts in names.JOURNEY_PARTS:
            self._uses.append(Use("journey", name, self._optional))
            return names.JourneyPart(parts)
        kind: Any = "name"
        if name in ("vars", "params", "secret") and parts:
            kind, name, parts = name, str(parts[0]), parts[1:]
        elif name in names.RESERVED:
            raise self._error("template.reserved", name=name)
        if kind == "secret" and not re.fullmatch(NAME, name):
            raise LabError("secret.name_invalid", name=cut(name, 60))
        use = Use(kind, name, self._optional, str(parts[0]) if parts else None, self._role)
        self._uses.append(use)
        return names.Lookup(use, parts)
