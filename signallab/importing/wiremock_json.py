"""JSON as WireMock reads it: with comments, single quotes and repeated keys."""

import json
import re
from typing import Any

from signallab.documents.files import portable

_PIECE = re.compile(
    r"""(?P<kept>"(?:[^"\\]|\\.)*+")|'(?P<quoted>(?:[^'\\]|\\.)*+)'|//[^\n]*+|/\*.*?(?:\*/|\Z)""",
    re.DOTALL,
)
_QUOTES = {'"': '\\"', "\\'": "'"}


def parse(text: str) -> Any:
    """The value, or a ValueError."""
    try:
        return portable(json.loads(_PIECE.sub(_as_json, text)))
    except RecursionError as error:
        raise ValueError("nested too deeply") from error


def _as_json(piece: re.Match[str]) -> str:
    if piece["quoted"] is None:
        return piece["kept"] or " "
    inner = re.sub(r'\\.|"', lambda each: _QUOTES.get(each[0], each[0]), piece["quoted"])
    return f'"{inner}"'
