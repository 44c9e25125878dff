"""Writes the types of a load's keywords from the declaration of its options: `make reference`.

Editors and type checkers read only what is written out. The declaration's own types would not do:
they describe a value after it has been read, and a caller may give it in more ways.
"""

from collections.abc import Iterator
from pathlib import Path

from msgspec import inspect

from signallab.documents.field_rules import one_or_more
from signallab.documents.fields import fields_of, unwrap
from signallab.load.options import CapacitySearch, FixedLoad, LoadOptions

MODULE = Path(__file__).parents[1] / "signallab" / "lab" / "keywords.py"
_HEAD = '''"""The keywords of `Lab.load` and `Lab.find_capacity`. For each, None is the default.

`make reference` generates this from `signallab/load/options.py`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Required, TypedDict'''
_OBJECT = "Mapping[str, Any]"
_PLAIN = {inspect.StrType: "str", inspect.IntType: "int", inspect.FloatType: "float"}
_PLAIN |= {inspect.BoolType: "bool", inspect.AnyType: "Any", inspect.DictType: _OBJECT}


def module() -> str:
    shared = set(LoadOptions.__struct_fields__)
    classes = (
        _typed_dict("_SharedKeywords(TypedDict", LoadOptions, but={"url"}),
        _typed_dict("LoadKeywords(_SharedKeywords", FixedLoad, but=shared),
        _typed_dict("CapacityKeywords(_SharedKeywords", CapacitySearch, but=shared),
    )
    return "\n\n\n".join((_HEAD, *map("\n".join, classes))) + "\n"


def _typed_dict(opening: str, declaration: type[LoadOptions], but: set[str]) -> Iterator[str]:
    yield f"class {opening}, total=False):"
    for field in fields_of(declaration):
        if field.name not in but:
            given = " | ".join(_ways(field.type))
            optional = given if given == "Any" else f"{given} | None"
            yield f"    {field.name}: {f'Required[{given}]' if field.required else optional}"


def _ways(annotated: inspect.Type) -> Iterator[str]:
    """The Python types in which a value of this type may be given."""
    kind, marks = unwrap(annotated)
    match kind:
        case inspect.ListType() if isinstance(kind.item_type, inspect.TupleType):
            yield from (_OBJECT, "Sequence[Sequence[str]]")
        case inspect.ListType():
            items = list(_ways(kind.item_type))
            yield f"Sequence[{' | '.join(items)}]"
            yield from items if marks.get("accept") is one_or_more else ()
        case inspect.StructType():  # Each has a short form, such as `p95_ms<50`.
            yield from (_OBJECT, "str")
        case inspect.LiteralType():
            yield f"Literal[{', '.join(map(repr, kind.values))}]".replace("'", '"')
        case inspect.UnionType():
            yield from (way for each in kind.types for way in _ways(each))
        case _:
            yield _PLAIN[type(kind)]
            yield from ["Path"] if marks.get("metavar") == "FILE" else ()


if __name__ == "__main__":
    MODULE.write_text(module())
