"""Numbers a shard's messages for the load's subscribers, and notes which the broker took."""

from time import perf_counter

from signallab.commands.snapshots import Published
from signallab.protocols.mqtt.packets import Publish
from signallab.protocols.mqtt.topics import TopicTree, split_shared
from workers.engine.context import ShardContext
from workers.protocols.mqtt import stamps


class Stamper:
    """A shard has one, from `Context.shared`."""

    def __init__(self, context: ShardContext) -> None:
        plan = context.plan
        assert plan.load.subscribe
        self._filter: TopicTree[bool] = TopicTree()
        self._filter.put(split_shared(plan.load.subscribe.topic)[1], True)
        self._token = plan.token.encode()
        self._shard = context.shard
        self._observer = context.observer
        self._clock = stamps.clock(cluster=plan.load.cluster)
        self._count = 0
        #: The messages that the broker is not known to have taken.
        self.unconfirmed = stamps.Numbers()

    def stamp(self, message: Publish, version: int) -> tuple[Publish, int | None]:
        """The message to send, and its number if the subscribers expect it. A hot path."""
        if not self._filter.match(message.topic):
            return message, None
        number, self._count = self._count, self._count + 1
        is_warm = perf_counter() >= self._observer.start + self._observer.warmup_s
        stamp = self._shard, number, int(self._clock() * 1e6) if is_warm else 0
        return stamps.stamped(message, version, self._token, stamp), number

    def published(self) -> Published:
        return Published(self._shard, self._count, self.unconfirmed.packed())
