"""WireMock's JSON paths as conditions.

They are in Jayway's dialect. Unlike in RFC 9535, a filter after an object tests that object and not
its members, and 1 equals "1". So each filter becomes a `where`, and only the rest stays a path.
"""

import json
import re
from collections.abc import Callable
from typing import Any

from signallab.errors import LabError
from signallab.importing.conditions import (
    Condition,
    Unsupported,
    all_of,
    any_of,
    opposite,
    test,
    where,
)
from signallab.importing.wiremock_regexes import whole_regex
from signallab.templating.json_paths import json_path
from signallab.templating.matching import exact_number, regex
from signallab.text import compact_json

#: Makes the condition on what a path without filters finds. The flag says that the whole path, with
#: any filters before this piece, can find only one value.
AtEnd = Callable[[str, bool], Condition]

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_LITERAL = rf"{_STRING}|-?[0-9]+(?:\.[0-9]+)?|true|false|null"
_LENGTH = r"\.(?:length|size)\(\)"
_KEY = r"[^\s.\[\]()<>=!&|*]++(?!\()"
_ORDERINGS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_MAX_FILTERS = 8


def path_condition(path: str, at_end: AtEnd) -> Condition:
    """The condition for a path. Raises Unsupported for a function or a comparison of two paths."""
    written = path.strip()
    reader = _PathReader(written[1:] if written[:1] in ("$", "@") else f".{written}", path)
    if path.count("(") > 8 * _MAX_FILTERS or path.count("[?") > _MAX_FILTERS:
        raise reader.unsupported
    return reader.path(at_end, is_definite=True)


def of_length(path: str, sign: str, length: str) -> Condition:
    """Compares the length of the list or object at a plain path."""
    if path == "$":  # The filter below runs once for each member, so it needs one.
        is_met_by_none = {"==": length == "0", "!=": length != "0", "<": length != "0"}
        is_met_by_none |= {"<=": True, ">": False, ">=": length == "0"}
        empty = any_of(_same(path, []), _same(path, {})) if is_met_by_none[sign] else False
        return any_of(empty, test("json", f"$[?length($) {sign} {length}]", "present"))
    has_members = f"length({path}) >= 0 && !search({path}, '')"
    return test("json", f"$[?{has_members} && length({path}) {sign} {length}]", "present")


class _PathReader:
    """Reads a path from left to right."""

    def __init__(self, rest: str, whole: str) -> None:
        self._rest = rest
        self.unsupported = Unsupported(f"matchesJsonPath {whole}")
        #: Whether the filter being read can hold for a value that is no object.
        self._takes_scalars = False

    def path(self, at_end: AtEnd, *, is_definite: bool) -> Condition:
        head, is_plain = self._steps()
        if not self._rest:
            return at_end(head, is_definite and is_plain)
        is_deep = self._expect(r"\.{0,2}\[\s*\?\s*\(").startswith("..")
        self._takes_scalars = False
        holds = self._either()
        self._expect(r"\)\s*\]")
        is_container = any_of(_same("$", {}, "extra"), _same("$", [], "extra"))
        guard = is_container if self._takes_scalars else True
        # A filter tests each item of a list, and else the object itself.
        taken = all_of(
            guard, where("json", "$", all_of(holds, self.path(at_end, is_definite=False)))
        )
        at_head = _moved(taken, head) if is_plain else where("json", head, taken)
        return any_of(at_head, where("json", f"{head}..*", taken)) if is_deep else at_head

    def _steps(self) -> tuple[str, bool]:
        """The path up to the next filter, and whether it has only keys and positions."""
        path = "$"
        while True:
            if found := self._take(rf"(\.\.?)({_KEY}|\*)"):
                dots, key = found[1], found[2]
                is_bare = key == "*" or re.fullmatch(r"[A-Za-z_]\w*", key, re.ASCII)
                path += dots + key if is_bare else f"{dots * (dots == '..')}[{compact_json(key)}]"
            elif found := self._take(rf"(\.{{0,2}})\[\s*({_STRING}|\*|[-0-9:, ]+)\s*\]"):
                key = compact_json(_value(found[2])) if found[2][0] in "'\"" else found[2]
                path += f"{found[1] * (found[1] == '..')}[{key}]"
            else:
                break
        try:
            return path, json_path(path).parts is not None
        except LabError:
            raise self.unsupported from None

    def _either(self) -> Condition:
        options = [self._both()]
        while self._take(r"\|\|"):
            options.append(self._both())
        return any_of(*options)

    def _both(self) -> Condition:
        parts = [self._single()]
        while self._take("&&"):
            parts.append(self._single())
        return all_of(*parts)

    def _single(self) -> Condition:
        if self._take("!"):
            return self._not(self._single())
        if self._take(r"\("):
            inner = self._either()
            self._expect(r"\)")
            return inner
        member = self._take(rf"({_LITERAL})\s+in\b")
        self._expect("@")
        path, is_plain = self._steps()
        if not is_plain:
            raise self.unsupported
        self._takes_scalars |= path == "$"
        return _has_item(path, _value(member[1])) if member else self._comparison(path)

    def _comparison(self, path: str) -> Condition:
        if found := self._take(rf"{_LENGTH}\s*(==|!=|[<>]=?)\s*([0-9]+)"):
            if found[1] == "!=":
                return self._not(of_length(path, "==", found[2]))
            return of_length(path, found[1], found[2])
        if found := self._take(rf"([=!])=(=?)\s*({_LITERAL})"):
            equal = (_same if found[2] else _equal)(path, _value(found[3]))
            return equal if found[1] == "=" else self._not(equal)
        if found := self._take(r"([<>]=?)\s*(-?[0-9]+(?:\.[0-9]+)?)"):
            is_number = _same(path, "${json-unit.any-number}")
            return all_of(is_number, test("json", path, _ORDERINGS[found[1]], found[2]))
        if found := self._take(r"=~\s*/((?:[^/\\]|\\.)*+)/([ism]*)"):
            pattern = whole_regex(found[1], found[2])
            no_value = bool(regex(pattern).search("")) and self._not(where("json", path, True))
            return any_of(no_value, where("json", path, test("value", "", "matches", pattern)))
        if found := self._take(rf"(?i:(n?)in)\s*\[((?:\s*(?:{_LITERAL})\s*,?)*)\]"):
            among = any_of(*(_equal(path, _value(e)) for e in re.findall(_LITERAL, found[2])))
            return self._not(among) if found[1] else among
        if found := self._take(rf"(?i:contains)\s*({_STRING})"):
            text, is_text = _value(found[1]), _same(path, "${json-unit.any-string}")
            in_text = all_of(is_text, test("json", path, "contains", text))
            return any_of(in_text, _has_item(path, text))
        if self._take(r"(?i:empty)\s+true"):
            return any_of(_same(path, ""), _same(path, []))
        return test("json", path, "present")

    def _not(self, condition: Condition) -> Condition:
        self._takes_scalars = True
        return opposite(condition)

    def _take(self, pattern: str) -> re.Match[str] | None:
        found = re.match(pattern, self._rest.lstrip())
        if found:
            self._rest = found.string[found.end() :]
        return found

    def _expect(self, pattern: str) -> str:
        found = self._take(pattern)
        if not found:
            raise self.unsupported
        return found[0]


def without_length(path: str) -> str | None:
    """What stands before a final `.length()` or `.size()`, if the path has one."""
    found = re.fullmatch(rf"(.*){_LENGTH}\s*", path)
    return found[1] if found else None


def _moved(condition: Condition, path: str) -> Condition:
    """Move a condition on `$` to this path."""
    if isinstance(condition, bool):
        return condition
    if "on" in condition:
        return condition | test("json", path, "")
    return {
        key: [_moved(each, path) for each in inner] if key != "not" else _moved(inner, path)
        for key, inner in condition.items()
    }


def _value(literal: str) -> Any:
    if literal[0] not in "'\"":
        return json.loads(re.sub(r"^(-?)0+(?=[0-9])", r"\1", literal))
    return re.sub(
        r"\\(.)", lambda each: {"n": "\n", "t": "\t"}.get(each[1], each[1]), literal[1:-1]
    )


def _same(path: str, value: Any, *ignore: str) -> Condition:
    return test("json", path, "eq_json", compact_json(value), ignore)


def _equal(path: str, value: Any) -> Condition:
    """A condition for Jayway's `==`, in which a number equals the text that spells it."""
    if type(value) in (int, float):
        return any_of(_same(path, value), _same(path, str(value)))
    number = exact_number(value) if isinstance(value, str) else None
    return any_of(_same(path, value), number is not None and _same(path, _value(str(number))))


def _has_item(path: str, value: Any) -> Condition:
    return _same(path, [value], "order", "extra")
