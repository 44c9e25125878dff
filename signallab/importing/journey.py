"""Builds a journey from plain requests: origins become parameters, and credentials secrets."""

import base64
import json
import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, unquote_plus

from signallab.credentials import (
    Found,
    SecretNames,
    find_credentials,
    is_credential,
    looks_generated,
)
from signallab.documents.attaching import attach
from signallab.documents.files import parse_value
from signallab.experiments.experiment import Experiment
from signallab.experiments.validation import validate
from signallab.importing import ImportOptions
from signallab.importing.loose import Json, Notes, Pairs, header
from signallab.templating import RESERVED
from signallab.text import compact_json

DEFAULT_BASE = "http://127.0.0.1:8080"
FORM = "application/x-www-form-urlencoded"
#: Headers that describe one connection. The sender writes its own.
CONNECTION_HEADERS = frozenset(
    ("content-length", "connection", "keep-alive", "transfer-encoding", "te", "trailer")
    + ("proxy-connection", "upgrade", "http2-settings", "expect")
)

_URL = re.compile(r"(?:([A-Za-z][\w+.-]*)://)?(?:([^/?#]*)@)?([^/?#]*)([^?#]*)(?:\?([^#]*))?")
#: A string, with its colon if it is a key, or a number.
_JSON_TOKEN = re.compile(r'("(?:[^"\\]|\\.)*+"?)(\s*+:)?|-?[0-9][0-9.eE+-]*+', re.DOTALL)
_ENCODERS = {"json": "json_escape", "url": "urlencode"}
_XML_ELEMENT = re.compile(r"(<(?:[\w.-]++:)?([\w.-]++)[^<>]*+>)([^<>]++)(?=</)")


def escaped(text: str) -> str:
    """A template that gives just this text."""
    return text.replace("{{", "\\{{")


def joined(templates: Sequence[str]) -> str:
    """Join templates, so that a backslash at the end of one does not escape the next one's
    braces."""
    pieces = list(filter(None, templates))
    for at, following in enumerate(pieces[1:]):
        if pieces[at].endswith("\\") and following.startswith("{{"):
            before = pieces[at].rstrip("\\")
            pieces[at] = before + _filled(compact_json(pieces[at][len(before) :]))
    return "".join(pieces)


def split_url(url: str) -> tuple[str, str, str, str]:
    """The origin, the user information, the path and the query, each as it was written."""
    found = _URL.match(url.strip())
    assert found  # Every part of the pattern may be empty.
    scheme, user, host, path, query = found.groups("")
    return f"{scheme or 'http'}://{host}", user, path, query


def is_json(content_type: str) -> bool:
    """Whether this media type is JSON, or one that is built on it."""
    return content_type.partition(";")[0].strip().lower().endswith("json")


class JourneyDraft:
    """Turns requests into templates. A format that has variables overrides `literal` and `find`."""

    dropped_headers = CONNECTION_HEADERS

    def __init__(self, options: ImportOptions, notes: Notes) -> None:
        self.options = options
        self.notes = notes
        self.secrets = SecretNames()
        self.params: dict[str, str] = {}
        self._origins: dict[str, str] = {}
        self._names = dict.fromkeys((*RESERVED, "base", "item", "journey", "start", "end"), 1)

    def literal(self, text: str) -> str:
        """The template for text of the source."""
        return escaped(text)

    def find(self, name: str, value: str) -> str | None:
        """The expression that stands for the value of this header, key or field, if any."""
        if is_credential(name, value) or (self.secrets.holds(value) and looks_generated(value)):
            return self.secrets.holding(name, value)
        return None

    def find_in_path(self, previous: str, segment: str) -> str | None:
        """The expression that stands for a segment of a path, if any."""
        return None

    def value(self, name: str, value: str) -> str:
        """The template for a named value."""
        return _filled(self.find(name, value)) or self._template(value)

    def new_name(self, wanted: str) -> str:
        """A name for a step, a parameter or a variable that no other has."""
        name = "_".join(re.findall("[A-Za-z0-9]+", wanted))[:60] or "value"
        stem = name = f"_{name}" if name[0].isdigit() else name
        while name in self._names:
            self._names[stem] += 1
            name = f"{stem}_{self._names[stem]}"
        self._names[name] = 1
        return name

    def base(self, origin: str) -> str:
        """The parameter for an origin. The first is `base`, which the user may have given."""
        origin = origin.lower()
        if origin not in self._origins:
            name = self.new_name("base") if self._origins else "base"
            given = self.options.base_url if name == "base" else ""
            self.params[name] = given or origin
            self._origins[origin] = _filled(name)
            if name != "base":
                self.notes.warn("import.other_origin", origin=origin, name=name)
        return self._origins[origin]

    def url(self, url: str) -> str:
        """The template for a URL, without its user information."""
        base, path, query = self.below_base(url)
        has_query = "?" in url.partition("#")[0]
        return base + self.path(path) + (f"?{self.form(query)}" if has_query else "")

    def below_base(self, url: str) -> tuple[str, str, str]:
        """The parameter for a URL's origin, the path that follows it, and the query."""
        origin, _, path, query = split_url(url)
        base = self.base(origin)
        # A base that the user gave with a path does not get that path twice.
        prefix = split_url(self.options.base_url)[2] if base == "{{base}}" else ""
        if f"{path}/".startswith(f"{prefix}/"):
            path = path.removeprefix(prefix)
        return base, path, query

    def path(self, path: str) -> str:
        """The template for a URL's path."""
        segments = path.split("/")
        return "/".join(
            _filled(self.find_in_path(previous, unquote(segment)), "urlencode")
            or self._template(segment)
            for previous, segment in zip(["", *segments], segments, strict=False)
        )

    def form(self, encoded: str) -> str:
        """The template for a query or a form, in which all else keeps its own encoding."""
        fields = []
        for field in encoded.split("&"):
            name, equals, value = field.partition("=")
            found = _filled(self.find(unquote_plus(name), unquote_plus(value)), "urlencode")
            filled = found or self._template(value, in_form=True)
            fields.append(self.literal(name) + equals + filled)
        return "&".join(fields)

    def login(self, scheme: str, username: str, password: str) -> Json:
        """The `auth` for a user's name and password."""
        secret = self.value("password", password)
        return {"scheme": scheme, "username": self.literal(username), "password": secret}

    def request(self, method: str, url: str, headers: Pairs, body: str | None = None) -> Json:
        """The `request` of an http step."""
        request: Json = {"method": method.upper() or "GET", "url": self.url(url)}
        written = []
        user = split_url(url)[1]
        if user:
            name, _, password = user.partition(":")
            request["auth"] = self.login("basic", unquote(name), unquote(password))
        logins = sum(name.strip().lower() == "authorization" for name, _ in headers)
        for name, value in headers:
            key = name.strip().lower()
            if key == "authorization" and logins == 1 and (auth := self._auth(value)):
                request["auth"] = auth
            elif key and key not in self.dropped_headers and not key.startswith(":"):
                written.append([self.literal(name.strip()), self._header(name, value.strip())])
        if written:
            request["headers"] = dict(written) if len(dict(written)) == len(written) else written
        if body is not None:
            request["body"] = self._body(body, header(headers, "content-type"))
        return request

    def step(self, request: Json, name: str = "") -> Json:
        """An http step, named after its method and the end of its path unless it has a name."""
        path = re.sub(r"\{\{.*?\}\}", "", request["url"]).partition("?")[0]
        words = [part for part in path.split("/") if part and not re.search("[0-9]{2}|%", part)]
        if not re.search("[A-Za-z0-9]", name):
            name = " ".join([request["method"].lower(), *words[-2:]])
        return {"id": self.new_name(name), "type": "http", "request": request}

    def document(self, name: str, steps: list[Json], setup: list[Json] | None = None) -> Json:
        """The experiment, with a load if users or a duration were asked for."""
        journey: Json = {"id": "journey", "type": "journey"}
        journey |= ({"setup": setup} if setup else {}) | {"steps": steps}
        if self.options.users or self.options.seconds:
            duration_ms = round((self.options.seconds or 30) * 1000)
            users = {"shape": "users", "users": self.options.users or 1, "duration_ms": duration_ms}
            journey["load"] = {"profile": users}
        params = [{"name": key, "value": value} for key, value in self.params.items()]
        return {"name": name[:200], "params": params, "nodes": [journey]}

    def _auth(self, value: str) -> Json | None:
        scheme, _, credentials = value.strip().partition(" ")
        if scheme == "Bearer":
            return {"scheme": "bearer", "token": self.value("token", credentials.strip())}
        if scheme == "Basic":
            with suppress(ValueError):
                pair = base64.b64decode(credentials.strip(), validate=True).decode()
                if ":" in pair:
                    return self.login("basic", *pair.split(":", 1))
        return None

    def _header(self, name: str, value: str) -> str:
        key = name.strip().lower()
        if key in ("origin", "referer") and split_url(value)[0].lower() in self._origins:
            return self.url(value)
        scheme = re.match(r"[A-Za-z-]{1,20} +", value) if key == "authorization" else None
        if scheme:
            return scheme[0] + self.value("token", value[scheme.end() :])
        return self.value(name.strip(), value)

    def _body(self, body: str, content_type: str) -> Any:
        opening = body.lstrip()[:1]
        if opening in ("{", "["):  # Often sent under another type, as `curl -d` does.
            template = self._json(body)
            with suppress(ValueError):
                # An object is easier to edit, and is used where it gives the very same bytes.
                if is_json(content_type) and "{{" not in template:
                    value = parse_value(body)
                    return value if compact_json(value) == body else template
            return template
        if opening == "<":
            return self._xml(body)
        return self.form(body) if FORM in content_type.lower() else self._template(body)

    def _json(self, body: str) -> str:
        """The template for a JSON body. Values are replaced in place, so invalid JSON is kept
        too."""
        spans, key = [], ""
        for token in _JSON_TOKEN.finditer(body):
            string, colon = token.groups()
            try:
                value = json.loads(string) if string else token[0]
            except ValueError:
                continue
            if colon:
                key = value
            elif found := self.find(key, value):
                filled = f'"{_filled(found, "json_escape")}"' if string else _filled(found)
                spans.append((*token.span(), filled))
        return self._template(body, spans)

    def _xml(self, body: str) -> str:
        spans = []
        for element in _XML_ELEMENT.finditer(body):
            found = self.find(element[2], element[3])
            if found:
                spans.append((*element.span(3), _filled(found)))
        return self._template(body, spans)

    def _template(
        self, text: str, spans: Sequence[tuple[int, int, str]] = (), *, in_form: bool = False
    ) -> str:
        """The text with these templates in their spans, and others for the credentials deeper in
        it, as in GraphQL, in a URL, or in JSON that a string holds.
        """
        starts, deeper = [start for start, _, _ in spans], []
        for found in find_credentials(text, encoding="url" if in_form else None):
            at = bisect_left(starts, found.end)
            if (not at or spans[at - 1][1] <= found.start) and (filled := self._encoded(found)):
                deeper.append((found.start, found.end, filled))
        pieces, done = [], 0
        for start, end, filled in sorted([*spans, *deeper]):
            pieces += [self.literal(text[done:start]), filled]
            done = end
        return joined([*pieces, self.literal(text[done:])])

    def _encoded(self, found: Found) -> str:
        name = f"{found.place.name} cookie" if found.place.is_cookie else found.place.name
        expression = self.find(name, found.value)
        for encoding in found.encodings:
            if expression and encoding in _ENCODERS:
                expression = f"{_ENCODERS[encoding]}({expression})"
        return _filled(expression)


def _filled(expression: str | None, function: str = "") -> str:
    if not expression:
        return ""
    return f"{{{{{function}({expression})}}}}" if function else f"{{{{{expression}}}}}"


def inline_file(name: str, content: bytes) -> Json:
    """A file that the document holds itself."""
    return {"name": name or "file", "base64": base64.b64encode(content).decode()}


def check_journey(document: Json) -> None:
    """Raise unless an imported journey validates, assuming that its secrets are set."""
    validate(attach(document, Experiment), secret=lambda secret: secret)
