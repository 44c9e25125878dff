"""WireMock's stub mappings as an emulator."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from signallab.documents.files import parse_json, read_bytes
from signallab.errors import LabError
from signallab.importing import wiremock_json
from signallab.importing.conditions import Condition, all_of, test
from signallab.importing.journey import escaped
from signallab.importing.loose import Json, Notes, number, obj, objects, text
from signallab.importing.recorded import http_emulator
from signallab.importing.wiremock_requests import RequestPattern
from signallab.importing.wiremock_responses import wiremock_response
from signallab.text import compact_json

_DEFAULT_PRIORITY = 5
_JSON_CONDITION = re.compile(r'"on":"json"|"op":"eq_json"')


def mappings_in(value: Any) -> list[Json]:
    """The mappings that have a request and a response, by which a file is known as WireMock's."""
    return [e for e in _mappings(value) if isinstance(e.get("request"), dict) and "response" in e]


def mappings_despite(error: LabError, content: bytes) -> Any:
    """The value of a file that is not strict JSON, if it is WireMock's. Else raises the error."""
    with suppress(ValueError):
        value = wiremock_json.parse(content.decode("utf-8-sig"))
        if mappings_in(value):
            return value
    raise error


def read_mappings(path: Path) -> Any:
    """The value of one file in a folder of mappings."""
    content = read_bytes(path)
    try:
        return parse_json(content, str(path))
    except LabError as error:
        return mappings_despite(error, content)


def _mappings(value: Any) -> list[Json]:
    """A file holds one mapping, or a list of them under `mappings`."""
    return objects(obj(value).get("mappings", value)) or [obj(value)]


def wiremock_emulator(files: dict[str, Any], bodies: Path | None, notes: Notes) -> Json:
    """`files` has each file's content by its name, and `bodies` is the `__files` folder."""
    ranked: list[tuple[tuple[float, bool, int], Json]] = []
    state = {}
    for name, content in files.items():
        for position, mapping in enumerate(_mappings(content)):
            if not mapping.keys() & {"request", "response"}:
                continue
            notes.place = f"{name} [{position}] {text(mapping.get('name'))}".strip()
            request = RequestPattern(obj(mapping.get("request")), notes)
            response = wiremock_response(
                obj(mapping.get("response")), request.variables, bodies, notes
            )
            for key in ("postServeActions", "serveEventListeners"):
                if mapping.get(key):
                    notes.warn("wiremock.not_sent", what=key)
            scenario = text(mapping.get("scenarioName"))
            is_due: Condition = True
            if scenario:
                state[scenario] = "Started"
                if required := text(mapping.get("requiredScenarioState")):
                    is_due = test("state", scenario, "is", required)
                if following := text(mapping.get("newScenarioState")):
                    response["set"] = {escaped(scenario): escaped(following)}
            condition = all_of(is_due, request.condition)
            if condition is False:
                notes.warn("wiremock.never")
                continue
            when = {} if condition is True else {"when": condition.get("all", [condition])}
            # The lowest number wins, and then the newest. A route that lost a condition takes
            # more than it did, so it yields to the others.
            priority = number(mapping.get("priority"), _DEFAULT_PRIORITY)
            rank = priority, request.is_widened, -len(ranked)
            ranked.append((rank, request.route | when | {"responses": [response]}))
    routes = [route for _, route in sorted(ranked, key=lambda pair: pair[0])]
    if _JSON_CONDITION.search(compact_json([route.get("when") for route in routes])):
        notes.place = "mappings"
        notes.warn("wiremock.strict_json")
    return http_emulator("WireMock", routes) | ({"state": state} if state else {})
