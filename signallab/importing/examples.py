"""A value that fits a JSON Schema: its own example if that fits, else one that is made up."""

import math
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from signallab.documents.files import parse_value
from signallab.importing.fitting import Fitting
from signallab.importing.loose import Json, Notes, items, number, obj, text
from signallab.importing.patterns import MAX_LENGTH, text_matching
from signallab.importing.references import References
from signallab.text import cut

#: Past either of these, a value gets only what its schema requires.
_OPTIONAL_DEPTH = 6
_OPTIONAL_VALUES = 500
#: Past either of these, required parts are left out too.
_MAX_DEPTH = 24
_MAX_VALUES = 5000
#: How many of a schema's alternatives are tried.
_MAX_CHOICES = 8
#: Our own keyword, for the value that a discriminator asks for.
_NAME = "x-discriminator-value"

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
        self._fitting = Fitting(references, hidden)
        self._count = 0

    def of_part(self, part: Json) -> Any:
        """The value for a parameter, a header or a media type."""
        schema = part.get("schema", part)
        if "itemSchema" in part and "schema" not in part:
            schema = {"type": "array", "items": part["itemSchema"]}
        given = [part[key] for key in ("example", "x-example") if key in part]
        for example in map(self._references.follow, obj(part.get("examples")).values()):
            given += [example[key] for key in ("dataValue", "value") if key in example]
        for example in given:
            for value in self._readings(example):
                if self._fitting.fits(value, schema):
                    return value
        return self.of_schema(schema)

    def as_written(self, media: Json, *, is_json: bool) -> str | None:
        """A body's example that is written out as text, such as XML, and so is sent as it is."""
        examples = list(map(self._references.follow, obj(media.get("examples")).values()))
        written = [each.get("serializedValue") for each in examples]
        if not is_json:
            written += [media.get("example"), *(each.get("value") for each in examples)]
        return next((each for each in written if isinstance(each, str)), None)

    def of_schema(self, schema: Any) -> Any:
        """The value for a schema, with a warning if none that fits could be made."""
        self._count = 0
        try:
            value = self._value(schema, ())
        except _Endless:
            value = {}
        if not self._fitting.fits(value, schema):
            self._notes.warn("import.no_example", what="schema")
        return value

    def _readings(self, example: Any) -> Iterator[Any]:
        """An example as it is, and then converted: it is often JSON text, or a number for a
        text."""
        yield example
        if isinstance(example, str):
            with suppress(ValueError):
                yield parse_value(example)
        elif isinstance(example, int | float):
            yield text(example)

    def flattened(self, schema: Any, depth: int = 0, choice: int = 0) -> Json:
        """One schema in place of a `$ref`, an `allOf` and that `choice` among any alternatives."""
        self._count += 1
        own = self._references.follow(schema)
        if depth > _MAX_DEPTH or self._count > _MAX_VALUES:
            return {}
        parts = list(items(own.get("allOf")))
        # An alternative may in turn be built on this schema, which must not choose again.
        if depth < 2 or "discriminator" not in own:
            for alternatives in _alternatives(own, schema, is_base=depth > 0):
                chosen = alternatives[choice % len(alternatives)]
                parts += [chosen, _naming(own, chosen)]
        merged: Json = {}
        for part in parts:
            inner = self.flattened(part, depth + 1)
            if len(parts) > 1 or "properties" in own:  # A part's example does not fit the whole.
                inner = {key: inner[key] for key in inner if key not in ("example", "examples")}
            merged = _merged(merged, inner)
        merged = _merged(merged, {k: own[k] for k in own if k not in ("allOf", "oneOf", "anyOf")})
        # A schema that is built on one with a discriminator must give its own name there.
        return merged if "discriminator" in own else _merged(merged, _naming(merged, schema))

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
        options = _alternatives(self._references.follow(given), given, is_base=False)
        if not options:
            return self._chosen(self.flattened(given), given, (*within, reference), variant)
        made = []
        for choice in range(min(max(map(len, options)), _MAX_CHOICES)):
            schema = self.flattened(given, choice=choice)
            with suppress(_Endless):
                made.append(self._chosen(schema, given, (*within, reference), variant))
                # With all its optional properties, a value often fits two of a `oneOf`.
                for value in (made[-1], _required_part(made[-1], schema)):
                    if self._fitting.fits(value, given):
                        return value
        if not made:
            raise _Endless
        return made[0]

    def _chosen(self, schema: Json, given: Any, within: tuple[str, ...], variant: int) -> Any:
        """A value for `given`: a listed one that fits, or a made-up one. `schema` is `given`
        flattened."""
        own = [schema.get(key) for key in ("const", _NAME, "example", "default") if not variant]
        choices = items(schema.get("enum"))
        listed = [*own, *items(schema.get("examples"))[variant:], *choices[variant:], *choices]
        for example in listed:
            for value in () if example is None else self._readings(example):
                if self._fitting.fits(value, given):
                    return value
        match _type_of(schema):
            case "object":
                return self._object(schema, within, variant)
            case "array":
                return self._array(schema, within)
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
            if self._fitting.is_hidden(inner) or inner is False:
                continue
            if name in required or len(value) < least:
                value[name] = self._value(inner, within, variant)
            elif self._has_room(within) and len(value.keys() | required) < most:
                with suppress(_Endless):
                    made = self._value(inner, within, variant)
                    if isinstance(made, dict | list) or self._fitting.fits(made, inner):
                        value[name] = made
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


def _alternatives(own: Json, given: Any, *, is_base: bool) -> list[list[Any]]:
    """Its `oneOf` and its `anyOf`. Without either, a discriminator's `mapping` lists them."""
    found = [
        [each for each in items(own.get(key)) if obj(each).get("type") != "null"]
        for key in ("oneOf", "anyOf")
    ]
    if not (any(found) or is_base):
        folder, _, name = text(obj(given).get("$ref")).rpartition("/")
        targets = map(text, obj(obj(own.get("discriminator")).get("mapping")).values())
        others = (each for each in targets if each.rpartition("/")[2] != name)
        found = [[{"$ref": each if "/" in each else f"{folder}/{each}"} for each in others]]
    return list(filter(None, found))


def _required_part(value: Any, schema: Json) -> Any:
    if not isinstance(value, dict):
        return value
    kept = [*items(schema.get("required")), obj(schema.get("discriminator")).get("propertyName")]
    return {key: each for key, each in value.items() if key in kept}


def _naming(schema: Json, alternative: Any) -> Json:
    """The schema which says that the discriminator names this alternative."""
    discriminator, reference = obj(schema.get("discriminator")), text(obj(alternative).get("$ref"))
    if not (reference and discriminator.get("propertyName")):
        return {}
    own = reference.rpartition("/")[2]
    mapping = obj(discriminator.get("mapping"))
    name = next((key for key, to in mapping.items() if text(to).rpartition("/")[2] == own), own)
    return {"properties": {text(discriminator["propertyName"]): {_NAME: name}}}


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
