"""A resource: JSON objects that clients list, create, read, replace, patch and delete. No I/O."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any
from urllib.parse import quote

import msgspec

from signallab.documents.emulators.base import Reaction
from signallab.documents.files import parse_value
from signallab.errors import located
from signallab.problems import problem
from signallab.protocols.http.emulator import Resource
from signallab.templating import Scope, as_str
from signallab.text import cut
from workers.emulators.context import EmulatorContext
from workers.emulators.reads import parts_read
from workers.emulators.rule import Rule
from workers.emulators.rules import Effects, compile_value
from workers.emulators.state import readable
from workers.protocols.http.emulator.matching import RequestMatcher
from workers.protocols.http.emulator.paths import segments
from workers.protocols.http.emulator.replies import Handler, Head, HttpReply, failure, json_head
from workers.protocols.http.emulator.requests import (
    PARTS,
    IncomingRequest,
    LazyView,
    json_body,
    path_of,
    view,
)

#: The most items in one list. `offset` pages on, and `X-Total-Count` has the total.
MAX_LISTED = 1000
_ID = "id"


class _Refused(Exception):
    """The client's request is wrong. That is an ordinary answer, and not counted as a failure."""

    def __init__(self, status: int, code: str, **facts: Any) -> None:
        self.reply = failure(status, problem(code, **facts))
        self.reply.error = None


class ResourceRule(Rule):
    """Serves one resource. Its hits count the requests to all six of its endpoints."""

    def __init__(self, number: int, resource: Resource, context: EmulatorContext) -> None:
        super().__init__(number, context)
        self.resource = resource
        self._items = context.state.items
        self._defaults = [(key, compile_value(value)) for key, value in resource.defaults.items()]
        self._parts = parts_read(resource, PARTS)
        self._effects = {
            on: Effects(Reaction(), [each for each in resource.then if each.on == on], context)
            for on in {each.on for each in resource.then}
        }

    def endpoints(self) -> Iterator[tuple[RequestMatcher, Handler]]:
        """The matcher and the handler of each of its six endpoints."""
        path = self.resource.path.rstrip("/")
        # A nested path may have a parameter called `id` already.
        item_path = f"{path}/:{'item_id' if f':{_ID}' in path else _ID}"
        for method, pattern, action in (
            ("GET", path, self._list),
            ("POST", path, self._create),
            ("GET", item_path, self._read),
            ("PUT", item_path, self._replace),
            ("PATCH", item_path, self._patch),
            ("DELETE", item_path, self._delete),
        ):
            matcher = RequestMatcher(method, pattern or "/")
            yield matcher, self._answer(matcher, action)

    def stock(self) -> None:
        """Store the items that the document gives."""
        collection = _collection(segments(self.resource.path))
        for item in self.resource.items:
            item = dict(item)
            if item.get(self.resource.key) is None:
                item[self.resource.key] = self._free_number(collection)
            self._store(collection, item)

    def _answer(self, matcher: RequestMatcher, action: Callable[..., HttpReply]) -> Handler:
        def answer(request: IncomingRequest, params: dict[str, str]) -> HttpReply:
            self.hits += 1
            scope = self.scope(view(request, params, self._parts))
            try:
                reply = action(request, segments(path_of(request.target)), scope)
            except _Refused as refused:
                reply = refused.reply
            reply.matcher, reply.rule, reply.is_plain = matcher, self.number, not reply.then
            return reply

        return answer

    def _list(self, request: IncomingRequest, given: list[str], _: Scope) -> HttpReply:
        wanted = dict(LazyView(request)["query_all"])
        offset, limit = _count(wanted, "offset", 0), _count(wanted, "limit", MAX_LISTED)
        stored = self._items.collections.get(_collection(given), {}).values()
        found = _filtered(list(stored), wanted) if wanted else stored
        page = islice(found, offset, offset + min(limit, MAX_LISTED))
        head = json_head(200).adding(("X-Total-Count", str(len(found))))
        return HttpReply(head, b"[%b]" % b",".join(page))

    def _create(self, request: IncomingRequest, given: list[str], scope: Scope) -> HttpReply:
        collection, key, sent = _collection(given), self.resource.key, _object(request)
        number = self._free_number(collection)
        scope.begin(number)  # So `counter` counts the items, and goes on after an update.
        with located(field="defaults"):
            defaults = {name: readable(render(scope)) for name, render in self._defaults}
        item = {key: number} | defaults | sent
        if item[key] is None:
            item[key] = defaults.get(key, number)
        item_id = _id_text(item[key])
        if not item_id or self._items.get(collection, item_id) is not None:
            raise _Refused(409, "emulator.item_exists", id=cut(item_id, 60))
        head = json_head(201).adding(("Location", f"{collection}/{quote(item_id, safe='')}"))
        return self._changed("create", head, collection, item, scope)

    def _read(self, _: IncomingRequest, given: list[str], __: Scope) -> HttpReply:
        return HttpReply(json_head(200), self._stored(given))

    def _replace(self, request: IncomingRequest, given: list[str], scope: Scope) -> HttpReply:
        key = self.resource.key
        identity = {key: parse_value(self._stored(given)).get(key, given[-1])}
        item = identity | _object(request) | identity
        return self._changed("replace", json_head(200), _collection(given[:-1]), item, scope)

    def _patch(self, request: IncomingRequest, given: list[str], scope: Scope) -> HttpReply:
        key, before = self.resource.key, parse_value(self._stored(given))
        item = _merged(before, _object(request)) | {key: before.get(key, given[-1])}
        return self._changed("patch", json_head(200), _collection(given[:-1]), item, scope)

    def _delete(self, _: IncomingRequest, given: list[str], scope: Scope) -> HttpReply:
        reply = self._followed("delete", Head(204), parse_value(self._stored(given)), scope)
        self._items.remove(_collection(given[:-1]), given[-1])
        return reply

    def _changed(
        self, on: str, head: Head, collection: str, item: dict[str, Any], scope: Scope
    ) -> HttpReply:
        reply = self._followed(on, head, item, scope)  # If that fails, nothing is stored.
        reply.body = self._store(collection, item)
        return reply

    def _followed(self, on: str, head: Head, item: dict[str, Any], scope: Scope) -> HttpReply:
        scope.variables["item"] = item
        effects = self._effects.get(on)  # type: ignore[call-overload]
        return HttpReply(head, then=effects.plan(scope) if effects else None)

    def _store(self, collection: str, item: dict[str, Any]) -> bytes:
        # Copied, because the encoder over-allocates and a stored item would keep that memory.
        encoded = bytes(memoryview(msgspec.json.encode(item)))
        self._items.put(collection, _id_text(item[self.resource.key]), encoded)
        return encoded

    def _stored(self, given: list[str]) -> bytes:
        item = self._items.get(_collection(given[:-1]), given[-1])
        if item is None:
            raise _Refused(404, "emulator.item_unknown", id=cut(given[-1], 60))
        return item

    def _free_number(self, collection: str) -> int:
        created, path = self._items.created, self.resource.path
        while True:
            number = created[path] = created.get(path, 0) + 1
            if self._items.get(collection, str(number)) is None:
                return number


def _collection(given: list[str]) -> str:
    return "".join(f"/{quote(segment, safe=':@')}" for segment in given)


def _id_text(value: Any) -> str:
    """An id as it appears in a path. In JSON, 1.0 is the same number as 1."""
    return as_str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _object(request: IncomingRequest) -> dict[str, Any]:
    sent = json_body(request) if request.body else {}
    if not isinstance(sent, dict):
        raise _Refused(400, "emulator.item_invalid")
    return sent


def _count(query: dict[str, list[str]], name: str, default: int) -> int:
    """Take a number out of the query."""
    text = query.pop(name, [str(default)])[0]
    if not text.isdecimal() or len(text) > 15:
        raise _Refused(400, "node.not_integer", field=name, value=cut(text, 40))
    return int(text)


def _filtered(stored: list[bytes], wanted: dict[str, list[str]]) -> list[bytes]:
    """The items that match the query.

    A key that no item has is ignored, because it may be a token or a sort order.
    """
    items = [msgspec.json.decode(each) for each in stored]
    tests = [(key, values) for key, values in wanted.items() if any(key in item for item in items)]
    return [
        encoded
        for encoded, item in zip(stored, items, strict=True)
        if all(key in item and as_str(item[key]) in values for key, values in tests)
    ]


def _merged(before: Any, patch: Any) -> Any:
    """JSON Merge Patch (RFC 7386): objects merge, and null removes a field."""
    if not isinstance(patch, dict):
        return patch
    merged = dict(before) if isinstance(before, dict) else {}
    for key, value in patch.items():
        if value is None:
            merged.pop(key, None)
        else:
            merged[key] = _merged(merged.get(key), value)
    return merged
