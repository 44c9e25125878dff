"""Flags that derive from a struct's fields, as `signallab.load.options.option` marks them."""

from dataclasses import field, make_dataclass
from typing import Annotated, Any, Literal

from msgspec import Struct, inspect
from typer import Option

from signallab.documents.fields import fields_of, unwrap

_PLAIN = {inspect.IntType: int, inspect.FloatType: float}


def flags_of(struct: type[Struct]) -> type:
    """A dataclass that gives a command these flags. The document reader judges their values."""
    declared = []
    for each in fields_of(struct):
        kind, marks = unwrap(each.type)
        if marks.get("flags"):
            metavar = None if isinstance(kind, inspect.BoolType) else marks["metavar"] or None
            flag = Option(*marks["flags"], metavar=metavar, help=marks["help"])
            if each.required:
                declared.append((each.name, Annotated[_typed(kind), flag], field()))
            elif isinstance(kind, inspect.BoolType):
                declared.append((each.name, Annotated[bool, flag], field(default=False)))
            else:
                declared.append(
                    (each.name, Annotated[_typed(kind) | None, flag], field(default=None))
                )
    return make_dataclass(f"{struct.__name__}Flags", declared, kw_only=True)


def _typed(kind: inspect.Type) -> Any:
    if isinstance(kind, inspect.LiteralType):
        return Literal[kind.values]
    return list[str] if isinstance(kind, inspect.ListType) else _PLAIN.get(type(kind), str)
