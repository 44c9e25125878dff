"""An OpenAPI 2.0 or 3.x description, read into operations of one shape."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urljoin

from signallab.errors import LabError
from signallab.importing.journey import FORM, is_json, split_url
from signallab.importing.loose import Json, Notes, items, obj, objects, text
from signallab.importing.references import References
from signallab.network.addresses import parse_url

_METHODS = ("head", "get", "put", "post", "delete", "options", "patch", "trace", "query")
_PLACES = ("path", "query", "querystring", "header", "cookie", "body", "formData")
#: Parameters with these names are ignored, as the specification says. Other fields set them.
_SET_ELSEWHERE = ("accept", "content-type", "authorization")


@dataclass
class ApiOperation:
    """`content` and `answer` are as in OpenAPI 3, whichever version was read."""

    name: str
    method: str
    #: Empty if the description names no host.
    origin: str
    #: With the server's own path in front.
    path: str
    parameters: list[Json]
    #: The request's body by media type.
    content: Json
    #: The security schemes that it needs, by name.
    security: dict[str, Json]
    #: The status of a success, or None if only failures are described.
    status: int | None
    answer: Json


def operations_of(
    description: Json, references: References, notes: Notes, location: str = ""
) -> Iterator[ApiOperation]:
    """Each operation in turn. Meanwhile `notes.place` names it.

    `location` is the URL that the description came from, to which its servers may be relative.
    """
    if description.get("webhooks"):
        notes.place = "webhooks"
        notes.left_out("webhooks")
    for path, given in obj(description.get("paths")).items():
        notes.place = path
        if not path.startswith(("/", "x-")):
            notes.left_out(path)
        shared = references.follow(given) if path.startswith("/") else {}
        methods = {each.upper(): shared.get(each) for each in _METHODS}
        for method, own in (methods | obj(shared.get("additionalOperations"))).items():
            if isinstance(own, dict):
                notes.place = f"{method} {path}"
                if "callbacks" in own:
                    notes.left_out("callbacks")
                yield _operation(
                    description,
                    path,
                    method,
                    shared,
                    references.follow(own),
                    references,
                    notes,
                    location,
                )


def preferred(content: Json) -> tuple[str, Json]:
    """The media type to use, which is JSON where there is a choice, and its description."""
    if not content:
        return "", {}
    kind = min(content, key=lambda kind: (not is_json(kind), kind != FORM, "*" not in kind))
    return ("application/json" if "*" in kind else kind), obj(content[kind])


def _operation(
    description: Json,
    path: str,
    method: str,
    shared: Json,
    own: Json,
    references: References,
    notes: Notes,
    location: str,
) -> ApiOperation:
    listed = map(references.follow, items(shared.get("parameters")) + items(own.get("parameters")))
    by_name = {}
    for each in filter(None, listed):
        place, name = text(each.get("in")), text(each.get("name"))
        if place not in _PLACES:
            notes.left_out(f"parameter {name} (in: {place})")
        elif place != "header" or "swagger" in description or name.lower() not in _SET_ELSEWHERE:
            by_name[place, name.lower() if place == "header" else name] = each
    parameters = list(by_name.values())
    status, answer = _success(obj(own.get("responses")))
    answer = references.follow(answer)
    if "swagger" in description:
        urls = [_swagger_server(description, location)]
        content = _swagger_content(parameters, own.get("consumes", description.get("consumes")))
        answer = _swagger_answer(answer, own.get("produces", description.get("produces")))
        schemes = obj(description.get("securityDefinitions"))
    else:
        urls = [
            _url_of(s) for each in (own, shared, description) for s in objects(each.get("servers"))
        ]
        content = _content(references.follow(own.get("requestBody")), references)
        answer = answer | {"content": _content(answer, references)}
        schemes = obj(obj(description.get("components")).get("securitySchemes"))
    origin, prefix = _server(urls, location, notes)
    # Any one of the alternatives will do, and an empty one means that none is needed.
    alternatives = objects(own.get("security", description.get("security")))
    needed = alternatives[0] if alternatives and all(alternatives) else {}
    return ApiOperation(
        name=text(own.get("operationId")) or f"{method.lower()} {path}",
        method=method,
        origin=origin,
        path=f"/{prefix.strip('/')}".rstrip("/") + re.split("[?#]", path)[0],
        parameters=parameters,
        content=content,
        security={name: references.follow(schemes.get(name)) for name in needed},
        status=status,
        answer=answer,
    )


def _success(responses: Json) -> tuple[int | None, object]:
    successes = sorted(key for key in responses if re.fullmatch("[23]([0-9]{2}|XX|xx)", key))
    if successes:
        return int(successes[0].upper().replace("X", "0")), responses[successes[0]]
    return (200, responses["default"]) if "default" in responses else (None, {})


def _content(part: Json, references: References) -> Json:
    return {kind: references.follow(each) for kind, each in obj(part.get("content")).items()}


def _url_of(server: Json) -> str:
    variables = obj(server.get("variables"))
    return re.sub(
        r"\{([^{}]*)\}",
        lambda found: text(obj(variables.get(found[1])).get("default", found[0])),
        text(server.get("url")).strip(),
    )


def _server(urls: list[str], location: str, notes: Notes) -> tuple[str, str]:
    """The origin and the path of the first server URL that can be used."""
    for url in [*urls, "/"]:
        if "//" not in url and not location:
            return "", url.removeprefix(".")
        whole = url if "://" in url else urljoin(location or "https:", url)
        origin, _, prefix, _ = split_url(whole)
        if "{" in origin:
            return "", prefix
        with suppress(LabError):
            parse_url(origin, "http", "https")
            return origin, prefix
        notes.left_out(f"server {url}")
    return "", ""


def _swagger_server(description: Json, location: str) -> str:
    schemes = items(description.get("schemes")) or [location.partition(":")[0]]
    scheme = "http" if "http" in schemes and "https" not in schemes else "https"
    host, path = text(description.get("host")), text(description.get("basePath"))
    return (f"{scheme}://{host}" if host else "") + f"/{path.strip('/')}"


def _swagger_content(parameters: list[Json], consumes: object) -> Json:
    kinds = list(map(text, items(consumes)))
    for parameter in parameters:
        if parameter.get("in") == "body":
            return dict.fromkeys(kinds or ["application/json"], parameter)
    fields = {text(each.get("name")): each for each in parameters if each.get("in") == "formData"}
    if not fields:
        return {}
    has_file = any(each.get("type") == "file" for each in fields.values())
    is_multipart = has_file or kinds == ["multipart/form-data"]
    lists = {name: each for name, each in fields.items() if each.get("type") == "array"}
    # In Swagger 2, a form joins a list in the same way as a query does.
    encoding = {
        name: each | {"style": each.get("collectionFormat", "csv")} for name, each in lists.items()
    }
    media = {"schema": {"properties": fields}, "encoding": encoding}
    return {"multipart/form-data" if is_multipart else FORM: media}


def _swagger_answer(answer: Json, produces: object) -> Json:
    kinds = list(map(text, items(produces))) or ["application/json"]
    content = {kind: {"schema": answer["schema"]} for kind in kinds if "schema" in answer}
    content |= {kind: {"example": each} for kind, each in obj(answer.get("examples")).items()}
    return answer | {"content": content}
