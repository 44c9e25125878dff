"""Just enough of JavaScript's syntax to take simple statements apart."""

import json
import re
from collections.abc import Iterator

STRING = r""""(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|`(?:[^`\\]|\\.)*+`"""

_LAYOUT = re.compile(rf"({STRING})|(?:\s|//[^\n]*+|/\*.*?(?:\*/|\Z))++", re.DOTALL)
_TOKEN = re.compile(rf"{STRING}|.", re.DOTALL)
#: A line break before or after these tokens does not end a statement.
_GOES_ON = re.compile(r"\n*+(?:[.{?:+&|]|else\b|catch\b)|(?<=[=+,.&|>])\n")


class Unknown(Exception):
    """The code is not of a form that can be carried over."""


def compact(code: str) -> str:
    """Without comments, and without blanks but those between two words. Line breaks stay."""

    def needed(found: re.Match[str]) -> str:
        around = code[found.start() - 1 : found.start()] + code[found.end() : found.end() + 1]
        between_words = re.fullmatch(r"[\w$]{2}", around)
        return found[1] or "\n" * found[0].count("\n") or (" " if between_words else "")

    return _LAYOUT.sub(needed, code)


def statements(code: str, line: int) -> Iterator[tuple[int, str]]:
    """Each statement of compact code, with the number of its first line."""
    start = 0
    for at in (*_outermost(code), len(code)):
        sign = code[at : at + 1]
        if sign in (";", "") or (sign == "\n" and not _GOES_ON.match(code, at)):
            piece = code[start:at]
            if piece.strip():
                yield line + len(piece) - len(piece.lstrip("\n")), piece.strip()
            line, start = line + piece.count("\n") + (sign == "\n"), at + 1


def split(code: str, separator: str) -> list[str]:
    """The pieces between the separators that are in no brackets and no string."""
    pieces, start = [], 0
    for at in _outermost(code):
        if at >= start and code.startswith(separator, at):
            pieces.append(code[start:at])
            start = at + len(separator)
    return [*pieces, code[start:]]


def call(code: str) -> tuple[str, list[str]]:
    """What is called and its arguments, or nothing if the code is not just one call."""
    callee, bracket, _ = code.partition("(")
    if not bracket or _closing(code, len(callee)) != len(code) - 1:
        return "", []
    return callee, list(filter(None, split(code[len(callee) + 1 : -1], ",")))


def first_call(code: str, callee: str) -> tuple[str, str]:
    """For `callee(first, …).chain`, its first argument and the chain. Else two empty texts."""
    if not code.startswith(f"{callee}("):
        return "", ""
    end = _closing(code, len(callee))
    return split(code[len(callee) + 1 : end], ",")[0], code[end + 2 :]


def lone_if(code: str) -> tuple[str, str] | None:
    """The condition and the body of an `if` that has no `else`."""
    if not code.startswith("if("):
        return None
    end = _closing(code, 2)
    body = code[end + 1 :]
    opening = len(body) - len(body.lstrip("\n"))
    if body.startswith("{", opening):
        if _closing(body, opening) != len(body) - 1:
            raise Unknown
        body = body[:opening] + body[opening + 1 : -1]
    return code[3:end].replace("\n", ""), body


def string(code: str) -> str:
    """The value of a string literal that holds no expression."""
    if not re.fullmatch(STRING, code) or (code[0] == "`" and "${" in code):
        raise Unknown
    # JSON has the same escapes but for the quotes.
    swapped = {"\\'": "'", "\\`": "`", '"': '\\"'}
    as_json = re.sub(r'(?s)\\.|"', lambda found: swapped.get(found[0], found[0]), code[1:-1])
    try:
        return str(json.loads(f'"{as_json}"', strict=False))
    except ValueError:
        raise Unknown from None


def template_pieces(code: str) -> list[str]:
    """A template literal's texts, with the code of its expressions between them."""
    if not re.fullmatch(STRING, code):
        raise Unknown
    pieces = re.split(rf"\$\{{((?:{STRING}|[^{{}}])*+)\}}", code[1:-1])
    return [compact(each) if at % 2 else string(f"`{each}`") for at, each in enumerate(pieces)]


def _outermost(code: str, start: int = 0) -> Iterator[int]:
    """The positions of the tokens that are in no brackets, and of the brackets that close there."""
    depth = 0
    for token in _TOKEN.finditer(code, start):
        depth += (token[0] in ("(", "[", "{")) - (token[0] in (")", "]", "}"))
        if depth <= 0:
            yield token.start()


def _closing(code: str, opening: int) -> int:
    """Where the bracket at `opening` is closed."""
    return next(_outermost(code, opening), len(code))
