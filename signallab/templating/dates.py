"""`date(format, offset, zone)`: the time of a request, moved and written as a server wants it."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, tzinfo
from email.utils import formatdate
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from signallab.errors import LabError
from signallab.templating.generators import Bounds, Invalid
from signallab.templating.scope import Expression, LiteralValue, Scope
from signallab.text import cut

_DEFAULTS = {"format": "%Y-%m-%d", "offset": "0s", "zone": "UTC"}
_MS_PER = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000, "w": 604_800_000}
_AMOUNT = r"([0-9]{1,13})\s*(ms|[smhdw])\s*"
_OFFSET = re.compile(rf"\s*[-+]?\s*(?:{_AMOUNT})+")
#: Only the directives that every system's strftime writes alike.
_STRFTIME = re.compile(r"[^%\0]*(?:%[aAbBdefFGHIjmMpSTuUVwWyYzZ%][^%\0]*)+")

#: Writes a Unix time in milliseconds.
_Writer = Callable[[int], str | int]


class Date(Expression):
    """Its arguments are given in the order of `_DEFAULTS`, or by name."""

    def __init__(
        self, arguments: list[Expression], named: dict[str, Expression], invalid: Invalid
    ) -> None:
        given = dict(zip(_DEFAULTS, arguments, strict=False)) | named
        if len(given) < len(arguments) + len(named) or not given.keys() <= _DEFAULTS.keys():
            raise invalid()
        written = [given.get(key, LiteralValue(default)) for key, default in _DEFAULTS.items()]
        self._settings = Bounds(written, _settings, invalid)

    def evaluate(self, scope: Scope) -> Any:
        """A hot path."""
        write, offset_ms = self._settings.within(scope)
        return write(scope.now_ms() + offset_ms)


@lru_cache(maxsize=4096)
def _settings(form: str, offset: str, zone: str) -> tuple[_Writer, int]:
    return _writer(form, _zone(zone)), _offset_ms(offset)


def _offset_ms(text: str) -> int:
    amounts = re.findall(_AMOUNT, text) if _OFFSET.fullmatch(text) else []
    length = sum(int(count) * _MS_PER[unit] for count, unit in amounts)
    if not amounts or length > 1000 * 365 * _MS_PER["d"]:
        raise LabError("template.date_offset", value=cut(text, 60))
    return -length if "-" in text else length


def _zone(name: str) -> tzinfo:
    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise LabError("template.date_zone", value=cut(name, 60)) from None


@lru_cache(maxsize=256)
def _writer(form: str, zone: tzinfo) -> _Writer:
    def moment(ms: int) -> datetime:
        return datetime.fromtimestamp(ms // 1000, zone).replace(microsecond=ms % 1000 * 1000)

    match form:
        case "unix":
            return lambda ms: ms // 1000
        case "unix_ms":
            return lambda ms: ms
        case "iso":
            return _by_second(lambda ms: moment(ms).isoformat().replace("+00:00", "Z"))
        case "http":
            return _by_second(lambda ms: formatdate(ms // 1000, usegmt=True))
    if not _STRFTIME.fullmatch(form):
        raise LabError("template.date_format", value=cut(form, 60))

    def write(ms: int) -> str:
        return moment(ms).strftime(form)

    return lru_cache(maxsize=1)(write) if "%f" in form else _by_second(write)


def _by_second(write: _Writer) -> _Writer:
    """Writing takes several microseconds, and a load asks for the same second again and again."""
    remembered = lru_cache(maxsize=512)(write)
    return lambda ms: remembered(ms - ms % 1000)
