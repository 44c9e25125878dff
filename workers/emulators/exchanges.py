"""An emulator's exact counts, and its newest exchanges. No I/O."""

import codecs
from collections import deque
from typing import Any, NamedTuple

from msgspec import Struct

from signallab.problems import Problem
from signallab.results.services import EmulatorCounts, NearMiss, Outcome
from signallab.text import cut, printable, to_hex

MAX_KEPT = 500
LINE_LENGTH = 200


class RawExchange(Struct, gc=False):
    """An exchange as the hot path records it. It is put into words only if someone reads it."""

    #: When the request arrived, by `perf_counter`.
    at: float
    request: Any
    #: The number of the rule that matched, from 1.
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


class WordedExchange(NamedTuple):
    """A kept exchange in words. `data` is what templates see as `request`."""

    peer: str
    request: str
    reply: str | None
    data: Any
    status: int | None = None
    proxied: bool = False
    nearest: NearMiss | None = None
    cut: bool = False


class Ledger:
    """Counts every exchange, and keeps the newest `MAX_KEPT`."""

    def __init__(self) -> None:
        self.total = self.unmatched = self.failed = self.down = 0
        self.left = self.then_done = self.then_failed = 0
        self.missed: int | None = None
        self.ring: deque[RawExchange] = deque(maxlen=MAX_KEPT)

    def keep(self, at: float, request: Any) -> RawExchange:
        """Count a request, and return its exchange for the caller to fill in."""
        self.total += 1
        exchange = RawExchange(at, request)
        self.ring.append(exchange)
        return exchange

    def fail(self, exchange: RawExchange, error: Problem) -> None:
        """Count an exchange as failed, and note why."""
        self.failed += 1
        exchange.error = error

    def set_left(self, exchange: RawExchange, left: bool) -> None:
        """Note whether the client left before its answer. This may be corrected later."""
        self.left += left - exchange.left
        exchange.left = left

    def turn_away(self, exchange: RawExchange, fault: str | None = None) -> None:
        """Count an exchange that came while the emulator was down."""
        self.down += 1
        exchange.down, exchange.fault = True, fault

    def counts(self, hits: list[int]) -> EmulatorCounts:
        """The totals as results show them, with each rule's `hits`."""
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

    def numbered(self) -> list[tuple[int, RawExchange]]:
        """The kept exchanges, oldest first, each with its `seq`."""
        return list(enumerate(self.ring, self.total - len(self.ring) + 1))


def line(text: str) -> str:
    """Text as one short, printable line."""
    return printable(cut(text, LINE_LENGTH))


def payload_line(data: bytes) -> str:
    """One line for a payload: its text if it is UTF-8, else hex."""
    # Only the start of a longer payload is needed, so a broken last character does not count.
    is_whole = len(data) <= 4 * (LINE_LENGTH + 1)
    try:
        return line(codecs.utf_8_decode(data, "strict", is_whole)[0])
    except UnicodeDecodeError:
        return line(to_hex(data[:LINE_LENGTH]))
