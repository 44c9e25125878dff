"""The functions that fields name in `about(rule=...)` and `about(accept=...)`.

A rule gets a field's final text and the struct that holds the field, and raises LabError if the
text is wrong. The functions from `upper_case` on are for `accept`: each turns another way to write
a value into the usual one.
"""

import base64
import re
from typing import Any

from signallab import templating
from signallab.errors import LabError
from signallab.network import addresses
from signallab.templating import json_paths, markup, matching
from signallab.templating.hexadecimal import from_hex
from signallab.text import as_text, cut

MAX_DATAGRAM = 65_507
MAX_WS_MESSAGE = 16 * 2**20

_HTTP_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def target(text: str, _: Any) -> None:
    """Require `host:port`."""
    addresses.parse_target(text)


def targets(text: str, _: Any) -> None:
    """Require one `host:port`, or several with commas between."""
    addresses.parse_targets(text)


def optional_target(text: str, _: Any) -> None:
    """Require `host:port`, or nothing."""
    if text.strip():
        addresses.parse_target(text)


def host(text: str, _: Any) -> None:
    """Require a host name or an IP address."""
    addresses.parse_host(text)


def bind(text: str, _: Any) -> None:
    """Require an `IP:port` to listen on."""
    addresses.parse_bind(text)


def http_url(text: str, _: Any) -> None:
    """Require an http:// or https:// URL."""
    addresses.parse_url(text, "http", "https")


def optional_http_url(text: str, owner: Any) -> None:
    """Require an http:// or https:// URL, or nothing."""
    if text:
        http_url(text, owner)


def ws_url(text: str, _: Any) -> None:
    """Require a ws:// or wss:// URL."""
    addresses.parse_url(text, "ws", "wss")


def token(text: str, _: Any) -> None:
    """Require an HTTP token, as a method or a subprotocol is."""
    if not _HTTP_TOKEN.fullmatch(text):
        raise LabError("node.token_invalid", value=cut(text, 60))


def header_name(text: str, owner: Any) -> None:
    """Require an HTTP token, or a blank name."""
    if text.strip():
        token(text.strip(), owner)


def header_value(text: str, _: Any) -> None:
    """Refuse control characters, with which a value could begin another header."""
    if _CONTROL.search(text):
        raise LabError("node.header_invalid")


def route_path(text: str, _: Any) -> None:
    """Require a path that begins with `/` and has no query, no `{name}` and only a final `*`."""
    if not text.startswith("/") or re.search(r"[*?]|/\{\w+\}", text.rstrip("/").removesuffix("/*")):
        raise LabError("node.path_invalid", value=cut(text, 60))


def name(text: str, _: Any) -> None:
    """Require a name that a template can read, and that is not reserved."""
    if not re.fullmatch(templating.NAME, text):
        raise LabError("name.invalid", name=cut(text, 60))
    if text in templating.RESERVED:
        raise LabError("name.reserved", name=text)


def datagram_text(text: str, _: Any) -> None:
    """Require text that fits into one UDP datagram."""
    _at_most(text.encode(), MAX_DATAGRAM)


def datagram_hex(text: str, _: Any) -> None:
    """Require hexadecimal bytes that fit into one UDP datagram."""
    _at_most(from_hex(text), MAX_DATAGRAM)


def hex_text(text: str, _: Any) -> None:
    """Require hexadecimal bytes."""
    from_hex(text)


def from_base64(text: str) -> bytes:
    """Read base64, which may be wrapped into lines."""
    try:
        return base64.b64decode("".join(text.split()), validate=True)
    except ValueError:
        raise LabError("emulator.base64_invalid") from None


def ws_message(text: str, owner: Any) -> None:
    """Require a message within the size limit, in hexadecimal if it is binary."""
    _at_most(from_hex(text) if owner.binary else text.encode(), MAX_WS_MESSAGE)


def close_reason(text: str, _: Any) -> None:
    """Require text that fits into a WebSocket close frame."""
    _at_most(text.encode(), 123)


def pattern(text: str, owner: Any) -> None:
    """Require a pattern that is valid for the owner's `mode`."""
    if owner.mode != "any" and not text:
        raise LabError("node.required")
    matching.payload_matcher(owner.mode, text)


def expected(text: str, owner: Any) -> None:
    """Require a valid regex if the owner's `op` is `matches`."""
    if owner.op == "matches":
        matching.regex(text)


def regex(text: str, _: Any) -> None:
    """Require a valid regex."""
    matching.regex(text)


def json_path(text: str, _: Any) -> None:
    """Require a JSONPath."""
    json_paths.json_path(text)


def extraction(text: str, owner: Any) -> None:
    """Require the path, selector, name or regex that an extract's source needs."""
    if owner.source == "json":
        if json_paths.json_path(text).parts is not None and owner.take == "random":
            raise LabError("extract.one_match", path=cut(text, 60))
    elif owner.source not in ("status", "body", "url") and not text:
        raise LabError("node.required")
    elif owner.source == "regex":
        matching.regex(text)
    elif owner.source == "css":
        markup.find_css(b"", text, only_first=True)
    elif owner.source == "xpath":
        markup.xpath(text)


def condition_name(text: str, owner: Any) -> None:
    """Require the JSON path or name that a condition's `on` needs."""
    if owner.on == "json":
        json_paths.json_path(text)
    elif owner.on != "body" and not text:
        raise LabError("node.required")


def osc_address(text: str, _: Any) -> None:
    """Require an address that begins with `/` and has no white space."""
    if not text.startswith("/") or re.search(r"[\s\x00]", text):
        raise LabError("node.osc_address", value=cut(text, 60))


def osc_pattern(text: str, _: Any) -> None:
    """Require an OSC address whose wildcards are well formed."""
    matching.osc_matcher(text)


def broker_url(text: str, _: Any) -> None:
    """Require an MQTT broker's URL without a topic, or nothing."""
    if text:
        addresses.parse_url(text, "mqtt", "mqtts", "ws", "wss")
        if text.lower().startswith("mqtt") and re.search(r"/.|[?#]", text.partition("//")[2]):
            raise LabError("mqtt_input.url_has_topic")


def topic(text: str, _: Any) -> None:
    """Require an MQTT topic that can be published to, which has no wildcards."""
    if "+" in text or "#" in text:
        raise LabError("node.topic_wildcard", value=cut(text, 60))
    topic_filter(text, None)


def topic_filter(text: str, _: Any) -> None:
    """Require an MQTT filter: `+` and `#` stand for whole levels, and `#` comes last."""
    *inner, last = text.split("/")
    named = [level for level in inner if level != "+"] + ([] if last in ("+", "#") else [last])
    if not text or any(set(level) & set("+#\0") for level in named):
        raise LabError("node.topic_invalid", value=cut(text, 60))
    _at_most(text.encode(), 65_535)


def _at_most(data: bytes, limit: int) -> None:
    if len(data) > limit:
        raise LabError("node.too_long", max=limit, size=len(data))


def upper_case(value: Any) -> Any:
    """Accept text in any case, such as `get`. A template is kept, since its names have a case."""
    return value.strip().upper() if isinstance(value, str) and "{{" not in value else value


def trimmed(value: Any) -> Any:
    """Accept text with white space around it."""
    return value.strip() if isinstance(value, str) else value


def one_or_more(value: Any) -> Any:
    """Accept a single item in place of a list."""
    is_one = isinstance(value, int | dict) or (isinstance(value, str) and value[:1] != "[")
    return [value] if is_one else value


def json_as_text(value: Any) -> Any:
    """Accept any JSON value where text is expected."""
    return as_text(value)


def pairs(value: Any) -> Any:
    """Accept an object in place of a list of name and value pairs."""
    return list(value.items()) if isinstance(value, dict) else value


def named_values(value: Any) -> Any:
    """Accept an object in place of a list of `{name, value}` objects."""
    if isinstance(value, dict):
        return [{"name": key, "value": each} for key, each in value.items()]
    return value
