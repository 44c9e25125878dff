"""Writes reference.md from the code: `make reference`."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from docs.catalogues import read_catalogue
from mcp_front.schemas import input_schema
from mcp_front.tools import LAB
from signallab.experiments.describe import describe
from signallab.text import compact_json

PAGE = Path(__file__).with_name("reference.md")
#: The catalogue marks each error and warning with this comment.
CODE_MARK = "code"


def page() -> str:
    head = "# Reference\n\nGenerated from the code by `make reference`.\n"
    contents = " · ".join(f"[{name}](#{name.lower()})" for name in ("Tools", "Nodes", "Codes"))
    return "\n".join([head, f"{contents}\n", *_tools(), *_nodes(), *_codes()])


def _tools() -> Iterator[str]:
    yield "## Tools\n"
    for tool in LAB.tools:
        schema = input_schema(tool)
        yield f"### `{tool.name}`\n\n{_text(tool.description)}{' Read-only.' * tool.read_only}\n"
        rows = (
            (f"`{name}`", _argument(facts, name in schema.get("required", ())))
            for name, facts in schema.get("properties", {}).items()
        )
        yield from _table(("Argument", ""), rows)


def _argument(facts: dict[str, Any], required: bool) -> str:
    kind = "|".join(map(str, facts.get("enum", ()))) or facts.get("type", "any")
    parts = [kind if isinstance(kind, str) else " or ".join(kind)]
    if "minimum" in facts:
        parts[0] += f" {facts['minimum']}..{facts.get('maximum', '')}"
    parts += ["required"] * required
    parts += [f"default {compact_json(facts['default'])}"] if "default" in facts else []
    return _text(". ".join(filter(None, (", ".join(parts), facts.get("description")))))


def _nodes() -> Iterator[str]:
    guide = describe()
    yield "## Nodes\n\nEvery node has an `id` and a `type`. Times are in ms.\n"
    for node in guide["nodes"]:
        outputs = [f"`{port}`" for port in node["outputs"]]
        outputs += [f"optionally `{port}`" for port in node["optional_outputs"]]
        said = f" Outputs: {', '.join(outputs)}." if node["outputs"] not in ([], ["next"]) else ""
        yield f"### `{node['type']}`\n\n{_text(node['description'])}{said}\n"
        yield from _table(("Field", ""), _fields(node["fields"]))
    parts = {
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
            yield f"{_text(description)}\n"
        yield from _table(("Field", ""), _fields(shape))


def _fields(shape: Any, path: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(shape, str):
        yield f"`{path}`", _text(shape.replace("see ", "see Part: "))
    elif isinstance(shape, list):
        yield from _fields(shape[0], f"{path}[]")
    elif "one of" in shape:
        for option in shape["one of"]:
            (key, tag), *rest = option.items()
            yield f"`{path}.{key}`", f"`{tag}`. {_text(option.get('description', ''))}".strip()
            yield from ((f"↳ {name}", said) for name, said in _fields(dict(rest)))
    else:
        for key, inner in shape.items():
            if key not in ("description", "required"):
                yield from _fields(inner, f"{path}.{key}" if path else key)


def _codes() -> Iterator[str]:
    yield "## Codes\n\nErrors and warnings. A code is the same in every language.\n"
    messages = [each for each in read_catalogue("en") if CODE_MARK in each.auto_comments]
    rows = [
        (each.id[0], each.string[-1]) if each.pluralizable else (each.id, each.string)
        for each in messages
    ]
    yield from _table(
        ("Code", "Message"), ((f"`{code}`", _text(said)) for code, said in sorted(rows))
    )


def _table(heads: tuple[str, str], rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    if lines := [f"| {name} | {said} |" for name, said in rows]:
        yield "\n".join([f"| {' | '.join(heads)} |", "| --- | --- |", *lines, ""])


def _text(text: str) -> str:
    return re.sub(r"([|*<])", r"\\\1", text)


if __name__ == "__main__":
    PAGE.write_text(page())
