"""Flags that derive from a struct's fields, as `signallab.documents.options.option` marks them."""

from collections.abc import Collection
from dataclasses import field, make_dataclass
from typing import Annotated, Any, Literal

from msgspec import Struct, inspect
from typer import Option

from signallab.documents.fields import fields_of, unwrap

_PLAIN = {inspect.IntType: int, inspect.FloatType: float}


def flags_of(struct: type[Struct], *, but: Collection[str] = ()) -> type:
    """A dataclass that gives a command the flags that the struct's fields name."""
    wanted = (each for each in fields_of(struct) if each.name not in but)
    declared = [flag_for(each) for each in wanted if unwrap(each.type)[1].get("flags")]
    return make_dataclass(f"{struct.__name__}Flags", declared, kw_only=True)


def flag_names(option: inspect.Field) -> tuple[str, ...]:
    """The flags that a field names, or else its own name, as `--no-name` if it is true at first."""
    prefix = "--no-" if option.default is True else "--"
    return unwrap(option.type)[1].get("flags") or (prefix + option.name.replace("_", "-"),)


def flag_for(option: inspect.Field) -> tuple[str, Any, Any]:
    """One field of such a dataclass. The document reader judges its value."""
    kind, marks = unwrap(option.type)
    described = marks.get("description")
    help = marks.get("help") or (f"{described[0].upper()}{described[1:]}." if described else "")
    if isinstance(kind, inspect.BoolType):
        switch = Option(*flag_names(option), help=help)
        return option.name, Annotated[bool, switch], field(default=False)
    if option.default and isinstance(option.default, str | int):
        help = f"{help} [default: {option.default}]".lstrip()
    typed = _typed(kind, marks)
    metavar = marks.get("metavar") or ("N" if typed in _PLAIN.values() else None)
    flag = Option(*flag_names(option), metavar=metavar, help=help)
    if option.required:
        return option.name, Annotated[typed, flag], field()
    return option.name, Annotated[typed | None, flag], field(default=None)


def _typed(kind: inspect.Type, marks: dict[str, Any]) -> Any:
    if isinstance(kind, inspect.LiteralType) and "accept" not in marks:
        return Literal[kind.values]
    repeats = isinstance(kind, inspect.ListType) or marks.get("repeats")
    return list[str] if repeats else _PLAIN.get(type(kind), str)
