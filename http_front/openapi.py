"""The OpenAPI description, derived from the command types."""

import inspect
from functools import cache
from typing import Any

import msgspec

from http_front.calls import JSON
from http_front.starting import RunRequest, StartRequest
from http_front.wire import public_commands
from signallab.command_types import Job
from signallab.commands.host import NDJSON, Health
from signallab.problems import Problem
from signallab.results.runs import Report, RunResult
from signallab.version import __version__

Schema = dict[str, Any]

_REFUSALS = {
    "400": "The body is not valid JSON",
    "401": "The token is missing or wrong",
    "403": "The Host or the Origin is foreign",
    "404": "There is no such file",
    "413": "The body is too large",
    "415": "The body is not application/json",
    "422": "The engine refused the command, or failed at it",
}


class Error(Problem):
    """The first problem, with its English. If there are more, `problems` has them all."""

    message: str = ""
    problems: list["Error"] = []


@cache
def description() -> Schema:
    """The document that `/api/openapi.json` serves."""
    commands = public_commands()
    replies = [kind.reply_type() for kind in commands.values()]
    types = [
        Error,
        Health,
        Report,
        RunRequest,
        RunResult,
        StartRequest,
        *commands.values(),
        *replies,
    ]
    references, components = msgspec.json.schema_components(
        types, ref_template="#/components/schemas/{name}"
    )
    schemas = dict(zip(types, references, strict=True))

    def operation(
        name: str, summary: str, content: Schema, *refusals: str, read_only: bool = True
    ) -> Schema:
        error = {JSON: {"schema": schemas[Error]}}
        responses = {"200": {"description": "The result", "content": content}} | {
            status: {"description": _REFUSALS[status], "content": error}
            for status in sorted(("401", "403", *refusals))
        }
        return {
            "operationId": name,
            "summary": summary,
            "tags": ["read-only" if read_only else "acting"],
            "responses": responses,
        }

    def json_of(kind: Any) -> Schema:
        return {JSON: {"schema": schemas[kind]}}

    def post(name: str, kind: Any, content: Schema, *, read_only: bool) -> Schema:
        _as_arguments(components[schemas[kind]["$ref"].rpartition("/")[2]])
        summary = " ".join((inspect.getdoc(kind) or "").split())
        refusals = ("400", "413", "415", "422")
        described = operation(name, summary, content, *refusals, read_only=read_only)
        return {"post": described | {"requestBody": {"required": True, "content": json_of(kind)}}}

    text = {"schema": {"type": "string"}}
    health = operation("health", "Whether the host is up.", json_of(Health))
    health["security"] = []
    files = operation(
        "files", "A report or an export from the data folder.", json_of(Report), "404"
    )
    files["parameters"] = [{"name": "path", "in": "query", "required": True, **text}]
    events = operation("events", "A WebSocket of {event, payload}.", {})
    events["responses"]["101"] = {"description": "The upgrade"}
    events["responses"]["426"] = events["responses"]["401"] | {"description": "Not an upgrade"}
    del events["responses"]["200"]
    metrics = operation("metrics", "Prometheus metrics.", {"text/plain": text}, "422")
    report = operation(
        "report",
        "Run `a` as a page, or `a` against `b`. With `format=csv`, their rows.",
        {"text/html": text, "text/csv": text},
        "422",
    )
    report["parameters"] = [
        {"name": name, "in": "query", "required": name == "a", **text}
        for name in ("a", "b", "format")
    ]
    templates = operation("templates", "The bundled experiments and their parameters.", {JSON: {}})
    paths = {
        "/api/health": {"get": health},
        "/api/run": post("run", RunRequest, json_of(RunResult) | {NDJSON: text}, read_only=False),
        "/api/start": post("start", StartRequest, json_of(Job), read_only=False),
        "/api/report": {"get": report},
        "/api/templates": {"get": templates},
        "/api/events": {"get": events},
        "/api/files": {"get": files},
        "/api/openapi.json": {"get": operation("openapi", "This description.", {JSON: {}})},
        "/metrics": {"get": metrics},
    } | {
        f"/api/invoke/{name}": post(
            name, kind, json_of(kind.reply_type()), read_only=kind.read_only
        )
        for name, kind in commands.items()
    }
    bearer = {"token": {"type": "http", "scheme": "bearer"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "signallab lab host", "version": __version__},
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": components, "securitySchemes": bearer},
    }


def _as_arguments(schema: Schema) -> None:
    """On HTTP a command's name is in the path, and an unknown argument is refused."""
    schema["properties"].pop("command", None)
    schema["required"] = [name for name in schema["required"] if name != "command"]
    schema["additionalProperties"] = False
