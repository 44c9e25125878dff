"""Renders one part again and again, doing only what differs from one time to the next."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from signallab.documents.fields import Text, rewritten, texts
from signallab.errors import LabError, located
from signallab.problems import Path
from signallab.templating import Use, compile_template
from signallab.templating.scope import Scope
from signallab.templating.template import Template

S = TypeVar("S", bound=Struct)
T = TypeVar("T")
#: Says whether something that a template reads can differ between renderings.
Varies = Callable[[Use], bool]
_Fill = Callable[[Scope], Any]


class Field:
    """A text of a document that must be rendered each time. Its errors name its place."""

    def __init__(self, text: Text, template: Template) -> None:
        self.text = text
        self.template = template
        self._has_check = bool(text.rule or text.number)

    def render(self, scope: Scope) -> Any:
        """The field's value, checked against its rule. A hot path."""
        try:
            final = self.template.render(scope)
            return self.text.check(final) if self._has_check else final
        except LabError as error:
            raise self._located(error) from None

    def render_bytes(self, scope: Scope) -> bytes:
        """The rendered text in UTF-8. The caller must `check` it. A hot path."""
        try:
            return self.template.render_bytes(scope)
        except LabError as error:
            raise self._located(error) from None

    def check(self, data: bytes) -> None:
        """Raise if what `render_bytes` gave breaks the field's rule."""
        try:
            self.text.check(data.decode(errors="replace"))
        except LabError as error:
            raise self._located(error) from None

    def _located(self, error: LabError) -> LabError:
        return LabError([each.at(field=self.text.path) for each in error.problems])


class Given(str):
    """Stands in a script's node for the argument at this `position` of each call."""

    position: int

    def __new__(cls, position: int) -> "Given":
        given = str.__new__(cls, "{{argument}}")
        given.position = position
        return given


class Argument(Field):
    """A field that takes a script's argument: any bytes, and not a template. A hot path."""

    def __init__(self, text: Text, position: int) -> None:
        Field.__init__(self, text, text.template())
        self._position = position

    def render(self, scope: Scope) -> Any:
        with located(field=self.text.path):
            return self.text.check(self.render_bytes(scope).decode(errors="replace"))

    def render_bytes(self, scope: Scope) -> bytes:
        assert scope.arguments is not None
        return scope.arguments[self._position]


def filled(value: Any, scope: Scope) -> Any:
    """Render a value of a `planned` part if it is a `Field`, or else return it. A hot path."""
    return value.render(scope) if isinstance(value, Field) else value


def varying_texts(part: Struct, varies: Varies) -> list[Text]:
    """The texts of a part that must be rendered each time. Each has its `path`."""
    return [text for text in texts(part) if _is_varying(text, varies)]


def planned(part: S, scope: Scope, varies: Varies, at: Path = ()) -> S:
    """A copy in which each text that varies is a `Field`. All else is filled in from `scope`."""

    def plan(text: Text) -> Any:
        if isinstance(text.value, Given):
            return Argument(text, text.value.position)
        if not _is_varying(text, varies):
            return text.filled_in(scope)
        with located(field=text.path):
            return Field(text, text.template().folded(scope, varies))

    return rewritten(part, plan, at)


def renderer(part: S, scope: Scope, varies: Varies, at: Path = ()) -> Callable[[Scope], S]:
    """A function that gives what `rendered` would. What does not vary is filled in from `scope`."""
    return filler(planned(part, scope, varies, at))


def filler(plan: T) -> Callable[[Scope], T]:
    """A function that copies what `planned` gave, or a piece of it, and renders its fields."""
    return _filler(plan) or (lambda _: plan)


def _is_varying(text: Text, varies: Varies) -> bool:
    return text.scope not in (None, "request") and any(
        map(varies, compile_template(text.value).uses)
    )


def _filler(value: Any) -> _Fill | None:
    """A function that copies a value and fills its gaps, or None if it has none."""
    members: dict[Any, Any]
    if isinstance(value, Field):
        return value.render
    if isinstance(value, Struct):
        members = {name: getattr(value, name) for name in value.__struct_fields__}
    elif isinstance(value, dict):
        members = value
    elif isinstance(value, (list, tuple)):
        members = dict(enumerate(value))
    else:
        return None
    gaps = [(key, own) for key, member in members.items() if (own := _filler(member))]
    if not gaps:
        return None
    if isinstance(value, Struct):
        return lambda scope: replace(value, **{key: fill(scope) for key, fill in gaps})
    if isinstance(value, dict):
        return lambda scope: value | {key: fill(scope) for key, fill in gaps}

    def fill_items(scope: Scope) -> Any:
        items = list(value)
        for position, fill in gaps:
            items[position] = fill(scope)
        return items if type(value) is list else tuple(items)

    return fill_items
