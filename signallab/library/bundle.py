"""The experiment templates and starter libraries that come with signallab."""

from pathlib import Path
from typing import Any

from signallab.documents.files import read_json
from signallab.errors import LabError
from signallab.text import cut, nearest

BUNDLED = Path(__file__).parent.with_name("bundled")


def template_names() -> list[str]:
    """The names of the bundled experiments, in alphabetical order."""
    return sorted(path.stem for path in (BUNDLED / "templates").glob("*.json"))


def template(name: str) -> dict[str, Any]:
    """A bundled experiment's document, or a LabError that suggests the nearest name."""
    names = template_names()
    if name not in names:
        raise LabError("templates.not_found", name=cut(name), known=names, **nearest(name, names))
    document: dict[str, Any] = read_json(BUNDLED / "templates" / f"{name}.json")
    return document


def template_summaries() -> list[dict[str, Any]]:
    """Each template's name, experiment, parameters with their defaults, and number of nodes."""
    documents = {name: template(name) for name in template_names()}
    return [
        {
            "name": name,
            "experiment": document["name"],
            "params": {param["name"]: param["value"] for param in document.get("params", ())},
            "nodes": len(document["nodes"]),
        }
        for name, document in documents.items()
    ]
