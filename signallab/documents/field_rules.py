"""The rules that a field's final text must follow, and the other ways people write a field."""

import re
from typing import Any

from signallab import templating
from signallab.errors import LabError
from signallab.network import addresses
from signallab.templating import matching
from signallab.templating.hexadecimal import from_hex
from signallab.text import as_text, cut

MAX_DATAGRAM = 65_507
MAX_WS_MESSAGE = 16 * 2**20

_HTTP_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f]")


def target(text: str, _: Any) -> None:
    addresses.parse_target(text)


def targets(text: str, _: Any) -> None:
    addresses.parse_targets(text)


def optional_target(text: str, _: Any) -> None:
    if text.strip():
        addresses.parse_target(text)


def host(text: str, _: Any) -> None:
    addresses.parse_host(text)


def bind(text: str, _: Any) -> None:
    addresses.parse_bind(text)


def http_url(text: str, _: Any) -> None:
    addresses.parse_url(text, "http", "https")


def ws_url(text: str, _: Any) -> None:
    addresses.parse_url(text, "ws", "wss")


def token(text: str, _: Any) -> None:
    if not _HTTP_TOKEN.fullmatch(text):
        raise LabError("node.token_invalid", value=cut(text, 60))


def header_name(text: str, owner: Any) -> None:
    if text.strip():
        token(text.strip(), owner)


def header_value(text: str, _: Any) -> None:
    if _CONTROL.search(text):
        raise LabError("node.header_invalid")


def route_path(text: str, _: Any) -> None:
    if not text.startswith("/") or re.search(r"[*?]|/\{\w+\}", text.rstrip("/").removesuffix("/*")):
        raise LabError("node.path_invalid", value=cut(text, 60))


def name(text: str, _: Any) -> None:
    if not re.fullmatch(templating.NAME, text):
        raise LabError("name.invalid", name=cut(text, 60))
    if text in templating.RESERVED:
        raise LabError("name.reserved", name=text)


def datagram_text(text: str, _: Any) -> None:
    _at_most(text.encode(), MAX_DATAGRAM)


def datagram_hex(text: str, _: Any) -> None:
    _at_most(from_hex(text), MAX_DATAGRAM)


def hex_text(text: str, _: Any) -> None:
    from_hex(text)


def ws_message(text: str, owner: Any) -> None:
    _at_most(from_hex(text) if owner.binary else text.encode(), MAX_WS_MESSAGE)


def close_reason(text: str, _: Any) -> None:
    _at_most(text.encode(), 123)


def pattern(text: str, owner: Any) -> None:
    if owner.mode != "any" and not text:
        raise LabError("node.required")
    matching.payload_matcher(owner.mode, text)


def expected(text: str, owner: Any) -> None:
    if owner.op == "matches":
        matching.regex(text)


def extraction(text: str, owner: Any) -> None:
    if owner.source == "json":
        templating.parse_path(text)
    elif owner.source in ("header", "cookie", "regex") and not text:
        raise LabError("node.required")
    elif owner.source == "regex":
        matching.regex(text)


def condition_name(text: str, owner: Any) -> None:
    if owner.on == "json":
        templating.parse_path(text)
    elif owner.on != "body" and not text:
        raise LabError("node.required")


def osc_address(text: str, _: Any) -> None:
    if not text.startswith("/") or re.search(r"[\s\x00]", text):
        raise LabError("node.osc_address", value=cut(text, 60))


def osc_pattern(text: str, _: Any) -> None:
    matching.osc_matcher(text)


def topic(text: str, _: Any) -> None:
    if "+" in text or "#" in text:
        raise LabError("node.topic_wildcard", value=cut(text, 60))
    topic_filter(text, None)


def topic_filter(text: str, _: Any) -> None:
    *inner, last = text.split("/")
    named = [level for level in inner if level != "+"] + ([] if last in ("+", "#") else [last])
    if not text or any(set(level) & set("+#\0") for level in named):
        raise LabError("node.topic_invalid", value=cut(text, 60))
    _at_most(text.encode(), 65_535)


def _at_most(data: bytes, limit: int) -> None:
    if len(data) > limit:
        raise LabError("node.too_long", max=limit, size=len(data))


def upper_case(value: Any) -> Any:
    return value.strip().upper() if isinstance(value, str) else value


def trimmed(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value


def json_as_text(value: Any) -> Any:
    return as_text(value)


def pairs(value: Any) -> Any:
    return list(value.items()) if isinstance(value, dict) else value


def named_values(value: Any) -> Any:
    if isinstance(value, dict):
        return [{"name": key, "value": each} for key, each in value.items()]
    return value
