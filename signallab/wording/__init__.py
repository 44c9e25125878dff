"""Sentences for codes, from the gettext catalogues in `locale/`. A message's id is its code."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from signallab.problems import Problem
from signallab.wording.catalogue import Catalogue
from signallab.wording.numbers import in_language, is_extreme

LANGUAGES = ("en", "ru", "es", "fr", "de", "pt", "zh", "ja", "ko", "hi", "ar")
CATALOGUES = Path(__file__).parent.with_name("locale")
#: Parameters that add a sentence to any problem that has them.
HINTS = ("ignored", "keys", "holder", "nearest")
#: Limits keep their decimal point in every language, since flags and documents take no other.
_TO_BE_TYPED = ("min", "max")
PLACEHOLDER = re.compile(r"\{([a-z_0-9]+)\}")


class Wording:
    """Words things in one language, and in English where its catalogue has no entry."""

    def __init__(self, language: str) -> None:
        self.language = language
        self._catalogues = [
            Catalogue(CATALOGUES / each) for each in dict.fromkeys((language, "en"))
        ]

    def templates(self, prefixes: tuple[str, ...]) -> dict[str, list[str]]:
        """The plural forms of the messages whose keys begin so, with their placeholders left in."""
        own, english = self._catalogues[0], self._catalogues[-1]
        keys = (key for key in english if key.startswith(prefixes))
        return {key: (own if own.form(key, 1) else english).forms(key) for key in keys}

    def knows(self, key: str) -> bool:
        """Whether the catalogue has a message with this key."""
        return self._form(key) != key

    def text(self, key: str, params: Mapping[str, Any] | None = None, /, **more: Any) -> str:
        """Fill in a message. The parameter `count` chooses among its plural forms."""
        values = {**(params or {}), **more}
        count = values.get("count")
        form = self._form(key, count if isinstance(count, int) else 1)

        def filled(match: re.Match[str]) -> str:
            value = values.get(match[1], "?")
            is_read = isinstance(value, float) and match[1] not in _TO_BE_TYPED
            return in_language(_shown(value), self.language) if is_read else _shown(value)

        return PLACEHOLDER.sub(filled, form)

    def problem(self, problem: Problem) -> str:
        """One line: where, what and the remedy, then the detail.

        A code that has several causes words each under `<code>.<variant>`.
        """
        variant = f"{problem.code}.{problem.params.get('variant')}"
        line = self.text(variant if self.knows(variant) else problem.code, problem.params)
        for hint in HINTS:
            value = problem.params.get(hint)
            if value:
                line = self.text(f"hint.{hint}", {hint: value}, message=line)
        if problem.detail:
            line = f"{line} ({problem.detail})"
        place = {"node": problem.node, "field": problem.field and str(problem.field)}
        known = "_".join(name for name, value in place.items() if value)
        if known:
            line = self.text(f"place.{known}", place, message=line)
        file = problem.params.get("file")
        if file:
            line = f"{file}: {line}"
        return line

    def error(self, problem: Problem) -> dict[str, Any]:
        """The error as JSON results give it: its facts, and `message`."""
        facts: dict[str, Any] = msgspec.to_builtins(problem)
        return {"code": problem.code, "message": self.problem(problem), **facts}

    def _form(self, key: str, count: int = 1) -> str:
        forms = (catalogue.form(key, count) for catalogue in self._catalogues)
        return next(filter(None, forms), key)


@cache
def wording(language: str = "en") -> Wording:
    """The shared `Wording` of a language."""
    return Wording(language)


def _shown(value: Any) -> str:
    if type(value) in (list, tuple):
        return ", ".join(map(_shown, value)) or "–"
    if isinstance(value, float):
        return f"{value:.3g}" if is_extreme(value) else f"{value:.3f}".rstrip("0").rstrip(".")
    return "–" if value is None else str(value)
