"""Tells recorded requests to one URL apart by their bodies, as the conditions of routes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import parse_qsl

from signallab.credentials import is_credential, looks_generated
from signallab.documents.files import parse_value
from signallab.importing.journey import FORM, escaped
from signallab.importing.loose import Json, Pairs, header, leaves
from signallab.text import as_text

#: Longer values, and the fields of a body past this many, are not compared.
_MAX_VALUE = 64 * 1024
_MAX_FIELDS = 512
#: Keys that name the operation, in GraphQL, JSON-RPC and the like.
_OPERATION = re.compile(r"(?i)operationName|query|method|action|command")
#: Keys whose values differ each time that a client runs, and so make poor conditions.
_PASSING = re.compile(r"(?i)\A\$\.id\Z|nonce|timestamp|\bts\Z|(request|trace|mutation)[-_]?id")


class BodyField(NamedTuple):
    """A field of a body: a condition's `on` and `name`, and the field's own key."""

    on: str
    name: str = ""
    key: str = ""


Fields = dict[BodyField, str]


class Asked(NamedTuple):
    """The fields of a recorded request's body, and the response that it got."""

    fields: Fields
    response: Json


def body_fields(headers: Pairs, body: bytes) -> Fields:
    """The values of a JSON body or a form, or else its whole text. Credentials are left out."""
    kind, fields = header(headers, "content-type").lower(), Fields()
    with suppress(ValueError):
        # A multipart body has a new boundary each time.
        if body and not kind.startswith("multipart/"):
            fields = _fields(body.decode(), is_form=FORM in kind)
    return {
        field: value
        for field, value in list(fields.items())[:_MAX_FIELDS]
        if 0 < len(value) <= _MAX_VALUE and not is_credential(field.key, value)
    }


def told_apart(requests: Sequence[Asked], room: int) -> Iterator[tuple[list[Json], list[Json]]]:
    """Conditions, at most `room` each, and the responses for them. The most particular come first.

    Requests are divided by one field at a time, so a body that was never recorded still gets the
    responses of those that are most like it.
    """
    responses = [each.response for each in requests]
    is_constant = all(each == responses[0] for each in responses)
    field = None if is_constant or not room else _dividing(requests)
    if field is None:
        yield [], responses
        return
    by_value: dict[str, list[Asked]] = {}
    for each in requests:
        by_value.setdefault(each.fields.get(field, ""), []).append(each)
    without = by_value.pop("", [])
    for value, alike in by_value.items():
        name = {"name": escaped(field.name)} if field.name else {}
        condition = {"on": field.on, **name, "value": escaped(value)}
        for conditions, theirs in told_apart(alike, room - 1):
            yield [condition, *conditions], theirs
    yield from told_apart(without, room - 1) if without else [([], responses)]


def _fields(text: str, *, is_form: bool) -> Fields:
    with suppress(ValueError):
        if isinstance(parsed := parse_value(text), dict | list):
            return {
                BodyField("json", path, key): as_text(value) for path, key, value in leaves(parsed)
            }
    if is_form:
        return {BodyField("form", key, key): value for key, value in parse_qsl(text) if key}
    return {} if "\0" in text else {BodyField("body"): text}


def _dividing(requests: Sequence[Asked]) -> BodyField | None:
    """Of the fields in which the requests differ, the one that most surely says what they ask."""
    values: dict[BodyField, list[str]] = {}
    for each in requests:
        for field, value in each.fields.items():
            values.setdefault(field, []).append(value)

    def doubt(field: BodyField) -> tuple[bool, bool, bool]:
        is_passing = bool(_PASSING.search(field.name))
        is_generated = any(map(looks_generated, values[field]))
        return not _OPERATION.fullmatch(field.key), is_passing, is_generated

    differing = (f for f, seen in values.items() if len(seen) < len(requests) or len({*seen}) > 1)
    return min(differing, key=doubt, default=None)
