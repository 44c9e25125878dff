"""What a load's subscribers have got, and how that compares with what was published. No I/O."""

from collections import Counter, defaultdict
from collections.abc import Callable

from msgspec.structs import asdict

from signallab.commands.snapshots import Published
from signallab.load.histogram import Histogram
from signallab.protocols.mqtt.packets import Publish
from signallab.results.loads import Delivery
from workers.protocols.mqtt.stamps import NumberSet, stamp_of

_SAMPLES_PER_BATCH = 4096


class DeliveryTally:
    """Counts and times deliveries. Each receiver (a subscriber or a shared group) expects all."""

    def __init__(self, token: str, receivers: int, clock: Callable[[], float]) -> None:
        #: By shard, how many messages reached a receiver for the first time.
        self.delivered: Counter[int] = Counter()
        self._token = token.encode()
        self._clock = clock
        self._seen = [defaultdict[int, NumberSet](NumberSet) for _ in range(receivers)]
        self._duplicated = 0
        self._latency = Histogram()
        self._samples_ms: list[float] = []

    def take(self, receiver: int, message: Publish) -> None:
        """A hot path."""
        now = self._clock()
        stamp = stamp_of(message, self._token)
        if stamp is None:
            return
        if not self._seen[receiver][stamp.shard].add(stamp.number):
            self._duplicated += 1
            return
        self.delivered[stamp.shard] += 1
        if stamp.sent_us:
            self._samples_ms.append(max(now * 1000 - stamp.sent_us / 1000, 0))
            if len(self._samples_ms) == _SAMPLES_PER_BATCH:
                self._bin()

    def has_all(self, published: list[Published]) -> bool:
        """Whether every receiver has every message, including the unacknowledged ones."""
        return all(self.delivered[each.shard] >= each.count * len(self._seen) for each in published)

    def compared_with(self, published: list[Published]) -> Delivery:
        """Work out the losses.

        An unacknowledged message is expected only if some receiver got it.
        """
        taken = unconfirmed = delivered = 0
        for each in published:
            vanished = NumberSet(each.unconfirmed)
            for seen in self._seen:
                vanished.discard_all(seen[each.shard])
            taken += each.count - len(vanished)
            unconfirmed += len(vanished)
            delivered += self.delivered[each.shard]
        expected = taken * len(self._seen)
        self._bin()
        return Delivery(
            **asdict(self._latency.latencies()),
            expected=expected,
            delivered=delivered,
            lost=expected - delivered,
            loss_rate=100 * (expected - delivered) / expected if expected else None,
            duplicated=self._duplicated,
            unconfirmed=unconfirmed,
        )

    def _bin(self) -> None:
        self._latency.record(self._samples_ms)
        self._samples_ms.clear()
