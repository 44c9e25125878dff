"""Think times and other pauses."""

import heapq
import math
from collections.abc import Callable
from itertools import count
from typing import Any

from workers.engine.channel import Waiter
from workers.engine.system import clock


class Sleepers:
    """Users who pause, in the order in which they wake. They cost no timer each."""

    def __init__(self) -> None:
        #: When their owner will next call `wake`, and how to ask it for an earlier call.
        self.next_look = -math.inf
        self.look_at: Callable[[float], None] = lambda _: None
        self._heap: list[tuple[float, int, Waiter]] = []
        self._order = count()

    def sleep(self, user: Waiter, seconds: float) -> None:
        """Resume the user after this long. With 0, it only lets the others have their turn."""
        moment = clock() + seconds
        heapq.heappush(self._heap, (moment, next(self._order), user))
        if moment < self.next_look:
            self.look_at(moment)

    def wake(self, now: float) -> float:
        """Resume those whose time has come, and say when the next one's does."""
        heap = self._heap
        while heap and heap[0][0] <= now:
            heapq.heappop(heap)[2].resume(None)
        return heap[0][0] if heap else math.inf

    def wake_early(self, is_chosen: Callable[[Any], bool]) -> None:
        """Resume some of them now. The others sleep on."""
        self._heap[:] = [
            (-math.inf if is_chosen(user) else moment, order, user)
            for moment, order, user in self._heap
        ]
        heapq.heapify(self._heap)
        self.wake(-math.inf)
