"""Rules that match and answer plain bytes, for the UDP and TCP devices. No I/O."""

from collections.abc import Sequence
from typing import Any

from signallab.addresses import Address
from signallab.documents import emulators
from signallab.documents.messages import HexPayload
from signallab.matching import payload_matcher
from signallab.templating import Scope, compile_template
from signallab.text import from_hex
from workers.emulators.exchanges import Kept, Shown, payload_line
from workers.emulators.rules import ReplyRule, Setting
from workers.protocols import payloads

#: The bytes and their sender, which stays a socket's address until someone needs its text.
Received = tuple[bytes, str | tuple[Any, ...]]


class PayloadRule(ReplyRule[bytes]):
    def __init__(self, number: int, rule: emulators.PayloadRule, setting: Setting) -> None:
        self._matches = payload_matcher(rule.mode, rule.pattern)
        reply = rule.reply
        self._is_hex = isinstance(reply, HexPayload)
        source = reply.hex if isinstance(reply, HexPayload) else reply.text if reply else ""
        self._template = compile_template(source)
        super().__init__(number, rule, reply, setting)

    def match(self, request: Received) -> str | None:
        return self._matches(request[0])

    def view(self, request: Received, match: str) -> dict[str, Any]:
        return _view(request, match)

    def render(self, scope: Scope) -> bytes:
        text = self._template.render(scope)
        return from_hex(text) if self._is_hex else text.encode()


def show_payloads(kept: Kept, rules: Sequence[PayloadRule]) -> Shown:
    match = rules[kept.rule - 1].match(kept.request) if kept.rule else None
    seen = _view(kept.request, match or "")
    reply = None if kept.reply is None else payload_line(kept.reply)
    return Shown(seen["from"], payload_line(kept.request[0]), reply, seen)


def _view(request: Received, match: str) -> dict[str, Any]:
    data, peer = request
    return payloads.view(data, peer if isinstance(peer, str) else str(Address.of(peer)), match)
