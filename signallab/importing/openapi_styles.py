"""How OpenAPI writes a value into a path, a query, a header, a cookie or a form."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from signallab.importing.loose import Json, Pairs, obj, text

_SEPARATORS = {"ssv": " ", "tsv": "\t", "pipes": "|", "spaceDelimited": " ", "pipeDelimited": "|"}
_STYLE_KEYS = {"style", "explode", "allowReserved"}


def pairs_of(parameter: Json, value: Any) -> Pairs:
    """The names and values that stand for a parameter in a query, a cookie or a form."""
    name, style = text(parameter.get("name")), _style_of(parameter)
    if style == "deepObject":
        return list(_bracketed(name, value))
    # Swagger 2 has `type` in the parameter itself, and joins a list unless told otherwise.
    is_default = "type" not in parameter and style in ("", "form", "cookie")
    if style != "multi" and not parameter.get("explode", is_default):
        return [(name, _SEPARATORS.get(style, ",").join(_flat(value)))]
    if isinstance(value, dict):
        return [(key, text(each)) for key, each in value.items()]
    return [(name, each) for each in _flat(value)]


def header_value(parameter: Json, value: Any) -> str:
    return _SEPARATORS.get(_style_of(parameter), ",").join(_items(parameter, value))


def path_value(parameter: Json, value: Any) -> str:
    """Percent-encoded, in the style `simple`, `label` or `matrix`."""
    style, explodes = _style_of(parameter), parameter.get("explode")
    if style == "matrix":
        pairs = pairs_of(parameter | {"explode": bool(explodes)}, value)
        return "".join(f";{quote(key, safe='')}={quote(each, safe=',')}" for key, each in pairs)
    parts = [quote(each, safe="=" * isinstance(value, dict)) for each in _items(parameter, value)]
    if style == "label":
        return "." + ("." if explodes else ",").join(parts)
    return quote(_SEPARATORS.get(style, ","), safe=",").join(parts)


def form_fields(value: Json, media: Json) -> Pairs:
    """A form's fields. Without a style in `encoding`, a list repeats and an object is JSON."""
    fields = []
    for name, each in value.items():
        encoding = obj(obj(media.get("encoding")).get(name))
        if encoding.keys() & _STYLE_KEYS:
            fields += pairs_of(encoding | {"name": name}, each)
        else:
            fields += [(name, text(item)) for item in (each if isinstance(each, list) else [each])]
    return fields


def _style_of(parameter: Json) -> str:
    return text(parameter.get("style") or parameter.get("collectionFormat"))


def _items(parameter: Json, value: Any) -> list[str]:
    if isinstance(value, dict) and parameter.get("explode"):
        return [f"{key}={text(each)}" for key, each in value.items()]
    return _flat(value)


def _flat(value: Any) -> list[str]:
    if isinstance(value, dict):
        value = [part for pair in value.items() for part in pair]
    return list(map(text, value if isinstance(value, list) else [value]))


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """The pairs of `deepObject`. Nesting is unspecified, and is written as PHP and Rails read
    it."""
    if not isinstance(value, dict | list):
        yield name, text(value)
        return
    for key, each in value.items() if isinstance(value, dict) else enumerate(value):
        yield from _bracketed(f"{name}[{key}]", each)
