"""Tests of an HTTP request's method, path and conditions, for routes and for waits. No I/O."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from signallab.errors import LabError
from signallab.protocols.http.emulator import RouteCondition
from signallab.protocols.http.request import Condition
from signallab.templating import as_str, follow, parse_path, structured
from signallab.templating.matching import holds
from workers.emulators.state import Values
from workers.protocols.http.emulator.paths import PathPattern, segments
from workers.protocols.http.emulator.requests import values_by_key

#: What templates see as `request`.
View = Mapping[str, Any]


class Test:
    """One condition. Of a repeated key, any value may pass; for `ne` and `empty`, all must."""

    def __init__(self, condition: Condition | RouteCondition, state: Values) -> None:
        self.condition = condition
        self.read = _reader(condition.on, condition.name, state)
        self._enough = all if condition.op in ("ne", "empty") else any
        wanted = structured(condition.value) if condition.op in ("eq", "ne") else None
        self._json = wanted if isinstance(wanted, dict | list) else None

    def passes(self, request: View) -> bool:
        """Whether the request meets the condition."""
        return self._enough(map(self._holds, self.read(request)))

    def _holds(self, value: Any) -> bool:
        condition = self.condition
        if self._json is not None and isinstance(value, dict | list):
            return (value == self._json) == (condition.op == "eq")  # The keys' order is free.
        return holds(as_str(value), condition.op, condition.value)


class RequestMatcher:
    """Tests a request's method, path and conditions, whose templates are already rendered."""

    def __init__(
        self,
        method: str,
        path: str,
        when: Sequence[Condition | RouteCondition] = (),
        state: Values | None = None,
    ) -> None:
        self.method = method
        self.path = path
        self.pattern = PathPattern(path)
        self.tests = [Test(each, state or Values()) for each in when]

    def match(self, request: View) -> dict[str, str] | None:
        """The path's `params` if the request passes every test, else None."""
        params = self.params(request["method"], segments(request["path"]))
        return params if params is not None and self.accepts(request) else None

    def takes(self, method: str) -> bool:
        """Whether the method fits. A GET route takes HEAD too."""
        return self.method in ("ANY", method) or (self.method, method) == ("GET", "HEAD")

    def params(self, method: str, given: list[str]) -> dict[str, str] | None:
        """What each `:name` takes, or None if the method or the path's segments do not match."""
        return self.pattern.params(given) if self.takes(method) else None

    def accepts(self, request: View) -> bool:
        """Whether the request meets every condition, whatever its method and path."""
        return all(test.passes(request) for test in self.tests)


def _reader(on: str, name: str, state: Values) -> Callable[[View], Sequence[Any]]:
    """Gives the values that a condition tests. What is absent is one empty value."""
    match on:
        case "header":
            key = name.strip().lower()
            return lambda request: (request["headers"].get(key, ""),)
        case "query":
            return lambda request: request["query_all"].get(name, ("",))
        case "form":
            return lambda request: values_by_key(as_str(request["body"])).get(name, ("",))
        case "cookie":
            return lambda request: _cookies(request["headers"].get("cookie", ""), name) or ("",)
        case "state":
            read = state.reader(name)
            return lambda _: (read(),)
        case "json":
            path = parse_path(name)
            return lambda request: (_json_part(request["json"], path),)
    return lambda request: (request[on],)


def _cookies(header: str, name: str) -> list[str]:
    pairs = (pair.partition("=") for pair in header.split(";"))
    return [value.strip() for key, _, value in pairs if key.strip() == name]


def _json_part(value: Any, path: tuple[str | int, ...]) -> Any:
    try:
        return "" if value is None else follow(value, path, "json")
    except LabError:
        return ""
