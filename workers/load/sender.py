"""What a shard drives: a pool of users, or batches of messages that await no answer."""

from collections.abc import Iterable

from workers.engine.context import ShardContext
from workers.engine.driver import Driver
from workers.load.pacer import Pacer
from workers.load.recorder import Recorder

#: How long a sender works in one go, before the loop gets its turn.
TURN_S = 0.005


class Sender:
    """Begins a shard's requests when they are due.

    The shard calls `tick` at the moment that the tick before asked for, or earlier.
    """

    def __init__(self, context: ShardContext, recorder: Recorder, drivers: list[Driver]) -> None:
        self.context = context
        self.recorder = recorder
        self.drivers = drivers
        self.pacer = Pacer(context, recorder)
        #: Whether a due request has had to wait for a slot since `Bottleneck` last looked.
        self.starved = False
        #: Whether our own process has recently been the limit.
        self.overworked = False

    async def open(self) -> None:
        """Connect before the start, so that handshakes delay no request."""
        raise NotImplementedError

    def begin(self, start: float) -> None:
        self.pacer.begin(start)

    def steer(self) -> None:
        """Called when the load has been given a new profile."""
        self.pacer.steer()

    def tick(self, now: float) -> float:
        """Begin what is due, and say when to look again: infinity once everything has ended."""
        raise NotImplementedError

    def in_flight(self) -> Iterable[tuple[str, float]]:
        """The step of each request under way, and when it was sent."""
        return ()

    def take_stock(self, now: float) -> None:
        """Called before each snapshot, to tell the recorder how the users stand."""

    async def drain(self) -> None:
        """Called after the last tick of a load that ran to its end."""

    async def tear_down(self, ended: float) -> None:
        """Called last, even if the load was stopped. `ended` is when its measured time ended."""

    def close(self) -> None:
        raise NotImplementedError
