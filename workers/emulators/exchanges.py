"""An emulator's exact counts, and its newest exchanges. No I/O."""

import codecs
from collections import deque
from typing import Any, NamedTuple

from msgspec import Struct

from signallab.errors import Problem
from signallab.results.services import EmulatorCounts, NearMiss, Outcome
from signallab.text import cut, printable, to_hex

MAX_KEPT = 500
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
    #: What the rule's pattern matched. It is kept because the rules may be swapped.
    match: str = ""
    #: Whether the reply is still delayed or being streamed.
    pending: bool = False
    #: Whether the client went away before the reply had ended.
    left: bool = False
    then: list[Outcome] | None = None


class Shown(NamedTuple):
    """A kept exchange in words. `data` is what templates see as `request`."""

    peer: str
    request: str
    reply: str | None
    data: Any
    status: int | None = None
    proxied: bool = False
    nearest: NearMiss | None = None


class Ledger:
    def __init__(self) -> None:
        self.total = self.unmatched = self.failed = self.down = 0
        self.left = self.then_done = self.then_failed = 0
        self.missed: int | None = None
        self.ring: deque[Kept] = deque(maxlen=MAX_KEPT)

    def keep(self, at: float, request: Any) -> Kept:
        self.total += 1
        self.ring.append(kept := Kept(at, request))
        return kept

    def fail(self, kept: Kept, error: Problem) -> None:
        self.failed += 1
        kept.error = error

    def set_left(self, kept: Kept, left: bool) -> None:
        self.left += left - kept.left
        kept.left = left

    def turn_away(self, kept: Kept, fault: str | None = None) -> None:
        self.down += 1
        kept.down, kept.fault = True, fault

    def counts(self, hits: list[int]) -> EmulatorCounts:
        return EmulatorCounts(
            self.total,
            self.unmatched,
            self.failed,
            self.down,
            hits,
            self.missed,
            self.left,
            self.then_done,
            self.then_failed,
        )

    def numbered(self) -> list[tuple[int, Kept]]:
        """The kept exchanges, oldest first, each with its `seq`."""
        return list(enumerate(self.ring, self.total - len(self.ring) + 1))


def line(text: str) -> str:
    return printable(cut(text, LINE_LENGTH))


def payload_line(data: bytes) -> str:
    """Text if it is UTF-8, else hex."""
    is_whole = len(data) <= 4 * (LINE_LENGTH + 1)  # Else it may have been cut within a character.
    try:
        return line(codecs.utf_8_decode(data, "strict", is_whole)[0])
    except UnicodeDecodeError:
        return line(to_hex(data[:LINE_LENGTH]))
