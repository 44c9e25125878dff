"""Whether a target kept up: when answers came, beside when their requests were sent.

Count both in order of time. A target that keeps up gives its n-th answer a steady time after the
n-th request, however long that time is. One that does not falls further and further behind.
"""

import math
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from signallab.commands.snapshots import PackedBins

Floats = NDArray[np.float64]

BINS = 512
#: The last answers are left out, so that a straggler does not pass for a backlog.
_STRAGGLERS = 0.01
#: Latency has drifted if two of this many consecutive groups of requests differ by this many
#: standard errors.
_GROUPS, _STANDARD_ERRORS = 5, 4
#: Answers come evenly if no group of them takes this many times as long as another.
_EVEN = 1.25
#: Falling behind by less than this share of the time, or this many seconds, is noise.
_NOISE, _NOISE_S = 0.01, 0.025


class Bins:
    """Sums by time, in BINS columns whose width doubles whenever time outgrows them."""

    def __init__(self, rows: int) -> None:
        self.width_s = 2.0**-10
        self.values: Floats = np.zeros((rows, BINS))

    def add(self, times_s: Floats, *weights: Floats | None) -> None:
        """Add each row's weights at these times. None counts them."""
        while times_s.max() >= self.width_s * BINS:
            self._coarsen()
        columns = np.maximum(times_s / self.width_s, 0).astype(np.intp)
        for row, weight in zip(self.values, weights, strict=True):
            row += np.bincount(columns, weight, BINS)

    def merge(self, packed: PackedBins) -> None:
        other = Bins(len(self.values))
        other.width_s = packed.width_s
        other.values = np.frombuffer(packed.values).reshape(self.values.shape)
        while self.width_s != other.width_s:
            min(self, other, key=lambda each: each.width_s)._coarsen()
        self.values = self.values + other.values

    def packed(self) -> PackedBins:
        return PackedBins(self.width_s, self.values.tobytes())

    def moment(self, rank: float) -> float:
        """When the first row's running count reached this rank."""
        running = self.values[0].cumsum()
        column = int(running.searchsorted(rank))
        return float(column + 1 - (running[column] - rank) / self.values[0, column]) * self.width_s

    def _coarsen(self) -> None:
        pairs = self.values[:, ::2] + self.values[:, 1::2]
        self.values = np.hstack((pairs, np.zeros_like(pairs)))
        self.width_s *= 2


class AnswerFlow:
    """When requests were sent and when their answers came, for answered requests only."""

    def __init__(self) -> None:
        #: By the time of sending: their count, and the sums of their latencies and its squares.
        self._sent = Bins(3)
        self._answered = Bins(1)

    @classmethod
    def of_all(cls, *parts: list[PackedBins]) -> Self:
        whole = cls()
        for sent, answered in filter(None, parts):
            whole._sent.merge(sent)
            whole._answered.merge(answered)
        return whole

    def record(self, began_s: Floats, ended_s: Floats) -> None:
        if began_s.size:
            latency_s = ended_s - began_s
            self._sent.add(began_s, None, latency_s, latency_s * latency_s)
            self._answered.add(ended_s, None)

    def packed(self) -> list[PackedBins]:
        return [self._sent.packed(), self._answered.packed()]

    def fell_behind_s(self, sending_s: float) -> float:
        """How much longer the target took to answer than we took to send. 0 if it kept up."""
        if self._answered.values.sum() < 2 * _GROUPS:
            return 0
        if not (self._has_drifted() or self._answers_at_own_pace(sending_s)):
            return 0
        behind_s = self._delay_s(1) - self._delay_s(0)
        return behind_s if behind_s > max(_NOISE * sending_s, _NOISE_S) else 0

    def overrun_s(self, sending_s: float) -> float:
        """The sum, over all answers, of how long after the sending's end each came."""
        bins = self._answered
        late_s = np.maximum(np.arange(BINS) * bins.width_s - sending_s, 0)
        return float(bins.values[0] @ late_s)

    def is_still_growing(self) -> bool:
        """Whether the delay still grew at the end, unlike a latency that rose once and stayed."""
        return all(
            self._delay_s(later) - self._delay_s(earlier)
            > _NOISE * (self._sent_at(later) - self._sent_at(earlier))
            for earlier, later in pairwise((0.8, 0.9, 1))
        )

    def answer_rate(self, from_share: float) -> float:
        """Answers a second, leaving out this share of the earliest answers."""
        first, last = self._rank(from_share), self._rank(1)
        return (last - first) / (self._answered.moment(last) - self._answered.moment(first))

    def mean_latency_s(self, from_s: float, for_s: float) -> float:
        """Of the requests that were sent in this time, or in the first bin after its start."""
        width_s = self._sent.width_s
        first = math.ceil(from_s / width_s)
        count, total_s, _ = self._sent.values[:, first : first + math.ceil(for_s / width_s)].sum(1)
        return float(total_s / count) if count else 0

    def _rank(self, share: float) -> float:
        """The rank of an answer: a share of 0 is the first, and 1 the last that is no straggler."""
        count = float(self._answered.values.sum())
        return 0.5 + share * (count - 1 - max(1, _STRAGGLERS * count))

    def _sent_at(self, share: float) -> float:
        return self._sent.moment(self._rank(share))

    def _delay_s(self, share: float) -> float:
        return self._answered.moment(self._rank(share)) - self._sent_at(share)

    def _answers_at_own_pace(self, sending_s: float) -> bool:
        """Whether answers came evenly, for far longer than the sending took.

        That shows a swamped target that serves in random order, whose early and late requests wait
        alike, so that its latency does not drift.
        """
        moments = [self._answered.moment(self._rank(n / _GROUPS)) for n in range(_GROUPS + 1)]
        lengths = np.diff(moments)
        return bool(lengths.sum() > 2 * sending_s and lengths.max() < _EVEN * lengths.min())

    def _has_drifted(self) -> bool:
        """Whether the mean latency changed over time. Mere scatter also delays the last answers."""
        counts = self._sent.values[0]
        groups = ((counts.cumsum() - counts / 2) * _GROUPS / counts.sum()).astype(np.intp)
        sums = np.array([np.bincount(groups, row) for row in self._sent.values])
        count, total, squares = sums[:, sums[0] > 1]
        if count.size < 2:
            return False
        means = total / count
        mean_variances = np.maximum(squares / count - means * means, 0) / (count - 1)
        apart = np.abs(means[:, None] - means)
        noise = _STANDARD_ERRORS * np.sqrt(mean_variances[:, None] + mean_variances)
        return bool((apart > np.maximum(noise, self._answered.width_s)).any())
