"""Decides the reply to a request: by outage, route, resource, fallback or proxy. No I/O."""

from collections.abc import Callable
from functools import cache, partial

from msgspec.structs import replace

from signallab.documents.emulators import DownFault
from signallab.errors import LabError
from signallab.protocols.http.emulator import HttpEmulator, Response, Route
from signallab.results.services import NearMiss
from signallab.runtime import octets
from workers.emulators.context import EmulatorContext
from workers.emulators.rule import Rule
from workers.protocols.http.emulator import cors, misses
from workers.protocols.http.emulator.matching import RequestMatcher
from workers.protocols.http.emulator.paths import segments
from workers.protocols.http.emulator.replies import Handler, HttpReply, failure, unavailable
from workers.protocols.http.emulator.requests import IncomingRequest, LazyView, path_of
from workers.protocols.http.emulator.resources import ResourceRule
from workers.protocols.http.emulator.responses import RouteRule
from workers.protocols.http.emulator.routes import Prefix, RouteEntry, Router

_NO_ROUTE = Response(status=404, body='{"error":"no_route"}')
_MOST_TRIED_AHEAD = 8
#: The status for each error that the client has caused. Any other is the document's, and a 500.
_STATUSES = {"http.body_corrupt": 400, "emulator.too_large": 413, "emulator.state_full": 507}


class EmulatedApi:
    """A rendered document, compiled."""

    def __init__(self, document: HttpEmulator, context: EmulatorContext) -> None:
        routes = [RouteRule(at, route, context) for at, route in enumerate(document.routes, 1)]
        self.resources = [
            ResourceRule(at, resource, context)
            for at, resource in enumerate(document.resources, len(routes) + 1)
        ]
        self.rules: list[Rule] = [*routes, *self.resources]
        self.has_cors = document.cors
        entries: list[tuple[int, RequestMatcher, Handler]]
        entries = [(each.number, each.matcher, each.answer) for each in routes]
        entries += [(each.number, *pair) for each in self.resources for pair in each.endpoints()]
        self._router = Router([RouteEntry(order, *entry) for order, entry in enumerate(entries)])
        fallback = Route(path="/*", responses=[document.fallback or _NO_ROUTE])
        self._fallback = None if document.proxy else RouteRule(0, fallback, context)
        self._by_text = self._fixed_routes(routes)

    def respond(self, request: IncomingRequest) -> HttpReply:
        """The reply while the emulator is up. A hot path."""
        return self._across_origins(request) if self.has_cors else self._routed(request)

    def respond_while_down(
        self, request: IncomingRequest, fault: DownFault, retry: int | None
    ) -> HttpReply:
        """The reply during an outage. `retry` is the seconds until its end, if that is known."""
        if fault != "unavailable":
            return HttpReply(None, fault=fault, down=True)
        if not self.has_cors:
            return unavailable(retry)
        # A page can read the 503 only if its preflight has passed.
        reply = cors.preflight(request) if cors.is_preflight(request) else unavailable(retry)
        return replace(_allowing(reply, request), down=True)

    def _routed(self, request: IncomingRequest) -> HttpReply:
        """Find the first route that takes the request, and let it answer. A hot path."""
        method, target = request.method, request.target
        known = self._by_text.get((method, target))
        if known:
            rule, fixed = known
            rule.hits += 1
            return fixed
        query = octets.find(target, ord("?"), 0, len(target))
        path = (target if query < 0 else octets.part(target, 0, query)).decode("utf-8", "replace")
        given = path.split("/")
        # Splitting is enough for a plain path. Any other needs the slower, complete reading.
        if given.pop(0) or not given or not given[-1] or "%" in path:
            given = segments(path_of(target))
        prefix: Prefix = self._router.prefix_of(given)
        candidates = prefix.by_method.get(method)
        if candidates is None:
            candidates = prefix.candidates(method)
        entry = candidates[0] if candidates else None
        if entry is None or not entry.always_matches:
            return self._by_conditions(request, given, candidates)
        params = {}
        for name, at in entry.names:
            params[name] = given[at]
        try:
            return entry.answer(request, params)
        except LabError as error:
            return _failed(error, entry)

    def _fixed_routes(
        self, routes: list[RouteRule]
    ) -> dict[tuple[bytes, bytes], tuple[Rule, HttpReply]]:
        """A lookup table by method and target, for routes with a literal path and a fixed reply."""
        found: dict[tuple[bytes, bytes], tuple[Rule, HttpReply]] = {}
        for rule in routes:
            matcher, pattern = rule.matcher, rule.matcher.pattern
            if not rule.fixed or None in pattern.literals or set(matcher.path) & set("*?"):
                continue
            method = b"GET" if matcher.method == "ANY" else matcher.method.encode()
            if self._always_answers(
                rule, IncomingRequest(method, matcher.path.encode(), [], b"", "")
            ):
                found[method, matcher.path.encode()] = rule, rule.fixed
        return found

    def _always_answers(self, rule: RouteRule, request: IncomingRequest) -> bool:
        """Whether this rule gets every request with this method and target."""
        given, seen = segments(rule.matcher.path), LazyView(request)
        for each in self._router.prefix_of(given).candidates(request.method)[:_MOST_TRIED_AHEAD]:
            if not each.matcher.reads_only_target:
                return False
            if each.pattern.params(given) is not None and each.matcher.accepts(seen):
                return bool(each.rule == rule.number)
        return False

    def _by_conditions(
        self, request: IncomingRequest, given: list[str], found: list[RouteEntry]
    ) -> HttpReply:
        seen, tried = LazyView(request), []
        taker = None
        try:
            for entry in found:
                params = entry.pattern.params(given)
                if params is None:
                    continue
                if entry.matcher.accepts(seen):
                    taker = entry
                    return entry.answer(request, params)
                tried.append(entry)
            if self._fallback is None:
                return HttpReply(None, proxied=True)
        except LabError as error:
            return _failed(error, taker)
        try:
            reply = self._fallback.answer(request, {})
        except LabError as error:
            reply = _failed(error, None)
        return replace(reply, miss=self._miss(request, given, tried, seen))

    def _miss(
        self, request: IncomingRequest, given: list[str], tried: list[RouteEntry], seen: LazyView
    ) -> Callable[[], NearMiss | None]:
        """A function that finds the nearest route. Conditions are tested now, as state changes."""
        if not tried:
            return cache(partial(misses.by_path, self._router, request.method.decode(), given))
        try:
            miss = misses.by_conditions(tried, seen)
        except LabError:  # A later condition reads a body that is corrupt.
            miss = None
        return lambda: miss

    def _across_origins(self, request: IncomingRequest) -> HttpReply:
        if cors.is_preflight(request) and not self._has_own_preflight(request):
            return _allowing(cors.preflight(request), request)
        return _allowing(self._routed(request), request)

    def _has_own_preflight(self, request: IncomingRequest) -> bool:
        given = segments(path_of(request.target))
        return any(
            each.matcher.method == "OPTIONS" and each.pattern.params(given) is not None
            for each in self._router.prefix_of(given).ending_here()
        )


def _allowing(reply: HttpReply, request: IncomingRequest) -> HttpReply:
    return replace(reply, head=cors.allowing(reply.head, request)) if reply.head else reply


def _failed(error: LabError, entry: RouteEntry | None) -> HttpReply:
    reply = failure(_STATUSES.get(error.code, 500), error.problem)
    if entry:
        reply.matcher, reply.rule = entry.matcher, entry.rule
    return reply
