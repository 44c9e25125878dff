"""Markdown for the generated reference."""

import re
from collections.abc import Iterable, Iterator


def table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    """The table as one text, or nothing if it has no rows."""
    if body := list(rows):
        lines = [heads, ("---",) * len(heads), *body]
        yield "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def text(words: str) -> str:
    """Plain text on one line, which Markdown will not take for markup or the end of a cell."""
    return re.sub(r"([|*<])", r"\\\1", " ".join(words.split()))


def code(source: str) -> str:
    """A code span that may stand in a cell."""
    return "`" + source.replace("|", r"\|") + "`"
