"""The rules of an OSC device, over UDP or TCP, and which of them a message reaches. No I/O."""

from collections.abc import Callable, Sequence
from typing import Any

from signallab.documents.field_rules import osc_address
from signallab.errors import LabError
from signallab.protocols.osc import emulator as osc_emulator
from signallab.protocols.osc.emulator import OscAnswer
from signallab.protocols.osc.parts import ArgTest, OscArg
from signallab.templating import Scope, compile_template
from signallab.templating.matching import osc_matcher
from workers.emulators.context import EmulatorContext
from workers.emulators.exchanges import RawExchange, WordedExchange, line, payload_line
from workers.emulators.payloads import sender_of
from workers.emulators.rules import ReplyRule
from workers.engine import payloads
from workers.protocols.osc import packets as osc

#: A message, or the raw bytes if they are not OSC; its sender; and its pattern, if it had one.
OscRequest = tuple[Any, ...]

_WILDCARDS = frozenset("*?[{")


def osc_renderer(answer: OscAnswer, limit: int) -> Callable[[Scope], bytes]:
    """Compile a reply or a `send`. `limit` is the largest packet."""
    template = compile_template(answer.address)
    values = [
        compile_template(arg.value) if isinstance(arg.value, str) else None for arg in answer.args
    ]

    def render(scope: Scope) -> bytes:
        address = template.render(scope)
        osc_address(address, None)
        pairs = zip(answer.args, values, strict=True)
        args = [OscArg(arg.type, value.render(scope)) if value else arg for arg, value in pairs]
        return osc.encode(address, args, limit)

    return render


class CompiledOscRule(ReplyRule[bytes]):
    """Matches an address and arguments."""

    def __init__(self, number: int, rule: osc_emulator.OscRule, context: EmulatorContext) -> None:
        tests = [ArgTest(index=test.index, op=test.op, value=test.value) for test in rule.args]
        self.parts = rule.address.split("/")
        self._matches = osc.matcher(rule.address, tests)
        self._render = context.renderer(rule.reply) if rule.reply else None
        super().__init__(number, rule, rule.reply, context)

    def match(self, request: OscRequest) -> str | None:
        return "" if isinstance(request[0], osc.Message) and self._matches(request[0]) else None

    def view(self, request: OscRequest, match: str) -> dict[str, Any]:
        return _view(request)

    def render(self, scope: Scope) -> bytes:
        assert self._render
        reply: bytes = self._render(scope)
        return reply


def requests_in(packet: bytes, peer: Any, rules: Sequence[CompiledOscRule]) -> list[OscRequest]:
    """A request for each message, or for each address that its pattern reaches. A hot path."""
    messages = osc.decode(packet)
    if not messages:
        return [(packet, peer)]
    requests: list[OscRequest] = []
    for message in messages:
        pattern = message.address
        reached = () if _WILDCARDS.isdisjoint(pattern) else _reached(pattern, rules)
        if reached:
            requests += ((message._replace(address=each), peer, pattern) for each in reached)
        else:
            requests.append((message, peer))
    return requests


def _reached(pattern: str, rules: Sequence[CompiledOscRule]) -> list[str]:
    """The addresses that the pattern and a rule have in common, in the order of the rules."""
    parts = pattern.split("/")
    found: dict[str, None] = {}
    try:
        for rule in rules:
            if len(rule.parts) == len(parts):
                common = list(map(_common_part, parts, rule.parts))
                if None not in common:
                    found["/".join(map(str, common))] = None
    except LabError:  # An invalid pattern is taken as a plain address.
        return []
    return list(found)


def _common_part(sent: str, of_rule: str) -> str | None:
    """The address part that both match. If both are patterns, the sent one is taken as text."""
    if _WILDCARDS.isdisjoint(of_rule):
        return of_rule if osc_matcher(f"/{sent}")(f"/{of_rule}") else None
    return sent if osc_matcher(f"/{of_rule}")(f"/{sent}") else None


def show_osc(exchange: RawExchange) -> WordedExchange:
    """Put an exchange into words."""
    message, sender = exchange.request[0], sender_of(exchange.request)
    if isinstance(message, bytes):
        return WordedExchange(sender, payload_line(message), None, payloads.view(message, sender))
    reply = osc_line(exchange.reply) if exchange.reply else None
    return WordedExchange(sender, line(str(message)), reply, _view(exchange.request))


def osc_line(packet: bytes) -> str:
    """One line for a message that we encoded."""
    return line("; ".join(map(str, osc.decode(packet) or ())))


def _view(request: OscRequest) -> dict[str, Any]:
    seen: dict[str, Any] = request[0].plain() | {"from": sender_of(request)}
    return seen | {"pattern": request[2]} if len(request) > 2 else seen
