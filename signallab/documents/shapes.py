"""A document's types as short descriptions, in which a part that recurs is described once."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import inspect

from signallab.documents.attachments import File
from signallab.documents.fields import fields_of, unwrap
from signallab.text import compact_json, snake_case

_TEMPLATED = {
    "run": "templated",
    "request": "templated",
    "params": "templated with parameters only",
    "setup": "templated with parameters and secrets only",
}
#: A part with fewer fields than this is repeated, since a pointer would be no shorter.
_FEWEST_SHARED_FIELDS = 3


class Shapes:
    """Describes the structs in `roots`. `parts` collects the structs that they share, by name.

    `names` sets the names of some shared parts. `elsewhere` maps a struct that the caller describes
    itself to the words that point there, such as "see load".
    """

    def __init__(
        self, roots: Iterable[type], names: dict[type, str], elsewhere: dict[type, str]
    ) -> None:
        self.parts: dict[str, Any] = {}
        self._names = dict(names)
        self._elsewhere = elsewhere
        self._uses: Counter[type] = Counter()
        for root in roots:
            self._count_in(root)

    def fields(self, kind: Any, but: tuple[str, ...] = ()) -> dict[str, Any]:
        """The shape of each field, by its name."""
        return {
            field.encode_name: _required(self._shape(field.type))
            if field.required
            else self._shape(field.type, field.default)
            for field in fields_of(kind)
            if field.encode_name not in but
        }

    def _count_in(self, struct: Any) -> None:
        waiting = [field.type for field in fields_of(struct)]
        while waiting:
            kind, marks = unwrap(waiting.pop())
            match kind:
                case _ if "shown" in marks:
                    pass
                case inspect.StructType() if kind.cls not in self._elsewhere:
                    self._uses[kind.cls] += 1
                    if self._uses[kind.cls] == 1:
                        self._count_in(kind.cls)
                case inspect.UnionType():
                    waiting += kind.types
                case inspect.ListType():
                    waiting.append(kind.item_type)

    def _shape(self, annotated: inspect.Type, default: Any = None) -> Any:
        """A scalar is a line of text, an object its fields, and a list holds its item's shape."""
        kind, marks = unwrap(annotated)
        note = marks.get("description")
        match kind:
            case _ if "shown" in marks:  # Such as a journey's steps, whose shape would never end.
                return marks["shown"]
            case inspect.StructType() if issubclass(kind.cls, File):
                return note or doc(kind.cls).removesuffix(".")
            case inspect.StructType():
                return self._elsewhere.get(kind.cls) or self._part(kind, note)
            case inspect.DictType() if isinstance(kind.value_type, inspect.StructType):
                return {"<name>": self._shape(kind.value_type)}
            case inspect.UnionType() if isinstance(unwrap(kind.types[0])[0], inspect.StructType):
                options = [self._shape(each) for each in kind.types]
                return options[0] if isinstance(options[0], str) else {"one of": options}
            case inspect.ListType():
                return [self._shape(kind.item_type)]
            case inspect.TupleType():
                return "[name, value], templated"
        facts = [_scalar(kind), _TEMPLATED.get(marks.get("scope", "")), note]
        if default not in (None, "", msgspec.NODEFAULT):
            facts.append(f"default {compact_json(default)}".replace('"', ""))
        return ", ".join(filter(None, facts))

    def _part(self, kind: inspect.StructType, note: str | None) -> Any:
        recurs = self._uses[kind.cls] > 1 and len(kind.fields) >= _FEWEST_SHARED_FIELDS
        if kind.cls not in self._names and (kind.tag_field or not recurs):
            return self._object(kind, note)
        if kind.cls not in self._names:
            name = snake_case(kind.cls.__name__)
            if name in self._names.values():
                name = f"{kind.cls.__module__.split('.')[-2]}_{name}"
            self._names[kind.cls] = name
        name = self._names[kind.cls]
        if name not in self.parts:
            self.parts[name] = self._object(kind, None)
        return ", ".join(filter(None, (f"see document.{name}", note)))

    def _object(self, kind: inspect.StructType, note: str | None) -> dict[str, Any]:
        tag = {kind.tag_field: kind.tag} if kind.tag_field else {}
        description = note or doc(kind.cls)
        return tag | ({"description": description} if description else {}) | self.fields(kind.cls)


def doc(kind: type) -> str:
    """A class's docstring on one line."""
    return " ".join((kind.__doc__ or "").split())


def _required(shape: Any) -> Any:
    if isinstance(shape, str):
        return f"{shape}, required"
    return [*shape, "required"] if isinstance(shape, list) else {"required": True, **shape}


def _scalar(kind: inspect.Type) -> str:
    match kind:
        case inspect.LiteralType():
            return "|".join(map(str, kind.values))
        case inspect.IntType() | inspect.FloatType():
            name = "int" if isinstance(kind, inspect.IntType) else "number"
            if kind.ge is None:
                return name
            return f"{name} {kind.ge}..{'' if kind.le is None else kind.le}"
        case inspect.UnionType():
            return " or ".join(_scalar(unwrap(each)[0]) for each in kind.types)
        case inspect.BoolType():
            return "bool"
        case inspect.DictType():
            return "object"
        case inspect.ListType():
            return "a list"
        case inspect.AnyType():
            return "any"
    return "text"
