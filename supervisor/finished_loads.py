"""The totals of loads that ended a short while ago.

A scrape of `/metrics` comes only now and then, so without these it would miss a load's last counts.
"""

import time
from collections import OrderedDict

from msgspec.structs import replace

from signallab.commands.host import RunningLoad

KEEP_S = 300
MAX_KEPT = 100


class FinishedLoads:
    """Keeps the latest load of each run's node."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[int, str], tuple[float, RunningLoad]] = OrderedDict()

    def keep(self, load: RunningLoad) -> None:
        result, key = load.so_far, (load.job_id, load.node)
        steps = [replace(each, seconds=[]) for each in result.steps]
        totals = replace(result.without_lists(), histogram=result.histogram, steps=steps)
        self._kept.pop(key, None)
        self._kept[key] = time.monotonic(), replace(load, so_far=totals)
        if len(self._kept) > MAX_KEPT:
            self._kept.popitem(last=False)

    def recent(self) -> list[RunningLoad]:
        since = time.monotonic() - KEEP_S
        return [load for ended, load in self._kept.values() if ended > since]
