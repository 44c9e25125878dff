"""Reading other programs' JSON, in which anything may be missing or of another type."""

import re
from collections.abc import Iterator
from typing import Any

from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.text import as_text, compact_json, cut

MAX_WARNINGS = 100

Json = dict[str, Any]
Pairs = list[tuple[str, str]]


def obj(value: Any) -> Json:
    """The value if it is an object, else an empty one."""
    return value if isinstance(value, dict) else {}


def items(value: Any) -> list[Any]:
    """The value if it is a list, else an empty one."""
    return value if isinstance(value, list) else []


def objects(value: Any) -> list[Json]:
    """The objects in a list."""
    return [each for each in items(value) if isinstance(each, dict)]


def text(value: Any) -> str:
    """Null is empty, and any other value is written as JSON writes it."""
    return "" if value is None else as_text(value)


def number(value: Any, default: float = 0) -> float:
    """The value if it is a number of a usable size, even in quotes, or else the default."""
    if isinstance(value, str) and re.fullmatch(r"\s*-?[0-9]{1,15}(\.[0-9]{1,15})?\s*", value):
        return float(value) if "." in value else int(value)
    return value if type(value) in (int, float) and abs(value) < 1e300 else default


def header(headers: Pairs, name: str) -> str:
    """The first value of the header whose name in lower case is `name`."""
    return next((value for key, value in headers if key.lower() == name), "")


class Notes:
    """Collects the warnings of an import. Each names the `place` that is being read."""

    def __init__(self) -> None:
        self.place = ""
        self._warnings: dict[str, Problem] = {}

    @property
    def warnings(self) -> list[Problem]:
        """The first `MAX_WARNINGS` warnings, and then one that counts the rest."""
        found = list(self._warnings.values())
        if len(found) > MAX_WARNINGS:
            found[MAX_WARNINGS:] = [problem("import.more", size=len(found) - MAX_WARNINGS)]
        return found

    def warn(self, code: str, **facts: Any) -> None:
        """Add a warning, unless the same one was given before."""
        warning = problem(code, place=cut(self.place), **facts)
        self._warnings[repr(warning)] = warning

    def left_out(self, what: str) -> None:
        """Say that a part, named as its own format names it, is not carried over."""
        self.warn("import.left_out", what=cut(what, 100))

    def unusable(self, error: LabError) -> None:
        """Say that what is being read is left out, and why."""
        warning = problem("import.unusable", place=cut(self.place), detail=cut(str(error), 300))
        self._warnings[repr(warning)] = warning


def member_path(key: str) -> str:
    """What leads from an object to its member of this key."""
    return f".{key}" if re.fullmatch(r"[A-Za-z_]\w*", key) else f"[{compact_json(key)}]"


def leaves(value: Any, path: str = "$", name: str = "") -> Iterator[tuple[str, str, Any]]:
    """Each value that is neither an object nor a list, after its path and the key nearest to it."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from leaves(each, path + member_path(key), key)
    elif isinstance(value, list):
        for position, each in enumerate(value):
            yield from leaves(each, f"{path}[{position}]", name)
    else:
        yield path, name, value
