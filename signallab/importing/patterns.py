"""Text that a regular expression matches."""

import re
import string
from importlib import import_module
from typing import Any

MAX_LENGTH = 4096

#: Python's own parser of regular expressions, which has no public name.
_parser = import_module("re._parser")
_CHARACTERS = string.ascii_letters + "1234567890_-. " + string.punctuation
_CATEGORIES = {"DIGIT": r"\d", "WORD": r"\w", "SPACE": r"\s"}


def text_matching(pattern: str, repeats: int) -> str | None:
    """Each open repetition is made `repeats` times. None if the pattern is beyond this module."""
    try:
        return _sequence(_parser.parse(pattern), repeats)
    except (re.error, ValueError, OverflowError, RecursionError):
        return None


def _sequence(items: Any, repeats: int) -> str:
    text = "".join(_item(str(kind), value, repeats) for kind, value in items)
    if len(text) > MAX_LENGTH:
        raise ValueError("too long")
    return text


def _item(kind: str, value: Any, repeats: int) -> str:
    match kind:
        case "LITERAL":
            return chr(value)
        case "ANY" | "NOT_LITERAL":
            return "b" if value == ord("a") else "a"
        case "IN":
            return _member(value)
        case "BRANCH":
            return _sequence(value[1][0], repeats)
        case "SUBPATTERN":
            return _sequence(value[3], repeats)
        case "MAX_REPEAT" | "MIN_REPEAT":
            least, most, inner = value
            times: int = min(max(least, repeats), most, MAX_LENGTH + 1)
            return _sequence(inner, repeats) * times
        case "AT":
            return ""
    raise ValueError(f"{kind} is not supported")


def _member(members: list[tuple[Any, Any]]) -> str:
    is_negated = str(members[0][0]) == "NEGATE"
    own = [
        chr(value[0] if str(kind) == "RANGE" else value)
        for kind, value in members
        if str(kind) in ("RANGE", "LITERAL")
    ]
    for character in (*_CHARACTERS, *own):
        if any(_holds(str(kind), value, character) for kind, value in members) != is_negated:
            return character
    raise ValueError("no character fits")


def _holds(kind: str, value: Any, character: str) -> bool:
    if kind == "CATEGORY":
        fits = re.match(_CATEGORIES[str(value).rpartition("_")[2]], character)
        return bool(fits) != ("_NOT_" in str(value))
    if kind == "RANGE":
        return bool(value[0] <= ord(character) <= value[1])
    return kind == "LITERAL" and value == ord(character)
