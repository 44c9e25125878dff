"""The broker's rules, and how templates and exchanges see what a client did. No I/O."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from signallab.documents import field_rules
from signallab.protocols.mqtt import emulator as document
from signallab.protocols.mqtt.packets import (
    V5,
    Connack,
    Connect,
    Publish,
    Suback,
    Subscribe,
    reason_name,
)
from signallab.protocols.mqtt.topics import TopicTree
from signallab.templating import Scope, compile_template
from signallab.templating.hexadecimal import from_hex
from signallab.templating.matching import payload_matcher
from workers.emulators.context import EmulatorContext
from workers.emulators.exchanges import WordedExchange, line, payload_line
from workers.emulators.rules import ReplyRule
from workers.engine import payloads
from workers.protocols.mqtt.showing import shown_properties


class ClientPacket(Struct, gc=False):
    """What a client sent. `packet` is None for a connection that was refused or broken off."""

    packet: Publish | Connect | Subscribe | None
    client: str
    peer: str
    answer: Connack | Suback | None = None
    is_will: bool = False


class CompiledMqttRule(ReplyRule[Publish]):
    """A document's rule made ready for use: it matches published messages and renders replies."""

    def __init__(self, number: int, rule: document.MqttRule, context: EmulatorContext) -> None:
        self._filter: TopicTree[bool] = TopicTree()
        self._filter.put(rule.topic, True)
        self._matches = payload_matcher(rule.mode, rule.pattern)
        self._render = message_renderer(rule.reply) if rule.reply else None
        super().__init__(number, rule, rule.reply, context)

    def match(self, request: ClientPacket) -> str | None:
        message = request.packet
        if isinstance(message, Publish) and self._filter.match(message.topic):
            return self._matches(message.payload)
        return None

    def view(self, request: ClientPacket, match: str) -> dict[str, Any]:
        assert isinstance(request.packet, Publish)
        # As bytes, so that a reply can echo a payload that is no text.
        return _message_view(request, match) | {"payload": request.packet.payload}

    def render(self, scope: Scope) -> Publish:
        assert self._render
        return self._render(scope)


def message_renderer(answer: document.MqttAnswer) -> Callable[[Scope], Publish]:
    """Compile the message of a reply, a `then` or an `every`."""
    topic, payload = compile_template(answer.topic), compile_template(answer.hex or answer.payload)

    def render(scope: Scope) -> Publish:
        name = topic.render(scope)
        field_rules.topic(name, None)
        data = from_hex(payload.render(scope)) if answer.hex else payload.render_bytes(scope)
        return Publish(name, data, answer.qos, answer.retain)

    return render


def shown(seen: ClientPacket, match: str, reply: Publish | None) -> WordedExchange:
    """An exchange in words."""
    packet, answer = seen.packet, seen.answer
    who = {"client": seen.client, "from": seen.peer}
    if isinstance(packet, Publish):
        request = ("WILL " if seen.is_will else "") + message_line(packet)
        return WordedExchange(
            seen.peer, request, message_line(reply) if reply else None, _message_view(seen, match)
        )
    if isinstance(packet, Connect) and isinstance(answer, Connack):
        data: dict[str, Any] = {
            "event": "connect",
            "version": "5" if packet.version == V5 else "3.1.1",
            "clean": packet.clean,
            "keep_alive_s": packet.keep_alive_s,
            "username": packet.username,
            "will": packet.will.topic if packet.will else None,
            "session_present": answer.session_present,
        }
        return WordedExchange(seen.peer, line(f"CONNECT {seen.client}"), None, data | who)
    if isinstance(packet, Subscribe) and isinstance(answer, Suback):
        filters = [each.text for each in packet.filters]
        granted = [reason if reason <= 2 else reason_name(reason) for reason in answer.reasons]
        data = {"event": "subscribe", "filters": filters, "granted": granted}
        return WordedExchange(seen.peer, line(" ".join(("SUBSCRIBE", *filters))), None, data | who)
    return WordedExchange(seen.peer, "", None, {"from": seen.peer})


def message_line(message: Publish) -> str:
    """The topic and the payload, in one line."""
    return f"{line(message.topic)} {payload_line(message.payload)}".rstrip()


def _message_view(seen: ClientPacket, match: str) -> dict[str, Any]:
    message = seen.packet
    assert isinstance(message, Publish)
    payload = payloads.view(message.payload)
    return {
        "event": "will" if seen.is_will else "publish",
        "topic": message.topic,
        "levels": message.topic.split("/"),
        "payload": payload["text"],
        "hex": payload["hex"],
        "json": payloads.json_of(payload["text"]),
        "match": match,
        "qos": message.qos,
        "retain": message.retain,
        "properties": shown_properties(message.properties),
        "client": seen.client,
        "from": seen.peer,
    }
