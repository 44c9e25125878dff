"""OpenAPI operations as a journey that calls them, or as an emulator that answers them."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, urlencode

from signallab.credentials import is_credential
from signallab.importing.examples import Examples
from signallab.importing.journey import DEFAULT_BASE, FORM, JourneyDraft, inline_file, is_json
from signallab.importing.loose import Json, Notes, Pairs, obj, text
from signallab.importing.openapi import Operation, preferred
from signallab.importing.recorded import http_emulator, literal_first, response_of, template_path
from signallab.importing.references import References
from signallab.text import compact_json

_READING = ("GET", "HEAD", "OPTIONS")
_MAX_OPTIONS = 256
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_SEPARATORS = {"ssv": " ", "tsv": "\t", "pipes": "|", "spaceDelimited": " ", "pipeDelimited": "|"}
#: Followed by a name, this private character stands for a credential that the user must give.
_SECRET = "\ue000"


class OpenApiDraft(JourneyDraft):
    """A description holds no real credentials, so each is named after its scheme or field."""

    def find(self, name: str, value: str) -> str | None:
        if value.startswith(_SECRET):
            return self.secrets.named(value)
        return self.secrets.named(name) if is_credential(name) else None


def openapi_journey(
    name: str, operations: Iterable[Operation], references: References, draft: JourneyDraft
) -> Json:
    """A `choose` with an option for each operation."""
    examples = Examples(references, draft.notes, "readOnly")
    options, left_out = [], 0
    for operation in operations:
        if operation.method in _READING or draft.options.writes:
            options.append({"weight": 1, "steps": _steps(operation, examples, references, draft)})
        else:
            left_out += 1
    if left_out:
        draft.notes.place = "paths"
        draft.notes.warn("import.writes_left_out", size=left_out)
    return draft.document(name, [_choose(options)] if options else [])


def _choose(options: list[Json]) -> Json:
    if len(options) <= _MAX_OPTIONS:
        return {"type": "choose", "options": options}
    groups = (options[at : at + _MAX_OPTIONS] for at in range(0, len(options), _MAX_OPTIONS))
    return _choose([{"weight": len(group), "steps": [_choose(group)]} for group in groups])


def _steps(
    operation: Operation, examples: Examples, references: References, draft: JourneyDraft
) -> list[Json]:
    places: dict[str, Pairs] = {"path": [], "query": [], "header": [], "cookie": []}
    for parameter in operation.parameters:
        place = text(parameter.get("in"))
        if place in places and (parameter.get("required") or place == "path"):
            kind, media = preferred(obj(parameter.get("content")))
            value = examples.of_part(media or parameter)
            places[place] += _serialized(parameter, compact_json(value) if kind else value)
    login = _credentials(operation, places, draft.notes)
    in_path = dict(places["path"])
    path = _PLACEHOLDER.sub(lambda m: quote(in_path.get(m[1]) or "1", safe=","), operation.path)
    if not (operation.origin or draft.options.base_url or draft.params):
        draft.notes.warn("import.no_base", url=DEFAULT_BASE)
    query = f"?{urlencode(places['query'], quote_via=quote)}" if places["query"] else ""
    headers = places["header"]
    if places["cookie"]:  # The whole header becomes one secret.
        headers.append(("Cookie", f"{_SECRET}cookie"))
    accepted = preferred(obj(operation.answer.get("content")))[0]
    if accepted:
        headers.append(("Accept", accepted))
    kind, media = preferred(operation.content)
    value = examples.of_part(media) if kind else None
    is_multipart = kind.startswith("multipart/")
    body = _body(kind, value, draft.notes) if kind and not is_multipart else None
    if body is not None:
        headers.append(("Content-Type", kind))
    url = (operation.origin or DEFAULT_BASE) + path + query
    request = draft.request(operation.method, url, headers, body)
    if is_multipart:
        properties = obj(examples.flattened(media.get("schema")).get("properties"))
        request["multipart"] = [
            _part(name, each, references.follow(properties.get(name)), draft)
            for name, each in obj(value).items()
        ]
    if login:
        pair = {key: draft.value(key, _SECRET + key) for key in ("username", "password")}
        request["auth"] = {"scheme": login, **pair}
    steps = [draft.step(request, operation.name)]
    if (operation.status or 0) >= 300:
        request["follow_redirects"] = False
        steps.append({"type": "assert_status", "status": operation.status})
    return steps


def _credentials(operation: Operation, places: dict[str, Pairs], notes: Notes) -> str:
    """Add a stand-in for each key, which becomes a secret. Give `basic` or `digest` if needed."""
    login = ""
    for name, scheme in operation.security.items():
        kind = text(scheme.get("scheme") or scheme.get("type")).lower()
        place, key = text(scheme.get("in")), text(scheme.get("name"))
        if kind in ("basic", "digest"):
            login = kind
        elif kind in ("bearer", "oauth2", "openidconnect"):
            places["header"].append(("Authorization", f"Bearer {_SECRET}{name}"))
        elif kind == "apikey" and place in places:
            places[place] = [each for each in places[place] if each[0] != key]
            places[place].append((key, f"{_SECRET}{name}"))
        else:
            notes.left_out(f"security {name}")
    return login


def _serialized(parameter: Json, value: Any) -> Pairs:
    """A parameter's names and values, as its style writes them."""
    name = text(parameter.get("name"))
    style = text(parameter.get("style") or parameter.get("collectionFormat"))
    is_form = parameter.get("in") == "query" and "type" not in parameter and style in ("", "form")
    explodes = style == "multi" or parameter.get("explode", is_form)
    if isinstance(value, dict):
        if style == "deepObject":
            return [(f"{name}[{key}]", text(each)) for key, each in value.items()]
        if explodes:
            return [(key, text(each)) for key, each in value.items()]
        value = [part for pair in value.items() for part in pair]
    values = list(map(text, value if isinstance(value, list) else [value]))
    if explodes and parameter.get("in") == "query":
        return [(name, each) for each in values]
    return [(name, _SEPARATORS.get(style, ",").join(values))]


def _body(kind: str, value: Any, notes: Notes) -> str:
    if is_json(kind):
        # An example of a whole body is often written as text.
        is_written = isinstance(value, str) and value.lstrip()[:1] in ("{", "[")
        return value if is_written else compact_json(value)
    if kind.startswith(FORM) and isinstance(value, dict):
        listed = (
            (name, each if isinstance(each, list) else [each]) for name, each in value.items()
        )
        return urlencode([(name, text(each)) for name, values in listed for each in values])
    if isinstance(value, dict | list):
        notes.warn("import.no_example", what=kind)
        return ""
    return text(value)


def _part(name: str, value: Any, schema: Json, draft: JourneyDraft) -> Json:
    schema = obj(schema.get("items")) or schema
    if (
        schema.get("format") == "binary"
        or schema.get("type") == "file"
        or "contentMediaType" in schema
    ):
        return {"name": draft.literal(name), "file": inline_file("example.txt", b"example")}
    return {"name": draft.literal(name), "value": draft.value(name, text(value))}


def openapi_emulator(
    name: str, operations: Iterable[Operation], references: References, notes: Notes
) -> Json:
    """A route for each operation, which answers as its first success does."""
    examples = Examples(references, notes, "writeOnly")
    routes = []
    for operation in operations:
        if operation.status is None:
            notes.warn("import.no_success")
        headers = [
            (key, _serialized({}, examples.of_part(references.follow(each)))[0][1])
            for key, each in obj(operation.answer.get("headers")).items()
            if not re.match("(?i)content-(type|length|encoding)|transfer-encoding", key)
        ]
        kind, media = preferred(obj(operation.answer.get("content")))
        body = ""
        if kind and operation.status not in (204, 304):
            headers.append(("Content-Type", kind))
            body = _body(kind, examples.of_part(media) if media else {}, notes)
        response = response_of(operation.status or 200, headers, body.encode(errors="replace"))
        route = {"method": operation.method, "path": template_path(operation.path)}
        routes.append(route | {"responses": [response]})
    return http_emulator(name, literal_first(routes))
