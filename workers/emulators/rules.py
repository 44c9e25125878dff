"""What the rules of every protocol share: state, effects and replies. No I/O."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from msgspec import Struct

from signallab.documents.emulators.base import (
    Callback,
    DeviceRule,
    FollowUp,
    Reaction,
    StateCondition,
)
from signallab.errors import LabError, located
from signallab.templating import Scope, as_str, compile_template
from signallab.templating.matching import holds
from workers.emulators.context import EmulatorContext, Planned, Render
from workers.emulators.exchanges import Ledger, RawExchange
from workers.emulators.reads import is_fixed
from workers.emulators.rule import Rule

Reply = TypeVar("Reply")


class Effects:
    """A rule's `let`, `set` and `then`, compiled."""

    def __init__(self, rule: Reaction, then: Sequence[FollowUp], context: EmulatorContext) -> None:
        self._values = context.state.values
        self._let = [(name, compile_value(value)) for name, value in rule.let.items()]
        self._set = [
            (compile_template(key).render, compile_value(value)) for key, value in rule.set.items()
        ]
        self._then = [
            (each.after_ms / 1000, _compile_action(each, context))
            for each in sorted(then, key=lambda each: each.after_ms)
        ]

    def apply(self, scope: Scope) -> None:
        """Run `let`, then `set`. Each `let` sees the earlier ones, but no `set` sees another."""
        for name, _ in self._let:  # The scope still holds the previous hit's values.
            scope.variables.pop(name, None)
        for name, render in self._let:
            scope.variables[name] = render(scope)
        if self._set:
            self._values.write({key(scope): render(scope) for key, render in self._set})

    def plan(self, scope: Scope) -> list[Planned]:
        """The entries of `then`, earliest first."""
        if not self._then:
            return []
        with located(field="then"):
            return [Planned(after_s, render(scope)) for after_s, render in self._then]


def compile_value(value: Any) -> Render:
    """Compile a JSON value whose texts are templates. A lone expression keeps its type."""
    if isinstance(value, dict):
        fields = [(key, compile_value(each)) for key, each in value.items()]
        return lambda scope: {key: render(scope) for key, render in fields}
    if isinstance(value, list):
        items = [compile_value(each) for each in value]
        return lambda scope: [render(scope) for render in items]
    if not isinstance(value, str):
        return lambda _: value
    template = compile_template(value)

    def render(scope: Scope) -> Any:
        found = template.value(scope)
        # Copied, because storing `{{state}}` itself would make the state contain itself.
        return dict(found) if isinstance(found, dict) else found

    return render


def _compile_action(entry: FollowUp, context: EmulatorContext) -> Render:
    if entry.http is None:
        return context.renderer(entry.send)  # type: ignore[attr-defined]
    call = entry.http
    url = compile_template(call.url).as_url()
    headers = [(compile_template(name), compile_template(value)) for name, value in call.headers]
    body = None if call.body is None else compile_template(call.body)
    return lambda scope: Callback(
        method=call.method,
        url=url.render(scope),
        headers=[(name.render(scope), value.render(scope)) for name, value in headers],
        body=body.render(scope) if body else None,
        timeout_ms=call.timeout_ms,
        tls=call.tls,
    )


def state_test(
    when: Sequence[StateCondition], context: EmulatorContext
) -> Callable[[], bool] | None:
    """A function that says whether all the conditions hold now, or None if there are none."""
    tests = [(context.state.values.reader(each.name), each.op, each.value) for each in when]
    if not tests:
        return None
    return lambda: all(holds(as_str(read()), op, value) for read, op, value in tests)


class ReplyRule(Rule, ABC, Generic[Reply]):
    """A rule with one reply or none, as every protocol but HTTP has."""

    def __init__(
        self, number: int, timing: DeviceRule, reply: Struct | None, context: EmulatorContext
    ) -> None:
        super().__init__(number, context)
        self.timing = timing
        self.is_delayed = timing.is_delayed
        self.is_ready = state_test(timing.when, context)
        then = getattr(timing, "then", ())
        self.effects = Effects(timing, then, context) if timing.let or timing.set or then else None
        self.varies = reply is not None and not is_fixed(reply, context.params, timing.let)
        self.fixed = None if reply is None or self.varies else self.render(self.scope({}))

    @abstractmethod
    def match(self, request: Any) -> str | None:
        """What matched, which templates see as `match`, or None."""

    @abstractmethod
    def view(self, request: Any, match: str) -> dict[str, Any]:
        """What templates see as `request`."""

    @abstractmethod
    def render(self, scope: Scope) -> Reply:
        """Build the reply from its templates."""

    def react(self, exchange: RawExchange) -> None:
        """Apply the effects of a hit, render its reply, and plan its `then`."""
        scope = self.scope(self.view(exchange.request, exchange.match))
        if self.effects:
            self.effects.apply(scope)
        if self.varies:
            exchange.reply = self.render(scope)
        planned = self.effects.plan(scope) if self.effects else None
        if planned:
            self.context.follow(exchange, planned)


R = TypeVar("R", bound=ReplyRule[Any])


def consult(rules: Sequence[R], exchange: RawExchange, ledger: Ledger) -> R | None:
    """Find the first rule that matches, count it, and put its reply in `exchange`. A hot path."""
    for rule in rules:
        match = rule.match(exchange.request)
        if match is None or (rule.is_ready and not rule.is_ready()):
            continue
        rule.hits += 1
        exchange.rule, exchange.reply, exchange.match = rule.number, rule.fixed, match
        if rule.varies or rule.effects:
            try:
                rule.react(exchange)
            except LabError as error:
                exchange.reply = None
                ledger.fail(exchange, error.problem)
        return rule
    ledger.unmatched += 1
    return None
