"""Bins a shard's latencies by outcome, into the buckets that outputs push."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from signallab.commands.outputs import LATENCY_BOUNDS_S

_BOUNDS_S = np.array(LATENCY_BOUNDS_S)


def binned_by_outcome(
    samples: bytes, warm_from: float
) -> Iterator[tuple[int, NDArray[np.intp], float]]:
    """Each outcome, with the counts and the sum of its latencies after the warm-up.

    The samples are those of `workers.load.series.SAMPLE`. This is a hot path, but works in batches.
    """
    due, began, _, ended, signed, _ = np.frombuffer(samples).reshape(-1, 6).T
    outcomes, took_s = np.abs(signed).astype(np.intp), ended - began
    # The margin keeps a request that is due exactly at the warm-up's end out of the warm-up.
    warm = due >= warm_from - 5e-8
    for outcome in np.flatnonzero(np.bincount(outcomes)).tolist():
        own_s = took_s[warm & (outcomes == outcome)]
        counts = np.bincount(_BOUNDS_S.searchsorted(own_s), minlength=_BOUNDS_S.size + 1)
        yield outcome, counts, float(own_s.sum())
