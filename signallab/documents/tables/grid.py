"""Finds the header and the rows among a file's records. What is ambiguous is refused."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice

from signallab.documents.tables.layout import Layout
from signallab.documents.tables.packing import MAX_COLUMNS
from signallab.errors import LabError
from signallab.text import cut

#: A line's number, and the cells of the row that begins there.
Record = tuple[int, list[str]]

#: How spreadsheets label a sum, in the languages of the catalogues.
_TOTAL = re.compile(
    r"((grand |sub-?)?totals?( g[eé]\w+)?|sum(me|a)?|som(me|a)|(zwischen|gesamt)summe"
    r"|gesamt(ergebnis)?|ergebnis|итого?|общий итог|всего|[合总小]计|[合総小]計|[합총]계"
    r"|कुल( योग)?|المجموع|الإجمالي)\s*:?",
    re.IGNORECASE,
)
#: A number, with any marks for thousands, decimals, a currency or a percentage.
_NUMBER = re.compile(r"[-+$€£¥(\s]*\d[\d.,'\s]*[%$€£¥)]?\s*")
#: What a row of units has in a column of text.
_NO_UNIT = re.compile(r"\s*(-*|\(.*\)|\[.*\])\s*")
#: This many rows decide which columns hold numbers.
_SAMPLE_ROWS = 100


def columns_and_rows(
    records: Callable[[], Iterator[Record]], layout: Layout, name: str
) -> tuple[list[str], Iterator[list[str]]]:
    """The names of the columns, and each row's cells. `name` is the file's, for errors."""

    def read() -> tuple[list[str], Iterator[Record]]:
        filled = _without(layout.skip, (each for each in records() if "".join(each[1]).strip()))
        line, header = next(filled, (0, []))
        columns = _columns(header, line, name)
        return columns, _rows(filled, header[: len(columns)], name)

    columns, rows = read()
    if len(columns) == 1:  # In a single column, a word such as "total" may well be data.
        return columns, (cells for _, cells in rows)
    return columns, _only_data(rows, lambda: read()[1], layout.keep, name)


def _without(lines: list[int], records: Iterator[Record]) -> Iterator[Record]:
    skipped = set(lines)
    for record, is_last in _marking_the_last(records):
        if not _is_among(skipped, record[0], is_last):
            yield record


def _marking_the_last(records: Iterator[Record]) -> Iterator[tuple[Record, bool]]:
    if record := next(records, None):
        for following in records:
            yield record, False
            record = following
        yield record, True


def _is_among(lines: set[int] | list[int], line: int, is_last: bool) -> bool:
    return line in lines or (is_last and -1 in lines)


def _columns(header: list[str], line: int, name: str) -> list[str]:
    columns = [cell.strip() for cell in header]
    while columns and not columns[-1]:
        columns.pop()
    if len(columns) > MAX_COLUMNS:
        raise LabError("node.too_many", max=MAX_COLUMNS, size=len(columns), file=name)
    for column, count in Counter(filter(None, columns)).items():
        if count > 1:
            raise LabError("table.column_repeated", path=name, line=line, name=cut(column, 60))
    return columns


def _rows(records: Iterator[Record], header: list[str], name: str) -> Iterator[Record]:
    width = len(header)
    for line, cells in records:
        if len(cells) != width:
            if len(cells) < width or "".join(cells[width:]).strip():
                raise LabError(
                    "table.row_width", path=name, line=line, cells=len(cells), columns=width
                )
            del cells[width:]
        # Files that were joined repeat their header. In a single column it may well be a value.
        if cells != header or width == 1:
            yield line, cells


def _only_data(
    rows: Iterator[Record], again: Callable[[], Iterator[Record]], keep: list[int], name: str
) -> Iterator[list[str]]:
    """Refuse a row of units or of totals, which would otherwise be sent as if it were data."""
    sample = list(islice(rows, _SAMPLE_ROWS))
    if len(sample) > 1 and sample[0][0] not in keep and _begins_with_units(sample):
        raise LabError("table.units_row", path=name, line=sample[0][0])
    for (line, cells), is_last in _marking_the_last(chain(sample, rows)):
        if (is_last or "" in cells) and not _is_among(keep, line, is_last):
            is_sum = is_last and not cells[0] and _sums_up(cells, again)
            if is_sum or _is_labelled_as_totals(cells):
                raise LabError("table.totals_row", path=name, line=line)
        yield cells


def _begins_with_units(sample: list[Record]) -> bool:
    """Whether the first row has words above columns of numbers, and nothing above the others."""
    over_numbers: list[str] = []
    over_text: list[str] = []
    for first, *below in zip(*(cells for _, cells in sample), strict=True):
        values = [cell for cell in below if cell.strip()]
        is_numeric = values and all(map(_NUMBER.fullmatch, values))
        (over_numbers if is_numeric else over_text).append(first)
    return (
        any(over_numbers)
        and not any(map(_NUMBER.fullmatch, over_numbers))
        and all(map(_NO_UNIT.fullmatch, over_text))
    )


def _is_labelled_as_totals(cells: list[str]) -> bool:
    label, *rest = [cell for cell in cells if cell.strip()]
    return bool(_TOTAL.fullmatch(label.strip())) and all(map(_NUMBER.fullmatch, rest))


def _sums_up(last: list[str], rows: Callable[[], Iterator[Record]]) -> bool:
    """Whether the last row's first value is the sum of at least two above it."""
    column = next(at for at, cell in enumerate(last) if cell.strip())
    try:
        *above, total = (float(cells[column].replace(",", ".") or 0) for _, cells in rows())
    except ValueError:
        return False
    return sum(map(bool, above)) > 1 and math.isclose(sum(above), total)
