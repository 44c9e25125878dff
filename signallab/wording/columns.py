"""Text in columns, measured in a terminal's cells, of which a letter takes none, one or two."""

from collections.abc import Container, Sequence


def width(text: str) -> int:
    """How many of a terminal's cells the text takes."""
    if text.isascii():
        return len(text)
    from rich.cells import cell_len  # Importing rich is slow.

    return cell_len(text)


def padded(text: str, cells: int, *, right: bool = False) -> str:
    """The text with spaces added up to this width, on the left if it is aligned `right`."""
    gap = " " * (cells - width(text))
    return gap + text if right else text + gap


def aligned(rows: Sequence[Sequence[str]], right: Container[int] = ()) -> list[str]:
    """A line for each row. `right` has the columns, from 0, that are aligned to the right."""
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            padded(cell, widths[at], right=at in right) for at, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]
