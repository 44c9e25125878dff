"""The values that a shard's users record under names of their own."""

from collections import defaultdict

import numpy as np

from signallab.commands.snapshots import MetricRow
from signallab.load.distribution import Distribution
from signallab.load.tally import METRIC, Tally
from workers.load.series import Floats, by_second

#: A buffer is binned once it holds this many values.
_BATCH = 1024


class MetricBuffers:
    """Values land in a buffer for each name, and are binned in batches into the `tally`."""

    def __init__(self, tally: Tally) -> None:
        self._tally = tally
        #: Each value with its moment, in seconds since the load began.
        self.buffers: dict[str, list[tuple[float, float]]] = {}
        self._seconds: defaultdict[tuple[str, int], Distribution] = defaultdict(Distribution)

    def declare(self, name: str) -> None:
        """From now on the result lists this name, even without a value."""
        if name not in self.buffers:
            self.buffers[name] = []
            self._tally.distributions[METRIC + name] = Distribution()

    def flush(self, warmup_s: float, *, everything: bool) -> None:
        for name, buffer in self.buffers.items():
            if len(buffer) >= (1 if everything else _BATCH):
                at_s, values = np.array(buffer).T
                buffer.clear()
                self._tally.counts[METRIC + name] += values.size
                at_s, values = at_s[at_s >= warmup_s], values[at_s >= warmup_s]
                self._tally.distributions[METRIC + name].record(values)
                for second, among in by_second(at_s):
                    self.add_to_row(METRIC + name, second, values[among])

    def add_to_row(self, key: str, second: int, values: Floats) -> None:
        """Add values to one second's row. `key` is the name of their series in a tally."""
        self._seconds[key, second].record(values)

    def rows(self) -> list[MetricRow]:
        """What has been binned since the last call, second by second."""
        rows = [MetricRow(*key, values.packed()) for key, values in self._seconds.items()]
        self._seconds.clear()
        return rows
