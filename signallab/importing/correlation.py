"""Finds the values that an answer gave and a later request used, and how to extract them."""

import html
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from urllib.parse import unquote

from signallab.credentials import is_credential
from signallab.documents.files import parse_value
from signallab.importing.journey import escaped
from signallab.importing.loose import Json, Pairs, leaves
from signallab.templating import matching
from signallab.templating.markup import find_css
from signallab.text import compact_json

#: For each value, this many of the latest answers that gave it are remembered.
_MAX_OFFERS = 16
_MAX_VALUE = 16_384
_ID_NAME = re.compile(r"(?:^|[-_.\[])(?i:u?u?ids?|guid|slug|sku|ref|code|cursor)\]?$|[a-z]I[dD]s?$")
_QUOTED = re.compile(r"""(?=["']([^"'<>\s]{1,16384}+)["'])""")
_WORD = re.compile(r"(?<=[/=])[\w-]++")
#: A value of a link's query that holds percent-escapes.
_ENCODED = re.compile(r"(?<==)(?=[\w.~-]*+%)(?:[\w.~-]|%[0-9A-Fa-f]{2})++")
_TAG = re.compile(r"<([A-Za-z][A-Za-z0-9-]*+)\s[^<>]*?(?<=\s)([A-Za-z][\w-]*+)\s*=\s*[\"']")
_NAMING = re.compile(r"""\s(name|property|id)\s*=\s*["']?([^"'<>\s\\]++)""")
#: A word with a digit in it may be different in the next answer.
_VARYING = re.compile(r"((?<![\w-])[A-Za-z_-]*+[0-9][\w-]*+|\s+)")


@dataclass
class Offer:
    """A value that an answer offers to later requests. Its extract step would go into `steps`."""

    steps: list[Json]
    source: str
    #: The value's name in the answer, and nearby words that say what it belongs to.
    name: str
    context: str
    expr: str = ""
    #: For a value in a page, the page and the position, from which a regex is made if need be.
    page: tuple[str, int, int] | None = None
    #: How the answer escapes the value, if it does: as in a `url`, or in a `json` string.
    encoding: str = ""
    variable: str = ""

    def extraction(self) -> Json | None:
        """The fields of the extract step, or None if no expression finds just this value."""
        if not self.page:
            return {"from": self.source, "expr": escaped(self.expr)}
        # Only an HTML parser undoes the character references that an attribute may have next time.
        if not self.encoding and (selected := _attribute(*self.page)):
            return selected
        expr = _regex(*self.page, self.encoding) if self.source == "regex" else None
        return {"from": "regex", "expr": expr} if expr else None


class Offers:
    """What the answers so far have given."""

    def __init__(self) -> None:
        self._by_value: dict[str, deque[Offer]] = defaultdict(lambda: deque(maxlen=_MAX_OFFERS))
        #: Values that the client sent before any answer had them. An answer with one is only an
        #: echo.
        self._typed: set[str] = set()

    def add(self, steps: list[Json], path: str, headers: Pairs, body: str) -> None:
        """Take in one answer to a request for `path`."""
        found: dict[tuple[str, str], Offer] = {}
        for value, offer in _offers(steps, path, headers, body):
            if 0 < len(value) <= _MAX_VALUE and value not in self._typed:
                found.setdefault((value, offer.name if offer.source == "json" else ""), offer)
        for (value, _), offer in reversed(found.items()):
            self._by_value[value].append(offer)

    def matching(self, name: str, value: str, *, in_path: bool = False) -> Iterator[Offer]:
        """Where the value of this key, or of the segment after `name`, may have come from."""
        offers = list(reversed(self._by_value.get(value, ())))
        if not offers and not value.isdecimal():
            self._typed.add(value)
        if _is_distinctive(value) or (is_credential(name) and len(value) >= 4):
            yield from offers
        elif in_path or _ID_NAME.search(name):
            # A short value may be equal by chance, so both ends must speak of the same thing.
            noun = re.sub(r"(?i)[-_.]?u?u?ids?$", "", name).lower().removesuffix("s")[:8]
            ids = [each for each in offers if each.page or _ID_NAME.search(each.name)]
            ids.sort(key=lambda each: noun not in each.name.lower())
            for offer in ids:
                is_related = noun in f"{offer.context} {offer.name}".lower()
                if offer.page and not (noun and re.search("[0-9]", value)):
                    continue
                if is_related or (len(value) >= 4 and not offer.page):
                    yield offer


def _is_distinctive(value: str) -> bool:
    """Whether the value looks random, unlike a word, a date or a media type."""
    is_random = re.search("[0-9]", value) or len(re.findall("[a-z][A-Z]", value)) > 3
    is_date = re.match("[0-9]{4}-[0-9]{2}-[0-9]{2}", value)
    return len(value) >= 8 and bool(is_random) and not is_date and not re.search(r"[\s@;]", value)


def _offers(steps: list[Json], path: str, headers: Pairs, body: str) -> Iterator[tuple[str, Offer]]:
    """Each value in an answer with its offer. The most reliable ways to extract come first."""
    parsed = None
    with suppress(ValueError):
        parsed = parse_value(body)
    if isinstance(parsed, dict | list):
        for expr, name, value in leaves(parsed):
            # An object inside the answer is named by its own key, and not by the request's path.
            is_nested = re.search(r"\.(?!data\b|items\b|results?\b)\w+(\[\d+\])?\.\w+$", expr)
            context = expr if is_nested else f"{path} {expr}"
            if type(value) in (str, int):
                yield str(value), Offer(steps, "json", name, context, expr)
    else:
        yield from _in_page(steps, body)
    for name, value in headers:
        if name.lower() == "set-cookie":
            for cookie in value.splitlines():
                key, _, content = cookie.partition(";")[0].strip().partition("=")
                yield content, Offer(steps, "cookie", key, path, key)
                # Scripts decode a cookie before they send it back in a header.
                yield unquote(content), Offer(steps, "cookie", key, path, key, encoding="url")
        elif not re.match("(?i)content-|access-control-|date|last-modified|location", name):
            yield value, Offer(steps, "header", name, path, name)


def _in_page(steps: list[Json], page: str) -> Iterator[tuple[str, Offer]]:
    """Each value as it is spelt, and as a browser reads it if that differs."""
    for found in (*_QUOTED.finditer(page), *_ENCODED.finditer(page), *_WORD.finditer(page)):
        start, end = found.span(found.lastindex or 0)
        spelt, before = page[start:end], page[max(0, start - 40) : start]
        offer = Offer(steps, "regex", "", before, page=(page, start, end))
        if found.re is _ENCODED:
            yield unquote(spelt), replace(offer, encoding="url")
            continue
        yield spelt, offer
        if "&" in spelt:
            yield html.unescape(spelt), replace(offer, source="css")
        if "\\" in spelt:
            with suppress(ValueError):
                yield parse_value(f'"{spelt}"'), replace(offer, encoding="json")


def _attribute(page: str, start: int, end: int) -> Json | None:
    """The extract step for an attribute's whole value, tried on the page itself."""
    opening = max(page.rfind("<", max(0, start - _MAX_VALUE), start), 0)
    found = _TAG.fullmatch(page, opening, start)
    if not found:
        return None
    tag, attribute = found[1].lower(), found[2].lower()
    names = _NAMING.findall(page, opening, max(page.find(">", end), end))
    # An id with a number in it may be another in the next answer.
    selectors = [
        f"{tag}[{key}={compact_json(name)}]"
        for key, name in sorted(names, key=lambda each: each[0] == "id")
        if key != attribute and (key != "id" or not re.search("[0-9]", name))
    ]
    data, value = page.encode(errors="replace"), html.unescape(page[start:end])
    for selector in selectors or [f"{tag}[{attribute}]"]:
        if find_css(data, selector, attribute, only_first=True) == [value]:
            return {"from": "css", "expr": escaped(selector), "attribute": attribute}
    return None


def _regex(page: str, start: int, end: int, encoding: str) -> str | None:
    """The shortest surroundings that find the value, tried on the page itself."""
    ending = page[end : end + 1]
    is_quoted = ending in ('"', "'") and page[start - 1 : start] == ending
    group = f"([^{ending}]+)" if is_quoted else r"([\w%.~-]+)" if encoding else r"([\w-]+)"
    near = page[max(0, start - 200) : start]
    tag = near[near.rfind("<") :] if near.rfind("<") > near.rfind(">") else near[-32:]
    rest_of_tag = re.match(r"[^<>\n]{0,200}", page[end : end + 200])
    after = rest_of_tag[0] if rest_of_tag else ""
    # If a field's name follows its value, only the text after the value can identify the field.
    afters = (after,) if re.search(r"\sname=", after) else ("", after)
    for before in (tag, near):
        before = re.sub(r"^[\w-]+(?=.)", "", before, flags=re.DOTALL)  # It may be half a word.
        for behind in afters:
            pattern = _loosely(before) + group + _loosely(behind)
            if matching.search(pattern, page) == page[start:end]:
                return pattern
    return None


def _loosely(text: str) -> str:
    pieces = _VARYING.split(text)  # What varies is at the odd places.
    return "".join(
        (r"\s+" if piece.isspace() else r"[\w-]+")
        if at % 2
        else re.sub(r"[\\.^$*+?()\[\]{}|]", r"\\\g<0>", piece)
        for at, piece in enumerate(pieces)
    )
