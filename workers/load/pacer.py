"""When requests, or passes, begin: at a rate, or as soon as there is room for one."""

import math

from signallab.load.schedule import Schedule, moment_after
from signallab.templating import derive_seed
from workers.engine.context import ShardContext
from workers.load.queue import MAX_WAIT_S, Queue
from workers.load.recorder import Recorder


class Pacer:
    """Hands out one shard's share. Shard k of n has the counters k + 1, k + 1 + n and so on."""

    def __init__(self, context: ShardContext, recorder: Recorder) -> None:
        self._context = context
        self._recorder = recorder
        plan = context.plan
        self._seed = derive_seed(plan.seed, plan.node.id, "arrivals")
        #: Whether it has begun, and has not been stopped.
        self._is_pacing = False
        #: None for a closed shape, which goes on until `end`.
        self.queue: Queue | None = None
        #: The moments between which requests or passes may begin.
        self.start = 0.0
        self.end = -math.inf
        #: In a closed shape: the next counter, the last one, and the highest user number at work.
        self.counter = plan.first_counter + context.shard
        self.last_counter = plan.first_counter + (plan.load.count or math.inf) - 1
        self.last_user = plan.load.slots
        self.stride = plan.shards
        #: The due time and the counter of what `take` handed out last.
        self.taken_due = 0.0
        self.taken_counter = 0

    def begin(self, start: float) -> None:
        plan = self._context.plan
        profile, count = plan.load.profile, plan.load.count
        self.start = start
        if not profile.is_closed:
            self._schedule = Schedule(profile, self._seed, self._context.shard, plan.shards, count)
            dues = self._schedule.moments(profile)
            self.queue = Queue(dues, start, self.counter, self.stride, self._recorder.miss)
        self._is_pacing = True
        self._set_end()

    def steer(self) -> None:
        """Follow the load's new profile, from the first request not yet taken or missed."""
        if not self._is_pacing:
            return
        self._set_end()
        if self.queue:
            self._schedule.take_back(self.queue.unused)
            self.queue.follow(self._schedule.moments(self._context.plan.load.profile))

    def take(self, user_number: int, now: float) -> bool:
        """Give the user the next request or pass, if one is due. This is a hot path."""
        queue = self.queue
        if queue is None:
            if now >= self.end or self.counter > self.last_counter or user_number > self.last_user:
                return False
            self.taken_due, self.taken_counter = now, self.counter
            self.counter += self.stride
            return True
        due = queue.dues[queue.at]
        if due < now - MAX_WAIT_S:
            due = queue.catch_up(now)
        if self._recorder.has_overdue:
            self._recorder.slot_came_free(now)
        if due > now:
            return False
        self.taken_due, self.taken_counter = due, queue.first + queue.at * queue.stride
        queue.at += 1
        return True

    def take_many(self, now: float, most: int) -> tuple[list[float], range]:
        """Take up to `most` requests that are due, and return their due times and counters."""
        if self.queue:
            return self.queue.take(now, most)
        last = min(self.counter + (most - 1) * self.stride, self.last_counter)
        counters = range(self.counter, int(last) + 1, self.stride)
        self.counter += len(counters) * self.stride
        return [now] * len(counters), counters

    def next_due(self, now: float) -> float:
        """When the next request or pass may begin, or infinity if none is left."""
        if self.queue:
            return self.queue.catch_up(now)
        return now if now < self.end and self.counter <= self.last_counter else math.inf

    def stop(self, now: float) -> None:
        """Hand out nothing more."""
        self.end, self._is_pacing = min(self.end, now), False
        if self.queue:
            self.queue.close()

    def _set_end(self) -> None:
        load = self._context.plan.load
        length_s = load.profile.length_ms / 1000
        if load.count and not load.profile.is_closed:
            length_s = min(length_s, moment_after(load.count, load.profile, self._seed))
        self.end = self.start + length_s
