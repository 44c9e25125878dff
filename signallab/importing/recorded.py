"""Recorded exchanges, and the emulator that answers as they did."""

import base64
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from signallab.documents.emulators.base import MAX_BODY
from signallab.experiments.credentials import is_sensitive
from signallab.importing.journey import CONNECTION_HEADERS, escaped, split_url
from signallab.importing.loose import Json, Pairs, header
from signallab.protocols.http.emulator import MAX_RESPONSES

DEFAULT_BIND = "127.0.0.1:8080"

#: These describe one transfer of the answer, or bind a browser to the host that gave it.
_OF_THE_RECORDING = CONNECTION_HEADERS | {
    *("content-encoding", "date", "age", "via", "alt-svc", "strict-transport-security"),
    *("report-to", "reporting-endpoints", "nel"),
}
_MAX_HEADERS = 64
_MAX_CONDITIONS = 16
_JSON_MEMBER = re.compile(rb'"([\w.-]{1,80})"\s*:\s*"((?:[^"\\]|\\.)++)"')
_WORD = re.compile(rb"[\w.~+/%-]{8,}=*")


class Recorded(NamedTuple):
    """One request and its answer, whose `body` is no longer compressed."""

    method: str
    url: str
    status: int
    headers: Pairs
    body: bytes
    request_headers: Pairs = []


def emulator_of(
    exchanges: Iterable[Recorded], name: str = "Recording", *, has_parameters: bool = False
) -> Json:
    """A route for each method, path and query, which gives its recorded answers in order.

    Credentials in the answers are replaced with made-up ones. With `has_parameters`, braces in
    a path take any value.
    """
    exchanges = list(exchanges)
    stand_ins = _StandIns(exchanges)
    origins = {split_url(each.url)[0] for each in exchanges}
    grouped: dict[tuple[str, str], dict[tuple[tuple[str, str], ...], list[Json]]] = {}
    for each in exchanges:
        _, _, path, query = split_url(each.url)
        pairs = {
            key: value for key, value in parse_qsl(query) if key and not is_sensitive(key, value)
        }
        by_query = grouped.setdefault((each.method.upper(), stand_ins.text(path) or "/"), {})
        answers = by_query.setdefault(tuple(sorted(pairs.items())[:_MAX_CONDITIONS]), [])
        answers.append(_response(each, stand_ins, origins))
    routes = []
    # A GET route also takes HEAD requests, so those come first.
    for (method, path), by_query in sorted(grouped.items(), key=lambda each: each[0][0] != "HEAD"):
        queries = sorted(by_query, key=len, reverse=True)
        for query_pairs in queries:
            written = template_path(path) if has_parameters else route_path(path)
            route: Json = {"method": method, "path": written}
            if query_pairs != queries[-1]:  # The least particular one takes any other query.
                route["when"] = [
                    {"on": "query", "name": escaped(key), "value": escaped(value)}
                    for key, value in query_pairs
                ]
            answers = by_query[query_pairs][:MAX_RESPONSES]
            is_constant = all(each == answers[0] for each in answers)
            routes.append(route | {"responses": answers[:1] if is_constant else answers})
    return http_emulator(name, literal_first(routes) if has_parameters else routes)


def http_emulator(name: str, routes: list[Json]) -> Json:
    """An emulator's document."""
    return {"name": name[:200], "protocol": "http", "bind": DEFAULT_BIND, "routes": routes}


def route_path(path: str) -> str:
    """A route's path that takes just this one."""
    return re.sub(r"[*?{}:]", lambda sign: f"%{ord(sign[0]):02X}", path)


def template_path(path: str) -> str:
    """A route's path for one whose parameters are in braces."""
    pieces = re.split(r"\{([^{}]*)\}", path)  # The parameters' names are at the odd places.
    names = [re.sub(r"\W|^(?=[0-9]|$)", "_", name, flags=re.ASCII) for name in pieces[1::2]]
    pieces[1::2] = [f":{{{name}}}" for name in names]
    pieces[::2] = map(route_path, pieces[::2])
    return re.sub(r"(?<=/):\{(\w+)\}(?=/|$)", r":\1", "".join(pieces))


def literal_first(routes: list[Json]) -> list[Json]:
    """The first route that matches answers, so a literal segment must precede a parameter."""

    def openness(segment: str) -> tuple[bool, int]:
        beside, parameters = re.subn(r":\{\w+\}|:\w+", "", segment)
        return bool(parameters), -len(beside) if parameters else 0

    return sorted(routes, key=lambda route: list(map(openness, route["path"].split("/"))))


def response_of(status: int, headers: Pairs, body: bytes) -> Json:
    """An emulator's response that sends just this."""
    response: Json = {"status": status}
    kept = [[name, escaped(value)] for name, value in headers][:_MAX_HEADERS]
    if kept:
        response["headers"] = dict(kept) if len(dict(kept)) == len(kept) else kept
    text = body.decode(errors="replace")
    if text.encode() != body or "\0" in text or len(escaped(text)) > MAX_BODY:
        return response | {"body_base64": base64.b64encode(body).decode()}
    return response | ({"body": escaped(text)} if text else {})


def _response(exchange: Recorded, stand_ins: "_StandIns", origins: set[str]) -> Json:
    headers = []
    for name, joined in exchange.headers:
        key = name.lower()
        if key in _OF_THE_RECORDING or not re.fullmatch(r"[\w.-]+", key, re.ASCII):
            continue
        for value in joined.splitlines():  # Some browsers join a repeated header with line breaks.
            origin = split_url(value)[0]
            if key == "location" and origin in origins and value.startswith(origin):
                value = value.removeprefix(origin) or "/"  # Else clients would leave the emulator.
            if key == "set-cookie":
                value = re.sub(r"(?i);\s*(domain=|expires=|secure\b)[^;]*", "", value)
            headers.append((name, stand_ins.header(key, value)))
    return response_of(exchange.status, headers, stand_ins.body(exchange.body))


class _StandIns:
    """A made-up value for each credential, the same wherever that credential shows."""

    def __init__(self, exchanges: list[Recorded]) -> None:
        self._made: dict[bytes, bytes] = {}
        for each in exchanges:
            for name, value in (*each.request_headers, *each.headers):
                if is_sensitive(name, value):
                    self.header(name.lower(), value)
            for name, value in parse_qsl(split_url(each.url)[3]):
                if is_sensitive(name, value):
                    self._for(value.encode())
            if "json" in header(each.headers, "content-type").lower():
                _JSON_MEMBER.sub(self._member, each.body)

    def header(self, key: str, value: str) -> str:
        if not is_sensitive(key, value):
            return self.text(value)
        # This is a cookie's value, or else the header's last word.
        credential = r"(?<==)[^;]+" if key.endswith("cookie") else r"\S+$"
        count = 1 if key == "set-cookie" else 0
        return re.sub(credential, self._in_header, value, count=count)

    def text(self, text: str) -> str:
        return "/".join(self.body(part.encode()).decode() for part in text.split("/"))

    def body(self, body: bytes) -> bytes:
        body = _JSON_MEMBER.sub(self._member, body)
        return _WORD.sub(lambda word: self._made.get(word[0], word[0]), body)

    def _in_header(self, found: re.Match[str]) -> str:
        stand_in = self._for(found[0].encode())
        self._made.setdefault(unquote(found[0]).encode(), stand_in)
        return stand_in.decode()

    def _member(self, member: re.Match[bytes]) -> bytes:
        if not is_sensitive(member[1].decode()):
            return member[0]
        return member[0][: member.start(2) - member.start()] + self._for(member[2]) + b'"'

    def _for(self, credential: bytes) -> bytes:
        return self._made.setdefault(credential, b"example-%04d" % (len(self._made) + 1))
