"""The document of the HTTP emulator."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal

from signallab.documents import field_rules
from signallab.documents.attachments import File
from signallab.documents.emulators.base import (
    MAX_BODY,
    MAX_FOLLOW_UPS,
    Body,
    FollowUp,
    Reaction,
    ReplyHeaders,
    StreamEmulator,
    Value,
)
from signallab.documents.fields import Part, about
from signallab.documents.messages import Method, Pause
from signallab.documents.tls import Tls
from signallab.problems import Problem, problem
from signallab.protocols.http.conditions import MAX_CONDITIONS, RouteCondition

MAX_ROUTES = 4096
MAX_RESPONSES = 256
MAX_PIECES = 10_000
#: For a body that is sent as it is: from a file, as base64, or passed on by the proxy.
MAX_BINARY_BODY = 16 * 2**20
MAX_ITEMS = 10_000

_BODIES = ("body", "body_hex", "body_base64", "body_file", "chunks", "events")

Hex = Annotated[str, about(scope="request", rule=field_rules.hex_text, max_length=3 * MAX_BODY)]
OneLine = Annotated[str, about(scope="request", rule=field_rules.header_value)]
FollowUps = Annotated[list[FollowUp], about(max_length=MAX_FOLLOW_UPS)]


def _base64_rule(text: str, _: Any) -> None:
    field_rules.from_base64(text)


class Chunk(Part):
    """A piece of a streamed body, sent `after_ms` after the one before."""

    after_ms: Pause = 0
    text: Body = ""
    hex: Hex = ""

    def faults(self) -> Iterator[Problem]:
        if self.text and self.hex:
            yield problem("node.text_or_hex", field="hex")


class ServerEvent(Part):
    """A server-sent event, sent `after_ms` after the one before."""

    after_ms: Pause = 0
    data: Body = ""
    event: OneLine = ""
    id: OneLine = ""
    retry: Annotated[int, about("ms", ge=0)] | None = None


class Response(Reaction):
    """Has one of body, body_hex, body_base64, body_file, chunks and events."""

    status: Annotated[int, about(ge=100, le=599)] = 200
    headers: ReplyHeaders = []
    body: Body = ""
    fault: Literal["none", "timeout", "reset", "malformed"] = "none"
    weight: Annotated[float, about(ge=0, le=1_000_000)] = 1
    body_hex: Hex = ""
    body_base64: Annotated[str, about(rule=_base64_rule, max_length=MAX_BINARY_BODY * 7 // 5)] = ""
    body_file: File | None = None
    chunks: Annotated[list[Chunk], about(max_length=MAX_PIECES)] = []
    events: Annotated[list[ServerEvent], about(max_length=MAX_PIECES)] = []
    then: FollowUps = []

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        given = [key for key in _BODIES if getattr(self, key)]
        if len(given) > 1:
            yield problem("emulator.one_body", field=given[1], given=given)


# Matches requests by method, path and conditions, and lists the responses to choose from.
class Route(Part, kw_only=True):
    method: Method = "ANY"
    path: Annotated[
        str,
        about(
            ":name takes a segment, a final * the rest", scope="params", rule=field_rules.route_path
        ),
    ]
    exact: Annotated[bool, about("the path's spelling matters, and GET takes no HEAD")] = False
    when: Annotated[list[RouteCondition], about(max_length=MAX_CONDITIONS)] = []
    order: Literal["sequence", "cycle", "random"] = "sequence"
    per: Annotated[
        str,
        about(
            "a key such as {{request.params.id}}: each value goes through the responses itself",
            scope="request",
        ),
    ] = ""
    responses: Annotated[list[Response], about(min_length=1, max_length=MAX_RESPONSES)]
    then: Annotated[FollowUps, about("after any of its responses")] = []

    def faults(self) -> Iterator[Problem]:
        if self.per and self.order == "random":
            yield problem("command.one_of", field="per", names=["per", "order: random"])
        elif self.per and "{{" not in self.per:
            yield problem("emulator.per_fixed", field="per")

    def defines(self) -> tuple[str, ...]:
        """The `let` names that all responses have, which the route's own `then` may read."""
        first, *others = [each.let for each in self.responses if each] or [{}]
        return tuple(name for name in first if all(name in other for other in others))


class ItemFollowUp(FollowUp, kw_only=True):
    """Its templates also see `item`."""

    on: Literal["create", "replace", "patch", "delete"] = "create"

    def defines(self) -> tuple[str, ...]:
        return ("item",)


class Resource(Part, kw_only=True):
    """JSON objects: list and create at `path`; read, replace, patch and delete at `path`/id."""

    path: Annotated[str, about(scope="params", rule=field_rules.route_path)]
    key: Annotated[str, about("the field that holds an item's id", min_length=1)] = "id"
    defaults: Annotated[
        dict[str, Value], about("fields that a new item gets if it lacks them", max_length=64)
    ] = {}
    items: Annotated[list[dict[str, Any]], about("at the start", max_length=MAX_ITEMS)] = []
    then: Annotated[list[ItemFollowUp], about(max_length=MAX_FOLLOW_UPS)] = []

    def faults(self) -> Iterator[Problem]:
        if "*" in self.path or (self.items and ":" in self.path):
            yield problem("emulator.resource_path", field="path")


class HttpEmulator(StreamEmulator, tag="http"):
    """`request` has method, path, params, query, query_all, headers, body, json, from."""

    routes: Annotated[list[Route], about(max_length=MAX_ROUTES)] = []
    fallback: Annotated[Response, about("default: 404")] | None = None
    resources: Annotated[list[Resource], about(max_length=256)] = []
    cors: Annotated[bool, about("lets pages of any origin call it")] = False
    proxy: Annotated[
        str,
        about(
            "a URL for what no route takes",
            scope="params",
            rule=field_rules.optional_http_url,
            accept=field_rules.trimmed,
        ),
    ] = ""
    proxy_tls: Annotated[Tls, about("as an http node's tls", shown="object")] | None = None

    def faults(self) -> Iterator[Problem]:
        if self.proxy and self.fallback:
            yield problem("emulator.proxy_or_fallback", field="proxy")

    def numbered_rules(self) -> Sequence[Part]:
        return [*self.routes, *self.resources]
