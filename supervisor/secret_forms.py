"""Finds one secret in a text: whole, encoded, cut short, or taken apart."""

import base64
import html
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from signallab.text import CUT, printable

#: Where a find begins and ends in a text.
Span = tuple[int, int]

#: Data such as a body is cut without a mark. In a text this long, any end may be such a cut.
_SHORTEST_UNMARKED_CUT = 1000
#: This many characters of a secret are taken for a part of it even where nothing marks a cut.
_TELLING = 6
_SHORTEST_PIECE = 3
#: A piece that could be an ordinary word is looked for within a text only if it is this long.
_LONGER_THAN_A_WORD = 12
_SHORTEST_BASE64_CORE = 4

#: Lines, queries, paths, cookies, lists and `user:password@host` are split at these.
_SEPARATORS = "\r\n&=?#/;,:@"
_PIECE = re.compile(f"[^{_SEPARATORS}]+")
#: In a secret that is a URL, the scheme, host and port are no secret on their own.
_ORIGIN = re.compile(r"^[a-z][a-z0-9+.-]*://([^/?#@]*@)?[^/?#]*", re.I)
#: Words, short numbers and IP addresses, which other texts hold by chance.
_ORDINARY = re.compile(r"[A-Z]?[a-z._ -]*|[A-Z._ -]*|[0-9]{1,5}|[0-9]+(\.[0-9]+)+")
_BASE64_RUN = re.compile(r"[A-Za-z0-9+/]+=*")
_BASE64URL_RUN = re.compile(r"[A-Za-z0-9_-]+=*")


class SecretForms:
    """The forms that one secret can take when a peer echoes it, or when we parse it."""

    def __init__(self, value: str) -> None:
        trimmed = value.strip() or value  # HTTP drops the blanks around a header's value.
        self._spelt = re.compile("".join(map(_spellings, re.sub(r"\\+", r"\\", trimmed))))
        # Every spelling holds this, so a text without it needs no regex.
        self._anchor = max(re.findall("[A-Za-z0-9]+", trimmed), key=len, default="")
        decoded = {unquote(trimmed), unquote_plus(trimmed)}
        # Host names and header names come back in lower case, and a template can raise the case.
        self._literals = {trimmed.lower(), trimmed.upper(), html.escape(trimmed), *decoded}
        self._literals |= _written_forms(trimmed)
        self._cores = _base64_cores(value)
        written = {*_written_forms(value), *self._cores}
        self._hexes = _hexes(written)
        self._cut_forms = {*written, *self._literals, *_hexes({value})}

        self._sources = {_ORIGIN.sub(r"\1", each) for each in (trimmed, *decoded)} - {""}
        self._json_values = set(_json_strings(trimmed))
        pieces = _pieces(self._sources | self._json_values)
        pieces |= set(filter(_is_distinctive, self._json_values))
        pieces -= {trimmed, *decoded}
        self._pieces = {form for piece in pieces for form in _written_forms(piece)}
        self._hexes |= _hexes(pieces)
        long_pieces = {piece for piece in pieces if len(piece) >= _TELLING}
        self._cores |= {core for piece in long_pieces for core in _base64_cores(piece)}
        self._cut_pieces = {*self._pieces, *_hexes(long_pieces)}

    def find(self, text: str, ascii_lower: str) -> list[Span]:
        """A hot path: a run's result can have 100,000 texts, and a capture many megabytes."""
        if self._is_fragment(text):
            return [(0, len(text))]
        spans = []
        if self._anchor in text:
            spans += [match.span() for match in self._spelt.finditer(text)]
        for literal in self._literals:
            if literal in text:
                spans += _occurrences(literal, text)
        for digits in self._hexes:
            if digits in ascii_lower:
                spans += _occurrences(digits, ascii_lower)
        for piece in self._pieces:
            if piece in text:
                found = _occurrences(piece, text)
                spans += (span for span in found if len(piece) >= _TELLING or _is_word(span, text))
        for core in self._cores:
            if core in text:
                runs = _BASE64URL_RUN if "-" in core or "_" in core else _BASE64_RUN
                spans += (run.span() for run in runs.finditer(text) if core in run[0])
        for source in self._sources:
            if source[:_TELLING] in text or source[-_TELLING:] in text:
                ends = _at_the_ends(source, text)
                spans += (span for span in ends if _is_telling(text[slice(*span)]))
        if CUT in text or len(text) >= _SHORTEST_UNMARKED_CUT:
            spans += self._before_cuts(text)
        return spans

    def _is_fragment(self, text: str) -> bool:
        """Whether the whole text is a part of the secret, as a query's value or a line can be."""
        if len(text) < 2:
            return False
        for source in self._sources:
            if text in source:
                between_separators = f"(?<![^{_SEPARATORS}]){re.escape(text)}(?![^{_SEPARATORS}])"
                if _is_telling(text) or re.search(between_separators, source):
                    return True
        return text in self._json_values

    def _before_cuts(self, text: str) -> Iterator[Span]:
        cuts = [start for start, _ in _occurrences(CUT, text)]
        if len(text) >= _SHORTEST_UNMARKED_CUT:
            cuts.append(len(text))
        for cut in cuts:
            for form in self._cut_forms:
                yield from _beginning_of(form, text, cut, 2)
            for piece in self._cut_pieces:
                yield from _beginning_of(piece, text, cut, _SHORTEST_PIECE)


def _occurrences(part: str, text: str) -> Iterator[Span]:
    at = text.find(part)
    while at >= 0:
        yield at, at + len(part)
        at = text.find(part, at + len(part))


def _is_word(span: Span, text: str) -> bool:
    start, end = span
    return not text[start - 1 : start].isalnum() and not text[end : end + 1].isalnum()


def _at_the_ends(source: str, text: str) -> Iterator[Span]:
    """A stream's messages, and samples of a body, begin and end anywhere in a secret."""
    yield from _beginning_of(source, text, len(text), _TELLING)
    at = text.rfind(source[-_TELLING:], 0, len(source))
    if at >= 0 and source.endswith(text[: at + _TELLING]):
        yield 0, at + _TELLING


def _beginning_of(form: str, text: str, cut: int, shortest: int) -> Iterator[Span]:
    """The longest beginning of `form` that the text has just before position `cut`."""
    # A cut through a character of several bytes leaves U+FFFD.
    end = cut - (text[cut - 1 : cut] == "\ufffd")
    at = text.find(form[:shortest], max(0, end - len(form)), end)
    while at >= 0 and not form.startswith(text[at:end]):
        at = text.find(form[:shortest], at + 1, end)
    if at >= 0:
        yield at, cut


def _pieces(sources: set[str]) -> set[str]:
    """The parts that are looked for within any text: every line, and what is no common word."""
    pieces = set()
    for source in sources:
        lines = [line.strip() for line in source.splitlines()]
        if len(lines) > 1:
            pieces |= {line for line in lines if sum(map(str.isalnum, line)) >= _SHORTEST_PIECE}
        pieces |= {each for each in map(str.strip, _PIECE.findall(source)) if _is_distinctive(each)}
    return pieces


def _is_telling(part: str) -> bool:
    return len(part) >= _TELLING and _is_distinctive(part)


def _is_distinctive(piece: str) -> bool:
    if _ORDINARY.fullmatch(piece.strip('"{}[]')):
        return len(piece) >= _LONGER_THAN_A_WORD
    return len(piece) >= _SHORTEST_PIECE


def _json_strings(secret: str) -> list[str]:
    """A secret that is a JSON document, such as a key file, is seen as its values once parsed."""

    def strings(value: Any) -> list[str]:
        if isinstance(value, dict | list):
            items = value.values() if isinstance(value, dict) else value
            return [each for item in items for each in strings(item)]
        # Half a surrogate pair cannot be encoded, and no parser of ours lets one through.
        return [value.encode(errors="replace").decode()] if isinstance(value, str) else []

    with suppress(ValueError, RecursionError):
        return strings(json.loads(secret))
    return []


def _written_forms(value: str) -> set[str]:
    """As it is, in a URL, in JSON, on a terminal, as Python shows bytes, and misread as Latin-1."""
    in_urls = (quote(value), quote(value, safe=""), quote_plus(value))
    in_json = (json.dumps(value, ensure_ascii=ascii)[1:-1] for ascii in (True, False))
    data = value.encode()
    return {value, *in_urls, *in_json, printable(value), repr(data)[2:-1], data.decode("latin-1")}


def _hexes(forms: set[str]) -> set[str]:
    return {digits for form in forms for digits in (form.encode().hex(), form.encode().hex(" "))}


def _spellings(char: str) -> str:
    """A regex for one character: itself, percent-encoded, or escaped once or more.

    A backslash stands for any number of them, because each round of escaping doubles it.
    """
    if char.isascii() and char.isalnum():
        return char
    units = char.encode("utf-16-be").hex(" ", 2).split()
    forms = [
        "(?i:" + "".join(f"%(?:25)?{byte:02x}" for byte in char.encode()) + ")",
        "(?i:" + "".join(rf"\\{{1,4}}u{unit}" for unit in units) + ")",
        "(?i:" + "".join(rf"\\{{1,4}}x{byte:02x}" for byte in char.encode()) + ")",
        re.escape(char.encode().decode("latin-1")),  # How a header's UTF-8 may be misread.
        rf"\\{{0,7}}{re.escape(char)}",
    ]
    if printable(char) != char:
        forms.append(rf"\\{{0,3}}{re.escape(printable(char))}")
    if char in " +":  # A query has a plus for a blank.
        forms.append("[ +]|%20")
    # The forms overlap. Without an atomic group, a near miss would try every combination of them.
    spelt = f"(?>{'|'.join(forms)})"
    return f"(?>{spelt}+)" if char == "\\" else spelt


def _base64_cores(value: str) -> set[str]:
    """The characters that depend on `value` alone, wherever in a triple of bytes it begins."""
    data = value.encode()
    cores = set()
    for shift in range(3):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            encoded = encode(bytes(shift) + data).decode()
            cores.add(encoded[-(-shift * 8 // 6) : (shift + len(data)) * 8 // 6])
    return {core for core in cores if len(core) >= _SHORTEST_BASE64_CORE}
