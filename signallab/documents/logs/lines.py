"""What one line of an access log says, as text or as JSON. These are hot paths.

A pattern of our own takes only the time, the request and the status. `apachelogs` is far slower
(bench/suites/parsers.py), and must be told each server's exact format.
"""

import codecs
import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote_from_bytes

import msgspec

#: The error handler for decoding a log. It percent-encodes a byte that is not UTF-8, which means
#: the same to a server.
AS_PERCENT = "signallab.percent"


def _as_percent(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return quote_from_bytes(error.object[error.start : error.end]), error.end


codecs.register_error(AS_PERCENT, _as_percent)


class Stamp(NamedTuple):
    """A moment in Unix seconds, and whether it was written without a fraction."""

    seconds: float
    is_whole: bool


#: One request: the logged time, how many seconds earlier the request began, its method, its target,
#: and its status or 0.
Entry = tuple[Stamp, float, str, str, int]

#: The common format. Whatever stands before the time or after the status is not needed.
_COMMON = re.compile(
    r'\[([0-9][0-9][/0-9][^\]\[]{15,40}+)\][^"\[]*+"((?:[^"\\]++|\\.)*+)" ++([0-9]{1,3}\b)?'
)
_COMMON_TIME = re.compile(r"([0-9]{2})/([A-Za-z]{3})/([0-9]{4}):(.+)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_ESCAPE = re.compile(rb"\\(?:x([0-9A-Fa-f]{2})|(.))")
#: Apache's escapes besides `\xHH`. Any other character after a backslash stands for itself.
_CONTROLS = {b"b": b"\b", b"n": b"\n", b"r": b"\r", b"t": b"\t", b"v": b"\v"}
#: Unix times lie between the years 1973 and 5138, so their size tells their unit.
_EARLIEST_S, _LATEST_S = 1e8, 1e11
_LONGEST_REQUEST_S = 86_400

#: The keys of nginx, Caddy, Traefik, Envoy, Cloudflare, Google Cloud, ECS and pino, the best
#: first. A dot leads into an object, unless it is part of the key.
_KEYS = {
    "start": "StartUTC StartLocal start_time EdgeStartTimestamp",
    "end": "msec ts @timestamp timestamp time_iso8601 time time_local datetime date",
    "line": "request request_line",
    "method": "request_method method RequestMethod request.method http_method ClientRequestMethod"
    " httpRequest.requestMethod http.request.method req.method",
    "target": "request_uri RequestPath request.uri ClientRequestURI httpRequest.requestUrl"
    " url.original req.url uri url path url.path",
    "query": "args query_string query url.query",
    "status": "status DownstreamStatus status_code statusCode response_code EdgeResponseStatus"
    " httpRequest.status http.response.status_code res.statusCode",
}
_Paths = list[list[str]]

_decode = msgspec.json.Decoder(dict).decode


def entry_of(line: str) -> Entry | None:
    """Read a line, or give None if it lacks a time or a request. The caller checks the request."""
    if line.lstrip().startswith("{"):
        return _of_json(line)
    found = _COMMON.search(line)
    stamp = _stamp_of(found[1]) if found else None
    if not (found and stamp):
        return None
    return stamp, 0, *_method_and_target(_unescaped(found[2])), int(found[3] or 0)


def _method_and_target(request_line: str) -> tuple[str, str]:
    method, _, rest = request_line.partition(" ")
    target, version, _ = rest.rpartition(" HTTP/")
    return method, target if version else rest


def _unescaped(text: str) -> str:
    if "\\" not in text:
        return text

    def byte(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 16)]) if escape[1] else _CONTROLS.get(escape[2], escape[2])

    return _ESCAPE.sub(byte, text.encode()).decode(errors=AS_PERCENT)


def _of_json(line: str) -> Entry | None:
    record, is_escaped = _record_of(line), False
    if record is None and "\\x" in line:  # Without `escape=json`, nginx writes these into JSON too.
        record, is_escaped = _record_of(line.replace("\\x", "\\\\x")), True
    if record is None:
        return None
    if type(record.get("log")) is str and "stream" in record:  # Docker wraps each line so.
        return entry_of(record["log"])
    paths = _paths_in(tuple(record))
    start = _first(record, paths["start"])
    stamp = _stamp_of(start or _first(record, paths["end"]))
    method, target = _request_in(record, paths)
    if not (stamp and method):
        return None
    # Other servers log a `duration` too, but only Caddy's is known to be in seconds.
    is_caddy = "ts" in record and type(record.get("request")) is dict
    took_s = 0 if start else _number(record.get("duration" if is_caddy else "request_time"))
    status = _number(_first(record, paths["status"]))
    return (
        stamp,
        took_s if 0 < took_s <= _LONGEST_REQUEST_S else 0,
        method,
        _unescaped(target) if is_escaped else target,
        int(status) if 0 < status < 1000 else 0,
    )


def _record_of(line: str) -> dict[str, Any] | None:
    try:
        return _decode(line)
    except (msgspec.DecodeError, RecursionError):
        return None


def _request_in(record: dict[str, Any], paths: dict[str, _Paths]) -> tuple[str, str]:
    request_line = str(_first(record, paths["line"]))
    if " " in request_line:
        return _method_and_target(request_line)
    target = str(_first(record, paths["target"]))
    if "?" not in target and (query := _first(record, paths["query"])):
        target += f"?{str(query).removeprefix('?')}"
    # nginx logs `$uri` decoded, so its spaces must be encoded again.
    return str(_first(record, paths["method"])).upper(), target.replace(" ", "%20")


@lru_cache(maxsize=256)
def _paths_in(keys: tuple[str, ...]) -> dict[str, _Paths]:
    """For each fact of `_KEYS`, the paths at which a record with these keys may hold it."""
    return {
        fact: [
            path
            for name in names.split()
            for path in [[name] if name in keys else name.split(".")]
            if path[0] in keys
        ]
        for fact, names in _KEYS.items()
    }


def _first(record: dict[str, Any], paths: _Paths) -> str | float:
    """The first text or number at these paths that is neither empty nor `-`, or else ""."""
    for path in paths:
        value: Any = record
        for key in path:
            value = value.get(key) if type(value) is dict else None
        if value and type(value) in (str, int, float) and value != "-":
            return value  # type: ignore[no-any-return]
    return ""


def _number(value: Any) -> float:
    try:
        return float(value)
    except (ValueError, TypeError, OverflowError):
        return 0


@lru_cache(maxsize=1024, typed=True)
def _stamp_of(written: str | float) -> Stamp | None:
    """A time in the common format or ISO 8601, or a Unix time in s, ms, µs or ns."""
    is_whole = "." not in str(written) and "," not in str(written)
    if number := _number(written):
        for per_second in (1, 1e3, 1e6, 1e9):
            if _EARLIEST_S <= number / per_second < _LATEST_S:
                return Stamp(number / per_second, is_whole and per_second == 1)
        return None
    text = str(written).strip("[]")
    try:
        if common := _COMMON_TIME.fullmatch(text):
            day, month, year, clock = common.groups()
            text = f"{year}-{_MONTHS.index(month.lower()) + 1:02}-{day}T{clock.replace(' ', '')}"
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    # A time without a zone is read as UTC. Only the gaps between requests matter.
    return Stamp((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp(), is_whole)
