"""A value that fits a JSON Schema: its own example if it has one, else one that is made up."""

import math
from contextlib import suppress
from decimal import Decimal
from typing import Any

from signallab.importing.loose import Json, Notes, items, number, obj, text
from signallab.importing.patterns import MAX_LENGTH, text_matching
from signallab.importing.references import References
from signallab.text import cut

#: Past either of these, a value gets only what its schema requires.
_OPTIONAL_DEPTH = 6
_OPTIONAL_VALUES = 500
#: Past either of these, even that is left out.
_MAX_DEPTH = 24
_MAX_VALUES = 5000

_FORMATS = {
    "date": "2024-01-15",
    "date-time": "2024-01-15T09:30:00Z",
    "time": "09:30:00Z",
    "duration": "PT1H",
    "uuid": "7c9e6679-7425-40de-944b-e07fc1f90ae7",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "byte": "ZXhhbXBsZQ==",
    **dict.fromkeys(("email", "idn-email"), "user@example.com"),
    **dict.fromkeys(("hostname", "idn-hostname"), "example.com"),
    **dict.fromkeys(("uri", "url", "iri", "uri-reference"), "https://example.com/"),
    **dict.fromkeys(("int32", "int64", "uint64", "decimal"), "1"),
}
#: What a schema without `type` is, by the keywords that it has.
_IMPLIED = {
    "object": ("properties", "required", "additionalProperties"),
    "array": ("items", "prefixItems"),
    "number": ("minimum", "maximum", "multipleOf"),
}


class _Endless(Exception):
    """The value would hold itself, or be too large."""


class Examples:
    """`hidden` is `readOnly` for a request's values, and `writeOnly` for an answer's."""

    def __init__(self, references: References, notes: Notes, hidden: str) -> None:
        self._references = references
        self._notes = notes
        self._hidden = hidden
        self._count = 0

    def of_part(self, part: Json) -> Any:
        """The value for a parameter, a header or a media type."""
        for key in ("example", "x-example"):
            if key in part:
                return part[key]
        for example in map(self._references.follow, obj(part.get("examples")).values()):
            if "value" in example:
                return example["value"]
        return self.of_schema(part.get("schema", part))

    def of_schema(self, schema: Any) -> Any:
        """The value for a schema."""
        self._count = 0
        try:
            return self._value(schema, ())
        except _Endless:
            self._notes.warn("import.no_example", what="schema")
            return {}

    def flattened(self, schema: Any, depth: int = 0) -> Json:
        """One schema in place of a `$ref`, an `allOf` and the first of any alternatives."""
        self._count += 1
        own = self._references.follow(schema)
        if depth > _MAX_DEPTH or self._count > _MAX_VALUES:
            return {}
        parts = list(items(own.get("allOf")))
        for key in ("oneOf", "anyOf"):
            chosen = [each for each in items(own.get(key)) if obj(each).get("type") != "null"][:1]
            # An alternative may in turn be built on this schema, which must not choose again.
            if depth < 2 or "discriminator" not in own:
                parts += [*chosen, *(_naming(own, each) for each in chosen)]
        merged: Json = {}
        for part in parts:
            inner = self.flattened(part, depth + 1)
            if len(parts) > 1 or "properties" in own:  # A part's example does not fit the whole.
                inner = {key: inner[key] for key in inner if key not in ("example", "examples")}
            merged = _merged(merged, inner)
        return _merged(merged, {k: own[k] for k in own if k not in ("allOf", "oneOf", "anyOf")})

    def _value(self, given: Any, within: tuple[str, ...], variant: int = 0) -> Any:
        """`within` has a word for each enclosing schema: its `$ref`, if it was named by one."""
        inner = [
            given,
            *(e for k in ("allOf", "oneOf", "anyOf") for e in items(obj(given).get(k))[:1]),
        ]
        reference = next((text(each["$ref"]) for each in map(obj, inner) if "$ref" in each), "")
        is_endless = reference and reference in within
        if is_endless or len(within) > _MAX_DEPTH or self._count > _MAX_VALUES:
            if _may_be_null(obj(given)) or _may_be_null(self._references.follow(given)):
                return None
            raise _Endless
        schema = self.flattened(given)
        choices = items(schema.get("enum"))
        for key in ("const", "example", "default"):
            if schema.get(key) is not None and not variant:
                return schema[key]
        listed = [each for each in items(schema.get("examples")) or choices if each is not None]
        if listed:
            return listed[variant % len(listed)]
        match _type_of(schema):
            case "object":
                return self._object(schema, (*within, reference), variant)
            case "array":
                return self._array(schema, (*within, reference))
            case "integer" | "number" as kind:
                return _number(schema, variant, is_whole=kind == "integer")
            case "boolean":
                return not variant
            case "null":
                return None
        return self._string(schema, variant)

    def _object(self, schema: Json, within: tuple[str, ...], variant: int) -> Json:
        required = list(map(text, items(schema.get("required"))))
        others = schema.get("additionalProperties")
        properties = obj(schema.get("properties"))
        properties = properties | {name: others for name in required if name not in properties}
        least = min(number(schema.get("minProperties")), _MAX_VALUES)
        for position in range(len(properties), math.ceil(least)):
            properties[f"key{position + 1}"] = others
        most = number(schema.get("maxProperties"), math.inf)
        value: Json = {}
        for name, inner in properties.items():
            if self._references.follow(inner).get(self._hidden) is True or inner is False:
                continue
            if name in required or len(value) < least:
                value[name] = self._value(inner, within, variant)
            elif self._has_room(within) and len(value.keys() | required) < most:
                with suppress(_Endless):
                    value[name] = self._value(inner, within, variant)
        return value

    def _array(self, schema: Json, within: tuple[str, ...]) -> list[Any]:
        leading = items(schema.get("prefixItems")) or items(schema.get("items"))
        least = int(number(schema.get("minItems")))
        usual = len(leading) or self._has_room(within)
        count = int(min(max(least, usual), number(schema.get("maxItems"), _MAX_VALUES)))
        values = []
        for position in range(count):
            inner = leading[position] if position < len(leading) else schema.get("items")
            try:
                values.append(
                    self._value(inner, within, position * bool(schema.get("uniqueItems")))
                )
            except _Endless:
                if position < least:
                    raise
                break
        return values

    def _has_room(self, within: tuple[str, ...]) -> bool:
        return len(within) <= _OPTIONAL_DEPTH and self._count <= _OPTIONAL_VALUES

    def _string(self, schema: Json, variant: int) -> str:
        least = int(min(number(schema.get("minLength")), MAX_LENGTH))
        most = int(number(schema.get("maxLength"), MAX_LENGTH))
        pattern = text(schema.get("pattern"))
        if pattern:
            for repeats in (*range(1 + variant, 17), least - 1, least, 0):
                made = text_matching(pattern, repeats)
                if made is not None and least <= len(made) <= most:
                    return made
            self._notes.warn("import.no_example", what=cut(f"pattern {pattern}", 100))
        word = f"{variant or ''}example".ljust(least, "x")[:most]
        return _FORMATS.get(text(schema.get("format")), word)


def _naming(schema: Json, alternative: Any) -> Json:
    """The schema which says that the discriminator names this alternative."""
    discriminator, reference = obj(schema.get("discriminator")), text(obj(alternative).get("$ref"))
    if not (reference and discriminator.get("propertyName")):
        return {}
    own = reference.rpartition("/")[2]
    mapping = obj(discriminator.get("mapping"))
    name = next((key for key, to in mapping.items() if text(to).rpartition("/")[2] == own), own)
    return {"properties": {text(discriminator["propertyName"]): {"default": name}}}


def _merged(first: Json, second: Json) -> Json:
    merged = first | second
    if "required" in merged:
        merged["required"] = items(first.get("required")) + items(second.get("required"))
    if "properties" in merged:
        ours, theirs = obj(first.get("properties")), obj(second.get("properties"))
        both = {name: {"allOf": [ours[name], theirs[name]]} for name in ours if name in theirs}
        merged["properties"] = ours | theirs | both
    return merged


def _may_be_null(schema: Json) -> bool:
    options = (obj(each) for key in ("oneOf", "anyOf") for each in items(schema.get(key)))
    kinds = [*items(schema.get("type")), *(each.get("type") for each in options)]
    return schema.get("nullable") is True or "null" in kinds


def _type_of(schema: Json) -> str:
    given = schema.get("type")
    if isinstance(given, list):
        return text(next((each for each in given if each != "null"), "null"))
    implied = (kind for kind, keys in _IMPLIED.items() if not schema.keys().isdisjoint(keys))
    return text(given) or next(implied, "string")


def _number(schema: Json, variant: int, *, is_whole: bool) -> int | float:
    """The allowed number that is nearest to 1."""
    low, is_low_open = _bound(schema, "minimum", -math.inf)
    high, is_high_open = _bound(schema, "maximum", math.inf)
    step = Decimal(str(abs(number(schema.get("multipleOf"))) or 1))
    if is_whole:
        step = Decimal(step.as_integer_ratio()[0])
    elif "multipleOf" not in schema and 0 < high - low <= 1:
        step = (high - low) / 2
    nearest = math.ceil(min(max(Decimal(1), low), high) / step)
    for times in (nearest + variant, nearest + variant + 1, nearest - 1, nearest - 2):
        value = times * step
        is_excluded = (value == low and is_low_open) or (value == high and is_high_open)
        if low <= value <= high and not is_excluded:
            break
    else:
        value = min(max(Decimal(1), low), high)
    return int(value) if value == int(value) else float(value)


def _bound(schema: Json, key: str, default: float) -> tuple[Decimal, bool]:
    """The bound, and whether it is excluded. Before OpenAPI 3.1, that was a flag beside it."""
    exclusive = schema.get(f"exclusive{key.title()}")
    value = number(exclusive, number(schema.get(key), default))
    return Decimal(str(value)), exclusive is not None and exclusive is not False
