"""JSON paths: plain ones such as `items[0].id`, and all of RFC 9535. Finding is a hot path."""

import re
from codecs import BOM_UTF8
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import UNSET

from signallab.errors import LabError
from signallab.templating.matching import within_limit
from signallab.templating.parser import parse_path
from signallab.templating.values import Parts, follow
from signallab.text import cut

#: A decoder steps over this many items of a list at most. Past that, it would be slow to make.
_MAX_POSITION = 256
#: msgspec cannot name a field with these characters.
_has_escape = re.compile(r'["\\\x00-\x1f]').search


class JsonPath:
    """A path, or a LabError if the text is none. Its leading `$.` is optional."""

    def __init__(self, text: str) -> None:
        #: Its keys and positions if it is plain, which means that it can match only once.
        self.parts = _plain_parts(text)
        #: The same with None for each `*`, if it has nothing else.
        self._outline: tuple[Any, ...] | None = self.parts
        self._query: Any = None
        # The RFC reads escapes in single quotes too, where a template does not.
        if self.parts is None or "\\" in text:
            self._read_query(text)
        self._decode: Any = None

    def find(self, document: Any) -> list[Any]:
        """The values that it matches in a parsed document."""
        if self.parts is None:
            found: list[Any] = self._query.find(document)
            return found
        try:
            return [follow(document, self.parts, "$")]
        except LabError:
            return []

    def find_in(self, data: bytes) -> list[Any]:
        """The same for JSON text. Raises ValueError or RecursionError if it cannot be read."""
        if self._decode is not None:
            try:
                return self._along_outline(self._decode(data))
            except ValueError:
                pass  # Reading all of it says why, or copes with an object where a list was due.
        return self.find(parsed(data))

    def make_decoder(self) -> None:
        """For a path that is used often: one that steps over all else without building it."""
        way = _way_to(self._outline) if self._outline else None
        if way:
            self._decode = msgspec.json.Decoder(way).decode

    def _along_outline(self, decoded: Any) -> list[Any]:
        values = [decoded]
        for part in self._outline or ():
            onward = []
            for value in values:
                if value is not None and part is None:
                    onward += value
                elif value is not None and value.on is not UNSET:
                    onward.append(value.on)
            values = onward
        return within_limit(values)

    def _read_query(self, text: str) -> None:
        from signallab.templating.json_queries import Query  # Plain paths need no library.

        path = text.strip()
        start = "" if path[:1] == "$" else "$" if path[:1] in (".", "[") else "$."
        try:
            self._query = Query(start + path)
            outline = self._outline = self._query.outline
            self.parts = None if outline is None or None in outline else outline
        except ValueError as error:
            if self.parts is None:
                detail = cut(str(error))
                raise LabError("extract.path_invalid", value=cut(text, 60), detail=detail) from None


@lru_cache(maxsize=512)
def json_path(text: str) -> JsonPath:
    """The path that a text spells."""
    return JsonPath(text)


def parsed(data: bytes) -> Any:
    """A peer's JSON, in spite of a byte-order mark or bytes that are not UTF-8."""
    data = data.removeprefix(BOM_UTF8)
    try:
        return msgspec.json.decode(data)
    except ValueError:
        if data.lstrip()[:1] not in (b"{", b"[", b'"'):  # Such as a page or a stream of events.
            raise
        return msgspec.json.decode(data.decode(errors="replace"))


def _plain_parts(text: str) -> Parts | None:
    try:
        return parse_path(text)
    except LabError:
        return None


def _way_to(outline: tuple[Any, ...]) -> Any:
    """A type whose lists and fields `on` lead along the outline, or None if there can be none."""
    way: Any = Any
    for part in reversed(outline):
        inner = way if way is Any else way | None
        on = ("on", inner, UNSET)
        if part is None:
            way = list[inner]  # type: ignore[valid-type]
        elif isinstance(part, str) and not _has_escape(part):
            way = msgspec.defstruct("Member", [on], rename={"on": part}, gc=False)
        elif isinstance(part, int) and 0 <= part <= _MAX_POSITION:
            before = [(f"before{at}", msgspec.Raw, None) for at in range(part)]
            way = msgspec.defstruct("Item", [*before, on], array_like=True, gc=False)
        else:
            return None
    return way
