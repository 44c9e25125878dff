"""Sources that have variables, as shell scripts and Postman collections do.

A value that is known only when the journey runs stands in the source's text as one private
character. That survives the splitting of URLs, headers and bodies, and then becomes a template.
"""

import re
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import quote

from signallab.errors import LabError
from signallab.importing import ImportOptions
from signallab.importing.journey import DEFAULT_BASE, JourneyDraft, escaped, joined, split_url
from signallab.importing.loose import Json, Notes, Pairs, header
from signallab.templating.escaping import TARGET
from signallab.text import cut

_FIRST, _LAST = 0x100000, 0x10FFFD
PLACEHOLDER = re.compile(f"([{chr(_FIRST)}-{chr(_LAST)}])")


class Placeholder(NamedTuple):
    """`name` is what the source calls it. Without an `expression`, it comes from outside."""

    name: str
    expression: str = ""
    #: Whether the expression gives another value each time, as `uuid` does.
    is_generated: bool = False
    #: For a value from outside, what the source says that it is.
    value: str = ""
    #: The template function that encodes it for its place.
    encoder: str = ""


class ScriptDraft(JourneyDraft):
    """Collects `steps` in the order of the source, whose headers are sent as they are written."""

    dropped_headers = frozenset(("content-length", "transfer-encoding"))

    def __init__(self, options: ImportOptions, notes: Notes) -> None:
        super().__init__(options, notes)
        self.steps: list[Json] = []
        self._marks: dict[Placeholder, str] = {}
        self._placeholders: dict[str, Placeholder] = {}

    def from_outside(self, placeholder: Placeholder) -> str:
        """The expression for a value that no step gives: a parameter or a secret."""
        raise NotImplementedError

    def mark(self, placeholder: Placeholder) -> str:
        """The private character that stands for this placeholder."""
        if placeholder not in self._marks:
            if _FIRST + len(self._marks) > _LAST:
                raise LabError("import.too_many", max=_LAST - _FIRST)
            mark = self._marks[placeholder] = chr(_FIRST + len(self._marks))
            self._placeholders[mark] = placeholder
        return self._marks[placeholder]

    def generated(self, name: str, expression: str) -> str:
        """The character for a value that is made anew wherever it is used."""
        return self.mark(Placeholder(name, expression, is_generated=True))

    def placeholders_in(self, text: str) -> list[Placeholder]:
        """The placeholders in a text."""
        marks = PLACEHOLDER.findall(text)
        return [self._placeholders[each] for each in marks if each in self._placeholders]

    def extracted(self, name: str, source: str, expr: str = "", **more: str) -> str:
        """Add a step that keeps a part of the latest answer, and give that part's character."""
        variable = self.new_name(name)
        step = {"type": "extract", "from": source} | ({"expr": expr} if expr else {})
        self.steps.append(step | {"variable": variable} | more)
        return self.mark(Placeholder(name, variable))

    def kept(self, name: str, text: str) -> str:
        """The text, with the same value at every use. If it is generated, a step keeps it."""
        if not any(each.is_generated for each in self.placeholders_in(text)):
            return text
        variable = self.new_name(name)
        self.steps.append({"type": "set", "values": {variable: self.literal(text)}})
        return self.mark(Placeholder(name, variable))

    def encoded(self, text: str, encode: Callable[[str], str], encoder: str) -> str:
        """`encode` is for the text, and the template function `encoder` for its placeholders."""
        pieces = self._pieces(text, encode, lambda each: self.mark(each._replace(encoder=encoder)))
        return "".join(pieces)

    def shown(self, text: str) -> str:
        """The text for a message, with each placeholder by its name."""
        return "".join(self._pieces(text, str, lambda each: each.name))

    def with_values(self, text: str) -> str:
        """The text with the value that the source gives each placeholder, where it gives one."""
        return "".join(self._pieces(text, str, lambda each: each.value))

    def literal(self, text: str) -> str:
        return joined(self._pieces(text, escaped, self._template_for))

    def find(self, name: str, value: str) -> str | None:
        return None if self.placeholders_in(value) else super().find(name, value)

    def url(self, url: str) -> str:
        """The template for a URL. A variable may hold all of it, part of its host, or its path."""
        origin = split_url(url)[0]
        unknown = self.placeholders_in(origin)
        if not unknown:
            return super().url(url)
        if not all(each.expression for each in unknown):
            if not self.options.base_url:
                self.notes.warn("import.no_base", url=DEFAULT_BASE)
            return super().url(DEFAULT_BASE + url.partition(origin.partition("://")[2])[2])
        if len(unknown) == 1 and re.search(rf"\w{PLACEHOLDER.pattern}\Z", origin):
            return self.base(origin[:-1]) + self.literal(url[url.index(origin[-1]) :])
        return self.literal(url)

    def request(self, method: str, url: str, headers: Pairs, body: str | None = None) -> Json:
        """The `request` of an http step, with warnings of what cannot be sent as it is written."""
        if header(headers, "transfer-encoding"):
            self.notes.left_out("Transfer-Encoding")
        length = header(headers, "content-length").strip()
        if length and length != str(len((body or "").encode(errors="replace"))):
            self.notes.left_out(f"Content-Length: {self.shown(length)}")
        request = super().request(method, url, headers, body)
        # The server may then hang up without a word, which would fail the next request.
        closes = header(headers, "connection").strip().lower() == "close"
        return request | {"reuse": False} if closes else request

    def warn_of_encoding(self, sent_raw: str) -> None:
        """Warn of characters in a URL that the source sends raw, and that we percent-encode."""
        found = dict.fromkeys(PLACEHOLDER.sub("", sent_raw))
        odd = "".join(
            c for c in found if not c.isascii() or TARGET.encode(c.encode()) != c.encode()
        )
        if odd:
            self.sent_otherwise(odd.replace(" ", "␣"), quote(odd, safe="", errors="replace"))

    def sent_otherwise(self, given: str, sent: str) -> None:
        """Warn that the source would send `given`."""
        self.notes.warn("import.sent_otherwise", given=cut(given, 60), sent=cut(sent, 60))

    def _template_for(self, placeholder: Placeholder) -> str:
        expression = placeholder.expression or self.from_outside(placeholder)
        if placeholder.encoder:
            expression = f"{placeholder.encoder}({expression})"
        return f"{{{{{expression}}}}}"

    def _pieces(
        self, text: str, of_text: Callable[[str], str], of_value: Callable[[Placeholder], str]
    ) -> list[str]:
        return [
            of_value(self._placeholders[piece]) if piece in self._placeholders else of_text(piece)
            for piece in PLACEHOLDER.split(text)
        ]
