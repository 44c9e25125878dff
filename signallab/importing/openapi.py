"""An OpenAPI 2.0, 3.0 or 3.1 description, read into operations of one shape."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from signallab.importing.journey import FORM, is_json, split_url
from signallab.importing.loose import Json, Notes, items, obj, objects, text
from signallab.importing.references import References

_METHODS = ("head", "get", "put", "post", "delete", "options", "patch", "trace")


@dataclass
class Operation:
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


def operations_of(description: Json, references: References, notes: Notes) -> Iterator[Operation]:
    """Each operation in turn. Meanwhile `notes.place` names it."""
    if description.get("webhooks"):
        notes.place = "webhooks"
        notes.left_out("webhooks")
    for path, given in obj(description.get("paths")).items():
        notes.place = path
        shared = references.follow(given) if path.startswith("/") else {}
        for method in _METHODS:
            if isinstance(shared.get(method), dict):
                notes.place = f"{method.upper()} {path}"
                if "callbacks" in shared[method]:
                    notes.left_out("callbacks")
                yield _operation(description, path, method, shared, references)


def preferred(content: Json) -> tuple[str, Json]:
    """The media type to use, which is JSON where there is a choice, and its description."""
    if not content:
        return "", {}
    kind = min(content, key=lambda kind: (not is_json(kind), kind != FORM, "*" not in kind))
    return ("application/json" if "*" in kind else kind), obj(content[kind])


def _operation(
    description: Json, path: str, method: str, shared: Json, references: References
) -> Operation:
    own = references.follow(shared[method])
    listed = map(references.follow, items(shared.get("parameters")) + items(own.get("parameters")))
    parameters = list({(text(p.get("in")), text(p.get("name"))): p for p in listed}.values())
    status, answer = _success(obj(own.get("responses")))
    answer = references.follow(answer)
    if "swagger" in description:
        origin, prefix = _swagger_server(description)
        content = _swagger_content(parameters, own.get("consumes", description.get("consumes")))
        answer = _swagger_answer(answer, own.get("produces", description.get("produces")))
        schemes = obj(description.get("securityDefinitions"))
    else:
        servers = own.get("servers") or shared.get("servers") or description.get("servers")
        origin, prefix = _server(next(iter(objects(servers)), {}))
        content = obj(references.follow(own.get("requestBody")).get("content"))
        schemes = obj(obj(description.get("components")).get("securitySchemes"))
    # Any one of the alternatives will do, and an empty one means that none is needed.
    alternatives = objects(own.get("security", description.get("security")))
    needed = alternatives[0] if alternatives and all(alternatives) else {}
    return Operation(
        name=text(own.get("operationId")) or f"{method} {path}",
        method=method.upper(),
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


def _server(server: Json) -> tuple[str, str]:
    variables = obj(server.get("variables"))
    url = re.sub(
        r"\{([^{}]*)\}",
        lambda found: text(obj(variables.get(found[1])).get("default", found[0])),
        text(server.get("url")),
    )
    if "//" not in url:
        return "", url.removeprefix(".")
    origin, _, prefix, _ = split_url(f"https:{url}" if url.startswith("//") else url)
    return ("" if "{" in origin else origin), prefix


def _swagger_server(description: Json) -> tuple[str, str]:
    schemes = items(description.get("schemes"))
    scheme = "http" if "http" in schemes and "https" not in schemes else "https"
    host = text(description.get("host"))
    return (f"{scheme}://{host}" if host else ""), text(description.get("basePath"))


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
    return {"multipart/form-data" if is_multipart else FORM: {"schema": {"properties": fields}}}


def _swagger_answer(answer: Json, produces: object) -> Json:
    kinds = list(map(text, items(produces))) or ["application/json"]
    content = {kind: {"schema": answer["schema"]} for kind in kinds if "schema" in answer}
    content |= {kind: {"example": each} for kind, each in obj(answer.get("examples")).items()}
    return answer | {"content": content}
