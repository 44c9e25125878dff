"""A journey's data table, as a document holds it."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from signallab.documents.attachments import File
from signallab.documents.fields import Part, about
from signallab.errors import Problem, problem

Order = Literal["cycle", "random", "per_user", "unique"]


class TableFile(File, kw_only=True):
    """A path, relative to the document: CSV, JSON or JSON lines."""


class Table(Part, kw_only=True):
    """`file` or `rows`. Its name is a variable that holds one row."""

    file: TableFile | None = None
    rows: list[Any] | None = None
    order: Annotated[
        Order, about("a row for each pass, but per_user; unique ends the load after the last")
    ] = "cycle"

    def faults(self) -> Iterator[Problem]:
        if (self.file is None) == (self.rows is None):
            yield problem("table.file_or_rows")
        elif self.rows == []:
            yield problem("node.required", field="rows")
