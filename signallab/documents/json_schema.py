"""A document's types as JSON Schema (draft 7), so that an editor can complete and check a file.

msgspec's own schema describes only the usual way to write each field, and would reject the
shorthands and templated numbers that `reading.py` takes.
"""

from collections.abc import Callable, Iterable
from inspect import cleandoc
from typing import Any

from msgspec import NODEFAULT, inspect

from signallab.documents.fields import fields_of, type_of, unwrap
from signallab.documents.numbers import NumberType
from signallab.documents.relays import OneWay, with_preset
from signallab.errors import LabError

Schema = dict[str, Any]
#: Turns a shorthand into the usual way to write a field, and returns anything else as it is.
Accept = Callable[[Any], Any]

#: A number may be written as text that spells one, or as a template.
_NUMBER_AS_TEXT = r"^\s*[-+]?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?\s*$|\{\{"
_WORD = "word"
#: A value of each JSON type. Giving them to a field's `accept` shows which shorthands it has.
_SAMPLES: dict[str, Any] = {
    "string": _WORD,
    "number": 1,
    "boolean": True,
    "null": None,
    "array": [_WORD],
    "object": {_WORD: _WORD},
}


class Schemas:
    """Makes schemas of annotated types. `definitions` collects the structs that they refer to.

    A definition has a struct's keys only. Its JSON type and its required keys stand where it is
    used, because shorthands change them from place to place.
    """

    def __init__(self) -> None:
        self.definitions: dict[str, Schema] = {}

    def of(self, annotation: Any) -> Schema:
        """The schema of a type, whose references lead into `definitions`."""
        return self._annotated(type_of(annotation))

    def _annotated(self, annotated: inspect.Type) -> Schema:
        kind, marks = unwrap(annotated)
        accept = marks.get("accept") or _own_accept(kind)
        schema = self._usual(kind, accept)
        if accept and "type" in schema:
            _add_shorthands(schema, kind, accept)
        if "description" in marks:
            schema["description"] = marks["description"]
        return schema

    def _usual(self, kind: inspect.Type, accept: Accept | None) -> Schema:
        match kind:
            case inspect.AnyType():
                return {}
            case inspect.StrType():
                sizes = _given(minLength=kind.min_length, maxLength=kind.max_length)
                return {"type": ["string", "number", "boolean"], **sizes}
            case inspect.BytesType():
                return {"type": ["string"], "contentEncoding": "base64"}
            case inspect.BoolType():
                return {"type": ["boolean"]}
            case inspect.IntType() | inspect.FloatType():
                return _number(kind)
            case inspect.LiteralType():
                return {"enum": _spellings(kind.values)}
            case inspect.ListType():
                sizes = _given(minItems=kind.min_length, maxItems=kind.max_length)
                return {"type": ["array"], "items": self._annotated(kind.item_type), **sizes}
            case inspect.TupleType():
                items = [self._annotated(item) for item in kind.item_types]
                size = len(items)
                return {"type": ["array"], "items": items, "minItems": size, "maxItems": size}
            case inspect.DictType():
                values = self._annotated(kind.value_type)
                sizes = _given(maxProperties=kind.max_length)
                return {"type": ["object"], "additionalProperties": values, **sizes}
            case inspect.StructType():
                return {"type": ["object"], **self._struct(kind, accept)}
            case inspect.UnionType(types=(_, inspect.LiteralType() | inspect.ListType())):
                return {"anyOf": [self._annotated(each) for each in kind.types]}
            case inspect.UnionType():
                return {"type": ["object"], **self._tagged(_structs_of(kind), accept)}
        raise TypeError(f"documents cannot hold {kind}")

    def _tagged(self, structs: list[inspect.StructType], accept: Accept | None) -> Schema:
        """One of several structs, which a key such as `type` tells apart."""
        key = str(structs[0].tag_field)
        if all(key not in _required(struct, accept) for struct in structs):
            return {"anyOf": [self._struct(struct, accept) for struct in structs]}
        # With `if`, an editor reports the mistake in the chosen struct, and not one in every other.
        branches = [
            {
                "if": {"properties": {key: {"const": struct.tag}}, "required": [key]},
                "then": self._struct(struct, accept),
            }
            for struct in structs
        ]
        tags = {"enum": [struct.tag for struct in structs]}
        return {"properties": {key: tags}, "required": [key], "allOf": branches}

    def _struct(self, kind: inspect.StructType, accept: Accept | None) -> Schema:
        name = kind.cls.__name__
        if name not in self.definitions:
            self.definitions[name] = {}  # Steps hold steps, so the name is taken before the fields.
            self.definitions[name] = self._definition(kind)
        reference = {"allOf": [{"$ref": f"#/definitions/{name}"}]}
        return reference | _given(required=_required(kind, accept) or None)

    def _definition(self, kind: inspect.StructType) -> Schema:
        keys = {field.encode_name: self._field(field) for field in fields_of(kind.cls)}
        if kind.tag_field:
            keys[kind.tag_field] = {"const": kind.tag}
        description = cleandoc(kind.cls.__doc__ or "") or None
        return {
            **_given(description=description),
            "properties": keys,
            "additionalProperties": False,
        }

    def _field(self, field: inspect.Field) -> Schema:
        schema = self._annotated(field.type)
        if not field.required:
            _allow_null(schema)
        if field.default is not NODEFAULT and isinstance(field.default, str | int | float):
            schema["default"] = field.default
        return schema


def _own_accept(kind: inspect.Type) -> Accept | None:
    """The struct's own `accept`, which applies in every field of that type."""
    if not isinstance(kind, inspect.StructType):
        return None
    if kind.cls is OneWay:  # The enclosing profile takes a preset's name for `up` or `down`.
        return with_preset
    return getattr(kind.cls, "accept", None)


def _add_shorthands(schema: Schema, kind: inspect.Type, accept: Accept) -> None:
    """Also allow each JSON type that `accept` turns into the field's own."""
    for name, sample in _SAMPLES.items():
        if name not in schema["type"] and type(_expanded(accept, sample)) is not type(sample):
            schema["type"].append(name)
    words = _words_for(kind, _expanded(accept, _WORD))
    if words:
        schema["if"] = {"type": "string"}
        schema["then"] = {"enum": words}


def _expanded(accept: Accept, sample: Any) -> Any:
    """What `accept` makes of a sample.

    An error means that `accept` tried to parse the sample, so its JSON type is a shorthand too.
    """
    try:
        return accept(sample)
    except LabError:
        return {}


def _words_for(kind: inspect.Type, expanded: Any) -> list[Any]:
    """The words that a shorthand may be, if it stands for a key with choices, as `"4g"` does."""
    if not isinstance(expanded, dict) or len(expanded) != 1:
        return []
    words: list[Any] = []
    for struct in _structs_of(kind):
        if struct.tag_field in expanded:
            words.append(struct.tag)
        for field in struct.fields:
            choices = unwrap(field.type)[0]
            if field.encode_name in expanded and isinstance(choices, inspect.LiteralType):
                words += choices.values
    return words


def _required(kind: inspect.StructType, accept: Accept | None) -> list[str]:
    """The keys that must be written, without those that `accept` supplies, like a step's id."""
    keys = [field.encode_name for field in kind.fields if field.required]
    if kind.tag_field:
        keys.append(kind.tag_field)
    if not accept:
        return keys
    sample = dict.fromkeys([*keys, *(field.encode_name for field in kind.fields)], _WORD)

    def is_supplied(key: str) -> bool:
        return key in accept({other: _WORD for other in sample if other != key})

    return [key for key in keys if not is_supplied(key)]


def _structs_of(kind: inspect.Type) -> list[inspect.StructType]:
    members = kind.types if isinstance(kind, inspect.UnionType) else (kind,)
    return [each for each, _ in map(unwrap, members) if isinstance(each, inspect.StructType)]


def _number(kind: NumberType) -> Schema:
    name = "integer" if isinstance(kind, inspect.IntType) else "number"
    limits = _given(minimum=kind.ge, maximum=kind.le)
    return {"type": [name, "string"], "pattern": _NUMBER_AS_TEXT, **limits}


def _spellings(choices: Iterable[Any]) -> list[Any]:
    """Each choice. A choice that is all digits is listed both as a number and as text."""
    spellings: list[Any] = []
    for choice in choices:
        spellings += [int(choice), str(choice)] if str(choice).isdigit() else [choice]
    return spellings


def _allow_null(schema: Schema) -> None:
    """Also allow null, which the reader treats as a key that was left out."""
    if "enum" in schema:
        schema["enum"].append(None)
    elif "type" in schema:
        schema["type"] = list(dict.fromkeys([*schema["type"], "null"]))
    elif "anyOf" in schema:
        schema["anyOf"].append({"type": "null"})


def _given(**keywords: Any) -> Schema:
    return {name: value for name, value in keywords.items() if value is not None}
