"""JSON paths: plain ones such as `items[0].id`, and all of RFC 9535. Finding is a hot path."""

import re
from codecs import BOM_UTF8
from functools import lru_cache
from typing import Any

import msgspec

from signallab.errors import LabError
from signallab.templating.json_selectors import (
    NOTHING,
    Child,
    Evaluation,
    Selector,
    Singular,
    field_of,
)
from signallab.templating.parser import parse_path
from signallab.templating.values import Parts
from signallab.text import cut

#: A decoder steps over this many items of a list at most. Past that, it would be slow to make.
_MAX_POSITION = 256
#: It keeps all that lies this deep in a document.
_MAX_DEPTH = 32
#: msgspec cannot name a field with these characters.
_has_escape = re.compile(r'["\\\x00-\x1f]').search


class JsonPath:
    """A path, or a LabError if the text is none. Its leading `$.` is optional."""

    def __init__(self, text: str) -> None:
        #: Its keys and positions if it is plain, which means that it can match only once.
        self.parts = _plain_parts(text)
        self._selector: Selector | None = None
        #: The parts of a document that it may read, as `JsonQuery` gives them.
        self._reads: list[Any] = []
        self._decode: Any = None
        # The RFC reads escapes in single quotes too, where a template does not.
        if self.parts is None or "\\" in text:
            self._read_query(text)
        if self.parts is not None:
            self._selector, self._reads = None, [self.parts]
        self._plain = Singular([Child(each, is_plain=True) for each in self.parts or ()])

    def find(self, document: Any) -> list[Any]:
        """The values that it matches in a parsed document."""
        if self._selector is not None:
            return self._selector.select([document], Evaluation(document))
        found = self._plain.evaluate(document, None)
        return [] if found is NOTHING else [found]

    def find_in(self, data: bytes) -> list[Any]:
        """The same for JSON text. Raises ValueError or RecursionError if it cannot be read."""
        if self._decode is not None:
            try:
                return self.find(self._decode(data))
            except ValueError:
                pass  # Reading all of it says why, or copes with an object where a list was due.
        return self.find(parsed(data))

    def make_decoder(self) -> None:
        """For a path that is used often: one that steps over all else without building it."""
        kept = _type_that_keeps([each[:_MAX_DEPTH] for each in self._reads])
        if kept is not Any:
            self._decode = msgspec.json.Decoder(kept).decode

    def _read_query(self, text: str) -> None:
        from signallab.templating.json_queries import JsonQuery  # Plain paths need no library.

        path = text.strip()
        start = "" if path[:1] == "$" else "$" if path[:1] in (".", "[") else "$."
        try:
            query = JsonQuery(start + path)
        except ValueError as error:
            if self.parts is None:
                detail = cut(str(error))
                raise LabError("extract.path_invalid", value=cut(text, 60), detail=detail) from None
        else:
            self.parts, self._selector, self._reads = query.parts, query.selector, query.reads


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


def _type_that_keeps(reads: list[tuple[Any, ...]]) -> Any:
    """The type of a value of which only the parts at the ends of these outlines are wanted."""
    if () in reads:
        return Any
    keys = list(dict.fromkeys([each[0] for each in reads]))
    names = [key for key in keys if isinstance(key, str)]
    if names == keys and not any(map(_has_escape, names)):
        fields = [(field_of(key), _type_within(reads, [key]), NOTHING) for key in names]
        renamed = {field_of(key): key for key in names}
        return msgspec.defstruct("Members", fields, rename=renamed, gc=False)
    if names:
        return Any
    if len(keys) == 1 and keys[0] in range(_MAX_POSITION + 1):
        before = [(field_of(at), msgspec.Raw, None) for at in range(keys[0])]
        item = field_of(keys[0]), _type_within(reads, keys), NOTHING
        return msgspec.defstruct("Items", [*before, item], array_like=True, gc=False)
    return list[_type_within(reads, keys)]  # type: ignore[misc]


def _type_within(reads: list[tuple[Any, ...]], keys: list[Any]) -> Any:
    kept = _type_that_keeps([each[1:] for each in reads if each[0] in keys])
    return kept if kept is Any else kept | None
