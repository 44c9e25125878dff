"""Postman collections of version 2.0 and 2.1."""

from collections.abc import Iterator
from typing import NamedTuple

from signallab.importing.body_conditions import body_fields
from signallab.importing.journey import FORM, split_url
from signallab.importing.loose import Json, Notes, header, items, number, obj, objects, text
from signallab.importing.postman_requests import PostmanRequest, enabled, written_body, written_url
from signallab.importing.postman_scripts import Script
from signallab.importing.postman_variables import VARIABLE, PostmanDraft
from signallab.importing.recorded import Recorded, as_sent, emulator_of


class _Item(NamedTuple):
    """A folder or a request, with what it inherits."""

    place: str
    given: Json
    auth: Json
    settings: Json
    #: The scripts that run around it, from the collection's own inwards, each after its place.
    events: tuple[tuple[str, Json], ...]

    @property
    def request(self) -> Json:
        given = self.given.get("request")
        return {"url": given} if isinstance(given, str) else obj(given)


def postman_journey(collection: Json, draft: PostmanDraft) -> Json:
    """Its requests in order, with what their scripts set and check."""
    # A variable may turn out to be a credential only after its first use, so a trial run finds
    # those first.
    trial = PostmanDraft(draft.options, Notes())
    _add_steps(collection, trial)
    draft.credentials |= trial.credentials
    _add_steps(collection, draft)
    has_requests = any(step["type"] == "http" for step in draft.steps)
    return draft.document(_name(collection), draft.steps if has_requests else [])


def postman_emulator(collection: Json, draft: PostmanDraft) -> tuple[Json, list[str]]:
    """Its saved examples. Of several for one request and body, the first success answers."""
    draft.define("collectionVariables", collection.get("variable"))
    exchanges: dict[object, Recorded] = {}
    for item in _requests(collection, draft.notes):
        examples = objects(item.given.get("response"))
        if not examples:
            draft.notes.warn("import.no_example", what="response")
        for example in sorted(examples, key=lambda each: number(each.get("code"))):
            exchange = _exchange(
                obj(example.get("originalRequest")) or item.request, example, draft
            )
            fields = body_fields(exchange.request_headers, exchange.request_body)
            if exchanges.setdefault((*exchange[:2], *fields.items()), exchange) is not exchange:
                draft.notes.left_out(f"response “{text(example.get('name'))}”")
    return emulator_of(exchanges.values(), _name(collection), are_examples=True)


def _name(collection: Json) -> str:
    return text(obj(collection.get("info")).get("name")).strip() or "Postman"


def _add_steps(collection: Json, draft: PostmanDraft) -> None:
    draft.define("collectionVariables", collection.get("variable"))
    for item in _requests(collection, draft.notes):
        _add_scripts(item, "prerequest", draft)
        request = PostmanRequest(item.request, item.auth, item.settings, draft).written()
        draft.steps.append(draft.step(request, text(item.given.get("name"))))
        _add_scripts(item, "test", draft)


def _add_scripts(item: _Item, kind: str, draft: PostmanDraft) -> None:
    for place, event in item.events:
        if event.get("listen") == kind and not event.get("disabled"):
            draft.notes.place = place
            code = obj(event.get("script")).get("exec")
            script = Script(draft, has_answer=kind == "test")
            if lines := script.left_out("\n".join(map(text, items(code) or [code or ""]))):
                numbers = ", ".join(map(str, list(dict.fromkeys(lines))[:20]))
                draft.notes.warn("import.script_lines", script=kind, lines=numbers)
    draft.notes.place = item.place


def _requests(collection: Json, notes: Notes) -> Iterator[_Item]:
    """Each item that has a request. Warnings name it until the next is asked for."""
    for item in _items(collection, _Item("", {}, {}, {}, ()), ()):
        notes.place = item.place
        if item.request.get("url"):
            yield item
        elif item.given.get("request") is not None:
            notes.left_out("request")


def _items(given: Json, outer: _Item, way: tuple[str, ...]) -> Iterator[_Item]:
    place = " / ".join(way) or _name(given)
    auth = obj(obj(given.get("request")).get("auth") or given.get("auth"))
    item = _Item(
        place,
        given,
        outer.auth if auth.get("type") in (None, "inherit") else auth,
        outer.settings | obj(given.get("protocolProfileBehavior")),
        (*outer.events, *((place, each) for each in objects(given.get("event")))),
    )
    yield item
    for inner in objects(given.get("item")):
        yield from _items(inner, item, (*way, text(inner.get("name"))))


def _exchange(asked: Json, example: Json, draft: PostmanDraft) -> Recorded:
    origin, _, path, query = split_url(
        draft.located(written_url(asked.get("url"), with_values=False))
    )
    query = "&".join(each for each in query.split("&") if "{{" not in each)
    # What varies in a path becomes a route's parameter.
    url = origin + VARIABLE.sub(lambda m: f"{{{m[1].lstrip(':')}}}", path) + f"?{query}"
    headers, body = enabled(example.get("header")), obj(asked.get("body"))
    sent_headers = enabled(asked.get("header"))
    sent = written_body(body, sent_headers)
    return Recorded(
        text(asked.get("method")).upper() or "GET",
        url,
        int(number(example.get("code"))) or 200,
        headers,
        as_sent(text(example.get("body")), header(headers, "content-type")),
        [("Content-Type", FORM)] if body.get("mode") == "urlencoded" else [],
        sent.encode(errors="replace"),
    )
