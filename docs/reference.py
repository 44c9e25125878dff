"""Writes reference.md from the code: `make reference`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from docs.catalogues import read_catalogue
from docs.command_line import command_line
from docs.python_types import python_api, results
from docs.tables import code, table, text
from http_front.openapi import description as openapi
from mcp_front.messenger.tools import MESSENGER
from mcp_front.prompts import PROMPTS
from mcp_front.schemas import input_schema
from mcp_front.tool import ToolSet
from mcp_front.tools import LAB
from signallab.documents.relays import PRESETS
from signallab.experiments.describe import describe
from signallab.library.bundle import template_summaries
from signallab.text import compact_json

PAGE = Path(__file__).with_name("reference.md")
#: The catalogue marks each error and warning with this comment.
CODE_MARK = "code"


def page() -> str:
    parts = [
        *command_line(),
        *_tools("Tools", LAB),
        *_prompts(),
        *_tools("Messenger tools", MESSENGER),
        *_nodes(),
        *_expressions(),
        *_bundled(),
        *results(),
        *python_api(),
        *_routes(),
        *_codes(),
    ]
    titles = re.findall(r"^## (.*)", "\n".join(parts), re.MULTILINE)
    contents = " · ".join(f"[{each}](#{each.lower().replace(' ', '-')})" for each in titles)
    head = "# Reference\n\nGenerated from the code by `make reference`.\n"
    return "\n".join([head, f"{contents}\n", *parts])


def _tools(title: str, service: ToolSet) -> Iterator[str]:
    yield f"## {title}\n"
    for tool in service.tools:
        schema = input_schema(tool)
        yield f"### `{tool.name}`\n\n{text(tool.description)}{' Read-only.' * tool.read_only}\n"
        rows = (
            (f"`{name}`", _argument(facts, name in schema.get("required", ())))
            for name, facts in schema.get("properties", {}).items()
        )
        yield from table(("Argument", ""), rows)


def _argument(facts: dict[str, Any], required: bool) -> str:
    kind = "|".join(map(str, facts.get("enum", ()))) or facts.get("type", "any")
    parts = [kind if isinstance(kind, str) else " or ".join(kind)]
    if "minimum" in facts:
        parts[0] += f" {facts['minimum']}..{facts.get('maximum', '')}"
    parts += ["required"] * required
    parts += [f"default {compact_json(facts['default'])}"] if "default" in facts else []
    return text(". ".join(filter(None, (", ".join(parts), facts.get("description")))))


def _prompts() -> Iterator[str]:
    yield "## Prompts\n"
    rows = (
        (code(name), text(each.description), f"{code(each.argument)}: {text(each.meaning)}")
        for name, each in PROMPTS.items()
    )
    yield from table(("Prompt", "", "Argument"), rows)


def _nodes() -> Iterator[str]:
    guide = describe()
    yield "## Nodes\n\nEvery node has an `id` and a `type`. Times are in ms.\n"
    for node in guide["nodes"]:
        outputs = [f"`{port}`" for port in node["outputs"]]
        outputs += [f"optionally `{port}`" for port in node["optional_outputs"]]
        said = f" Outputs: {', '.join(outputs)}." if node["outputs"] not in ([], ["next"]) else ""
        yield f"### `{node['type']}`\n\n{text(node['description'])}{said}\n"
        yield from table(("Field", ""), _fields(node["fields"]))
    parts = {"document": guide["document"]["fields"]}
    parts |= {
        f"document.{name}": shape
        for name, shape in guide["document"].items()
        if name not in ("description", "fields", "example")
    }
    emulators = guide["emulators"]
    parts |= {"load": guide["load"]["fields"], "emulators": emulators["fields"]}
    parts |= {
        f"emulators, {name}": emulators[name] for name in emulators["fields"]["protocol"].split("|")
    }
    for name, shape in parts.items():
        yield f"### Part: {name}\n"
        if description := shape.get("description"):
            yield f"{text(description)}\n"
        yield from table(("Field", ""), _fields(shape))


def _fields(shape: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(shape, str):
        yield f"`{path}`", text(shape.replace("see ", "see Part: "))
    elif isinstance(shape, list):
        yield from _fields(shape[0], f"{path}[]")
    elif "one of" in shape:
        for option in shape["one of"]:
            (key, tag), *rest = option.items()
            yield f"`{path}.{key}`", f"`{tag}`. {text(option.get('description', ''))}".strip()
            yield from ((f"↳ {name}", said) for name, said in _fields(dict(rest)))
    else:
        for key, inner in shape.items():
            if key not in ("description", "required"):
                yield from _fields(inner, f"{path}.{key}" if path else key)


def _expressions() -> Iterator[str]:
    guide = describe()["templates"]
    yield f"## Expressions\n\n{text(guide['syntax'])}\n"
    rows = ((code(written), text(said)) for written, said in guide["expressions"].items())
    yield from table(("Expression", ""), rows)


def _bundled() -> Iterator[str]:
    yield "## Bundled experiments\n"
    rows = ((code(each["name"]), _settings(each["params"])) for each in template_summaries())
    yield from table(("Name", "Parameters"), rows)
    yield "## Relay presets\n"
    rows = ((code(name), _settings(values)) for name, values in PRESETS.items())
    yield from table(("Preset", ""), rows)


def _settings(values: dict[str, Any]) -> str:
    return ", ".join(code(f"{name}={value}") for name, value in values.items())


def _routes() -> Iterator[str]:
    yield "## Routes\n"
    api = openapi()
    rows = []
    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            names = [each["name"] for each in operation.get("parameters", ())]
            for body in operation.get("requestBody", {}).get("content", {}).values():
                name = body["schema"]["$ref"].rpartition("/")[2]
                names += api["components"]["schemas"][name]["properties"]
            arguments = ", ".join(map(code, names))
            rows.append((code(f"{method.upper()} {path}"), text(operation["summary"]), arguments))
    # Commands are found in the order of their imports, which differs from process to process.
    yield from table(("Route", "", "Arguments"), sorted(rows))


def _codes() -> Iterator[str]:
    yield "## Codes\n\nErrors and warnings. A code is the same in every language.\n"
    messages = [each for each in read_catalogue("en") if CODE_MARK in each.auto_comments]
    rows = [
        (each.id[0], each.string[-1]) if each.pluralizable else (each.id, each.string)
        for each in messages
    ]
    yield from table(("Code", "Message"), ((code(name), text(said)) for name, said in sorted(rows)))


if __name__ == "__main__":
    PAGE.write_text(page())
