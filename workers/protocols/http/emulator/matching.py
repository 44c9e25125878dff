"""Tests of an HTTP request's method, path and conditions, for routes and for waits. No I/O."""

from collections.abc import Sequence

from signallab.protocols.http.conditions import RouteCondition
from workers.emulators.state import Values
from workers.protocols.http.emulator.conditions import CompiledCondition, View
from workers.protocols.http.emulator.paths import PathPattern, segments, spelling


class RequestMatcher:
    """Tests a request's method, path and conditions, whose templates are already rendered."""

    def __init__(
        self,
        method: str,
        path: str,
        when: Sequence[RouteCondition] = (),
        state: Values | None = None,
        *,
        is_exact: bool = False,
    ) -> None:
        self.method = method
        self.path = path
        self.pattern = PathPattern(path)
        self._methods = ("GET", "HEAD") if method == "GET" and not is_exact else (method,)
        if is_exact and path != "/*":
            when = [_spelt_as(path, self.pattern), *when]
        self.tests = [CompiledCondition(each, state or Values()) for each in when]
        #: Whether matching depends only on the request's method and target.
        self.reads_only_target = all(each.on in ("path", "url") for each in when)

    def match(self, request: View) -> dict[str, str] | None:
        """The path's `params` if the request passes every test, else None."""
        params = self.params(request["method"], segments(request["path"]))
        return params if params is not None and self.accepts(request) else None

    def takes(self, method: str) -> bool:
        """Whether the method fits. A GET route takes HEAD too, unless it is exact."""
        return self.method == "ANY" or method in self._methods

    def params(self, method: str, given: list[str]) -> dict[str, str] | None:
        """The value of each `:name`, or None if the method or the path does not match."""
        return self.pattern.params(given) if self.takes(method) else None

    def accepts(self, request: View) -> bool:
        """Whether the request meets every condition, whatever its method and path."""
        return all(test.passes(request) for test in self.tests)


def _spelt_as(path: str, pattern: PathPattern) -> RouteCondition:
    if pattern.takes_rest or None in pattern.literals:
        return RouteCondition(on="path", op="matches", value=spelling(path))
    return RouteCondition(on="path", op="is", value=path)
