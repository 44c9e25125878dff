"""What real clients reject in a tool list."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from signallab.errors import LabError
from signallab.problems import Path, Problem, problem
from signallab.text import compact_json, cut

#: Clients put the server's name before a tool's, and allow about 60 characters for both.
MAX_NAME = 40
#: About 10,000 tokens.
MAX_CHARACTERS = 40_000

_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*|[a-z][a-zA-Z0-9]*")
_UNIONS = ("oneOf", "anyOf", "allOf")
_HOLD_SCHEMAS = (
    *(*_UNIONS, "not", "if", "then", "else"),
    *("items", "prefixItems", "contains", "additionalProperties", "propertyNames"),
)
_NAME_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")


def tools_of(pages: Sequence[Any]) -> list[Any]:
    """The tools of all pages. A page without a list of tools is an error, and not a clean one."""
    for page in pages:
        if not (isinstance(page, dict) and isinstance(page.get("tools"), list)):
            raise LabError("probe.no_list", detail=cut(compact_json(page)))
    return [tool for page in pages for tool in page["tools"]]


def lint(tools: Sequence[Any], noise: Sequence[str]) -> list[Problem]:
    """Every problem of a tool list. Its field is the tool's name, then the path in its schema."""
    entries = [tool if isinstance(tool, dict) else {} for tool in tools]
    names = [cut(str(entry.get("name", "?")), 80) for entry in entries]
    found = [problem("lint.stdout", detail=line) for line in noise]
    for name, entry in zip(names, entries, strict=True):
        if len(name) > MAX_NAME or not _NAME.fullmatch(name):
            found.append(problem("lint.name", field=name, max=MAX_NAME))
        found += _of_root(entry.get("inputSchema"), (name,))
    repeated = [name for name, count in Counter(names).items() if count > 1]
    found += [problem("lint.name_repeated", field=name) for name in repeated]
    if len(compact_json(tools)) > MAX_CHARACTERS:
        found.append(problem("lint.size", max=MAX_CHARACTERS))
    return found


def _of_root(schema: Any, path: Path) -> Iterator[Problem]:
    root = schema if isinstance(schema, dict) else {}
    if root.get("type") != "object":
        yield problem("lint.root", field=path)
    yield from (
        problem("lint.root_union", field=path, keyword=key) for key in _UNIONS if key in root
    )
    yield from _of_schema(root, path)


def _of_schema(schema: Any, path: Path) -> Iterator[Problem]:
    if isinstance(schema, list):
        for position, member in enumerate(schema):
            yield from _of_schema(member, (*path, position))
    if not isinstance(schema, dict):
        return
    types = schema["type"] if isinstance(schema.get("type"), list) else [schema.get("type")]
    if "$ref" in schema:
        yield problem("lint.ref", field=path)
    choices = schema.get("enum")
    if "null" in types or (isinstance(choices, list) and None in choices):
        yield problem("lint.null", field=path)
    if "array" in types and "items" not in schema:
        yield problem("lint.items", field=path)
    for key, value in schema.items():
        if key in _HOLD_SCHEMAS:
            yield from _of_schema(value, (*path, key))
        elif key in _NAME_SCHEMAS and isinstance(value, dict):
            for name, member in value.items():
                yield from _of_schema(member, (*path, name))
