"""OpenAPI operations as a journey that calls them, or as an emulator that answers them."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, urlencode

from signallab.credentials import is_credential
from signallab.documents.logs.reading import READING_METHODS
from signallab.errors import LabError
from signallab.importing.examples import Examples
from signallab.importing.journey import (
    DEFAULT_BASE,
    FORM,
    JourneyDraft,
    check_journey,
    inline_file,
    is_json,
)
from signallab.importing.loose import Json, Notes, Pairs, header, obj, text
from signallab.importing.openapi import ApiOperation, preferred
from signallab.importing.openapi_styles import form_fields, header_value, pairs_of, path_value
from signallab.importing.recorded import (
    check_routes,
    http_emulator,
    literal_first,
    response_of,
    template_path,
)
from signallab.importing.references import References
from signallab.text import compact_json

_READING = (*READING_METHODS, "QUERY")
_MAX_OPTIONS = 256
_FORM_DATA = "multipart/form-data"
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
#: What stands before and after each item of a streamed JSON body.
_SEQUENCES = {"jsonl": ("", "\n"), "x-ndjson": ("", "\n"), "json-seq": ("\x1e", "\n")}
#: Followed by a name, this private character stands for a credential that the user must give.
_SECRET = "\ue000"


class OpenApiDraft(JourneyDraft):
    """A description holds no real credentials, so each is named after its scheme or field."""

    def find(self, name: str, value: str) -> str | None:
        if value.startswith(_SECRET):
            return self.secrets.named(value)
        return self.secrets.named(name) if is_credential(name) else None


def openapi_journey(
    name: str, operations: Iterable[ApiOperation], references: References, draft: JourneyDraft
) -> Json:
    """A `choose` with an option for each operation."""
    examples = Examples(references, draft.notes, "readOnly")
    options, left_out = [], 0
    for operation in operations:
        if operation.method in _READING or draft.options.writes:
            try:
                steps = _steps(operation, examples, draft)
                check_journey(draft.document(name, steps))
                options.append({"weight": 1, "steps": steps})
            except LabError as error:
                draft.notes.unusable(error)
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


def _steps(operation: ApiOperation, examples: Examples, draft: JourneyDraft) -> list[Json]:
    places, in_path, whole_query = _parameters(operation, examples, draft.notes)
    login = _credentials(operation, places, draft.notes)
    path = _PLACEHOLDER.sub(lambda m: in_path.get(m[1]) or "1", operation.path)
    if not (operation.origin or draft.options.base_url or draft.params):
        draft.notes.warn("import.no_base", url=DEFAULT_BASE)
    query = "&".join(filter(None, [whole_query, urlencode(places["query"], quote_via=quote)]))
    headers = places["header"]
    if places["cookie"]:
        cookies = "; ".join(f"{name}={value}" for name, value in places["cookie"])
        # With a key in it, the whole header becomes one secret.
        headers.append(("Cookie", f"{_SECRET}cookie" if _SECRET in cookies else cookies))
    accepted = preferred(obj(operation.answer.get("content")))[0]
    if accepted and not header(headers, "accept"):
        headers.append(("Accept", accepted))
    kind, media = preferred(operation.content)
    is_multipart = kind.startswith("multipart/")
    body = _body(kind, media, examples, draft.notes) if kind and not is_multipart else None
    if kind:
        headers = [each for each in headers if each[0].lower() != "content-type"]
    if body is not None or (is_multipart and kind != _FORM_DATA):
        headers.append(("Content-Type", kind))
    url = (operation.origin or DEFAULT_BASE) + path + (f"?{query}" if query else "")
    request = draft.request(operation.method, url, headers, body)
    if is_multipart:
        request["multipart"] = list(_parts(media, examples, draft))
    if login:
        pair = {key: draft.value(key, _SECRET + key) for key in ("username", "password")}
        request["auth"] = {"scheme": login, **pair}
    steps = [draft.step(request, operation.name)]
    if (operation.status or 0) >= 300:
        request["follow_redirects"] = False
        steps.append({"type": "assert_status", "status": operation.status})
    return steps


def _parameters(
    operation: ApiOperation, examples: Examples, notes: Notes
) -> tuple[dict[str, Pairs], dict[str, str], str]:
    """The required parameters: pairs by their place, the path's values, and any whole query."""
    places: dict[str, Pairs] = {"query": [], "header": [], "cookie": []}
    in_path, whole_query = {}, ""
    for parameter in operation.parameters:
        place, name = text(parameter.get("in")), text(parameter.get("name"))
        if place in ("body", "formData") or not (parameter.get("required") or place == "path"):
            continue
        kind, media = preferred(obj(parameter.get("content")))
        value = _body(kind, media, examples, notes) if kind else examples.of_part(parameter)
        if place == "querystring":
            whole_query = value if kind.startswith(FORM) else quote(text(value), safe="")
        elif place == "path":
            in_path[name] = path_value(parameter, value)
        elif place == "header":
            places[place].append((name, header_value(parameter, value)))
        else:
            places[place] += pairs_of(parameter, value)
    return places, in_path, whole_query


def _credentials(operation: ApiOperation, places: dict[str, Pairs], notes: Notes) -> str:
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


def _body(kind: str, media: Json, examples: Examples, notes: Notes) -> str:
    written = examples.as_written(media, is_json=is_json(kind))
    if written is not None:
        return written
    value = examples.of_part(media) if media else {}
    subtype = kind.partition(";")[0].strip().rpartition("/")[2]
    if subtype in _SEQUENCES and isinstance(value, list):
        before, after = _SEQUENCES[subtype]
        return "".join(before + compact_json(each) + after for each in value)
    if subtype == "event-stream" and isinstance(value, list):
        return "".join(map(_event, value))
    if is_json(kind):
        return compact_json(value)
    if kind.startswith(FORM) and isinstance(value, dict):
        return urlencode(form_fields(value, media))
    if isinstance(value, dict | list):
        notes.warn("import.no_example", what=kind)
        return ""
    return text(value)


def _event(fields: Any) -> str:
    lines = ((key, line) for key, value in obj(fields).items() for line in text(value).split("\n"))
    return "".join(f"{key}: {line}\n" for key, line in lines) + "\n"


def _parts(media: Json, examples: Examples, draft: JourneyDraft) -> Iterator[Json]:
    if media.keys() & {"prefixEncoding", "itemEncoding"}:
        draft.notes.left_out("prefixEncoding, itemEncoding")
    properties = obj(examples.flattened(media.get("schema")).get("properties"))
    for name, value in obj(examples.of_part(media)).items():
        schema = examples.flattened(properties.get(name))
        schema = examples.flattened(schema["items"]) if "items" in schema else schema
        encoding = obj(obj(media.get("encoding")).get(name))
        if encoding.get("headers"):
            draft.notes.left_out(f"encoding.{name}.headers")
        kind = text(encoding.get("contentType")).partition(",")[0].strip()
        is_object = _holds_objects(value) and "style" not in encoding
        kind = "" if "*" in kind else kind or "application/json" * is_object
        described = {"content_type": kind} if kind else {}
        if (
            schema.get("format") == "binary"
            or schema.get("type") == "file"
            or "contentMediaType" in schema
        ):
            yield {
                "name": draft.literal(name),
                "file": inline_file("example.txt", b"example"),
            } | described
            continue
        for key, each in form_fields({name: value}, media):
            yield {"name": draft.literal(key), "value": draft.value(key, each)} | described


def _holds_objects(value: Any) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(map(_holds_objects, value)))


def openapi_emulator(
    name: str, operations: Iterable[ApiOperation], references: References, notes: Notes
) -> Json:
    """A route for each operation, which answers as its first success does."""
    examples = Examples(references, notes, "writeOnly")
    routes = []
    for operation in operations:
        try:
            route = _route(operation, examples, references, notes)
            check_routes(http_emulator(name, [route]))
            routes.append(route)
        except LabError as error:
            notes.unusable(error)
    return http_emulator(name, literal_first(routes))


def _route(
    operation: ApiOperation, examples: Examples, references: References, notes: Notes
) -> Json:
    if operation.status is None:
        notes.warn("import.no_success")
    described = {k: references.follow(v) for k, v in obj(operation.answer.get("headers")).items()}
    headers = [
        (key, header_value(each, examples.of_part(each)))
        for key, each in described.items()
        if not re.match("(?i)content-(type|length|encoding)|transfer-encoding", key)
    ]
    kind, media = preferred(obj(operation.answer.get("content")))
    body = ""
    if kind and operation.status not in (204, 304):
        headers.append(("Content-Type", kind))
        body = _body(kind, media, examples, notes)
    response = response_of(operation.status or 200, headers, body.encode(errors="replace"))
    route = {"method": operation.method, "path": template_path(operation.path)}
    return route | {"responses": [response]}
