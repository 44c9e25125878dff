"""Builds the conditions of a route, as its document writes them."""

from collections.abc import Iterable, Sequence

from signallab.errors import LabError
from signallab.importing.journey import escaped
from signallab.importing.loose import Json
from signallab.protocols.http.conditions import MAX_CONDITIONS
from signallab.templating import matching

#: True and False stand for a condition that every request meets, or none.
Condition = Json | bool


class Unsupported(Exception):
    """No condition says what the source does. Its text names that part of the source."""


def test(on: str, name: str, op: str, value: str = "", ignore: Sequence[str] = ()) -> Json:
    """A condition whose name and value are plain text."""
    condition = {"on": on, "name": escaped(name), "op": op, "value": escaped(value)}
    return {key: each for key, each in (condition | {"ignore": [*ignore]}).items() if each}


def where(on: str, name: str, inner: Condition) -> Condition:
    """A condition that holds if some value of this name meets `inner`."""
    if isinstance(inner, bool):
        # In JSON, null and an empty list are present, but have no value for `where`.
        has_one = (
            opposite(test(on, name, "count", "0")) if on == "json" else test(on, name, "present")
        )
        return inner and has_one
    if inner.get("on") == "value" and inner.get("op") == "is":
        return inner | test(on, name, "is")
    return test(on, name, "") | {"where": inner.get("all", [inner])}


def all_of(*conditions: Condition) -> Condition:
    return _joined("all", conditions, deciding=False)


def any_of(*conditions: Condition) -> Condition:
    return _joined("any", conditions, deciding=True)


def opposite(condition: Condition) -> Condition:
    if isinstance(condition, bool):
        return not condition
    inner: Json = condition.get("not", {"not": condition})
    return inner


def _joined(key: str, conditions: Iterable[Condition], *, deciding: bool) -> Condition:
    members: list[Json] = []
    for each in conditions:
        if each is deciding:
            return deciding
        if isinstance(each, dict):
            members += each.get(key, [each])
    while len(members) > MAX_CONDITIONS:
        members = [*members[MAX_CONDITIONS:], {key: members[:MAX_CONDITIONS]}]
    return {key: members} if len(members) > 1 else members[0] if members else not deciding


def checked_regex(pattern: str, written: str) -> str:
    """The pattern, if RE2 can run it. It has no lookaround and no back-references."""
    try:
        matching.regex(pattern)
    except LabError:
        raise Unsupported(written) from None
    return pattern
