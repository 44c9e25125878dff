"""Sentences for codes, from the gettext catalogues in `locale/`. A message's id is its code."""

import io
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from signallab.catalogue import Catalogue
from signallab.errors import LabError, Problem

if TYPE_CHECKING:
    from babel.messages import Catalog

    from signallab.results.runs import StepEvent

LANGUAGES = ("en", "ru", "es", "fr", "de", "pt", "zh", "ja", "ko", "hi", "ar")
CATALOGUES = Path(__file__).with_name("locale")
#: Parameters that add a sentence to any problem that has them.
HINTS = ("ignored", "keys", "holder", "nearest")
PLACEHOLDER = re.compile(r"\{([a-z_0-9]+)\}")


def choose_language(asked: str | None = None) -> str:
    """The language asked for by flag or SIGNALLAB_LANG, else the locale's, else English."""

    def language_of(locale: str) -> str:
        return re.split(r"[-_.@]", locale)[0].lower()

    if asked := asked or os.environ.get("SIGNALLAB_LANG"):
        if language_of(asked) not in LANGUAGES:
            raise LabError("lang.unknown", value=asked, choices=LANGUAGES)
        return language_of(asked)
    locale = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    return language_of(locale) if language_of(locale) in LANGUAGES else "en"


class Wording:
    """Words things in one language, and in English where its catalogue has no entry."""

    def __init__(self, language: str) -> None:
        self.language = language
        self._catalogues = [
            Catalogue(CATALOGUES / each) for each in dict.fromkeys((language, "en"))
        ]

    def knows(self, key: str) -> bool:
        return self._form(key) != key

    def text(self, key: str, params: Mapping[str, Any] | None = None, /, **more: Any) -> str:
        """Fill in a message. The parameter `count` chooses among its plural forms."""
        values = {**(params or {}), **more}
        count = values.get("count")
        form = self._form(key, count if isinstance(count, int) else 1)
        return PLACEHOLDER.sub(lambda match: _shown(values.get(match[1], "?")), form)

    def problem(self, problem: Problem) -> str:
        """One line: where, what and the remedy, then the detail."""
        line = self.text(problem.code, problem.params)
        for hint in HINTS:
            if value := problem.params.get(hint):
                line = self.text(f"hint.{hint}", {hint: value}, message=line)
        if problem.detail:
            line = f"{line} ({problem.detail})"
        place = {"node": problem.node, "field": problem.field and str(problem.field)}
        if known := "_".join(name for name, value in place.items() if value):
            line = self.text(f"place.{known}", place, message=line)
        if file := problem.params.get("file"):
            line = f"{file}: {line}"
        return line

    def step(self, event: "StepEvent") -> str:
        """What a step event says: its message, its error, or both for a retry."""
        parts = []
        if event.message_key and self.knows(event.message_key):
            parts.append(self.text(event.message_key, event.message_params))
        if event.error:
            parts.append(self.problem(replace(event.error, node=None)))
        return ": ".join(parts) or event.detail or event.message_key or ""

    def error(self, problem: Problem) -> dict[str, Any]:
        """The error as JSON results give it: its facts, and `message`."""
        facts: dict[str, Any] = msgspec.to_builtins(problem)
        return {"code": problem.code, "message": self.problem(problem), **facts}

    def _form(self, key: str, count: int = 1) -> str:
        forms = (catalogue.form(key, count) for catalogue in self._catalogues)
        return next(filter(None, forms), key)


@cache
def wording(language: str = "en") -> Wording:
    return Wording(language)


def read_catalogue(language: str) -> "Catalog":
    """All messages of one language with their comments, for the reference and the tests."""
    from babel.messages.pofile import read_po

    first, *others = (
        read_po(io.BytesIO(path.read_bytes()), abort_invalid=True)
        for path in sorted((CATALOGUES / language).glob("*.po"))
    )
    for topic in others:
        for message in topic:
            if message.id:  # The entry without an id is the file's header.
                first[message.id] = message
    return first


def _shown(value: Any) -> str:
    if type(value) in (list, tuple):
        return ", ".join(map(_shown, value)) or "–"
    if isinstance(value, float):
        return f"{value:.3f}".rstrip("0").rstrip(".")
    return "–" if value is None else str(value)
