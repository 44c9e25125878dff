"""Reads an access log into the fields of a `LogFile`, a piece at a time."""

import gzip
import io
import os
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import webencodings

from signallab.documents.files import opened
from signallab.documents.logs.lines import AS_PERCENT, entry_of
from signallab.documents.logs.routes import OTHER, Pattern, pattern_of, routes_of
from signallab.documents.tables.packing import MAX_ROWS, MAX_TABLE_BYTES, pack
from signallab.errors import LabError
from signallab.runtime.abandoning import stop_if_abandoned

#: The limit of a log's text, after any unzipping.
MAX_LOG_BYTES = 8 * 2**30
MAX_LINE = 2**16
_MAX_TARGET = 2**14
_NAMED_LINES = 10
_GZIP = b"\x1f\x8b"
#: This many characters from a source's beginning decide whether it is a log.
_SAMPLE_SIZE = 2**16
_LOG_NAME = re.compile(r"(?i)[._-]log([.-][0-9.-]+)?(\.gz)?$")

READING_METHODS = ("GET", "HEAD", "OPTIONS")
#: A line with any other method is left out, since scanners send made-up ones.
_METHODS = frozenset(
    (*READING_METHODS, "POST", "PUT", "PATCH", "DELETE", "TRACE", "QUERY", "PURGE", "REPORT")
    + ("PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "SEARCH")
)
#: A switch of protocols needs headers that no log has, and nginx's 444 is a dropped connection.
_UNREPEATABLE_STATUSES = (101, 444)
_ORIGIN = re.compile(r"(?i)https?://[^/?#]*+/?")
#: Whether a target is a path without blanks or control characters, which would break the request
#: line.
is_sendable = re.compile(r"/[^\x00-\x20\x7f]*+").fullmatch


@dataclass
class LeftOut:
    """How many lines were left out for one reason, and the line numbers of the first few."""

    count: int = 0
    lines: list[int] = field(default_factory=list)

    def add(self, line: int) -> None:
        self.count += 1
        if self.count <= _NAMED_LINES:
            self.lines.append(line)


class AccessLog:
    """A log's requests. `change` may rewrite each target, as to remove a credential."""

    def __init__(
        self,
        lines: Iterable[str],
        name: str,
        writes: bool,
        max_gap_s: float,
        change: Callable[[str], str] = str,
    ) -> None:
        import numpy as np  # Imported here, so that `is_log` does not load numpy.

        from signallab.documents.logs.moments import moments_of

        self.bad, self.unrepeatable, self.writes = LeftOut(), LeftOut(), LeftOut()
        self._name = name
        # One column for each fact, as a million objects would take too much memory.
        self._stamps, self._took_s, self._is_whole = array("d"), array("d"), array("b")
        self._targets: list[str] = []
        #: `_numbers` gives a number to each combination of method, pattern and status, and
        #: `_numbered` has that number for each request.
        self._numbered = array("I")
        self._numbers: dict[tuple[str, str, int], int] = {}
        self._read(lines, writes, change)
        if not self._targets:
            size = self.bad.count + self.unrepeatable.count
            raise LabError("replay.nothing", path=name, size=size, writes=self.writes.count)
        stamps, took_s = np.frombuffer(self._stamps), np.frombuffer(self._took_s)
        self.moments = moments_of(stamps, np.frombuffer(self._is_whole, bool), took_s, max_gap_s)
        kinds, positions = self._kinds()
        rows = (
            (positions[self._numbered[at]], self._targets[at]) for at in self.moments.order.data
        )
        packed, count = pack(rows, name)
        #: The fields of a `LogFile`, except `name`.
        self.fields: dict[str, Any] = {
            "base64": self.moments.seconds.tobytes() + packed,
            "count": count,
            "peak": self.moments.peak,
            "kinds": kinds,
            "bad_count": self.bad.count,
            "bad_lines": self.bad.lines,
        }

    def _read(self, lines: Iterable[str], writes: bool, change: Callable[[str], str]) -> None:
        """Add each line's request to the columns, or count it as left out. A hot path."""
        numbers, size = self._numbers, 0
        for line, text in enumerate(lines, 1):
            entry = entry_of(text) if len(text) <= MAX_LINE else None
            if entry is None:
                if text.strip():
                    self.bad.add(line)
                continue
            stamp, took_s, method, target, status = entry
            # A proxy logs whole URLs, but a replay sends everything to its own server.
            if not target.startswith("/") and (origin := _ORIGIN.match(target)):
                target = f"/{target[origin.end() :]}"
            if method == "CONNECT" or target == "*" or status in _UNREPEATABLE_STATUSES:
                self.unrepeatable.add(line)
            elif not (method in _METHODS and len(target) <= _MAX_TARGET and is_sendable(target)):
                self.bad.add(line)
            elif not (writes or method in READING_METHODS):
                self.writes.add(line)
            else:
                key = method, pattern_of(target), status if 300 <= status < 500 else 0
                self._numbered.append(numbers.setdefault(key, len(numbers)))
                self._targets.append(change(target))
                self._stamps.append(stamp.seconds)
                self._is_whole.append(stamp.is_whole)
                self._took_s.append(took_s)
                size += len(target)
                if size > MAX_TABLE_BYTES or len(self._targets) > MAX_ROWS:
                    return  # Packing will refuse them as too many.

    def _kinds(self) -> tuple[list[dict[str, Any]], list[int]]:
        """The kinds of request, and for each of `_numbers` the position of its kind."""
        by_number = Counter(self._numbered)
        by_pattern: Counter[Pattern] = Counter()
        for (method, pattern, _), number in self._numbers.items():
            by_pattern[method, pattern] += by_number[number]
        routes = routes_of(by_pattern)
        by_route: Counter[str] = Counter()
        for pattern_key, count in by_pattern.items():
            by_route[routes[pattern_key]] += count
        by_route[OTHER] = 0  # Sort it last, however busy it is.
        kinds = [(routes[method, path], method, status) for method, path, status in self._numbers]
        distinct = sorted(set(kinds), key=lambda kind: (-by_route[kind[0]], kind))
        positions = {kind: position for position, kind in enumerate(distinct)}
        written = [dict(zip(("route", "method", "status"), each, strict=True)) for each in distinct]
        return written, [positions[kind] for kind in kinds]


def read_log(path: Path, writes: bool, max_gap_s: float) -> AccessLog:
    """The log in this file."""
    return AccessLog(_lines_in(path), str(path), writes, max_gap_s)


def is_log(text: str) -> bool:
    """Whether a quarter of the first lines are log lines. Other formats may quote one or two."""
    sample = [line for line in io.StringIO(text[:_SAMPLE_SIZE], newline=None) if line.strip()]
    return 4 * sum(entry_of(line) is not None for line in sample) >= len(sample) > 0


def is_log_file(path: Path) -> bool:
    """Whether a file is a log, by its name (such as `access.log.2.gz`) or else by its content.

    A pipe or a descriptor does not count, because a document could not name it again.
    """
    is_descriptor = str(path.parent) in ("/dev", "/dev/fd", "/proc/self/fd")
    if is_descriptor or not os.path.isfile(path):  # noqa: PTH113  (Path's raises on a long name.)
        return False
    if _LOG_NAME.search(path.name):
        return True
    with closing(_text_in(path)) as pieces:
        return is_log(next(pieces, ""))


def _lines_in(path: Path) -> Iterator[str]:
    """The file's lines. An overlong line is cut to save memory, but still exceeds `MAX_LINE`."""
    rest, size, newlines = "", 0, io.IncrementalNewlineDecoder(None, translate=True)
    for text in _text_in(path):
        stop_if_abandoned()
        if (size := size + len(text)) > MAX_LOG_BYTES:
            raise LabError("file.too_large", path=str(path), max_mib=MAX_LOG_BYTES >> 20)
        *lines, rest = (rest[: MAX_LINE + 1] + newlines.decode(text)).split("\n")
        yield from lines
    yield rest


def _text_in(path: Path) -> Generator[str, None, None]:
    with opened(path) as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        chunks = iter(partial(stream.read, _SAMPLE_SIZE), b"")
        try:
            yield from webencodings.iter_decode(chunks, "utf-8", errors=AS_PERCENT)[0]
        except (EOFError, zlib.error) as error:
            raise LabError("file.unreadable", path=str(path), detail=str(error)) from None
