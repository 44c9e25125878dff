"""An access log, as a document holds it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

from signallab.documents import field_rules
from signallab.documents.attachments import File
from signallab.documents.fields import Part, about
from signallab.documents.reading import Reader
from signallab.documents.tables.packing import MAX_ROWS, Rows, lines_of
from signallab.errors import LabError
from signallab.problems import Path as FieldPath
from signallab.problems import Problem, problem

_MOMENT_BYTES = 8
#: No log is as long, so a later moment is damage.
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
    #: The redirect or client error that was logged, which is no failure if it comes again. Else 0.
    status: Annotated[int, about(ge=0, le=499)]


class LogFile(File, kw_only=True):
    """An access log's path, relative to the document: common, combined or JSON lines; may be
    gzipped."""

    # Its content is each request's moment as a double, and then a packed table with a row for
    # each: the position of its kind, and its target.
    count: Annotated[int, about(ge=0, le=MAX_ROWS)] = 0
    #: The most requests in one second.
    peak: Annotated[int, about(ge=1, le=MAX_ROWS)] = 1
    #: Those of the busiest route come first.
    kinds: Annotated[list[RequestKind], about(max_length=20_000)] = []
    #: How many lines were no request, and the numbers of the first.
    bad_count: int = 0
    bad_lines: Annotated[list[int], about(max_length=100)] = []

    @classmethod
    def read_for(cls, path: Path, holder: Any, at: FieldPath) -> dict[str, Any]:
        from signallab.documents.logs.reading import read_log  # It needs numpy.

        reader = Reader()
        given = {key: holder.get(key) for key in Selection.__struct_fields__}
        selection = reader.read(given, Selection, at=at)
        if reader.problems:
            raise LabError(reader.problems)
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
        """The position of each one's kind, and its target."""
        packed = self.content[self.count * _MOMENT_BYTES :]
        return Rows(lines_of(packed, self.count, self.name), None, self.name)

    @property
    def is_whole(self) -> bool:
        """Whether it has been read, and has moments that can be used."""
        return bool(self.moments and self.kinds) and 0 <= self.moments[-1] < _LATEST_S

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        if self.base64 is not None and not self.is_whole:
            yield problem("table.damaged", path=self.name)

    def warnings(self) -> Iterator[Problem]:
        """A bad line is named by its number alone, as its text may hold anything."""
        if self.bad_count:
            yield problem(
                "replay.bad_lines", path=self.name, size=self.bad_count, lines=self.bad_lines
            )
