"""What a shard adds to its snapshots for a run that sends its results on.

It reads whole buffers just before they are binned, so no request costs more while it is sent.
"""

import numpy as np

from signallab.commands.loads import LoadPlan
from signallab.commands.snapshots import RequestBatch, StatusLatencies
from signallab.load.by_outcome import binned_by_outcome
from workers.engine.outcomes import SENT, is_answer, name_of
from workers.load.series import SampleSeries

#: The most sample bytes kept for one snapshot. Further requests get no row in the file.
_MAX_WAITING_BYTES = 16 * 2**20


class Tap:
    """Keeps requests for the file, and bins their latencies by step and status for pushing."""

    def __init__(self, plan: LoadPlan) -> None:
        self._plan = plan
        self._batches: list[RequestBatch] = []
        self._waiting_bytes = 0
        self._latencies: dict[tuple[str, int], StatusLatencies] = {}

    def read(self, step: str, series: SampleSeries, start: float) -> None:
        """Take a step's samples. `start` is the load's, by the samples' clock."""
        samples = bytes(series.samples)
        if self._plan.lists_requests and self._waiting_bytes < _MAX_WAITING_BYTES:
            self._keep(step, samples, start, is_timed=series.is_timed)
        if self._plan.times_statuses and series.is_timed:
            self._bin(step, samples, start + self._plan.load.warmup_ms / 1000)

    def batches(self) -> list[RequestBatch]:
        """The requests since the last call."""
        batches, self._batches, self._waiting_bytes = self._batches, [], 0
        return batches

    def latencies(self) -> list[StatusLatencies]:
        """The totals since the start."""
        return list(self._latencies.values())

    def _keep(self, step: str, samples: bytes, start: float, *, is_timed: bool) -> None:
        outcomes = np.abs(np.frombuffer(samples).reshape(-1, 6)[:, 4]).astype(np.intp)
        seen: list[int] = np.flatnonzero(np.bincount(outcomes)).tolist()
        timed = [each for each in seen if is_timed and each != SENT]
        statuses, answered = {each: name_of(each) for each in seen}, list(filter(is_answer, timed))
        self._batches.append(RequestBatch(step, start, samples, statuses, timed, answered))
        self._waiting_bytes += len(samples)

    def _bin(self, step: str, samples: bytes, warm_from: float) -> None:
        for outcome, counts, sum_s in binned_by_outcome(samples, warm_from):
            if earlier := self._latencies.get((step, outcome)):
                counts, sum_s = counts + earlier.counts, sum_s + earlier.sum_s
            if outcome != SENT:  # Made anew, because an earlier snapshot may still hold the old.
                binned = StatusLatencies(step, name_of(outcome), counts.tolist(), sum_s)
                self._latencies[step, outcome] = binned
