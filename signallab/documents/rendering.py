"""Renders one part again and again, doing only what differs from one time to the next."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from signallab.documents.fields import Text, rewritten, texts
from signallab.errors import LabError
from signallab.problems import Path
from signallab.templating import Scope, Use, compile_template

S = TypeVar("S", bound=Struct)
#: Says whether something that a template reads can differ between renderings.
Varies = Callable[[Use], bool]
_Fill = Callable[[Scope], Any]


class _Gap(NamedTuple):
    """A placeholder for a text that must be rendered each time."""

    fill: _Fill


def varying_texts(part: Struct, varies: Varies) -> list[Text]:
    """The texts of a part that must be rendered each time. Each has its `path`."""
    return [text for text in texts(part) if _is_varying(text, varies)]


def renderer(part: S, scope: Scope, varies: Varies, at: Path = ()) -> Callable[[Scope], S]:
    """A function that gives what `rendered` would. What does not vary is filled in from `scope`."""

    def prepare(text: Text) -> Any:
        return _Gap(_text_filler(text)) if _is_varying(text, varies) else text.filled_in(scope)

    prepared = rewritten(part, prepare, at)
    return _filler(prepared) or (lambda _: prepared)


def _is_varying(text: Text, varies: Varies) -> bool:
    return text.scope not in (None, "request") and any(
        map(varies, compile_template(text.value).uses)
    )


def _text_filler(text: Text) -> _Fill:
    render, check = compile_template(text.value).render, text.check

    def fill(scope: Scope) -> Any:
        try:
            return check(render(scope))
        except LabError as error:  # `located` would cost more than the rendering.
            raise LabError([each.at(field=text.path) for each in error.problems]) from None

    return fill


def _filler(value: Any) -> _Fill | None:
    """A function that copies a value and fills its gaps, or None if it has none."""
    members: dict[Any, Any]
    match value:
        case _Gap():
            return value.fill
        case Struct():
            members = {name: getattr(value, name) for name in value.__struct_fields__}
        case dict():
            members = value
        case list() | tuple():
            members = dict(enumerate(value))
        case _:
            return None
    gaps = [(key, fill) for key, member in members.items() if (fill := _filler(member))]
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
