"""Example requests from all through a load, so that each event in its report can show one."""

from collections.abc import Callable
from functools import cached_property

from signallab.commands.snapshots import Example

#: Past this many, the slots of time are merged in pairs.
MAX_EXAMPLES = 64

#: Puts a request into words, and gives the credentials that those must be masked for.
Describe = Callable[[], tuple[Example, list[str]]]


class _Kept:
    """`weight` is a slow request's latency, or how many failures a failed one stands for."""

    def __init__(self, weight: float, describe: Describe) -> None:
        self.weight = weight
        self._describe = describe

    @cached_property
    def described(self) -> tuple[Example, list[str]]:
        return self._describe()


class EventExamples:
    """Keeps the slowest request and one failed request for each step and slot of time.

    `keep` is called only for a request that is kept, since saving its user's state costs time.
    """

    def __init__(self) -> None:
        self._slot_s = 1
        self._kept: dict[tuple[str, bool, int], _Kept] = {}

    def slot_end(self, at_s: float) -> float:
        return (at_s // self._slot_s + 1) * self._slot_s

    def slow(self, step: str, at_s: float, took_s: float, keep: Callable[[], Describe]) -> float:
        """Offer a slow request, and return the latency that the next must exceed in this slot."""
        key = step, False, int(at_s // self._slot_s)
        if key in self._kept and self._kept[key].weight >= took_s:
            return self._kept[key].weight
        self._add(key, _Kept(took_s, keep()), at_s)
        return took_s

    def failed(self, step: str, at_s: float, keep: Callable[[], Describe]) -> None:
        key = step, True, int(at_s // self._slot_s)
        count = int(self._kept[key].weight) + 1 if key in self._kept else 1
        # Keep the 1st, 2nd, 4th, 8th failure and so on. The last one kept is then likely to be from
        # a burst, rather than a stray failure before it.
        if count & (count - 1):
            self._kept[key].weight = count
        else:
            self._add(key, _Kept(count, keep()), at_s)

    def described(self) -> list[tuple[Example, list[str]]]:
        return [each.described for each in self._kept.values()]

    def _add(self, key: tuple[str, bool, int], kept: _Kept, at_s: float) -> None:
        self._kept[key] = kept
        while len(self._kept) > MAX_EXAMPLES and self._slot_s <= at_s:
            self._slot_s *= 2
            by_weight = sorted(self._kept.items(), key=lambda item: item[1].weight)
            self._kept = {
                (step, failed, slot // 2): each for (step, failed, slot), each in by_weight
            }
