"""What a shard drives: a crowd of users, or batches of messages that await no answer."""

from collections.abc import Iterable
from typing import Any

from workers.load.driver import Driver
from workers.load.pacer import Pacer
from workers.load.setting import Setting

#: How long a sender works in one go, before the loop gets its turn.
TURN_S = 0.005
#: For connecting before the start. Those who have no connection by then connect when they need it.
CONNECTING_S = 3


class Sender:
    """Begins a shard's requests when they are due.

    The shard calls `tick` at the moment that the tick before asked for, or earlier.
    """

    def __init__(self, setting: Setting, drivers: list[Driver[Any]]) -> None:
        self.setting = setting
        self.recorder = setting.recorder
        self.drivers = drivers
        self.pacer = Pacer(setting)
        #: Whether something due has waited for want of a slot, since the shard last asked.
        self.starved = False
        #: Whether the shard has found its own process to be the limit of late.
        self.overworked = False

    def share_of(self, number: int) -> int:
        """This shard's part of something that the shards take in turns."""
        return len(range(self.setting.number, number, self.setting.plan.shards))

    async def open(self) -> None:
        """Connect before the start, so that handshakes delay no request."""
        raise NotImplementedError

    def begin(self, start: float) -> None:
        self.pacer.begin(start)

    def tick(self, now: float) -> float:
        """Begin what is due, and say when to look again: infinity once everything has ended."""
        raise NotImplementedError

    def in_flight(self) -> Iterable[tuple[str, float]]:
        """The step of each request under way, and when it was sent."""
        return ()

    async def drain(self) -> None:
        """Called after the last tick of a load that ran to its end."""

    def close(self) -> None:
        raise NotImplementedError
