"""A message and its properties as results and templates show them."""

from typing import Any

from signallab.protocols.mqtt.packets import Properties, Publish
from signallab.text import to_hex

#: The library's names for a message's properties, and those of our documents.
_NAMES = {
    "content_type": "content_type",
    "response_topic": "response_topic",
    "message_expiry_interval": "expiry_s",
}


def facts_of(message: Publish) -> dict[str, Any]:
    """What a wait's variable and `listen` show of a message, besides its payload."""
    facts = {"topic": message.topic, "qos": message.qos, "retained": message.retain}
    return facts | {"properties": shown_properties(message.properties)}


def shown_properties(properties: Properties | None) -> dict[str, Any]:
    """A message's properties, under the names that the `mqtt` node gives them."""
    given = properties or {}
    shown = {ours: given[theirs] for theirs, ours in _NAMES.items() if theirs in given}
    if "payload_format_indicator" in given:
        shown["utf8"] = True
    if "correlation_data" in given:
        shown["correlation_data"] = given["correlation_data"].decode(errors="replace")
        shown["correlation_hex"] = to_hex(given["correlation_data"])
    if "user_properties" in given:
        shown["user"] = dict(given["user_properties"])
    return shown
