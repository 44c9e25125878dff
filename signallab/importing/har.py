"""HAR files: what a browser recorded."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from signallab.importing.har_bodies import pairs_of, request_body, response_body
from signallab.importing.journey import split_url
from signallab.importing.loose import Json, Notes, header, number, obj, objects, text
from signallab.importing.recorded import Recorded, emulator_of

_STATIC_TYPES = ("image", "stylesheet", "script", "font", "media", "manifest", "texttrack")
_STATIC_MEDIA = re.compile(r"(?i)^(image|font|audio|video)/|css|(java|ecma)script|wasm|woff")
_STATIC_PATH = re.compile(
    r"(?i)\.(css|m?js|map|png|jpe?g|gif|svg|ico|webp|avif|woff2?|[ot]tf|eot|mp[34]|webmanifest)$"
)


@dataclass
class Entry:
    """One exchange. Times are Unix ms, and `post` is the HAR's own `postData`."""

    place: str
    exchange: Recorded
    post: Json
    #: Whether the recording has all of the request's body, and of the answer's.
    has_request: bool
    has_answer: bool
    started_ms: float
    ended_ms: float
    is_static: bool
    is_page: bool
    #: Whether the browser took the answer from its cache.
    is_cached: bool


def entries_of(har: Json, hosts: list[str], notes: Notes) -> list[Entry]:
    """The answered HTTP requests to the first page's site and to `hosts`, in their order."""
    entries = []
    for position, raw in enumerate(objects(obj(har.get("log")).get("entries"))):
        entry = _entry(raw, position)
        notes.place = entry.place
        scheme = entry.exchange.url.partition(":")[0].lower()
        if scheme in ("ws", "wss") or entry.exchange.status == 101:
            notes.left_out("WebSocket")
        elif scheme in ("http", "https") and 200 <= entry.exchange.status <= 599:
            entries.append(entry)
        elif scheme in ("http", "https") and not entry.is_static:
            notes.warn("import.unanswered")
    if all(each.started_ms for each in entries):
        entries.sort(key=lambda each: each.started_ms)
    first = next((each for each in entries if not each.is_static), None)
    sites = {_site(_host(first.exchange.url))} if first else set()
    kept, others = [], set()
    for entry in entries:
        host = _host(entry.exchange.url)
        if _site(host) in sites or host in hosts:
            kept.append(entry)
        elif not entry.is_static and host not in others:
            others.add(host)
            notes.place = entry.place
            notes.warn("import.other_host", host=host)
    return kept


def har_emulator(entries: list[Entry], notes: Notes) -> tuple[Json, list[str]]:
    """The recorded answers, and the names of the credentials that are made up in them."""
    answered = [each for each in entries if each.exchange.status != 304]
    for entry in answered:
        if not entry.has_answer:
            notes.place = entry.place
            notes.warn("import.answer_missing")
    return emulator_of(each.exchange for each in answered)


def _entry(raw: Json, position: int) -> Entry:
    request, response = obj(raw.get("request")), obj(raw.get("response"))
    method, url = text(request.get("method")).upper() or "GET", text(request.get("url"))
    headers, content = pairs_of(response.get("headers")), obj(response.get("content"))
    media = header(headers, "content-type") or text(content.get("mimeType"))
    if media and not header(headers, "content-type") and not media.startswith("x-unknown"):
        headers.append(("Content-Type", media))
    body, has_answer = response_body(content, media, header(headers, "content-encoding"))
    started_ms = 0.0
    with suppress(ValueError, OverflowError):
        started_ms = datetime.fromisoformat(text(raw.get("startedDateTime"))).timestamp() * 1000
    path = split_url(url)[2]
    looks_static = _STATIC_MEDIA.search(media) or _STATIC_PATH.search(path)
    status = int(number(response.get("status")))
    post, sent_headers = obj(request.get("postData")), pairs_of(request.get("headers"))
    kind = header(sent_headers, "content-type") or text(post.get("mimeType"))
    sent_headers = [each for each in sent_headers if each[0].lower() != "content-type"]
    sent_headers += [("Content-Type", kind)] if kind else []
    sent_body, has_request = request_body(request, kind)
    return Entry(
        place=f"entries[{position}] {method} {path}",
        exchange=Recorded(method, url, status, headers, body, sent_headers, sent_body),
        post=post,
        has_request=has_request,
        has_answer=has_answer or method == "HEAD" or status in (204, 304),
        started_ms=started_ms,
        ended_ms=started_ms + max(0, number(raw.get("time"))),
        is_static=method == "GET"
        and bool(looks_static or raw.get("_resourceType") in _STATIC_TYPES),
        is_page=raw.get("_resourceType", "document") == "document" and "html" in media.lower(),
        is_cached=bool(raw.get("_fromCache")) or response.get("_transferSize") == 0,
    )


def _host(url: str) -> str:
    return re.sub(r":[0-9]*$", "", split_url(url)[0].partition("://")[2]).lower()


def _site(host: str) -> str:
    """`shop.example.com` and `api.example.com` are one site, and so are the local names."""
    if host in ("localhost", "[::1]") or host.startswith("127."):
        return "localhost"
    is_ip = host.startswith("[") or host.rpartition(".")[2].isdecimal()
    return host if is_ip else _public_suffixes().privatesuffix(host) or host


@cache
def _public_suffixes() -> Any:
    from publicsuffixlist import PublicSuffixList  # Reading its list takes a moment.

    return PublicSuffixList()
