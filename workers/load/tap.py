"""What a shard adds to its snapshots for a run that sends its results on.

It reads whole buffers just before they are binned, so no request costs more while it is sent.
"""

import numpy as np
from numpy.typing import NDArray

from signallab.commands.loads import LoadPlan
from signallab.commands.outputs import LATENCY_BOUNDS_S
from signallab.commands.snapshots import RequestBatch, StatusLatencies
from workers.engine.outcomes import SENT, is_answer, name_of
from workers.load.series import Series

#: The samples that may wait for one snapshot. Further ones get no row.
_MAX_WAITING_BYTES = 16 * 2**20
_BOUNDS_S = np.array(LATENCY_BOUNDS_S)


class Tap:
    """Keeps requests for the file, and bins their latencies by step and status for pushing."""

    def __init__(self, plan: LoadPlan) -> None:
        self._plan = plan
        self._batches: list[RequestBatch] = []
        self._waiting_bytes = 0
        self._latencies: dict[tuple[str, int], StatusLatencies] = {}

    def read(self, step: str, series: Series, start: float) -> None:
        """Take a step's samples. `start` is the load's, by the samples' clock."""
        samples = bytes(series.samples)
        due, began, _, ended, signed, _ = np.frombuffer(samples).reshape(-1, 6).T
        outcomes = np.abs(signed).astype(np.intp)
        seen: list[int] = np.flatnonzero(np.bincount(outcomes)).tolist()
        timed = [each for each in seen if series.is_timed and each != SENT]
        if self._plan.lists_requests and self._waiting_bytes < _MAX_WAITING_BYTES:
            statuses = {each: name_of(each) for each in seen}
            answered = list(filter(is_answer, timed))
            self._batches.append(RequestBatch(step, start, samples, statuses, timed, answered))
            self._waiting_bytes += len(samples)
        if self._plan.times_statuses:
            # Rounding must not move a request that is due as the warm-up ends into it.
            warm = due >= start + self._plan.load.warmup_ms / 1000 - 5e-8
            for outcome in timed:
                self._bin(step, outcome, (ended - began)[warm & (outcomes == outcome)])

    def batches(self) -> list[RequestBatch]:
        """The requests since the last call."""
        batches, self._batches, self._waiting_bytes = self._batches, [], 0
        return batches

    def latencies(self) -> list[StatusLatencies]:
        """The totals since the start."""
        return list(self._latencies.values())

    def _bin(self, step: str, outcome: int, took_s: NDArray[np.float64]) -> None:
        counts = np.bincount(_BOUNDS_S.searchsorted(took_s), minlength=_BOUNDS_S.size + 1)
        sum_s = float(took_s.sum())
        if earlier := self._latencies.get((step, outcome)):
            counts, sum_s = counts + earlier.counts, sum_s + earlier.sum_s
        # A new one, because an earlier snapshot may still hold the old.
        self._latencies[step, outcome] = StatusLatencies(
            step, name_of(outcome), counts.tolist(), sum_s
        )
