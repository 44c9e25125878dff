"""WireMock's stub mappings as an emulator."""

import base64
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from signallab.credentials import is_credential
from signallab.documents.files import parse_value, read_bytes
from signallab.errors import LabError
from signallab.importing.journey import CONNECTION_HEADERS, escaped
from signallab.importing.loose import Json, Notes, items, number, obj, objects, text
from signallab.importing.recorded import http_emulator, response_of, route_path, template_path
from signallab.protocols.http.emulator import MAX_BINARY_BODY
from signallab.templating import matching, parse_path
from signallab.text import as_text, compact_json

_DEFAULT_PRIORITY = 5
_MAX_DELAY_MS = 60_000
_MAX_CHUNKS = 1000
#: A route takes 16 conditions, and this leaves room for those of its URL and its scenario.
_MAX_BODY_CONDITIONS = 14
#: How many standard deviations above its median a normal distribution's 99th percentile lies.
_P99_SIGMAS = 2.3263
_NAMED = {"queryParameters": "query", "headers": "header", "cookies": "cookie"}
_NAMED |= {"formParameters": "form"}
_URLS = ("url", "urlPath", "urlPathTemplate", "urlPattern", "urlPathPattern")
_FAULTS = {
    **dict.fromkeys(("CONNECTION_RESET_BY_PEER", "EMPTY_RESPONSE"), "reset"),
    **dict.fromkeys(("MALFORMED_RESPONSE_CHUNK", "RANDOM_DATA_THEN_CLOSE"), "malformed"),
}
_OF_A_RESPONSE = (
    *("status", "headers", "body", "jsonBody", "base64Body", "bodyFileName", "fault"),
    *("fixedDelayMilliseconds", "delayDistribution", "chunkedDribbleDelay"),
)


def mappings_in(value: Any) -> list[Json]:
    """A file holds one mapping, or a list of them under `mappings`."""
    found = objects(obj(value).get("mappings", value)) or [obj(value)]
    return [each for each in found if isinstance(each.get("request"), dict) and "response" in each]


def wiremock_emulator(files: dict[str, Any], bodies: Path | None, notes: Notes) -> Json:
    """`files` has each file's content by its name, and `bodies` is the `__files` folder."""
    ranked: list[tuple[tuple[float, bool, int], Json]] = []
    state = {}
    for name, content in files.items():
        for position, mapping in enumerate(mappings_in(content)):
            notes.place = f"{name} [{position}] {text(mapping.get('name'))}".strip()
            request = _Request(mapping["request"], notes)
            response = _response(obj(mapping["response"]), bodies, notes)
            for key in mapping.keys() & {"postServeActions", "serveEventListeners"}:
                notes.left_out(key)
            scenario = re.sub(r"[.$\[\]{}]", "_", text(mapping.get("scenarioName")))
            if scenario:
                state[scenario] = "Started"
                required = text(mapping.get("requiredScenarioState"))
                if required:
                    request.add("state", scenario, "eq", required)
                following = text(mapping.get("newScenarioState"))
                if following:
                    response["set"] = {scenario: escaped(following)}
            # The lowest number wins, and then the newest. A route that lost a condition takes
            # more than it did, so it yields to those that are exact.
            priority = number(mapping.get("priority"), _DEFAULT_PRIORITY)
            rank = priority, request.is_widened, -len(ranked)
            ranked.append((rank, request.route | {"responses": [response]}))
    routes = [route for _, route in sorted(ranked, key=lambda pair: pair[0])]
    return http_emulator("WireMock", routes) | ({"state": state} if state else {})


class _Request:
    """A mapping's `request`, as a route without its responses."""

    def __init__(self, request: Json, notes: Notes) -> None:
        self._notes = notes
        self.is_widened = False
        self.route: Json = {"method": text(request.get("method")) or "ANY", "path": "/*"}
        for key, given in request.items():
            if key in _URLS:
                self._url(key, text(given))
            elif key in _NAMED:
                for name, matcher in obj(given).items():
                    self._match(_NAMED[key], name, obj(matcher))
            elif key == "bodyPatterns":
                for matcher in objects(given):
                    self._match("body", "", matcher)
            elif key == "basicAuthCredentials":
                self.add("header", "Authorization", "contains", "Basic ")
                self._lose(key)
            elif key != "method":
                self._lose(key)

    def add(self, on: str, name: str, op: str, value: str = "") -> None:
        """Add a condition."""
        condition = {"on": on, "name": escaped(name), "op": op, "value": escaped(value)}
        self.route.setdefault("when", []).append({k: v for k, v in condition.items() if v})

    def _lose(self, what: str) -> None:
        self.is_widened = True
        self._notes.left_out(what)

    def _url(self, key: str, url: str) -> None:
        if key.endswith("Pattern"):
            self._regex("url" if key == "urlPattern" else "path", "", url)
        elif key == "urlPathTemplate":
            self.route["path"] = template_path(url)
        else:
            self.route["path"] = route_path(url.partition("?")[0]) or "/"
            if key == "url":  # It takes this very query, or none.
                self.add("url", "", "eq", url)

    def _regex(self, on: str, name: str, pattern: str, flags: str = "s") -> None:
        whole = f"(?{flags})^(?:{pattern})$"  # Java's `matches` takes the whole text.
        try:
            matching.regex(whole)
        except LabError:
            self._lose(f"matches {pattern}")
        else:
            self.add(on, name, "matches", whole)

    def _match(self, on: str, name: str, matcher: Json) -> None:
        for key, given in matcher.items():
            if key in ("equalTo", "contains") and on != "body" and is_credential(name, text(given)):
                self.add(on, name, "not_empty")
                self._lose(f"{name} {key}")
            elif key == "equalTo" and matcher.get("caseInsensitive"):
                self._regex(on, name, re.escape(text(given)), "is")
            elif key in ("equalTo", "contains"):
                self.add(on, name, "eq" if key == "equalTo" else key, text(given))
            elif key == "matches":
                self._regex(on, name, text(given))
            elif key == "absent":
                self.add(on, name, "empty" if given else "not_empty")
            elif key == "and":
                for inner in objects(given):
                    self._match(on, name, inner)
            elif key == "equalToJson" and on == "body":
                self._equal_json(given, matcher)
            elif key == "matchesJsonPath" and on == "body":
                self._json_path(given)
            elif key not in ("caseInsensitive", "ignoreExtraElements", "ignoreArrayOrder"):
                self._lose(f"{name} {key}".strip())

    def _equal_json(self, given: Any, matcher: Json) -> None:
        with suppress(ValueError):
            given = parse_value(given) if isinstance(given, str) else given
        leaves = list(_leaves(given, "$"))
        if matcher.get("ignoreArrayOrder") and re.search(r"\[[1-9]", " ".join(dict(leaves))):
            self._notes.left_out("ignoreArrayOrder")
        open_paths = [
            path
            for path, value in leaves
            if "${json-unit." in text(value) or is_credential(path.rstrip('"]'))
        ]
        if not (open_paths or matcher.get("ignoreExtraElements")):
            self.add("json", "$", "eq", compact_json(given))
            return
        for path, value in leaves:
            if len(self.route.get("when", ())) >= _MAX_BODY_CONDITIONS:
                self._lose("equalToJson")
            elif path in open_paths:
                self.add("json", path, "not_empty")
                self._lose(f"equalToJson {path}")
            else:
                self.add("json", path, "eq", as_text(value))

    def _json_path(self, given: Any) -> None:
        matcher = dict(obj(given))
        path = text(matcher.pop("expression", given))
        # The usual filter, such as $[?(@.kind == 'book')], tests one field of the whole body.
        test = re.fullmatch(r"""\$\.?\[\?\(@(\.[\w.]+)\s*==\s*['"]?([^'"&|]*)['"]?\)\]""", path)
        if test:
            path, matcher = f"${test[1]}", {"equalTo": test[2].strip()}
        try:
            parse_path(path)
        except LabError:
            self._lose(f"matchesJsonPath {path}")
        else:
            self._match("json", path, matcher or {"absent": False})


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and value:
        for key, each in value.items():
            yield from _leaves(each, f"{path}[{compact_json(key)}]")
    elif isinstance(value, list) and value:
        for position, each in enumerate(value):
            yield from _leaves(each, f"{path}[{position}]")
    else:
        yield path, value


def _response(given: Json, bodies: Path | None, notes: Notes) -> Json:
    for key in given:
        if key not in _OF_A_RESPONSE and given[key]:
            notes.left_out(key)
    headers = [
        (name, text(each))
        for name, value in obj(given.get("headers")).items()
        for each in items(value) or [value]
        if name.lower() not in (*CONNECTION_HEADERS, "content-encoding")
    ]
    body = _body(given, bodies, notes)
    response = response_of(int(number(given.get("status"), 200)), headers, body)
    fault = text(given.get("fault"))
    if fault:
        response["fault"] = _FAULTS.get(fault, "reset")
    dribble = obj(given.get("chunkedDribbleDelay"))
    count = int(min(number(dribble.get("numberOfChunks")), len(body), _MAX_CHUNKS))
    if count > 0:
        after_ms = min(round(number(dribble.get("totalDuration")) / count), _MAX_DELAY_MS)
        cuts = [len(body) * at // count for at in range(count + 1)]
        response = {key: response[key] for key in response if not key.startswith("body")}
        response["chunks"] = [
            {"after_ms": after_ms, "hex": body[start:end].hex()} for start, end in pairwise(cuts)
        ]
    return response | _delays(given, notes)


def _body(given: Json, bodies: Path | None, notes: Notes) -> bytes:
    if "jsonBody" in given:
        return compact_json(given["jsonBody"]).encode(errors="replace")
    if "base64Body" in given:
        try:
            return base64.b64decode(text(given["base64Body"]))
        except ValueError:
            notes.left_out("base64Body")
    name = text(given.get("bodyFileName"))
    if name:
        path = (bodies / name.lstrip("/").replace("\0", "")).resolve() if bodies else None
        if bodies and path and path.is_relative_to(bodies.resolve()):
            with suppress(LabError):
                return read_bytes(path, MAX_BINARY_BODY)
        notes.warn("import.file_missing", path=f"__files/{name}")
    return text(given.get("body")).encode(errors="replace")


def _delays(given: Json, notes: Notes) -> Json:
    spread = obj(given.get("delayDistribution"))
    fixed = number(given.get("fixedDelayMilliseconds")) + number(spread.get("milliseconds"))
    lower, upper = number(spread.get("lower")), number(spread.get("upper"))
    wanted = {"delay_ms": fixed + lower, "jitter_ms": upper - lower}
    delays: Json = {key: min(round(ms), _MAX_DELAY_MS) for key, ms in wanted.items() if ms > 0}
    if max(wanted.values()) > _MAX_DELAY_MS:
        notes.left_out(f"delay > {_MAX_DELAY_MS} ms")
    if "maxValue" in spread:
        notes.left_out("maxValue")
    median = min(number(spread.get("median")), _MAX_DELAY_MS)
    if median > 0:
        p99 = median * math.exp(_P99_SIGMAS * min(abs(number(spread.get("sigma"))), 10))
        delays["delay"] = {"p50_ms": median, "p99_ms": round(min(p99, _MAX_DELAY_MS), 3)}
    return delays
