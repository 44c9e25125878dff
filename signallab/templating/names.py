"""What a name in a template stands for: a variable, a parameter, a secret or a built-in."""

import time
from functools import lru_cache
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from signallab.errors import LabError
from signallab.templating.generators import Uuid
from signallab.templating.scope import Expression, Scope
from signallab.templating.values import Parts, as_str, part_of, structured
from signallab.text import nearest

NAME = r"[A-Za-z_][A-Za-z0-9_]{0,127}"
#: Other functions are functions only before a bracket, so they stay free as names.
RESERVED = frozenset(
    ("vars", "params", "secret", "run", "node", "now", "counter")
    + ("uuid", "random_int", "random_float", "pick")
)
JOURNEY_PARTS = (("user",), ("pass",))
#: The error codes that `default` treats as an absent value.
ABSENT = frozenset(("name.unknown", "param.unknown", "secret.missing", "template.no_field"))
#: What becomes of a value: the text shows it, only its hash, or only what was signed with it.
Role = Literal["shown", "hashed", "signing"]


class Use(NamedTuple):
    """Something a template reads. A `name` is a variable, else a parameter.

    `journey` is `journey.user` or `journey.pass`, which a variable or parameter of that name hides.
    """

    kind: Literal["name", "vars", "params", "secret", "generated", "journey"]
    name: str
    #: Whether a `default` stands in for it.
    optional: bool = False
    #: The key that is read from it first, if that is written out. For `pick`: its choices, with
    #: commas between, if they are all bare words that could be names.
    key: str | None = None
    role: Role = "shown"


class Lookup(Expression):
    """Reads a name, and then these parts of its value."""

    def __init__(self, use: Use, parts: Parts) -> None:
        self._use = use
        self._name = use.name
        self._parts = parts
        self._may_be_variable = use.kind in ("name", "vars")
        self._may_be_text = use.kind != "vars"
        self._is_secret = use.kind == "secret"

    def evaluate(self, scope: Scope) -> Any:
        return self.read(scope, False)

    def read(self, scope: Scope, may_lack: bool) -> Any:
        """If it `may_lack`, what is missing is None, which costs far less than an error."""
        name = self._name
        if self._may_be_variable and name in scope.variables:
            return part_of(scope.variables[name], self._parts, name, may_lack)
        texts = scope.secrets if self._is_secret else scope.params
        if self._may_be_text and name in texts:
            return part_of(texts[name], self._parts, name, may_lack)
        if may_lack:
            return None
        known = () if self._use.optional else (*scope.variables, *scope.params)
        raise unknown_name(self._use, known)

    def is_unset(self, scope: Scope) -> bool:
        """Whether the name stands for nothing."""
        if self._may_be_variable and self._name in scope.variables:
            return False
        texts = scope.secrets if self._is_secret else scope.params
        return not (self._may_be_text and self._name in texts)


class JourneyPart(Expression):
    """`journey.user` or `journey.pass`, unless the document has its own `journey`."""

    def __init__(self, parts: Parts) -> None:
        self._own = Lookup(Use("name", "journey"), parts)
        self._is_user = parts == ("user",)

    def evaluate(self, scope: Scope) -> Any:
        if not (scope.user and self._own.is_unset(scope)):
            return self._own.evaluate(scope)
        return scope.user if self._is_user else scope.pass_number


class Indexed(Expression):
    """`name[key]…`, where the keys are computed. A negative position counts from the end."""

    def __init__(self, whole: Expression, keys: list[Expression], name: str) -> None:
        self._whole = whole
        self._keys = keys
        self._name = name

    def evaluate(self, scope: Scope) -> Any:
        value = self._whole.evaluate(scope)
        for key in self._keys:
            value = structured(value)
            value = part_of(value, (_part(key.evaluate(scope), value),), self._name)
        return value


def _part(key: Any, within: Any) -> str | int:
    """A table's cells are text, so digits name a position in a list too."""
    text = as_str(key)
    is_position = isinstance(within, list) and len(text) < 19 and text.removeprefix("-").isdecimal()
    return int(text) if is_position else text


class Counter(Expression):
    """`counter`."""

    def evaluate(self, scope: Scope) -> Any:
        return scope.counter


class Now(Expression):
    """`now`, in Unix milliseconds."""

    def evaluate(self, scope: Scope) -> Any:
        return scope.now_ms()


class IsoNow(Expression):
    """`now.iso`."""

    def evaluate(self, scope: Scope) -> Any:
        now_ms = scope.now_ms()
        return f"{_iso_second(now_ms // 1000)}.{now_ms % 1000:03d}Z"


@lru_cache(maxsize=1)
def _iso_second(unix_time: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(unix_time))


class Attribute(Expression):
    """Something that the scope knows of the run or the node."""

    def __init__(self, name: str) -> None:
        self._read = attrgetter(name)

    def evaluate(self, scope: Scope) -> Any:
        return self._read(scope)


BUILT_IN: dict[Parts, Expression] = {
    ("counter",): Counter(),
    ("run", "id"): Attribute("run_id"),
    ("run", "seed"): Attribute("seed"),
    ("node", "id"): Attribute("node_id"),
    ("now",): Now(),
    ("now", "iso"): IsoNow(),
    ("uuid",): Uuid(),
}


def unknown_name(use: Use, known: tuple[str, ...]) -> LabError:
    """The error for a name that stands for nothing, with the nearest of the `known` ones."""
    codes = {"secret": "secret.missing", "params": "param.unknown"}
    near = nearest(use.name, known) if use.kind != "secret" else {}
    return LabError(codes.get(use.kind, "name.unknown"), name=use.name, **near)
