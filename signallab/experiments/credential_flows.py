"""Works out, before a run, which variables, parameters and columns are sent as credentials."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from signallab.credentials import Place, find_credentials
from signallab.credentials.flows import Copy, Flow, through_copies
from signallab.credentials.places import place_within
from signallab.errors import LabError
from signallab.experiments.raw_texts import (
    RawText,
    SearchableTemplate,
    parsed,
    raw_nodes,
    with_texts,
)
from signallab.templating import compile_template
from signallab.templating.names import Role

_JUST_A_NAME = re.compile(r"\{\{[\w .\[\]]+\}\}")


def flows_of(document: Any) -> list[Flow]:
    """Which variables, parameters and columns the document treats as credentials."""
    flows: list[Flow] = []
    copies: list[Copy] = []

    def note(text: RawText) -> str:
        if "{{" in text.value and not text.in_emulator:
            flows.extend(_flows_in(text))
        return text.value

    document = parsed(document)
    with_texts(document, note)
    for node in raw_nodes(document):
        variable = str(node.get("variable", "item"))
        if node.get("type") == "extract":
            place = _place_read(str(node.get("from")), str(node.get("expr")).strip())
            if place.may_hold:
                flows.append(Flow((variable,), place))
        # If an item is sent as a credential, its whole list holds them.
        elif isinstance(node.get("each"), str):
            copies += (Copy((variable,), path) for path in _paths_read(node["each"]))
        for target, template in _assignments(parsed(node.get("values"))):
            for source in _paths_read(template):
                copies.append(Copy(target, source))
                # A plain copy of a credential is a credential too.
                if _JUST_A_NAME.fullmatch(template):
                    copies.append(Copy(source, target))
                    place = place_within(source[-3:-1], source[-1])
                    flows += [Flow(target, place)] if place.may_hold else []
    return through_copies(flows, copies)


def _place_read(source: str, expr: str) -> Place:
    """Where the value of an extract stands, as far as its `expr` tells."""
    if source == "cookie":
        return Place(expr, is_cookie=True)
    if source in ("css", "xpath"):  # The name that matters may stand anywhere, as in `[name=csrf]`.
        places = map(Place, re.findall(r"[A-Za-z][\w-]*", expr))
        return next((each for each in places if each.may_hold), Place(""))
    if source not in ("json", "header", "url"):
        return Place("")
    keys = re.sub(r"\[\s*\?.*\]", "", expr)  # Names inside a filter do not name what is extracted.
    *outer, name = re.findall(r"[A-Za-z][\w -]*", keys)[-3:] or [""]
    return place_within(outer, name)


def _assignments(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each template in the values of a `set`, with its variable and the keys that lead to it."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from _assignments(each, (*path, str(key)))
    elif isinstance(value, list):
        for each in value:
            yield from _assignments(each, path)
    elif isinstance(value, str) and path:
        yield path, value


def _flows_in(text: RawText) -> Iterator[Flow]:
    template = SearchableTemplate(text.value)
    for found in find_credentials(template.text, text.place):
        for path in _paths_read(template.restored(template.text[found.start : found.end])):
            yield Flow(path, found.place)
    yield from (Flow(path, Place("secret")) for path in _paths_read(text.value, "signing"))


def _paths_read(template: str, role: Role = "shown") -> Iterator[tuple[str, ...]]:
    """The variables and parameters that a template uses in this role, with the keys it reads."""
    with suppress(LabError):
        for _, source, uses, _ in compile_template(template).holes:
            for use in uses:
                is_index = re.search(rf"\[\s*{use.name}\b", source)
                if use.kind in ("name", "vars", "params") and use.role == role and not is_index:
                    keys = re.search(rf"\b{use.name}((?:\.[\w-]+|\[[0-9]+\])+)", source)
                    path = re.findall(r"\.([\w-]+)", keys[1]) if keys else []
                    yield (use.name, *(path or filter(None, [use.key])))
