"""Whether a value fits a schema of any version of OpenAPI, in the direction that it travels."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators

from signallab.errors import LabError
from signallab.importing.loose import Json, items, obj
from signallab.importing.references import References
from signallab.templating.matching import regex

#: A check that has followed this many references is given up, since a schema may hold itself.
_MAX_REFERENCES = 20_000
_STANDARD = Draft202012Validator.VALIDATORS

Errors = Iterator[ValidationError]


class Fitting:
    """The library's validator, with OpenAPI's keywords. `hidden` is `readOnly` or `writeOnly`."""

    def __init__(self, references: References, hidden: str) -> None:
        self._references = references
        self._hidden = hidden
        self._followed = 0
        keywords = {
            "$ref": self._ref,
            "required": self._required,
            hidden: self._left_out,
            "type": _type,
            "pattern": _pattern,
            "minimum": _bound("minimum", "exclusiveMinimum"),
            "maximum": _bound("maximum", "exclusiveMaximum"),
            "exclusiveMinimum": _unless_a_flag("exclusiveMinimum"),
            "exclusiveMaximum": _unless_a_flag("exclusiveMaximum"),
            "oneOf": _one_of,
            # The library would search these with a regex engine that has no bound on its time.
            "patternProperties": lambda *_: (),
            "unevaluatedProperties": lambda *_: (),
            "additionalProperties": _additional,
        }
        self._validator = validators.extend(Draft202012Validator, keywords)

    def fits(self, value: Any, schema: Any) -> bool:
        """Whether the value fits. Any value fits a schema that is itself broken or endless."""
        self._followed = 0
        try:
            return bool(self._validator(schema).is_valid(value))
        except Exception:  # The library trusts a schema, and so fails in any way on a wrong one.
            return True

    def _ref(self, validator: Any, reference: str, value: Any, _: Json) -> Errors:
        self._followed += 1
        if self._followed > _MAX_REFERENCES:
            raise RecursionError
        target = self._references.follow({"$ref": reference})
        # With `$schema`, the library would change to a validator without our keywords.
        yield from validator.descend(value, {k: v for k, v in target.items() if k != "$schema"})

    def _required(self, validator: Any, names: Any, value: Any, schema: Json) -> Errors:
        properties = obj(schema.get("properties"))
        for name in items(names) if isinstance(value, dict) else ():
            if name not in value and not self.is_hidden(properties.get(name)):
                yield ValidationError(name)

    def _left_out(self, validator: Any, is_hidden: Any, value: Any, _: Json) -> Errors:
        if is_hidden is True:
            yield ValidationError(self._hidden)

    def is_hidden(self, schema: Any) -> bool:
        """Whether a property is left out here: `readOnly` in requests, `writeOnly` in answers."""
        own = self._references.follow(schema)
        parts = [own, *map(self._references.follow, items(own.get("allOf")))]
        return any(each.get(self._hidden) is True for each in parts)


def _type(validator: Any, kind: Any, value: Any, schema: Json) -> Errors:
    if value is not None or not (schema.get("nullable") or schema.get("x-nullable")):
        yield from _STANDARD["type"](validator, kind, value, schema)


def _pattern(validator: Any, pattern: str, value: Any, _: Json) -> Errors:
    try:
        is_wrong = isinstance(value, str) and not regex(pattern).search(value)
    except LabError:  # Such as a look-ahead, which our engine lacks.
        return
    if is_wrong:
        yield ValidationError(pattern)


def _bound(keyword: str, exclusive: str) -> Any:
    """Before OpenAPI 3.1, a flag beside a bound made it exclusive."""

    def check(validator: Any, bound: Any, value: Any, schema: Json) -> Errors:
        meant = exclusive if schema.get(exclusive) is True else keyword
        yield from _STANDARD[meant](validator, bound, value, schema)

    return check


def _unless_a_flag(keyword: str) -> Any:
    def check(validator: Any, bound: Any, value: Any, schema: Json) -> Errors:
        if not isinstance(bound, bool):
            yield from _STANDARD[keyword](validator, bound, value, schema)

    return check


def _one_of(validator: Any, alternatives: Any, value: Any, schema: Json) -> Errors:
    """Check `oneOf`. With a discriminator, a value may fit several alternatives."""
    keyword = "anyOf" if "discriminator" in schema else "oneOf"
    yield from _STANDARD[keyword](validator, alternatives, value, schema)


def _additional(validator: Any, others: Any, value: Any, schema: Json) -> Errors:
    if "patternProperties" not in schema:
        yield from _STANDARD["additionalProperties"](validator, others, value, schema)
