"""What a document's types say about their fields, and the walk over a document's text.

A field's limits, description, rule and template scope are all in its annotation. The reader, the
validator, the renderer and `describe_nodes` work from there, so a field is described once.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, ClassVar, Literal, NamedTuple, TypeVar

from msgspec import Meta, Struct, inspect
from msgspec.structs import replace

from signallab.documents.numbers import NumberType, read_number
from signallab.errors import located
from signallab.problems import Path, Problem
from signallab.templating import Scope, Template, compile_template

#: The names that a field's template may use: all that the run knows at that step, the parameters
#: alone, the parameters and secrets (before the first step), or an emulator's request.
TemplateScope = Literal["run", "params", "setup", "request"]
#: Raises LabError if a field's final text is wrong. It also gets the struct that holds the field.
FieldRule = Callable[[str, Any], object]
Names = tuple[str, ...]
S = TypeVar("S", bound=Struct)

#: The field of a node that holds the templates of its numbers.
NUMBER_TEMPLATES = "number_templates"


class Part(Struct, kw_only=True):
    """The base of every struct that users write: a node, a request, a rule and so on."""

    #: Whether an unknown key here or below is an error rather than a warning.
    strict: ClassVar[bool] = False
    #: Whether texts here and below are templates. In a single send they are plain text.
    templated: ClassVar[bool] = False
    #: Keys that are an error here, each with its code.
    refused: ClassVar[dict[str, str]] = {}

    def faults(self) -> Iterable[Problem]:
        """The problems that involve several of this piece's fields, each at its field's key."""
        return ()


def about(
    description: str | None = None,
    *,
    scope: TemplateScope | None = None,
    rule: FieldRule | None = None,
    accept: Callable[[Any], Any] | None = None,
    shown: str | None = None,
    nests: bool = False,
    is_url: bool = False,
    **limits: Any,
) -> Meta:
    """Annotate a field. `accept` turns the other ways people write it into the usual one.

    `scope` makes it a template, and says which names it may read. `rule` checks its final text.
    `shown` is what `describe_nodes` says in place of the field's shape. A field that `nests`
    holds steps, which are not rendered with it but one by one as they run. In a template
    that `is_url`, each value is encoded for its place.
    """
    marks = {"scope": scope, "rule": rule, "accept": accept, "shown": shown, "nests": nests}
    marks["is_url"] = is_url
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
    """msgspec's description of a type, cached because working it out is slow."""
    return inspect.type_info(annotation)


@cache
def fields_of(struct: type[Struct]) -> tuple[inspect.Field, ...]:
    """The fields that users write."""
    kind = type_of(struct)
    assert isinstance(kind, inspect.StructType)
    return tuple(field for field in kind.fields if field.name != NUMBER_TEMPLATES)


class Text(NamedTuple):
    """A piece of a document's text that is a template, or has a rule to follow, or both."""

    value: str
    path: Path
    scope: TemplateScope | None
    rule: FieldRule | None
    owner: Any
    #: The names that the enclosing parts define for templates, such as an emulator's `let`.
    defined: Names = ()
    #: The field's type, if it is a number that is written as a template.
    number: NumberType | None = None
    is_url: bool = False

    def template(self) -> Template:
        template = compile_template(self.value)
        return template.as_url() if self.is_url else template

    def check(self, final: str) -> Any:
        """Turn the rendered text into the field's value, or raise if it breaks the rule."""
        if self.number:
            return read_number(final, self.number)
        if self.rule:
            self.rule(final, self.owner)
        return final

    def filled_in(self, scope: Scope) -> Any:
        """The field's value. An emulator's reply stays a template, for the emulator to fill in."""
        if self.scope == "request":
            return self.value
        with located(field=self.path):
            return self.check(self.template().render(scope) if self.scope else self.value)


def texts(part: Struct, at: Path = ()) -> list[Text]:
    """Every `Text` of a part, except those of the steps nested in it."""
    found: list[Text] = []

    def collect(text: Text) -> str:
        found.append(text)
        return text.value

    rewritten(part, collect, at)
    return found


def rendered(part: S, scope: Scope, at: Path = ()) -> S:
    """A copy with the texts that `texts` finds filled in, and checked against their rules."""
    return rewritten(part, lambda text: text.filled_in(scope), at)


def rewritten(part: S, change: Callable[[Text], Any], at: Path = (), defined: Names = ()) -> S:
    """A copy in which each text is what `change` gives for it, in the order of the fields."""
    if hasattr(part, "defines"):
        defined = (*defined, *part.defines())
    numbers = getattr(part, NUMBER_TEMPLATES, None) or {}
    untemplated = getattr(part, "untemplated", ())

    def member(value: Any, annotated: inspect.Type, path: Path) -> Any:
        if isinstance(value, Struct):
            return rewritten(value, change, path, defined)
        if not isinstance(value, str | list | tuple | dict):
            return value
        kind, marks = unwrap(annotated)
        if isinstance(value, str):
            if "scope" not in marks and "rule" not in marks:
                return value
            scope, rule = None if path[-1] in untemplated else marks.get("scope"), marks.get("rule")
            return change(Text(value, path, scope, rule, part, defined, None, "is_url" in marks))
        if isinstance(kind, inspect.TupleType):
            pairs = zip(value, kind.item_types, strict=True)
            return tuple(member(item, item_kind, path) for item, item_kind in pairs)
        inner = _type_within(annotated, kind, marks)
        if inner is None:
            return value
        if isinstance(value, dict):
            return {key: member(item, inner, (*path, key)) for key, item in value.items()}
        return [member(item, inner, (*path, position)) for position, item in enumerate(value)]

    changes: dict[str, Any] = {NUMBER_TEMPLATES: {}} if numbers else {}
    for field in fields_of(type(part)):
        path = (*at, field.encode_name)
        if field.name in numbers:
            kind = unwrap(field.type)[0]
            assert isinstance(kind, inspect.IntType)
            changes[field.name] = change(
                Text(numbers[field.name], path, "run", None, part, (), kind)
            )
        else:
            changes[field.name] = member(getattr(part, field.name), field.type, path)
    return replace(part, **changes)


def _type_within(
    annotated: inspect.Type, kind: inspect.Type, marks: dict[str, Any]
) -> inspect.Type | None:
    """The type of a list's items or an object's values, or None if they are not to be walked."""
    if "nests" in marks:
        return None
    if isinstance(kind, inspect.AnyType):  # In templated JSON, every string is a template.
        return annotated if "scope" in marks else None
    if isinstance(kind, inspect.DictType):
        return kind.value_type
    if isinstance(kind, inspect.ListType) and not isinstance(kind.item_type, inspect.AnyType):
        return kind.item_type
    return None
