"""Makes any JSON value fit a number of characters, and notes what that left out."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from signallab.text import cut

#: Rather than shorten a list's items below this size, or below the share that each of
#: `_FEWEST_ITEMS` would get, some items are dropped.
_SMALLEST_ITEM = 400
_FEWEST_ITEMS = 16
_SMALLEST_ENTRY = 120

_encode = json.JSONEncoder(ensure_ascii=False).encode


def size(value: Any) -> int:
    """Its length as JSON with a space after each separator, as clients commonly print it."""
    return len(_encode(value))


def page(items: Sequence[Any], budget: int) -> int:
    """How many of the first items fit. At least one does, so that paging always advances."""
    for count, item in enumerate(items):
        budget -= size(item) + 2
        if budget < 0:
            return max(count, 1)
    return len(items)


class Folder:
    """Small parts stay whole, and the large ones share what is left equally.

    Text loses its end, a list its middle, and an object its largest entries. `left_out` counts
    them by `(path, unit)`, where the unit is `characters` or `items`.
    """

    def __init__(self, essential: Callable[[Any], bool] = lambda _: False) -> None:
        self.left_out: Counter[tuple[str, str]] = Counter()
        self._essential = essential

    def fold(self, value: Any, budget: int, path: str = "") -> Any:
        if size(value) <= budget:
            return value
        if isinstance(value, str):
            return self._text(value, budget, path)
        if isinstance(value, list):
            return self._list(value, budget, path)
        if isinstance(value, dict):
            return self._object(value, budget, path)
        return value

    def _text(self, text: str, budget: int, path: str) -> str:
        length = max(budget - 3, 0)
        while length and (taken := size(cut(text, length))) > budget:  # Escapes take more room.
            length = length * budget // taken
        self.left_out[path, "characters"] += len(text) - length
        return cut(text, length)

    def _list(self, items: list[Any], budget: int, path: str) -> list[Any]:
        last = len(items) - 1
        order = sorted(
            range(len(items)), key=lambda at: (not self._essential(items[at]), min(at, last - at))
        )
        floor = min(max(budget // _FEWEST_ITEMS, _SMALLEST_ITEM), budget - 2)
        share = max(_equal_share(list(map(size, items)), budget - 2 * len(items)), floor)
        kept = self._keep([(at, items[at], 2, path) for at in order], share, budget, path)
        return [kept[at] for at in sorted(kept)]

    def _object(self, entries: dict[str, Any], budget: int, path: str) -> dict[str, Any]:
        sizes = {key: size(value) for key, value in entries.items()}
        frames = {key: size(key) + 4 for key in entries}
        room = budget - sum(frames.values())
        share = max(_equal_share(list(sizes.values()), room), _SMALLEST_ENTRY)
        parts = [
            (key, entries[key], frames[key], f"{path}.{key}".removeprefix("."))
            for key in sorted(entries, key=lambda key: sizes[key] + frames[key])
        ]
        kept = self._keep(parts, share, budget, path)
        return {key: kept[key] for key in entries if key in kept}

    def _keep(
        self, parts: list[tuple[Any, Any, int, str]], share: int, budget: int, path: str
    ) -> dict[Any, Any]:
        """Take (key, value, its punctuation's length, its path) in order while there is room."""
        kept: dict[Any, Any] = {}
        for key, value, frame, its_path in parts:
            inner = Folder(self._essential)
            folded = inner.fold(value, share, its_path)
            budget -= size(folded) + frame
            if budget < 0:
                self.left_out[path, "items"] += len(parts) - len(kept)
                break
            kept[key] = folded
            self.left_out += inner.left_out
        return kept


def _equal_share(sizes: list[int], room: int) -> int:
    """The largest cap on each size at which they all fit the room."""
    for done, each in enumerate(sorted(sizes)):
        if each * (len(sizes) - done) > room:
            return room // (len(sizes) - done)
        room -= each
    return max(sizes, default=0)
