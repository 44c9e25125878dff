"""What a document's types say about their fields, and the walk over a document's text.

A field's limits, description, form and template scope are all in its annotation. The reader, the
validator, the renderer and `describe_nodes` work from there, so a field is described once.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from msgspec import Meta, Struct, inspect
from msgspec.structs import replace

from signallab.errors import Path, Problem, located
from signallab.templating import Scope, compile_template

#: What a field's template sees: all that the run knows at that step, the parameters alone, the
#: parameters and secrets (before the first step), or an emulator's request.
Sees = Literal["run", "params", "setup", "request"]
#: Raises LabError if a field's final text is wrong. It also gets the struct that holds the field.
Form = Callable[[str, Any], object]
S = TypeVar("S", bound=Struct)


class Part(Struct, kw_only=True):
    """A piece of a document."""

    #: Whether an unknown key here or below is an error rather than a warning.
    strict: ClassVar[bool] = False
    #: Whether the templates here and below are rendered, which those of a single send are not.
    templated: ClassVar[bool] = False
    #: Keys that are an error here, each with its code.
    refused: ClassVar[dict[str, str]] = {}

    def faults(self) -> Iterable[Problem]:
        """Problems between this piece's fields. Each names its field by its own key."""
        return ()


def about(
    description: str | None = None,
    *,
    sees: Sees | None = None,
    form: Form | None = None,
    accept: Callable[[Any], Any] | None = None,
    shown: str | None = None,
    **limits: Any,
) -> Meta:
    """Annotate a field. `accept` turns the other ways people write it into the usual one.

    `shown` is what `describe_nodes` says in place of the field's shape.
    """
    marks = {"sees": sees, "form": form, "accept": accept, "shown": shown}
    extra = {name: mark for name, mark in marks.items() if mark}
    return Meta(description=description, extra=extra or None, **limits)


def unwrap(kind: inspect.Type) -> tuple[inspect.Type, dict[str, Any]]:
    """A type without its annotation and its `| None`, and what the annotation said."""
    marks: dict[str, Any] = {}
    while True:
        if isinstance(kind, inspect.Metadata):
            marks = {**(kind.extra_json_schema or {}), **(kind.extra or {}), **marks}
            kind = kind.type
        elif isinstance(kind, inspect.UnionType) and kind.includes_none:
            rest = tuple(each for each in kind.types if not isinstance(each, inspect.NoneType))
            kind = rest[0] if len(rest) == 1 else inspect.UnionType(rest)
        else:
            return kind, marks


@cache
def type_of(annotation: Any) -> inspect.Type:
    return inspect.type_info(annotation)


def fields_of(struct: type[Struct]) -> tuple[inspect.Field, ...]:
    kind = type_of(struct)
    assert isinstance(kind, inspect.StructType)
    return kind.fields


class Text(NamedTuple):
    """One templated or formed piece of text in a document."""

    value: str
    path: Path
    sees: Sees | None
    form: Form | None
    owner: Any

    def check(self, final: str) -> str:
        if self.form:
            self.form(final, self.owner)
        return final


def texts(part: Struct) -> list[Text]:
    found: list[Text] = []

    def collect(text: Text) -> str:
        found.append(text)
        return text.value

    _rewrite(part, type_of(type(part)), (), part, collect)
    return found


def rendered(part: S, scope: Scope, at: Path = ()) -> S:
    """A copy with its templates filled in and its forms checked, but for emulators' replies."""

    def render(text: Text) -> str:
        if text.sees == "request":
            return text.value
        with located(field=text.path):
            return text.check(
                compile_template(text.value).render(scope) if text.sees else text.value
            )

    copy: S = _rewrite(part, type_of(type(part)), at, part, render)
    return copy


def _rewrite(
    value: Any, kind: inspect.Type, path: Path, owner: Any, change: Callable[[Text], str]
) -> Any:
    if isinstance(value, Struct):
        changes = {
            field.name: _rewrite(
                getattr(value, field.name), field.type, (*path, field.encode_name), value, change
            )
            for field in fields_of(type(value))
        }
        return replace(value, **changes)
    if not isinstance(value, str | list | tuple):
        return value
    kind, marks = unwrap(kind)
    if isinstance(value, str) and ("sees" in marks or "form" in marks):
        return change(Text(value, path, marks.get("sees"), marks.get("form"), owner))
    if isinstance(kind, inspect.ListType):
        items = enumerate(value)
        return [_rewrite(item, kind.item_type, (*path, at), owner, change) for at, item in items]
    if isinstance(kind, inspect.TupleType):
        pairs = zip(value, kind.item_types, strict=True)
        return tuple(_rewrite(item, item_kind, path, owner, change) for item, item_kind in pairs)
    return value
