"""How values, bytes and long text are shown."""

import difflib
import json
import math
import re
import signal
from collections.abc import Iterable
from typing import Any

#: Ends every text that was cut. Masking relies on it to find a secret that the cut split.
CUT = "…"

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}
_CONTROLS |= {9: "\\t", 10: "\\n", 13: "\\r"}
_CONTROLS_BUT_LAYOUT = {code: shown for code, shown in _CONTROLS.items() if code not in (9, 10)}

#: Bytes, which templates may hold, go in as their text.
compact_json = json.JSONEncoder(
    ensure_ascii=False, separators=(",", ":"), default=lambda data: str(data, errors="replace")
).encode


def as_text(value: Any) -> str:
    """A string as it is, and anything else as compact JSON."""
    if type(value) is str:
        return value
    # A number is spelt as in JSON, and the encoder would take five times as long over it.
    is_plain = type(value) is int or (type(value) is float and math.isfinite(value))
    return str(value) if is_plain else compact_json(value)


def cut(text: str, limit: int = 200) -> str:
    """The first `limit` characters, followed by `CUT` if there were more."""
    return text if len(text) <= limit else text[:limit] + CUT


def printable(text: str, *, one_line: bool = True) -> str:
    """Spell out control characters, so that text cannot steer a terminal or forge a log line."""
    return text.translate(_CONTROLS if one_line else _CONTROLS_BUT_LAYOUT)


def nearest(word: str, known: Iterable[str]) -> dict[str, str]:
    """The `nearest` parameter of an error about a misspelt name, if any name is near."""
    spelling = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word[:100].lower(), spelling, n=1, cutoff=0.7)
    return {"nearest": spelling[close[0]]} if close else {}


def how_it_ended(status: int) -> str:
    """A process's exit status, or minus its signal, as `exit 7` or `SIGKILL`."""
    names = {-each: each.name for each in signal.Signals}  # Real-time signals have none.
    return f"exit {status}" if status >= 0 else names.get(status, f"signal {-status}")


def snake_case(name: str) -> str:
    """A class's name as a tag: `WaitUdp` becomes `wait_udp`."""
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower()


def to_hex(data: bytes) -> str:
    """Bytes as `de ad be ef`."""
    return data.hex(" ")
