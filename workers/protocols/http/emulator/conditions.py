"""A route's conditions, compiled into tests of a request. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from msgspec import UNSET

from signallab.documents.field_rules import from_base64
from signallab.errors import LabError
from signallab.protocols.http.conditions import RouteCondition
from signallab.templating import as_str, structured
from signallab.templating.json_paths import json_path, parsed
from signallab.templating.likeness import json_test, xml_test
from signallab.templating.markup import find_xpath
from signallab.templating.matching import Op, holds
from signallab.templating.values import as_bytes
from workers.emulators.state import Values
from workers.protocols.http.emulator.requests import IncomingRequest, LazyView

#: What templates see as `request`. Within `where`, one value is seen as a request with that body.
View = Mapping[str, Any]
Passes = Callable[[View], bool]
Read = Callable[[View], Sequence[Any]]

#: If a key is repeated, all its values must pass these ops. For other ops one is enough.
_FOR_EVERY_VALUE = ("ne", "empty", "not_contains")


class CompiledCondition:
    """One condition. `passes` says whether a request meets it."""

    def __init__(self, condition: RouteCondition, state: Values) -> None:
        self.condition = condition
        self._state = state
        self._read = _reader(condition, state)
        self._is_plain_json = condition.on == "json" and json_path(condition.name).parts is not None
        self.passes = self._of_values() if condition.on else self._of_others()

    def found(self, request: View) -> Sequence[Any]:
        """The values that the condition tests. Of a multipart part, that is its content."""
        found = self._read(request)
        return [each.content for each in found] if self.condition.on == "multipart" else found

    def _of_others(self) -> Passes:
        condition = self.condition
        if condition.opposite:
            opposite = CompiledCondition(condition.opposite, self._state).passes
            return lambda request: not opposite(request)
        return self._joined(any if condition.any_of else all, condition.any_of or condition.all_of)

    def _joined(self, enough: Callable[[Any], bool], conditions: list[RouteCondition]) -> Passes:
        tests = [CompiledCondition(each, self._state).passes for each in conditions]
        return lambda request: enough(passes(request) for passes in tests)

    def _of_values(self) -> Passes:
        condition, found = self.condition, self.found
        if condition.where:
            inner = self._joined(all, condition.where)
            return lambda request: any(map(inner, self._views(request)))
        match condition.op:
            case "present" | "absent":
                return lambda request: bool(found(request)) == (condition.op == "present")
            case "has_value":
                return lambda request: any(each not in (None, [], {}) for each in found(request))
            case "count":
                count = int(condition.value)
                return lambda request: len(self._items(found(request))) == count
            case "is":
                fold = str.lower if condition.ignore else str
                text = fold(condition.value)
                return self._any_item(lambda value: fold(as_str(value)) == text)
            case "eq_base64":
                data = from_base64(condition.value)
                return self._any_item(lambda value: as_bytes(value) == data)
            case "eq_xml":
                is_like = xml_test(condition.value)
                return self._any_item(lambda value: is_like(as_bytes(value)))
            case "eq_json":
                return self._like_json()
        return self._loosely()

    def _items(self, found: Sequence[Any]) -> Sequence[Any]:
        """The values to test one by one.

        In JSON, a plain path to a list gives its non-null items.
        """
        if self.condition.on != "json":
            return found
        if self._is_plain_json and found and type(found[0]) is list:
            found = found[0]
        return [each for each in found if each is not None]

    def _any_item(self, test: Callable[[Any], bool]) -> Passes:
        return lambda request: any(map(test, self._items(self.found(request))))

    def _views(self, request: View) -> Sequence[View]:
        """Each value as `where` sees it."""
        found = self._items(self._read(request))
        match self.condition.on:
            case "body":
                return [request] if found else []
            case "json":
                return [_JsonView(each) for each in found]
            case "multipart":
                return [_view(each.content, each.headers) for each in found]
        return [_view(as_bytes(each), []) for each in found]

    def _like_json(self) -> Passes:
        condition = self.condition
        is_like = json_test(condition.value, condition.ignore)
        if condition.on != "json":
            return self._any_item(
                lambda text: (value := _json(text)) is not UNSET and is_like(value)
            )
        if not self._is_plain_json:
            return lambda request: is_like(self._read(request))
        # A string may itself hold JSON, as the message inside an envelope often does.
        return lambda request: any(
            is_like(each) or (type(each) is str and is_like(structured(each)))
            for each in self._read(request)
        )

    def _loosely(self) -> Passes:
        """The ops shared with assert nodes.

        An absent value is empty; repeated headers are joined.
        """
        op, expected = cast(Op, self.condition.op), self.condition.value
        enough = all if op in _FOR_EVERY_VALUE else any
        wanted = structured(expected) if op in ("eq", "ne") else None
        is_structure = isinstance(wanted, dict | list)

        def is_met(value: Any) -> bool:
            if is_structure and isinstance(value, dict | list):
                return (value == wanted) == (op == "eq")  # The keys' order is free.
            return holds(as_str(value), op, expected)

        name = self.condition.name
        match self.condition.on:
            case "header":
                key = name.strip().lower()
                return lambda request: is_met(request["headers"].get(key, ""))
            case "cookie":
                return lambda request: enough(
                    map(is_met, _cookies(request["headers"].get("cookie", ""), name) or ("",))
                )
        read = self.found if self.condition.on == "multipart" else self._read
        return lambda request: enough(map(is_met, read(request) or ("",)))


class _JsonView(LazyView):
    """A value of a JSON body. It is written as text only if a condition reads it as text."""

    def __init__(self, value: Any) -> None:
        super().__init__(IncomingRequest(b"", b"", [], b"", ""))
        self["json"] = value

    def __missing__(self, part: str) -> Any:
        return as_str(self["json"]) if part == "body" else super().__missing__(part)


def _view(content: bytes, headers: list[tuple[bytes, bytes]]) -> View:
    return LazyView(IncomingRequest(b"", b"", headers, content, ""))


def _reader(condition: RouteCondition, state: Values) -> Read:
    """A function that gives the values that a condition tests, or none if they are absent."""
    on, name = condition.on, condition.name
    match on:
        case "header":
            key = name.strip().lower()
            return lambda request: request["headers_all"].get(key, ())
        case "query" | "form":
            part = f"{on}_all"
            return lambda request: request[part].get(name, ())
        case "cookie":
            return lambda request: [
                each.strip('"')
                for each in _cookies(";".join(request["headers_all"].get("cookie", ())), name)
            ]
        case "state":
            read = state.reader(name)
            return lambda _: () if (value := read()) == "" else (value,)
        case "json":
            find = json_path(name).find
            return lambda request: () if request["json"] is None else find(request["json"])
        case "xpath":
            return lambda request: _xpath_matches(request["body"], name)
        case "multipart":
            return lambda request: [each for each in request["parts"] if name in ("", each.name)]
        case "body":
            return lambda request: (request["body"],) if request["body"] else ()
        case "path" | "url":
            return lambda request: (request[on],)
    return lambda request: (request["body"],)


def _cookies(header: str, name: str) -> list[str]:
    pairs = (pair.partition("=") for pair in header.split(";"))
    return [value.strip() for key, _, value in pairs if key.strip() == name]


def _json(text: Any) -> Any:
    try:
        return parsed(as_bytes(text))
    except (ValueError, RecursionError):
        return UNSET


def _xpath_matches(body: str | bytes, path: str) -> list[Any]:
    try:
        return find_xpath(as_bytes(body), path)
    except LabError:  # The body is not XML, or does not declare a prefix that the path has.
        return []
