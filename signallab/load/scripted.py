"""A script that is named without a document, as an ordinary experiment with one journey."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from signallab.errors import LabError
from signallab.text import cut


def script_journey(script: str, request: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    """The raw node, without a load. `request` has what all its requests have in common."""
    tables = {"data": {"row": table}} if table["file"] else {}
    return {"id": "load", "type": "journey", "script": script, "request": request, **tables}


def title_of(script: str) -> str:
    """Without its folder, so that its runs go by one name from wherever they were started."""
    return cut(Path(script).name, 100)


def name_of_function(function: Callable[..., Any]) -> str:
    """How a document names this function, as in `/tests/shop.py:journey`."""
    module, name = inspect.getmodule(function), getattr(function, "__qualname__", repr(function))
    file = getattr(module, "__file__", None) or ""
    if not file.endswith(".py") or getattr(module, name, None) is not function:
        raise LabError("script.not_importable", name=cut(name, 60))
    return f"{Path(file).absolute()}:{name}"
