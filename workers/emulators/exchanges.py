"""An emulator's exact counts, and its newest exchanges. No I/O."""

import itertools
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from signallab.errors import Problem
from signallab.results.services import EmulatorCounts, Exchange
from signallab.text import cut, printable, to_hex

MAX_KEPT = 500
#: A page ends early past this size, because 500 large requests would stall whoever masks them.
MAX_PAGE_BYTES = 4 * 2**20
LINE_LENGTH = 200


class Kept(Struct, gc=False):
    """An exchange as the hot path leaves it: raw, and put into words only if someone reads it."""

    #: When the request arrived, by `perf_counter`.
    at: float
    request: Any
    #: Counted from 1.
    rule: int | None = None
    reply: Any = None
    seconds: float = 0
    fault: str | None = None
    error: Problem | None = None
    down: bool = False


class Shown(NamedTuple):
    """A kept exchange in words. `data` is what templates see as `request`."""

    peer: str
    request: str
    reply: str | None
    data: Any
    status: int | None = None


class Ledger:
    def __init__(self) -> None:
        self.total = self.unmatched = self.failed = self.down = 0
        self.missed: int | None = None
        self.ring: deque[Kept] = deque(maxlen=MAX_KEPT)

    def keep(self, at: float, request: Any) -> Kept:
        self.total += 1
        self.ring.append(kept := Kept(at, request))
        return kept

    def fail(self, kept: Kept, error: Problem) -> None:
        self.failed += 1
        kept.error = error

    def turn_away(self, kept: Kept, fault: str | None = None) -> None:
        self.down += 1
        kept.down, kept.fault = True, fault

    def counts(self, hits: list[int]) -> EmulatorCounts:
        return EmulatorCounts(self.total, self.unmatched, self.failed, self.down, hits, self.missed)

    def page(
        self, after: int, limit: int, describe: Callable[[int, Kept], Exchange]
    ) -> tuple[list[Exchange], bool, int]:
        """The exchanges after that number, whether more follow, and how many are no longer kept."""
        forgotten = self.total - len(self.ring)
        skipped = min(max(after - forgotten, 0), len(self.ring))
        exchanges: list[Exchange] = []
        size = 0
        for seq, kept in enumerate(itertools.islice(self.ring, skipped, None), forgotten + skipped):
            if len(exchanges) == limit or size > MAX_PAGE_BYTES:
                break
            exchanges.append(describe(seq + 1, kept))
            size += len(msgpack.encode(exchanges[-1]))
        return exchanges, skipped + len(exchanges) < len(self.ring), max(forgotten - after, 0)


def line(text: str) -> str:
    return printable(cut(text, LINE_LENGTH))


def payload_line(data: bytes) -> str:
    """Text if it is UTF-8, else hex."""
    try:
        return line(data.decode())
    except UnicodeDecodeError:
        return line(to_hex(data[:LINE_LENGTH]))
