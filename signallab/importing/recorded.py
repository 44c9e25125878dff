"""Recorded exchanges, and the emulator that answers as they did."""

import base64
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl

from signallab.credentials import Found, KnownValues, Place, find_credentials, looks_generated
from signallab.credentials.finding import replaced
from signallab.documents.emulators.base import MAX_BODY
from signallab.documents.reading import read
from signallab.experiments.emulators import Emulator
from signallab.experiments.validation import check_emulator
from signallab.importing.body_conditions import Asked, Fields, body_fields, told_apart
from signallab.importing.journey import CONNECTION_HEADERS, escaped, split_url
from signallab.importing.loose import Json, Pairs, header
from signallab.protocols.http.bodies import charset_of
from signallab.protocols.http.emulator import MAX_RESPONSES, MAX_ROUTES
from signallab.text import cut

DEFAULT_BIND = "127.0.0.1:8080"

#: These describe one transfer of the answer, or bind a browser to the host that gave it.
_OF_THE_RECORDING = CONNECTION_HEADERS | {
    *("content-encoding", "date", "age", "via", "alt-svc", "strict-transport-security"),
    *("report-to", "reporting-endpoints", "nel"),
}
_MAX_HEADERS = 64
_MAX_CONDITIONS = 16
#: A page or an XML document may name its charset itself.
_OWN_CHARSET = re.compile(r"""(?i)<(?:meta|\?xml)[^<>]*?(?:charset|encoding)=["']?([\w-]+)""")
_SCRIPT = re.compile("(?i)script|css")


_Query = tuple[tuple[str, str], ...]


class Recorded(NamedTuple):
    """One request and its answer, whose `body` is no longer compressed."""

    method: str
    url: str
    status: int
    headers: Pairs
    body: bytes
    request_headers: Pairs = []
    request_body: bytes = b""


def emulator_of(
    exchanges: Iterable[Recorded], name: str = "Recording", *, are_examples: bool = False
) -> tuple[Json, list[str]]:
    """A route for each method, path, query and body, which gives its recorded answers in order.

    Credentials in the answers are replaced with made-up ones, and the names of their places are
    returned too. If they `are_examples`, a route gives only its first, and braces in its path take
    any value.
    """
    exchanges = list(exchanges)
    stand_ins = _StandIns(exchanges)
    origins = {split_url(each.url)[0] for each in exchanges}
    grouped: dict[tuple[str, str], dict[_Query, list[Asked]]] = {}
    for each in exchanges:
        _, _, path, query = split_url(each.url)
        pairs = {
            key: value
            for key, value in parse_qsl(query)
            if key and stand_ins.text(value, key) == value
        }
        by_query = grouped.setdefault((each.method.upper(), stand_ins.text(path) or "/"), {})
        asked = by_query.setdefault(tuple(sorted(pairs.items())[:_MAX_CONDITIONS]), [])
        fields = stand_ins.without_credentials(body_fields(each.request_headers, each.request_body))
        asked.append(Asked(fields, _response(each, stand_ins, origins)))
    routes: list[Json] = []
    spare = MAX_ROUTES - sum(map(len, grouped.values()))
    # A GET route also takes HEAD requests, so those come first.
    for (method, path), by_query in sorted(grouped.items(), key=lambda each: each[0][0] != "HEAD"):
        route = {"method": method, "path": (template_path if are_examples else route_path)(path)}
        queries = sorted(by_query, key=len, reverse=True)
        for query_pairs in queries:
            # The route with the fewest query fields gets no conditions, so it takes any other
            # query.
            on_query = [
                {"on": "query", "name": escaped(key), "value": escaped(value)}
                for key, value in (query_pairs if query_pairs != queries[-1] else ())
            ]
            asked = by_query[query_pairs]
            by_body = list(told_apart(asked, _MAX_CONDITIONS - len(on_query)))
            if len(by_body) - 1 > spare:  # Every URL gets a route before any body does.
                by_body = list(told_apart(asked, 0))
            spare -= len(by_body) - 1
            for on_body, answers in by_body:
                when = {"when": on_query + on_body} if on_query or on_body else {}
                is_constant = are_examples or all(each == answers[0] for each in answers)
                responses = answers[: 1 if is_constant else MAX_RESPONSES]
                routes.append(route | when | {"responses": responses})
    document = http_emulator(name, literal_first(routes) if are_examples else routes)
    return document, list(stand_ins.replaced)


def as_sent(text: str, content_type: str) -> bytes:
    """The bytes of a body that a file holds as text."""
    own = None if "charset" in content_type.lower() else _OWN_CHARSET.search(text, 0, 1024)
    charset = _charset(f"text/html; charset={own[1]}" if own else content_type)
    # Browsers read ISO-8859-1 and ASCII as Windows-1252, which has more characters.
    for each in (charset, "cp1252") if charset in ("iso8859-1", "ascii") else (charset,):
        with suppress(ValueError, LookupError):
            return text.encode(each)
    return text.encode(errors="replace")


def text_of(body: bytes, headers: Pairs, errors: str) -> str:
    """A body's text in the charset that its headers declare, or else in UTF-8."""
    with suppress(ValueError, LookupError):
        return body.decode(_charset(header(headers, "content-type")))
    return body.decode(errors=errors)


def _charset(content_type: str) -> str:
    return charset_of(content_type.encode(errors="replace"))


def http_emulator(name: str, routes: list[Json]) -> Json:
    """An emulator's document."""
    return {"name": name[:200], "protocol": "http", "bind": DEFAULT_BIND, "routes": routes}


def route_path(path: str) -> str:
    """A route's path that matches exactly this path."""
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
    # The emulator writes a text in the charset that the headers declare.
    text = text_of(body, headers, "replace")
    if _in_charset(text, headers) != body or "\0" in text or len(escaped(text)) > MAX_BODY:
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
            headers.append((name, stand_ins.text(value, name)))
    return response_of(exchange.status, headers, stand_ins.body(exchange.body, exchange.headers))


class _StandIns:
    """A made-up value for each credential, the same wherever that credential shows."""

    def __init__(self, exchanges: list[Recorded]) -> None:
        #: The names of the places in which a value was replaced.
        self.replaced: dict[str, None] = {}
        self._made: dict[str, str] = {}
        self._places: dict[str, Place] = {}
        for each in exchanges:
            finds = [*find_credentials(each.url), *_in_body(each.body, each.headers)]
            finds += _in_body(each.request_body, each.request_headers)
            for name, value in (*each.request_headers, *each.headers):
                finds += find_credentials(value, Place(name))
            self._places |= {found.value: found.place for found in finds}
        self._known = KnownValues(self._places)

    def text(self, text: str, name: str = "") -> str:
        return self._without(text, find_credentials(text, Place(name)))

    def body(self, body: bytes, headers: Pairs) -> bytes:
        given = text_of(body, headers, "surrogateescape")
        text = self._without(given, _in_body(body, headers))
        if text == given:
            return body
        return _in_charset(text, headers) or text.encode(errors="surrogateescape")

    def without_credentials(self, fields: Fields) -> Fields:
        """The fields without credentials, which must not end up in a route's conditions."""
        return {
            field: value
            for field, value in fields.items()
            if not (value in self._places or self._known.find(value) or find_credentials(value))
        }

    def _without(self, text: str, finds: list[Found]) -> str:
        return replaced(text, finds + self._known.find(text), self._for)

    def _for(self, found: Found, _: str) -> str:
        self.replaced[cut(self._places.get(found.value, found.place).name, 60)] = None
        number = len(self._made) + 1
        # A number stays one, so that the JSON around it stays valid.
        stand_in = str(100_000 + number) if found.value.isdecimal() else f"example-{number:04}"
        return self._made.setdefault(found.value, stand_in)


def _in_charset(text: str, headers: Pairs) -> bytes | None:
    with suppress(ValueError, LookupError):
        return text.encode(_charset(header(headers, "content-type")))
    return None


def _in_body(body: bytes, headers: Pairs) -> list[Found]:
    text = text_of(body, headers, "surrogateescape")
    if "\0" in text:  # In an image or an archive, what looks like a field is chance.
        return []
    finds = find_credentials(text)
    # Code often mentions `password`, so only random values count.
    if _SCRIPT.search(header(headers, "content-type")):
        return [found for found in finds if looks_generated(found.value)]
    return finds


def check_routes(document: Json) -> None:
    """Raise unless an imported emulator validates."""
    check_emulator(read(document, Emulator)[0], {})
