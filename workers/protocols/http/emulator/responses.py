"""A route's responses, compiled. One that never varies is built once. No I/O."""

from itertools import accumulate

from msgspec import msgpack
from msgspec.structs import replace

from signallab.documents.emulators.base import FollowUp
from signallab.documents.fields import Part
from signallab.errors import located
from signallab.protocols.http.emulator import Response, Route
from signallab.templating import compile_template
from signallab.templating.scope import Scope
from signallab.templating.template import Template
from workers.emulators.context import EmulatorContext
from workers.emulators.reads import parts_read, varies
from workers.emulators.rule import Rule
from workers.emulators.rules import Effects
from workers.emulators.state import digest
from workers.protocols.http.emulator import content
from workers.protocols.http.emulator.matching import RequestMatcher
from workers.protocols.http.emulator.replies import Head, HttpReply, type_of
from workers.protocols.http.emulator.requests import DERIVED_PARTS, PARTS, IncomingRequest, view


class RouteRule(Rule):
    """A route, or with the number 0 the fallback."""

    def __init__(self, number: int, route: Route, context: EmulatorContext) -> None:
        Rule.__init__(self, number, context)
        self.matcher = RequestMatcher(
            route.method, route.path, route.when, context.state.values, is_exact=route.exact
        )
        self._per = _PerKey(self, route) if route.per else None
        self._order = route.order
        self._responders = []
        for index, response in enumerate(route.responses):
            with located(
                field=("routes", number - 1, "responses", index) if number else "fallback"
            ):
                self._responders.append(_Responder(self, response, route.then))
        weights = list(accumulate(each.weight for each in route.responses))
        self._weights = weights if weights[-1] else None
        self._only = self._responders[0] if len(self._responders) == 1 else None
        #: The route's reply if that never varies, and else None.
        self.fixed = self._only.fixed if self._only else None

    def answer(self, request: IncomingRequest, params: dict[str, str]) -> HttpReply:
        """Counts a hit and gives its reply, or raises LabError. A hot path."""
        self.hits += 1
        responder = self._next_responder(request, params) if self._only is None else self._only
        if responder.fixed is not None:
            return responder.fixed
        return responder.reply(self.scope(view(request, params, responder.parts)))

    def _next_responder(self, request: IncomingRequest, params: dict[str, str]) -> "_Responder":
        responders = self._responders
        if self._order == "random":
            return self.chance.choices(responders, cum_weights=self._weights)[0]
        turn = self.hits if self._per is None else self._per.turn(request, params)
        if self._order == "cycle":
            return responders[(turn - 1) % len(responders)]
        return responders[min(turn, len(responders)) - 1]


class _PerKey:
    """Counts a route's hits for each value of its `per`."""

    def __init__(self, rule: RouteRule, route: Route) -> None:
        self._rule = rule
        self._key = compile_template(route.per)
        self._parts = parts_read(Part(), PARTS, [route.per], DERIVED_PARTS)
        # After an update, a route that is written as before finds its counts again.
        self._route = digest(msgpack.encode(route))

    def turn(self, request: IncomingRequest, params: dict[str, str]) -> int:
        """The number of this hit among those with its key."""
        with located(field="per"):
            key = self._key.render_bytes(self._rule.scope(view(request, params, self._parts)))
        return self._rule.context.state.turns.take(self._route, key)


class _Responder:
    """One response. `fixed` is its reply if that never varies. Otherwise `reply` renders one."""

    def __init__(self, rule: RouteRule, response: Response, then: list[FollowUp]) -> None:
        context, then = rule.context, response.then + then
        self.rule = rule
        self._number = rule.number or None
        self._response = response
        self._fault = None if response.fault == "none" else response.fault
        has_effects = response.let or response.set or then
        self._effects = Effects(response, then, context) if has_effects else None
        self._stream = (
            content.StreamedBody(response) if response.chunks or response.events else None
        )
        self._bytes = content.given_bytes(response)
        self._text: Template = compile_template(response.body)
        self._is_delayed = response.is_delayed
        self._headers = [tuple(map(compile_template, pair)) for pair in response.headers]
        self._head = self._whole = self.fixed = None
        self.parts: tuple[str, ...] = ()

        header_texts = [text for pair in response.headers for text in pair]
        if not varies(header_texts, context.params, response.let):
            self._head = self._render_head(rule.scope({}))
        #: Worked out once for a head that never varies.
        self._is_transformed = bool(self._head and content.is_transformed(self._head))
        self._typed_heads: dict[str, Head] = {}
        is_simple = not (has_effects or self._stream or self._fault or response.is_delayed)
        body_varies = varies((response.body, response.body_hex), context.params, response.let)
        if self._head and not body_varies and not self._stream:
            self._whole = self._render_whole(self._head, rule.scope({}))
        if is_simple and self._whole:
            self.fixed = self.reply(rule.scope({}))
            return
        self.parts = parts_read(replace(response, then=then), PARTS, response.set, DERIVED_PARTS)

    def reply(self, scope: Scope) -> HttpReply:
        """A hot path."""
        then = pieces = head = None
        body, delay_s = b"", 0.0
        if self._effects is not None:
            self._effects.apply(scope)
            then = self._effects.plan(scope)
        if self._stream is not None:
            head = self._stream.head(self._head or self._render_head(scope))
            own = scope.fork()  # A copy, as later hits reuse the rule's scope.
            pieces = self._stream.pieces(head, own)
        elif self._fault is None or self._fault == "malformed":
            whole = self._whole or self._render_whole(self._head or self._render_head(scope), scope)
            head, body = whole
        if self._is_delayed and (head or self._fault != "timeout"):
            delay_s = self.rule.delay_s(self._response)
        is_plain = self._number is not None and not (self._fault or then or pieces or delay_s)
        matcher, number = self.rule.matcher, self._number
        return HttpReply(head, body, matcher, number, is_plain, delay_s, self._fault, pieces, then)

    def _transforms(self, head: Head) -> bool:
        return self._is_transformed if head is self._head else content.is_transformed(head)

    def _typed(self, head: Head, kind: str) -> Head:
        if head is not self._head:
            return head.typed(kind)
        if kind not in self._typed_heads:
            self._typed_heads[kind] = head.typed(kind)
        return self._typed_heads[kind]

    def _render_head(self, scope: Scope) -> Head:
        pairs = ((name.render(scope), value.render(scope)) for name, value in self._headers)
        return Head(self._response.status, pairs)

    def _render_whole(self, head: Head, scope: Scope) -> tuple[Head, bytes]:
        if self._bytes:
            body, kind = self._bytes[0](scope), self._bytes[1]
        else:
            body = self._text.render_bytes(scope)
            if self._fault == "malformed":
                body = body or b"{}"  # An empty body cut in half would still be valid.
            kind = type_of(body)
            if body and self._transforms(head):
                body = content.as_declared(head, body)
        head = self._typed(head, kind) if body else head
        return head, body[: len(body) // 2] if self._fault == "malformed" else body
