"""The language in which a front speaks."""

import os
import re

from signallab.errors import LabError
from signallab.wording import LANGUAGES


def choose_language(asked: str | None = None) -> str:
    """The language asked for by flag or SIGNALLAB_LANG, else the locale's, else English."""

    def language_of(locale: str) -> str:
        return re.split(r"[-_.@]", locale)[0].lower()

    asked = asked or os.environ.get("SIGNALLAB_LANG")
    if asked:
        if language_of(asked) not in LANGUAGES:
            raise LabError("lang.unknown", value=asked, choices=LANGUAGES)
        return language_of(asked)
    locale = next(filter(None, map(os.environ.get, ("LC_ALL", "LC_MESSAGES", "LANG"))), "")
    return language_of(locale) if language_of(locale) in LANGUAGES else "en"
