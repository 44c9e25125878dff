"""Values that are known to be credentials, found again where a server echoes them.

A secret is looked for much more thoroughly (`supervisor/traces.py`), because there are few of
them and the user has named them. Here there are thousands, and some are as common as `1`.
"""

import base64
import re
from collections.abc import Iterable, Iterator

from signallab.credentials.escapes import ENCODINGS, Unescaped
from signallab.credentials.finding import Found
from signallab.credentials.places import Place, says_nothing
from signallab.text import CUT

#: Past this many, the older half is forgotten. A run that lasts may get a new token at each pass.
MAX_VALUES = 8192
#: Only this much of a value is looked for.
MAX_LENGTH = 4096
#: The shortest value that is looked for at all, and the length by which values are indexed.
_PREFIX = 4
#: A shorter value, or a plain word or number, is found only where it is not part of a longer word.
_STANDS_OUT = 8
#: Short words and numbers, which other texts hold by chance.
_COMMON = re.compile(r"[A-Za-z]{1,5}|[0-9.]{1,5}")
_PLAIN = re.compile(r"[A-Za-z]{1,11}|[0-9.]+")
_PLACE = Place("credential")


class KnownValues:
    """An index of values. A search takes time by the text's length, hardly by their number."""

    def __init__(self, values: Iterable[str] = ()) -> None:
        #: The values from the document itself, which are never forgotten.
        self._lasting = list(values)
        self._recent: dict[str, None] = {}
        #: How many new values `add` has been given.
        self.added = 0
        self._index_all()

    def __bool__(self) -> bool:
        return bool(self._forms)

    def add(self, values: Iterable[str]) -> None:
        """Look for these too from now on."""
        for value in values:
            is_new = self._recent.pop(value, True)
            self._recent[value] = None
            if is_new:
                self.added += 1
                self._index(value)
        if len(self._recent) > MAX_VALUES:
            self._recent = dict.fromkeys(list(self._recent)[-MAX_VALUES // 2 :])
            self._index_all()

    def find(self, text: str, escapings: int = 2) -> list[Found]:
        """Find each known value: plain, escaped up to twice, in hex or base64, or cut short."""
        if not self._forms or len(text) < _PREFIX:
            return []
        found = list(self._as_written(text))
        if escapings and re.search(r"[\\%+&]", text):
            for encoding in ENCODINGS:
                inner = Unescaped(text, encoding)
                if inner.text != text:
                    found += (
                        each._replace(
                            start=inner.written_at(each.start), end=inner.written_at(each.end)
                        )
                        for each in self.find(inner.text, escapings - 1)
                    )
        return found

    def _index_all(self) -> None:
        #: The value that each form stands for, and the lengths of the forms with each beginning.
        self._forms: dict[str, str] = {}
        self._lengths: dict[str, set[int]] = {}
        for value in (*self._lasting, *self._recent):
            self._index(value)

    def _index(self, value: str) -> None:
        short = value.strip()[:MAX_LENGTH]
        if len(short) < _PREFIX or _COMMON.fullmatch(short) or says_nothing(short):
            return
        for form in _forms(short):
            self._forms.setdefault(form, value)
            self._lengths.setdefault(form[:_PREFIX], set()).add(len(form))

    def _as_written(self, text: str) -> Iterator[Found]:
        prefixes: Iterable[str] = self._lengths
        if len(self._lengths) > min(len(text), 200):
            prefixes = self._lengths.keys() & {text[at : at + _PREFIX] for at in range(len(text))}
        for prefix in prefixes:
            start = text.find(prefix)
            while start >= 0:
                yield from self._beginning_at(start, text, self._lengths[prefix])
                start = text.find(prefix, start + 1)

    def _beginning_at(self, start: int, text: str, lengths: set[int]) -> Iterator[Found]:
        for length in lengths:
            form, end = text[start : start + length], start + length
            if len(form) == length and form in self._forms:
                is_part = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()
                if not is_part or (length >= _STANDS_OUT and not _PLAIN.fullmatch(form)):
                    yield Found(start, end, _PLACE, self._forms[form])
        # A long body's sample is cut without `CUT`, so its end may split a value too.
        cut = text.find(CUT, start, start + max(lengths))
        if cut < 0 and len(text) >= 1000 and len(text) - start < max(lengths):
            cut = len(text)
        if cut >= start + _PREFIX:
            beginning = text[start:cut].removesuffix("\ufffd")
            for form, value in self._forms.items():
                if form.startswith(beginning):
                    yield Found(start, cut, _PLACE, value)
                    break


def _forms(value: str) -> Iterator[str]:
    yield value
    data = value.encode(errors="replace")
    if len(data) < 6:
        return
    yield from (data.decode("latin-1"), data.hex(), data.hex(" "))
    if not _PLAIN.fullmatch(value):  # Host names and header names come back in lower case.
        yield from (value.lower(), value.upper())
    # In base64 a value has three spellings, by where in a group of three bytes it begins. Only the
    # characters that do not depend on its neighbours are kept.
    for shift in range(3):
        encoded = base64.b64encode(bytes(shift) + data).decode()
        core = encoded[-(-shift * 8 // 6) : (shift + len(data)) * 8 // 6]
        yield from (core, core.replace("+", "-").replace("/", "_"))
