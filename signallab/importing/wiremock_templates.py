"""The usual expressions of WireMock's response templates, as ours."""

import re

from signallab.errors import LabError
from signallab.importing.loose import Notes
from signallab.templating import parse_path
from signallab.text import compact_json, cut

#: A Handlebars expression, in two or three braces, in text whose `{{` are escaped.
_EXPRESSION = re.compile(r"\\\{\{(\{)?(.*?)\}\}(?(1)\})", re.DOTALL)
_FIXED = {
    **{f"request.{part}": f"request.{part}" for part in ("url", "path", "method", "body")},
    "now": "date('iso')",
    "randomValue type='UUID'": "uuid",
}
_POSITION = r"(?:\.\[?([0-9]{1,4})\]?)?"
_KEY = r"\.(?:([\w-]+)|\[([^\]]+)\])"


def template_of(text: str, variables: dict[str, int], notes: Notes) -> str:
    """Translate the expressions in an escaped text. If any is unknown, none is translated."""
    found = [" ".join(each[2].split()) for each in _EXPRESSION.finditer(text)]
    ours = {each: _expression(each, variables) for each in found}
    unknown = [each for each in found if ours[each] is None]
    if unknown:
        notes.warn("wiremock.unrendered", what=cut(f"{{{{{unknown[0]}}}}}", 100))
        return text
    for each in found:
        if each.startswith("jsonPath"):
            notes.warn("wiremock.json_layout")
    return _EXPRESSION.sub(lambda each: f"{{{{{ours[' '.join(each[2].split())]}}}}}", text)


def _expression(written: str, variables: dict[str, int]) -> str | None:
    written = written.replace('"', "'")
    if written in _FIXED:
        return _FIXED[written]
    if found := re.fullmatch(rf"request\.(?:path|pathSegments){_KEY}", written):
        key = found[1] or found[2]
        at = int(key) if re.fullmatch("[0-9]{1,4}", key) else variables.get(key)
        return None if at is None else _or_nothing("segments", at)
    # Of a repeated key or header, WireMock gives the first value unless a position follows.
    if found := re.fullmatch(rf"request\.query{_KEY}{_POSITION}", written):
        return _or_nothing("query_all", found[1] or found[2], int(found[3] or 0))
    if found := re.fullmatch(rf"request\.headers{_KEY}{_POSITION}", written):
        return _or_nothing("headers_all", (found[1] or found[2]).lower(), int(found[3] or 0))
    if found := re.fullmatch(r"jsonPath request\.body '(\$[^']*)'", written):
        try:
            return _or_nothing("json", *parse_path(found[1]))
        except LabError:
            return None
    return None


def _or_nothing(part: str, *keys: str | int) -> str:
    path = "".join(f"[{compact_json(key)}]" for key in keys)
    return f"default(request.{part}{path}, '')"
