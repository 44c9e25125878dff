"""A load or a capacity search from a URL, as an ordinary experiment with one load node."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, get_args
from urllib.parse import unquote, urlsplit

import msgspec

from signallab.addresses import parse_url
from signallab.documents.loads import Metric
from signallab.errors import LabError, located
from signallab.text import as_text, cut

SCHEMES = ("http", "https", "ws", "wss", "tcp", "udp", "osc", "mqtt")

Document = dict[str, Any]
Headers = Mapping[str, str] | Iterable[Iterable[str]]
Thresholds = Iterable[str | Mapping[str, Any]]

_OPS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_THRESHOLD = re.compile(r"\s*(\w+)\s*([<>]=?)\s*([0-9]*\.?[0-9]+)\s*(?:ms|%)?\s*")


def load_document(
    url: str, *, seconds: float, rate: float | None = None, max: bool = False, **options: Any
) -> Document:
    """A constant `rate`, or as fast as the target answers. `options` are those of `_document`."""
    if (rate is None) != max:
        raise LabError("load.rate_or_max", field="rate")
    shape = {"shape": "max"} if max else {"shape": "constant", "rate": rate}
    return _document("Load", url, {**shape, "duration_ms": _ms(seconds, "seconds")}, **options)


def capacity_document(
    url: str, *, max_rate: float, trial_seconds: float | None = None, **options: Any
) -> Document:
    """The search for the highest rate at which the `thresholds` among the options hold."""
    profile = {"shape": "capacity", "max_rate": max_rate}
    if trial_seconds is not None:
        profile["trial_ms"] = _ms(trial_seconds, "trial_seconds", most=600)
    return _document("Capacity", url, profile, **options)


def parse_threshold(text: str) -> dict[str, Any]:
    """Read the likes of `p95_ms<50`."""
    match = _THRESHOLD.fullmatch(text)
    if not match or match[1] not in get_args(Metric):
        raise LabError(
            "load.threshold_invalid",
            field="thresholds",
            value=cut(text, 60),
            choices=list(get_args(Metric)),
        )
    return {"metric": match[1], "op": _OPS[match[2]], "value": float(match[3])}


def _ms(seconds: float, field: str, most: int = 86_400) -> int:
    if not 0.1 <= seconds <= most:
        raise LabError("node.range", field=field, min=0.1, max=most, value=seconds)
    return round(seconds * 1000)


def _document(
    title: str,
    url: str,
    profile: dict[str, Any],
    *,
    method: str | None = None,
    headers: Headers | None = (),
    body: Any = None,
    concurrency: int | None = None,
    processes: int | None = None,
    thresholds: Thresholds | None = (),
    vary: bool = False,
    name: str | None = None,
    cluster: bool = False,
) -> Document:
    url = url.strip()
    load = _given(
        profile=profile,
        concurrency=concurrency,
        processes=processes,
        thresholds=[parse_threshold(t) if isinstance(t, str) else t for t in thresholds or ()],
        vary=vary or None,
        cluster=cluster or None,
    )
    pairs = [list(p) for p in (headers.items() if isinstance(headers, Mapping) else headers or ())]
    with located(field="url"):
        *before, sender = _nodes(url, method, pairs, None if body is None else as_text(body))
    nodes = [*before, {"id": "load", **sender, "load": load}]
    return {"name": name or cut(f"{title} {without_login(url)}", 120), "nodes": nodes}


def without_login(url: str) -> str:
    return re.sub(r"^([^/]*//)[^/?#]*@", r"\1", url)


def _given(**values: Any) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _nodes(
    url: str, method: str | None, headers: list[list[str]], body: str | None
) -> list[dict[str, Any]]:
    scheme = url.partition("://")[0].lower()
    if scheme in ("http", "https"):
        request = _given(method=method or "GET", url=url, headers=headers, body=body)
        return [{"type": "http", "request": request}]
    if scheme in ("ws", "wss"):
        return [
            {"id": "connect", "type": "ws_connect", "url": url, "headers": headers},
            {"type": "ws_send", "connection": "connect", "text": body or ""},
        ]
    address = parse_url(url, *SCHEMES)
    parts, text = urlsplit(url), body or ""
    path = unquote(url.partition("://")[2].partition("/")[2])
    if scheme == "udp":
        return [{"type": "udp", "target": str(address), "text": text}]
    if scheme == "osc":
        return [{"type": "osc", "target": str(address), "address": f"/{path}", "args": _args(text)}]
    node = {"type": scheme, **address._asdict(), "payload": text}
    if scheme == "tcp":  # The answer is a line, so the request is one too.
        return [node | {"payload": text if text.endswith(("\n", "\r")) else f"{text}\n"}]
    login = {"username": unquote(parts.username or ""), "password": unquote(parts.password or "")}
    return [node | login | {"topic": path}]


def _args(body: str) -> list[Any]:
    """An OSC body is a JSON list of arguments, one JSON value, or else one string."""
    try:
        value = msgspec.json.decode(body or "[]")
    except msgspec.DecodeError:
        value = body
    return value if isinstance(value, list) else [value]
