"""The JSONPaths of the values in a JSON document."""

import re
from collections.abc import Iterator
from typing import Any

from signallab.text import compact_json


def member_path(key: str) -> str:
    """What leads from an object to its member of this key."""
    return f".{key}" if re.fullmatch(r"[A-Za-z_]\w*", key) else f"[{compact_json(key)}]"


def leaves(value: Any, path: str = "$", name: str = "") -> Iterator[tuple[str, str, Any]]:
    """Each value that is neither an object nor a list, after its path and the key nearest to it."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from leaves(each, path + member_path(key), key)
    elif isinstance(value, list):
        for position, each in enumerate(value):
            yield from leaves(each, f"{path}[{position}]", name)
    else:
        yield path, name, value
