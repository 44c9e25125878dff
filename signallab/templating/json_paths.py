"""JSON paths: plain ones such as `items[0].id`, and all of RFC 9535. Finding is a hot path."""

import re
from functools import lru_cache
from operator import attrgetter
from typing import Any

import msgspec
from msgspec import UNSET

from signallab.errors import LabError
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
        self._query: Any = None
        # The RFC reads escapes in single quotes too, where a template does not.
        if self.parts is None or "\\" in text:
            self._read_query(text)
        self._decode: Any = None
        self._value_of: Any = None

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
                value = self._value_of(self._decode(data))
                return [] if value is UNSET else [value]
            except AttributeError:
                return []
            except ValueError:
                pass  # Reading all of it says why, or finds a number that names a key.
        return self.find(parsed(data))

    def make_decoder(self) -> None:
        """For a path that is used often: one that steps over all else without building it."""
        way = _way_to(self.parts) if self.parts else None
        if self.parts and way:
            self._decode = msgspec.json.Decoder(way).decode
            self._value_of = attrgetter(".".join(["on"] * len(self.parts)))

    def _read_query(self, text: str) -> None:
        from signallab.templating.json_queries import Query  # Plain paths need no library.

        path = text.strip()
        start = "" if path[:1] == "$" else "$" if path[:1] in (".", "[") else "$."
        try:
            self._query = Query(start + path)
            self.parts = self._query.parts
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
    try:
        return msgspec.json.decode(data)
    except ValueError:
        return msgspec.json.decode(data.decode("utf-8-sig", errors="replace"))


def _plain_parts(text: str) -> Parts | None:
    try:
        return parse_path(text)
    except LabError:
        return None


def _way_to(path: Parts) -> Any:
    """A type whose field `on` leads along the path, or None if there can be none."""
    way: Any = Any
    for part in reversed(path):
        on = ("on", way if way is Any else way | None, UNSET)
        if isinstance(part, str) and not _has_escape(part):
            way = msgspec.defstruct("Member", [on], rename={"on": part}, gc=False)
        elif isinstance(part, int) and 0 <= part <= _MAX_POSITION:
            before = [(f"before{at}", msgspec.Raw, None) for at in range(part)]
            way = msgspec.defstruct("Item", [*before, on], array_like=True, gc=False)
        else:
            return None
    return way
