"""Tests of an HTTP request's method, path and conditions, for routes and for waits. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from signallab.documents.emulators import RouteCondition
from signallab.documents.messages import Condition
from signallab.errors import LabError
from signallab.matching import holds
from signallab.templating import follow, parse_path

#: What templates see as `request`.
View = Mapping[str, Any]


class RequestMatcher:
    """Takes a pattern and conditions whose templates have been rendered."""

    def __init__(
        self, method: str, path: str, when: Sequence[Condition | RouteCondition] = ()
    ) -> None:
        self._methods = {"ANY": None, "GET": ("GET", "HEAD")}.get(method, (method,))
        self._segments = segments(path)
        self._takes_rest = path.rstrip("/").endswith("/*")
        if self._takes_rest:
            self._segments.pop()
        self._names = [
            (at, segment[1:]) for at, segment in enumerate(self._segments) if segment[:1] == ":"
        ]
        self._literals = [
            (at, segment) for at, segment in enumerate(self._segments) if segment[:1] != ":"
        ]
        self.conditions = [_condition(each) for each in when]

    def match(self, request: View) -> dict[str, str] | None:
        """The path's `params` if the request passes every test, else None."""
        params = self.params(request["method"], segments(request["path"]))
        return params if params is not None and self.accepts(request) else None

    def params(self, method: str, given: list[str]) -> dict[str, str] | None:
        """What each `:name` takes, or None if the method or the path's segments do not match."""
        extra = len(given) - len(self._segments)
        if extra < 0 or (extra and not self._takes_rest):
            return None
        if self._methods and method not in self._methods:
            return None
        for at, literal in self._literals:
            if given[at] != literal:
                return None
        params = {}
        for at, name in self._names:
            if not given[at]:
                return None
            params[name] = given[at]
        return params

    def accepts(self, request: View) -> bool:
        return all(condition(request) for condition in self.conditions)


def segments(path: str) -> list[str]:
    """Percent-decoded after splitting, so that `%2F` stays inside its segment."""
    pieces = path.rstrip("/").split("/")[1:]
    return [unquote(piece) for piece in pieces] if "%" in path else pieces


def _condition(test: Condition | RouteCondition) -> Callable[[View], bool]:
    read = _reader(test.on, test.name)
    return lambda request: holds(read(request), test.op, test.value)


def _reader(on: str, name: str) -> Callable[[View], Any]:
    if on == "body":
        return lambda request: request["body"]
    if on != "json":
        part, key = ("headers", name.strip().lower()) if on == "header" else ("query", name)
        return lambda request: request[part].get(key, "")
    path = parse_path(name)

    def read_json(request: View) -> Any:
        try:
            return "" if request["json"] is None else follow(request["json"], path, "json")
        except LabError:
            return ""

    return read_json
