"""What a name in a template stands for: a variable, a parameter, a secret or a built-in."""

import time
from datetime import UTC, datetime
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from signallab.errors import LabError
from signallab.templating.generators import uuid
from signallab.templating.scope import Expression, Scope
from signallab.templating.values import Parts, as_str, follow, structured
from signallab.text import nearest

NAME = r"[A-Za-z_][A-Za-z0-9_]{0,127}"
#: Other functions are functions only before a bracket, so they stay free as names.
RESERVED = frozenset(
    ("vars", "params", "secret", "run", "node", "now", "counter")
    + ("uuid", "random_int", "random_float", "pick")
)
BUILT_IN: dict[Parts, Expression] = {
    ("counter",): attrgetter("counter"),
    ("run", "id"): attrgetter("run_id"),
    ("run", "seed"): attrgetter("seed"),
    ("node", "id"): attrgetter("node_id"),
    ("now",): lambda _: time.time_ns() // 1_000_000,
    ("now", "iso"): lambda _: f"{datetime.now(UTC).isoformat(timespec='milliseconds')[:-6]}Z",
    ("uuid",): uuid,
}
#: The parts of `journey`, and the attributes of a scope that hold them.
JOURNEY_PARTS: dict[Parts, str] = {("user",): "user", ("pass",): "pass_number"}
#: The error codes that `default` treats as an absent value.
ABSENT = frozenset(("name.unknown", "param.unknown", "secret.missing", "template.no_field"))


class Use(NamedTuple):
    """Something a template reads. A `name` is a variable, else a parameter.

    `journey` is `journey.user` or `journey.pass`, which a variable or parameter of that name hides.
    """

    kind: Literal["name", "vars", "params", "secret", "generated", "journey"]
    name: str
    #: Whether a `default` stands in for it.
    optional: bool = False
    #: The key that is read from it first, if that is written out.
    key: str | None = None


def lookup(use: Use, parts: Parts) -> Expression:
    """The expression that reads a name, and then these parts of its value."""
    kind, name = use.kind, use.name
    may_be_variable = kind in ("name", "vars")

    def look_up(scope: Scope) -> Any:
        if may_be_variable and name in scope.variables:
            value = scope.variables[name]
            return follow(value, parts, name) if parts else value
        texts = scope.secrets if kind == "secret" else scope.params
        if kind == "vars" or name not in texts:
            raise unknown_name(use, () if use.optional else (*scope.variables, *scope.params))
        return follow(structured(texts[name]), parts, name) if parts else texts[name]

    def look_up_keys(scope: Scope) -> Any:
        """A faster `look_up` for text keys, which falls back on it if anything is missing."""
        try:
            value = scope.variables[name]
            for key in parts:
                value = value[key]
        except (KeyError, TypeError):
            return look_up(scope)
        return value

    # A bare name is often a parameter, for which `look_up_keys` would raise and catch each time.
    has_only_keys = parts and all(isinstance(part, str) for part in parts)
    return look_up_keys if may_be_variable and has_only_keys else look_up


def journey_part(parts: Parts) -> Expression:
    """`journey.user` or `journey.pass`, unless the document has its own `journey`."""
    own, built_in = lookup(Use("name", "journey"), parts), attrgetter(JOURNEY_PARTS[parts])

    def look_up(scope: Scope) -> Any:
        if not scope.user or "journey" in scope.variables or "journey" in scope.params:
            return own(scope)
        return built_in(scope)

    return look_up


def indexed(whole: Expression, keys: list[Expression], name: str) -> Expression:
    """`name[key]…`, where the keys are computed. A negative position counts from the end."""

    def look_up(scope: Scope) -> Any:
        value = whole(scope)
        for key in keys:
            value = structured(value)
            value = follow(value, (_part(key(scope), value),), name)
        return value

    return look_up


def _part(key: Any, within: Any) -> str | int:
    """A table's cells are text, so digits name a position in a list too."""
    text = as_str(key)
    is_position = isinstance(within, list) and len(text) < 19 and text.removeprefix("-").isdecimal()
    return int(text) if is_position else text


def unknown_name(use: Use, known: tuple[str, ...]) -> LabError:
    """The error for a name that stands for nothing, with the nearest of the `known` ones."""
    codes = {"secret": "secret.missing", "params": "param.unknown"}
    near = nearest(use.name, known) if use.kind != "secret" else {}
    return LabError(codes.get(use.kind, "name.unknown"), name=use.name, **near)
