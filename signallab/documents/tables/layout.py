"""The options for reading a data file, such as its encoding and delimiter."""

from collections.abc import Iterator
from typing import Annotated, Any

import webencodings

from signallab.documents.fields import Part, about
from signallab.problems import Problem, problem
from signallab.text import cut

Lines = Annotated[list[int], about(max_length=1000)]


def _tab_by_name(value: Any) -> Any:
    """Accept `tab` and `\\t` for a tab, which is hard to type."""
    return "\t" if value in ("tab", "\\t") else value


class Layout(Part, kw_only=True):
    """How a table's file is read."""

    encoding: Annotated[str, about("like windows-1252")] = "utf-8"
    delimiter: Annotated[str, about("one character, or tab", accept=_tab_by_name)] = ""
    sheet: Annotated[str, about("of a workbook that has several")] = ""
    skip: Annotated[Lines, about("lines to leave out, from 1; -1 is the last row")] = []
    keep: Annotated[Lines, about("lines that only look like totals or units")] = []

    def faults(self) -> Iterator[Problem]:
        if webencodings.lookup(self.encoding) is None:
            yield problem("table.encoding_unknown", field="encoding", name=cut(self.encoding, 40))
        if len(self.delimiter) > 1 or self.delimiter in ('"', "\r", "\n"):
            yield problem("table.delimiter_invalid", field="delimiter")
