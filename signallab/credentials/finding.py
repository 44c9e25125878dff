"""Finds the credentials in a text, whatever its syntax, and inside each encoding.

The text may be cut short or a mix, such as a page with a script, so nothing here parses it
whole. Each scanner finds what it can, and where two overlap the earlier scanner's find stands.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from signallab.credentials.escapes import Encoding, Unescaped
from signallab.credentials.places import MASK, NAME_STEMS, Place, looks_generated, place_within
from signallab.text import CUT

#: How many encodings may lie inside each other, such as JSON in a string in a form's field.
MAX_NESTING = 4
#: How many levels of objects or elements pass a credential's name on to their members.
_INHERITED_LEVELS = 3


class Found(NamedTuple):
    """A credential, which is written at `start:end` in these encodings, the innermost first."""

    start: int
    end: int
    place: Place
    value: str
    encodings: tuple[Encoding, ...] = ()


_NOWHERE = Place("")


def find_credentials(
    text: str, place: Place = _NOWHERE, encoding: Encoding | None = None
) -> list[Found]:
    """The credentials in a text, in order. `place` is the header or field that holds the text."""
    if encoding:
        return list(_inside(text, (0, len(text)), encoding, place, MAX_NESTING))
    return _find(text, place, MAX_NESTING)


def has_password(text: str) -> bool:
    """Whether a body or a query holds a password."""
    lower = text.lower()
    # A quick test first, since every user of a load asks this.
    if "pass" not in lower and "pw" not in lower:
        return False
    return any(found.place.is_for_password for found in find_credentials(text))


def masked_text(text: str) -> str:
    """The text with a mask in each place that is meant for a credential."""
    return replaced(text, find_credentials(text), lambda *_: MASK)


def replaced(text: str, finds: Iterable[Found], change: Callable[[Found, str], str]) -> str:
    """Replace each find with what `change` gives for it and its text. Overlapping finds merge."""
    merged: list[Found] = []
    for found in sorted(finds, key=lambda each: (each.start, -each.end)):
        if merged and found.start < merged[-1].end:
            merged[-1] = merged[-1]._replace(end=max(merged[-1].end, found.end))
        else:
            merged.append(found)
    pieces, done = [], 0
    for found in merged:
        pieces += [text[done : found.start], change(found, text[found.start : found.end])]
        done = found.end
    return "".join([*pieces, text[done:]])


_STEMS = (*NAME_STEMS, "hidden", "eyj", "basic ", "@", "%40")
_SYNTAX = re.compile(r"[=:<]|eyJ|Bearer |Basic |-----BEGIN")
_SCHEME = re.compile(r"(?i)\s*(?:(?:Bearer|Basic|Digest|Token|ApiKey|Bot|Negotiate|NTLM) +)?")
_COOKIE = re.compile(r'(?:^|[;,\n])\s*+([^=;,\s]++)="?([^;"\r\n]*+)')
_COOKIE_ATTRIBUTES = frozenset(("path", "domain", "expires", "max-age", "samesite", "priority"))
_JSON_TOKEN = re.compile(r'"((?:[^"\\\n]|\\.)*+)"?(\s*+:)?|-?[0-9][0-9.eE+-]*+|[\[\]{}]')
_TAG = re.compile(r"<(/?)(?:[\w.-]++:)?([\w.-]++)([^<>]*+)>(?:<!\[CDATA\[([^\]]*+)|([^<]*+))")
_ATTRIBUTE = re.compile(r"""(?<![\w:-])([\w:-]++)\s*=\s*(?:"([^"]*+)"|'([^']*+)'|([^\s"'>]++))""")
_NAME = re.compile(r"""(?<![\w.%\[\]-])([\w.%\[\]-]{1,80}+)["']?[ \t]*+([:=])[ \t]*+""")
#: GraphQL may put a type before a default value, and has strings in three quotes.
_QUOTED = re.compile(
    r'''(?:\w++!?\s*=\s*)?(?:"""([^"]*+)|"((?:[^"\\\n]|\\.)*+)|'((?:[^'\\\n]|\\.)*+))'''
)
_UNQUOTED = re.compile(r"""(?:[^&\s"'<>#;\\,]|[',](?=\w)|\\(?![nrt"u]))++""")
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_CODE = re.compile(r"^[!=]|[(){}\[\]]|^(this|[a-z_$]{1,2})(\.|$)")
_FORM_PART = re.compile(r'\bname="([^"\r\n]{1,80})"\r?\n(?:[\w-]++:.*+\n){0,4}\r?\n([^\r\n]++)')
#: Credentials that are recognised by their form, whatever name they stand under.
_SHAPES = {
    "password": re.compile(r"://[^/:@\s]*+:([^/\s\"<>]{1,1024})@"),
    "private_key": re.compile(
        r"(-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*+(?:-----END[A-Z ]*-----)?)"
    ),
    "token": re.compile(
        r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]++(?:\.[\w-]*+)?)|://([\w-]{20,}+)@"
        r"|\b(?:Bearer|Basic) ++(?=[\w.~+/-]{16}|[a-z]*+[A-Z0-9][a-z]*+[\w.~+/-]*?[A-Z0-9=])"
        r"([\w.~+/-]{8,}+=*+)"
    ),
}


def _find(text: str, place: Place, depth: int) -> list[Found]:
    named = list(_whole(text, place))
    if named or not depth or not _is_worth_a_look(text):
        return named
    kept: list[Found] = []
    for scanner in (_in_json, _in_markup, _in_form_parts, _after_names, _by_shape):
        for found in scanner(text, depth):
            at = bisect_left(kept, found.start, key=lambda each: each.start)
            is_clear = at == len(kept) or found.end <= kept[at].start
            is_template = found.value.startswith("{{")
            if is_clear and (not at or kept[at - 1].end <= found.start) and not is_template:
                kept.insert(at, found)
    return kept


def _is_worth_a_look(text: str) -> bool:
    """Whether the text may hold a credential. Most do not, and this is far faster than scanning."""
    if not _SYNTAX.search(text):
        return False
    lower = text.lower()
    return any(stem in lower for stem in _STEMS)


def _whole(text: str, place: Place) -> Iterator[Found]:
    """Finds in a text that is the whole value of `place`. Schemes and cookie names are spared."""
    if not place.may_hold or text.lstrip().startswith("{{"):
        return
    if place.name.lower().endswith(("cookie", "cookies")) and _COOKIE.search(text):
        for pair in _COOKIE.finditer(text):
            cookie, value = Place(pair[1], is_cookie=True), pair[2].removesuffix(CUT).rstrip()
            if pair[1].lower() not in _COOKIE_ATTRIBUTES and cookie.holds(value):
                yield Found(pair.start(2), pair.start(2) + len(value), cookie, value)
        return
    scheme = _SCHEME.match(text)
    assert scheme  # It may be empty.
    value = text[scheme.end() :].removesuffix(CUT).rstrip()
    if place.holds(value):
        label = Place("token") if scheme[0].strip() else place
        yield Found(scheme.end(), scheme.end() + len(value), label, value)


def _inside(
    text: str, span: tuple[int, int], encoding: Encoding, place: Place, depth: int
) -> Iterator[Found]:
    """The credentials in an encoded value: the whole value if its place says so, or any inside."""
    start, end = span
    inner = Unescaped(text[start:end], encoding)
    for found in _find(inner.text, place, depth - 1):
        yield found._replace(
            start=start + inner.written_at(found.start),
            end=start + inner.written_at(found.end),
            encodings=(*found.encodings, encoding),
        )


@dataclass
class _Level:
    """An open JSON object or array."""

    #: The member that is being read. An array's items are under the array's own name.
    key: str = ""
    #: In `{"name": "password", "value": "…"}`, what the value is called.
    label: str = ""


def _in_json(text: str, depth: int) -> Iterator[Found]:
    if '"' not in text:
        return
    levels: list[_Level] = []
    for token in _JSON_TOKEN.finditer(text):
        string, colon = token.groups()
        if token[0] in "[{":
            levels.append(_Level(levels[-1].key if levels and token[0] == "[" else ""))
        elif token[0] in "]}":
            del levels[-1:]
        elif levels and colon:
            levels[-1].key = string
        elif levels:
            level = levels[-1]
            name = level.label if level.key.lower() == "value" and level.label else level.key
            if string is None:
                if Place(name).holds(token[0]):
                    yield Found(*token.span(), Place(name), token[0])
                continue
            outer = [each.key for each in levels[-1 - _INHERITED_LEVELS : -1]]
            if level.key.lower() in ("name", "key"):
                level.label = string
            # `{"errors": {"password": "is too short"}}` is about a password, and holds none.
            is_complaint = " " in string and any("error" in each.lower() for each in outer)
            place = _NOWHERE if is_complaint else place_within(outer, name)
            if place.may_hold or _is_worth_a_look(string):
                yield from _inside(text, token.span(1), "json", place, depth)


def _in_markup(text: str, depth: int) -> Iterator[Found]:
    opened: list[str] = []
    for tag in _TAG.finditer(text):
        closes, name = tag[1], tag[2]
        if closes:
            while name in opened[-_INHERITED_LEVELS:] and opened.pop() != name:
                pass
            continue
        attributes = {
            each[1].lower(): each for each in _ATTRIBUTE.finditer(text, tag.start(3), tag.end(3))
        }
        said = {key: each[each.lastindex or 0] for key, each in attributes.items()}
        label = said.get("name") or said.get("key") or said.get("id") or name
        place = Place(label) if Place(label).may_hold else place_within(opened[-2:], name)
        if not place.may_hold and said.get("type", "").lower() in ("hidden", "password"):
            place = Place(f"{label} {'key' if said['type'].lower() == 'hidden' else 'password'}")
        for key, each in attributes.items():
            own = place if key in ("value", "content") else Place(key)
            if own.may_hold or "&" in said[key] or "?" in said[key]:
                yield from _inside(text, each.span(each.lastindex or 0), "xml", own, depth)
        if tag[3].endswith("/") or name.lower() in ("input", "meta"):
            continue
        opened.append(name)
        # A label such as `<span id="password">Password</span>` is no field.
        if name.lower() != "textarea" and "name" not in said and "key" not in said:
            place = place_within(opened[-3:-1], name)
        if place.may_hold or "&" in (tag[5] or ""):
            yield from _inside(text, tag.span(4 if tag[4] else 5), "xml", place, depth)


def _in_form_parts(text: str, _: int) -> Iterator[Found]:
    for part in _FORM_PART.finditer(text):
        if Place(part[1]).holds(part[2]):
            yield Found(*part.span(2), Place(part[1]), part[2])


def _after_names(text: str, depth: int) -> Iterator[Found]:
    """Finds after a name: in queries, forms, header lines, and `name: "value"` in code."""
    done = 0
    for named in _NAME.finditer(text):
        start, at = named.span()
        place = Place(unquote_plus(named[1]) if "%" in named[1] else named[1])
        if named[2] == ":" and not place.may_hold:
            continue
        before = text[max(0, start - 5) : start]
        in_query = named[0] == f"{named[1]}=" and bool(
            re.search(r"(^|[?#]|(?<!&)&|&amp;)$", before)
        )
        if start < done or not (place.may_hold or in_query):
            continue
        finds: list[Found] = []
        quoted = _QUOTED.match(text, at) if place.may_hold else None
        if quoted:
            finds += _inside(text, quoted.span(quoted.lastindex or 0), "json", place, depth)
        elif named[2] == ":" and before[-1:] in ("", "\n") and named[0].endswith(" "):
            line = _REST_OF_LINE.match(text, at)
            assert line  # It may be empty.
            finds += (_moved(each, at) for each in _whole(line[0], place))
        elif value := _UNQUOTED.match(text, at):
            if in_query and (place.may_hold or "%" in value[0]):
                finds += _inside(text, value.span(), "url", place, depth)
                # A key in base64 is often pasted with its plus signs, which read as blanks.
                finds = finds or [_moved(each, at) for each in _whole(value[0], place)]
                done = value.end()
            elif not in_query and not _CODE.search(value[0]):
                # In a sentence such as "invalid token: expired", what follows the colon is a word.
                if named[0].endswith("=") or looks_generated(value[0]):
                    finds += (_moved(each, at) for each in _whole(value[0], place))
                done = value.end()
        yield from finds
        done = max([done, *(each.end for each in finds)])


def _by_shape(text: str, _: int) -> Iterator[Found]:
    for name, shape in _SHAPES.items():
        for match in shape.finditer(text):
            group = match.lastindex or 0
            if name == "password" and Place(name).holds(match[1]):
                yield Found(*match.span(1), Place(name), unquote(match[1]), ("url",))
            elif name != "password":
                yield Found(*match.span(group), Place(name), match[group])


def _moved(found: Found, by: int) -> Found:
    return found._replace(start=found.start + by, end=found.end + by)
