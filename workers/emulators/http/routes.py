"""Which route takes a request, and which of its responses is next. No I/O."""

from itertools import accumulate

from signallab.documents.emulators import HttpEmulator, Response, Route
from workers.emulators.http.matching import RequestMatcher, segments
from workers.emulators.http.requests import LazyView, Request, path_of
from workers.emulators.http.responses import Responder
from workers.emulators.rules import Rule, Setting

#: Where recent request lines led is remembered, for this many of at most this length.
MAX_REMEMBERED = 256
MAX_REMEMBERED_TARGET = 512

_NO_ROUTE = Response(status=404, body='{"error":"no_route"}')


class HttpRule(Rule):
    def __init__(self, number: int, route: Route, setting: Setting) -> None:
        super().__init__(number, setting)
        self.matcher = RequestMatcher(route.method, route.path, route.when)
        self._order = route.order
        self._responders = [Responder(each, self.scope({})) for each in route.responses]
        self.only = self._responders[0] if len(self._responders) == 1 else None
        weights = list(accumulate(each.weight for each in route.responses))
        self._weights = weights if weights[-1] else None

    def responder(self) -> Responder:
        """The response to the latest hit."""
        responders = self._responders
        if self._order == "random":
            return self.chance.choices(responders, cum_weights=self._weights)[0]
        if self._order == "cycle":
            return responders[(self.hits - 1) % len(responders)]
        return responders[min(self.hits, len(responders)) - 1]


Found = tuple[HttpRule, dict[str, str]]


class Router:
    def __init__(self, document: HttpEmulator, setting: Setting) -> None:
        self.rules = [HttpRule(at, route, setting) for at, route in enumerate(document.routes, 1)]
        fallback = Route(path="/*", responses=[document.fallback or _NO_ROUTE])
        self.fallback = HttpRule(0, fallback, setting)
        self._remembered: dict[tuple[bytes, bytes], list[Found]] = {}

    def find(self, request: Request) -> Found:
        """The first route that matches, else the fallback, with the path's params. A hot path."""
        key = request.method, request.target
        candidates = self._remembered.get(key) or self._candidates(key)
        if len(candidates) > 1:
            seen = LazyView(request)
            return next(found for found in candidates if found[0].matcher.accepts(seen))
        return candidates[0]

    def _candidates(self, key: tuple[bytes, bytes]) -> list[Found]:
        """The routes that take this method and path, up to the first that has no conditions."""
        method, given = key[0].decode(), segments(path_of(key[1]))
        candidates: list[Found] = []
        for rule in self.rules:
            if (params := rule.matcher.params(method, given)) is not None:
                candidates.append((rule, params))
                if not rule.matcher.conditions:
                    break
        else:
            candidates.append((self.fallback, {}))
        if len(key[1]) <= MAX_REMEMBERED_TARGET:
            if len(self._remembered) == MAX_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = candidates
        return candidates
