"""Rules that match and answer plain bytes, for the UDP, TCP and WebSocket emulators. No I/O."""

from collections.abc import Callable
from typing import Any

from signallab.documents import emulators
from signallab.documents.messages import HexPayload, TextPayload
from signallab.network.addresses import Address
from signallab.templating import Scope, compile_template
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import payload_matcher, regex
from signallab.text import to_hex
from workers.emulators.context import EmulatorContext
from workers.emulators.exchanges import RawExchange, WordedExchange, payload_line
from workers.emulators.reads import parts_read
from workers.emulators.rules import ReplyRule
from workers.engine import payloads

#: The bytes and their sender, and for a WebSocket also the facts of its handshake. The sender may
#: be a socket's address, which is turned into text only when needed.
PayloadRequest = tuple[Any, ...]

_PARTS = ("text", "hex", "bytes", "json", "match", "groups", "from")


def payload_renderer(payload: TextPayload | HexPayload) -> Callable[[Scope], bytes]:
    """Compile a reply, a greeting or a `send`."""
    if isinstance(payload, TextPayload):
        return compile_template(payload.text).render_bytes
    render = compile_template(payload.hex).render
    return lambda scope: from_hex(render(scope))


class CompiledPayloadRule(ReplyRule[bytes]):
    """A rule for plain bytes. Templates get `text` and `match` as bytes, so an echo is exact."""

    def __init__(
        self,
        number: int,
        rule: emulators.PayloadRule,
        context: EmulatorContext,
        renderer: Callable[[Any], Callable[[Scope], bytes]] = payload_renderer,
    ) -> None:
        self._rule = rule
        self._matches = payload_matcher(rule.mode, rule.pattern)
        self._render = renderer(rule.reply or TextPayload())
        self._parts = parts_read(rule, _PARTS, rule.set)
        super().__init__(number, rule, rule.reply, context)

    def match(self, request: PayloadRequest) -> str | None:
        return self._matches(request[0])

    def view(self, request: PayloadRequest, match: str) -> dict[str, Any]:
        data, parts = request[0], self._parts
        seen = {"text": data, "bytes": len(data), "match": match}
        if "hex" in parts:
            seen["hex"] = to_hex(data)
        if "json" in parts:
            seen["json"] = payloads.json_of(data.decode(errors="replace"))
        if "from" in parts:
            seen["from"] = sender_of(request)
        if "groups" in parts or "\ufffd" in match:
            seen["groups"] = []
            seen |= self._captures(data)
        return seen | request[2] if len(request) > 2 else seen

    def render(self, scope: Scope) -> bytes:
        return self._render(scope)

    def _captures(self, data: bytes) -> dict[str, Any]:
        """A regex's `match` and `groups`: in hex for a binary one, and else as exact bytes."""
        pattern = self._rule.pattern
        if self._rule.mode == "binary":
            found = regex(pattern, binary=True).search(data)
            return {"groups": [to_hex(each or b"") for each in found.groups()]}
        if self._rule.mode != "regex":
            return {}
        # RE2 takes only UTF-8, so each stray byte stands in as one character during the search.
        subject = data.decode(errors="surrogateescape").encode(errors="surrogatepass")
        found = regex(pattern).search(subject)
        if found is None:  # The pattern only matched the U+FFFD that replaced a stray byte.
            return {}
        whole, *groups = (
            each.decode(errors="surrogatepass").encode(errors="surrogateescape")
            for each in (found.group(0), *found.groups(b""))
        )
        has_first = groups and found.group(1) is not None
        return {"match": groups[0] if has_first else whole, "groups": groups}


def show_payloads(exchange: RawExchange) -> WordedExchange:
    """Put an exchange into words. In `text`, a byte that is not UTF-8 is spelt `\\xNN`."""
    data, peer = exchange.request[0], sender_of(exchange.request)
    seen = payloads.view(data, peer, exchange.match) | {
        "text": data.decode(errors="backslashreplace")
    }
    if data[:1] in (b"{", b"["):
        seen["json"] = payloads.json_of(seen["text"])
    reply = None if exchange.reply is None else payload_line(exchange.reply)
    return WordedExchange(peer, payload_line(data), reply, seen)


def sender_of(request: PayloadRequest) -> str:
    peer = request[1]
    return peer if isinstance(peer, str) else str(Address.of(peer))
