"""Reads one language's messages straight from its .po files.

Every process words something as it starts, and this takes a few milliseconds where importing Babel
and compiling take a hundred. A test checks that both read every catalogue alike.
"""

import gettext
import json
import re
from collections.abc import Iterator
from pathlib import Path

#: One or more quoted strings, which continue each other.
_TEXT = r'((?:".*"\s*)+)'
_ENTRY = re.compile(
    rf'^msgid {_TEXT}(?:msgid_plural (?:".*"\s*)+)?((?:msgstr.*\n?(?:".*\n?)*)+)', re.M
)
_FORM = re.compile(rf"^msgstr(?:\[[0-9]\])? {_TEXT}", re.M)
_PLURAL_RULE = re.compile(r"\bplural=([^;]+)")


class Catalogue:
    """The messages in a folder that has a file for each topic. Each is decoded when first used."""

    def __init__(self, folder: Path) -> None:
        self._entries = {
            _unquoted(key): forms
            for path in sorted(folder.glob("*.po"))
            for key, forms in _ENTRY.findall(path.read_text(encoding="utf-8"))
        }
        self._forms: dict[str, list[str]] = {}
        # The entry without an id is a file's header.
        rule = _PLURAL_RULE.search(self._entries.pop("", ""))
        self._plural = gettext.c2py(rule[1] if rule else "n != 1")

    def __iter__(self) -> Iterator[str]:
        """The keys of all messages."""
        return iter(self._entries)

    def forms(self, key: str) -> list[str]:
        """A message's text, or its plural forms. Empty if there is no such message."""
        if key not in self._forms and key in self._entries:
            self._forms[key] = [_unquoted(each) for each in _FORM.findall(self._entries[key])]
        return self._forms.get(key, [])

    def form(self, key: str, count: int) -> str:
        """The form that suits `count`, or "" if the message is missing or not translated."""
        forms = self.forms(key)
        return forms[self._plural(count)] if len(forms) > 1 else "".join(forms)


def _unquoted(text: str) -> str:
    return "".join(json.loads(line) for line in text.split("\n") if line.strip())
