"""A journey's data table, as a document holds it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

from signallab.documents.attachments import File
from signallab.documents.fields import about
from signallab.documents.reading import read_keys
from signallab.documents.tables.layout import Layout
from signallab.documents.tables.packing import MAX_COLUMNS, MAX_ROWS, Rows, lines_of
from signallab.documents.tables.reading import read_table
from signallab.problems import Path as FieldPath
from signallab.problems import Problem, problem

Order = Literal["cycle", "random", "per_user", "unique"]


class TableFile(File, kw_only=True):
    """A path, relative to the document: CSV, .xlsx, JSON or JSON lines."""

    count: Annotated[int, about(ge=0, le=MAX_ROWS)] = 0
    #: A CSV file's header, or every key that a row of JSON has.
    columns: Annotated[list[str], about(max_length=MAX_COLUMNS)] = []
    #: Whether a packed row is a list of cells, one for each column.
    has_cells: bool = False

    @classmethod
    def read_for(cls, path: Path, holder: Any, at: FieldPath) -> dict[str, Any]:
        return read_table(path, read_keys(holder, Layout, at))

    def unpacked(self) -> Rows:
        """The rows, each decoded when it is asked for."""
        lines = lines_of(self.content, self.count, self.name)
        return Rows(lines, self.columns if self.has_cells else None, self.name)


class Table(Layout, kw_only=True):
    """`file` or `rows`. Its name is a variable that holds one row."""

    file: TableFile | None = None
    rows: list[Any] | None = None
    order: Annotated[
        Order, about("a row for each pass, but per_user; unique ends the load after the last")
    ] = "cycle"

    @property
    def count(self) -> int:
        """The number of rows."""
        return self.file.count if self.file else len(self.rows or ())

    @property
    def columns(self) -> list[str]:
        """Every key that some row has."""
        if self.file:
            return self.file.columns
        return list({key: None for row in self.rows or () if isinstance(row, dict) for key in row})

    def faults(self) -> Iterator[Problem]:
        yield from super().faults()
        if (self.file is None) == (self.rows is None):
            yield problem("table.file_or_rows")
        elif self.rows == []:
            yield problem("node.required", field="rows")
