"""Java's regular expressions, as RE2 writes them."""

import re

from signallab.importing.conditions import Unsupported, checked_regex

_POSIX = "Alpha|Alnum|Digit|XDigit|Lower|Upper|Punct|Space|Blank|Print|Graph|ASCII"
_ESCAPE = rf"\\Q.*?\\E|\\u(?P<code>[0-9a-fA-F]{{4}})|\\p\{{(?P<posix>{_POSIX})\}}|\\."
_PIECE = re.compile(rf"{_ESCAPE}|\[\^?\]?(?P<members>(?:\\.|[^\]\\])*+)\]", re.DOTALL)
_MEMBER = re.compile(rf"{_ESCAPE}|\[|&&", re.DOTALL)


def whole_regex(pattern: str, flags: str = "s") -> str:
    """WireMock's patterns must take the whole text, and their dot takes a line break."""
    return checked_regex(f"(?{flags}:^(?:{translated(pattern)})$)", f"matches {pattern}")


def translated(pattern: str) -> str:
    """Raises Unsupported for a class within a class, which RE2 would read as plain characters."""

    def member(found: re.Match[str]) -> str:
        if found[0] in ("[", "&&"):
            raise Unsupported(f"matches {pattern}")
        if found["posix"]:
            return f"[:{found['posix'].lower()}:]"
        return rf"\x{{{found['code']}}}" if found["code"] else found[0]

    def piece(found: re.Match[str]) -> str:
        if found["members"] is None:
            return f"[{member(found)}]" if found["posix"] else member(found)
        opening = pattern[found.start() : found.start("members")]
        return f"{opening}{_MEMBER.sub(member, found['members'])}]"

    return _PIECE.sub(piece, pattern)
