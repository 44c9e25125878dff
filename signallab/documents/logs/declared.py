"""An access log, as a document holds it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from signallab.documents import field_rules
from signallab.documents.attachments import File
from signallab.documents.fields import Part, about
from signallab.documents.reading import read_keys
from signallab.documents.tables.packing import MAX_ROWS, Rows, lines_of
from signallab.problems import Path as FieldPath
from signallab.problems import Problem, problem

_MOMENT_BYTES = 8
#: No real log lasts this long, so a later moment means that the content is damaged.
_LATEST_S = 1e12

Writes = Annotated[bool, about("also methods other than GET, HEAD and OPTIONS")]
MaxGap = Annotated[float, about("longer idle times shrink to this", ge=1, le=86_400)]
DEFAULT_MAX_GAP_S = 60


class Selection(Part, kw_only=True):
    """The keys of a replay that decide what is read from its log."""

    writes: Writes = False
    max_gap_s: MaxGap = DEFAULT_MAX_GAP_S


class RequestKind(Part):
    """What many of a log's requests have in common."""

    route: Annotated[str, about(min_length=1, max_length=800)]
    method: Annotated[str, about(rule=field_rules.token)]
    #: The logged status if it was 3xx or 4xx, and else 0. In a replay, that status counts as ok.
    status: Annotated[int, about(ge=0, le=499)]


class LogFile(File, kw_only=True):
    """An access log's path, relative to the document: common, combined or JSON lines; may be
    gzipped."""

    # Its content is each request's moment as a double, and then a packed table with a row for
    # each: the position of its kind, and its target.
    count: Annotated[int, about(ge=0, le=MAX_ROWS)] = 0
    #: The most requests in one second.
    peak: Annotated[int, about(ge=1, le=MAX_ROWS)] = 1
    #: The kinds of request, with those of the busiest route first.
    kinds: Annotated[list[RequestKind], about(max_length=20_000)] = []
    #: How many lines could not be read as a request, and the line numbers of the first few.
    bad_count: int = 0
    bad_lines: Annotated[list[int], about(max_length=100)] = []

    @classmethod
    def read_for(cls, path: Path, holder: Any, at: FieldPath) -> dict[str, Any]:
        from signallab.documents.logs.reading import read_log  # It needs numpy.

        selection = read_keys(holder, Selection, at)
        return read_log(path, selection.writes, selection.max_gap_s).fields

    @property
    def moments(self) -> Sequence[float]:
        """When each request began, in rising seconds since the first."""
        size = self.count * _MOMENT_BYTES
        return memoryview(self.content)[: size if size < len(self.content) else 0].cast("d")

    @property
    def routes(self) -> list[str]:
        return list(dict.fromkeys(kind.route for kind in self.kinds))

    def requests(self) -> Rows:
        """A row for each request: its position in `kinds`, and its target."""
        packed = self.content[self.count * _MOMENT_BYTES :]
        return Rows(lines_of(packed, self.count, self.name), None, self.name)

    @property
    def is_whole(self) -> bool:
        """Whether the log is attached and its content is usable."""
        return bool(self.moments and self.kinds) and 0 <= self.moments[-1] < _LATEST_S

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        if self.base64 is not None and not self.is_whole:
            yield problem("table.damaged", path=self.name)

    def warnings(self) -> Iterator[Problem]:
        """Warn of bad lines by number only, since their text may hold credentials."""
        if self.bad_count:
            yield problem(
                "replay.bad_lines", path=self.name, size=self.bad_count, lines=self.bad_lines
            )
