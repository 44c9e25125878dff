"""Text with its escapes undone, and the way back to positions in the text as it was written."""

import html
import json
import re
from bisect import bisect_right
from collections.abc import Callable
from typing import Literal
from urllib.parse import unquote_plus

Encoding = Literal["json", "url", "xml"]

_ESCAPES: dict[Encoding, tuple[re.Pattern[str], Callable[[str], str]]] = {
    "json": (
        re.compile(r'(?:\\u[0-9a-fA-F]{4})++|\\["\\/bfnrt]'),
        lambda escape: json.loads(f'"{escape}"'),
    ),
    "url": (re.compile(r"%[0-7][0-9a-fA-F]|(?:%[89a-fA-F][0-9a-fA-F])++|\+"), unquote_plus),
    "xml": (re.compile(r"&(?:[a-z]{2,6}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});"), html.unescape),
}
ENCODINGS = tuple(_ESCAPES)


class Unescaped:
    """Decodes `written` into `text`, and can map a position of `text` back to `written`."""

    def __init__(self, written: str, encoding: Encoding) -> None:
        pattern, decode = _ESCAPES[encoding]
        #: Parallel lists of corresponding positions, in `text` and in what was written.
        self._plain, self._written = [0], [0]

        def undo(escape: re.Match[str]) -> str:
            plain = decode(escape[0])
            start = self._plain[-1] + escape.start() - self._written[-1]
            # Where a run of escapes stands for several characters, each gets an equal share.
            for number in range(1, len(plain) + 1):
                self._plain.append(start + number)
                self._written.append(escape.start() + len(escape[0]) * number // len(plain))
            return plain

        self.text = pattern.sub(undo, written)

    def written_at(self, position: int) -> int:
        """Where a position of `text` is in what was written."""
        last = bisect_right(self._plain, position) - 1
        return self._written[last] + position - self._plain[last]
