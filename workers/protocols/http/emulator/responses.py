"""A route's responses, compiled. One that never varies is built once. No I/O."""

from itertools import accumulate

from msgspec.structs import replace

from signallab.documents.emulators.base import FollowUp
from signallab.errors import located
from signallab.protocols.http.emulator import Response, Route
from signallab.templating import Scope, compile_template
from workers.emulators.content_types import JSON, TEXT, type_of
from workers.emulators.reads import parts_read, varies
from workers.emulators.rules import Effects, EmulatorContext, Rule
from workers.protocols.http.emulator import content
from workers.protocols.http.emulator.matching import RequestMatcher
from workers.protocols.http.emulator.replies import Answer, Head, Reply
from workers.protocols.http.emulator.requests import PARTS, Request, view


class RouteRule(Rule):
    """A route, or with the number 0 the fallback."""

    def __init__(self, number: int, route: Route, context: EmulatorContext) -> None:
        super().__init__(number, context)
        self.matcher = RequestMatcher(route.method, route.path, route.when, context.state.values)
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
        #: Its reply, if it has only one, and that is always the same.
        self.fixed = self._only.fixed if self._only else None
        #: Counts a hit and gives its reply, or raises LabError. A hot path.
        self.answer: Answer = (self._only and self._only.shortcut()) or self._answer

    def _answer(self, request: Request, params: dict[str, str]) -> Reply:
        self.hits += 1
        responder = self._only or self._next_responder()
        return responder.fixed or responder.reply(
            self.scope(view(request, params, responder.parts))
        )

    def _next_responder(self) -> "_Responder":
        responders = self._responders
        if self._order == "random":
            return self.chance.choices(responders, cum_weights=self._weights)[0]
        if self._order == "cycle":
            return responders[(self.hits - 1) % len(responders)]
        return responders[min(self.hits, len(responders)) - 1]


class _Responder:
    """One response. `fixed` is its reply if that is always the same, and else `reply` makes it."""

    def __init__(self, rule: RouteRule, response: Response, then: list[FollowUp]) -> None:
        context, then = rule.context, response.then + then
        self._rule = rule
        self._number = rule.number or None
        self._response = response
        self._fault = None if response.fault == "none" else response.fault
        has_effects = response.let or response.set or then
        self._effects = Effects(response, then, context) if has_effects else None
        self._stream = content.Stream(response) if response.chunks or response.events else None
        self._bytes = content.given_bytes(response)
        self._text = compile_template(response.body).render_bytes
        self._headers = [tuple(map(compile_template, pair)) for pair in response.headers]
        self._head = self._whole = self.fixed = None
        self.parts: tuple[str, ...] = ()
        self._is_usual = False

        header_texts = [text for pair in response.headers for text in pair]
        if not varies(header_texts, context.params, response.let):
            self._head = self._render_head(rule.scope({}))
        is_simple = not (has_effects or self._stream or self._fault or response.is_delayed)
        body_varies = varies((response.body, response.body_hex), context.params, response.let)
        if self._head and not body_varies and not self._stream:
            self._whole = self._render_whole(self._head, rule.scope({}))
        if is_simple and self._whole:
            self.fixed = self.reply(rule.scope({}))
            return
        self.parts = parts_read(replace(response, then=then), PARTS, response.set)
        self._is_usual = is_simple and not self._bytes

    def shortcut(self) -> Answer | None:
        """A faster `answer` for the usual templated route, in which only the body varies."""
        head, rule, parts = self._head, self._rule, self.parts
        if not (self._is_usual and head and self._number) or content.is_transformed(head):
            return None
        heads = {kind: head.typed(kind) for kind in (JSON, TEXT)}
        template, scope = compile_template(self._response.body), rule.scope({})
        variables, matcher, number = scope.variables, rule.matcher, rule.number
        has_only_params = parts == ("params",)

        def answer(request: Request, params: dict[str, str]) -> Reply:
            rule.hits = hits = rule.hits + 1
            seen = {"params": params} if has_only_params else view(request, params, parts)
            variables["request"] = seen
            scope.begin(hits)
            body = template.render_bytes(scope)
            return Reply(heads[type_of(body)] if body else head, body, matcher, number, True)

        return answer

    def reply(self, scope: Scope) -> Reply:
        reply = Reply(None, b"", self._rule.matcher, self._number, fault=self._fault)
        if self._effects:
            self._effects.apply(scope)
            reply.then = self._effects.plan(scope)
        if self._stream:
            reply.head = self._stream.head(self._head or self._render_head(scope))
            own = scope.fork()  # The rule's scope moves on to its next hit meanwhile.
            reply.pieces = self._stream.pieces(reply.head, own)
        elif self._fault in (None, "malformed"):
            whole = self._whole or self._render_whole(self._head or self._render_head(scope), scope)
            reply.head, reply.body = whole
        if self._response.is_delayed and (reply.head or self._fault != "timeout"):
            reply.delay_s = self._rule.delay_s(self._response)
        is_special = reply.fault or reply.then or reply.pieces or reply.delay_s
        reply.is_plain = bool(self._number and not is_special)
        return reply

    def _render_head(self, scope: Scope) -> Head:
        pairs = ((name.render(scope), value.render(scope)) for name, value in self._headers)
        return Head(self._response.status, pairs)

    def _render_whole(self, head: Head, scope: Scope) -> tuple[Head, bytes]:
        if self._bytes:
            body, kind = self._bytes[0](scope), self._bytes[1]
        else:
            body = self._text(scope)
            if self._fault == "malformed":
                body = body or b"{}"  # Half of nothing would not be malformed.
            kind = type_of(body)
            body = content.as_declared(head, body) if body else body
        head = head.typed(kind) if body else head
        return head, body[: len(body) // 2] if self._fault == "malformed" else body
