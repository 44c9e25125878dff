"""The numbers of one step. Requests land in a flat buffer, and are binned in batches."""

import struct
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from signallab.commands.snapshots import PackedTally
from signallab.load.tally import Tally
from signallab.load.timeline import Period
from workers.engine.answers import Answer
from workers.engine.outcomes import OUTCOME_LIMIT, SENT, is_answer, name_of

#: One request, as hot paths write it with `octets.append_doubles`: when it was due, was sent, got
#: its first byte (or 0) and ended, by `perf_counter`; its outcome, negated if it failed; and the
#: size of its answer.
SAMPLE = struct.Struct("6d")
#: Binning holds up the answers under way, but smaller batches cost more for each request.
BATCH_BYTES = 2048 * SAMPLE.size
#: Rounding must not put a request that is due on the second into the second before.
ROUNDING_S = 5e-8
#: An answer this large may not fit into the socket's buffer, so its latency includes our delay in
#: reading. Outside Linux there are no kernel timestamps, so that holds for every answer.
_TIMED_BY_READING_FROM = 256 * 1024 if sys.platform == "linux" else 0

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class SampleBatch(NamedTuple):
    """Some requests that have ended, with their times in seconds from the load's start."""

    due: Floats
    began: Floats
    ended: Floats
    answered: Flags
    #: Whether it was due after the warm-up.
    warm: Flags


class SampleSeries:
    """The samples and totals of one step.

    `step` is None for a journey's passes, which have no rows in the time line.
    """

    def __init__(self, step: str | None, *, is_timed: bool = True) -> None:
        self.step = step
        #: False for messages that await no answer, and so have no latency.
        self.is_timed = is_timed
        #: Set if the load's goal judges this step.
        self.meets_goal: Callable[[Answer], bool] | None = None
        self.samples = bytearray()
        self.tally = Tally()
        #: The tally's counts and statuses as they were when no sample was last waiting.
        self._settled: tuple[dict[str, int], dict[str, int]] = {}, {}
        #: The rows that have changed since the last snapshot.
        self.periods: defaultdict[int, Period] = defaultdict(Period)

    def flush(self, start: float, warmup_s: float) -> SampleBatch:
        """Bin the buffered samples. There must be at least one."""
        columns = np.frombuffer(bytes(self.samples)).reshape(-1, 6).T
        self.samples.clear()
        due, began, first, ended = columns[:4] - (start - ROUNDING_S)
        outcomes, failed = np.abs(columns[4]).astype(np.intp), columns[4] < 0
        answered = self._count(outcomes, failed)
        self.tally.counts["received_bytes"] += int(columns[5].sum())
        is_large = columns[5] >= _TIMED_BY_READING_FROM
        self.tally.counts["timed_by_reading"] += int(np.count_nonzero(is_large & answered))
        warm = due >= warmup_s
        timed = warm & (outcomes != SENT) & self.is_timed
        latency_ms, histograms = (ended - began) * 1000, self.tally.histograms
        if self.meets_goal:
            self.tally.counts["goal_due"] += int(np.count_nonzero(timed))
        if timed.any():
            histograms["ok"].record(latency_ms[timed & ~failed])
            histograms["failed"].record(latency_ms[timed & failed])
            histograms["corrected"].record((ended - due)[timed] * 1000)
        if self.step is not None:
            first_ms = (np.where(columns[2] > 0, first, ended) - began) * 1000
            histograms["first_byte"].record(np.maximum(first_ms[timed & answered], 0))
            for second, among in by_second(due):
                period = self.periods[second]
                period.sent += due[among].size
                period.failed += int(np.count_nonzero(failed[among]))
                period.latency.record(latency_ms[among][timed[among]])
            finished = ended[answered | (outcomes == SENT)]
            for second, among in by_second(finished):
                self.periods[second].answered += finished[among].size
        self._settled = dict(self.tally.counts), dict(self.tally.statuses)
        return SampleBatch(due, began, ended, answered, warm)

    def packed(self) -> PackedTally:
        """The totals for a snapshot.

        Later checks and goals are counted at once, but requests only when they are binned. While
        samples wait, the earlier counts are given, so that no rate is overstated.
        """
        packed = self.tally.packed()
        if self.samples:
            packed.counts, packed.statuses = self._settled
        else:
            self._settled = packed.counts, packed.statuses
        return packed

    def fail_afterwards(self, due_s: float) -> None:
        """A later check has failed on a request that was recorded as ok."""
        self.tally.counts["failed"] += 1
        self.periods[int(due_s + ROUNDING_S)].failed += 1

    def fail_unsent(self, due_s: float, outcome: int) -> None:
        """A request could not be made. It counts as failed, but not as sent."""
        self.tally.counts.update(unsent=1, goal_due=1 if self.meets_goal else 0)
        self.tally.statuses[name_of(outcome)] += 1
        self.fail_afterwards(due_s)

    def _count(self, outcomes: NDArray[np.intp], failed: Flags) -> Flags:
        """Count them by outcome, and say which were answered."""
        tally, counts = self.tally, np.bincount(outcomes)
        tally.counts.update(sent=outcomes.size, failed=int(np.count_nonzero(failed)))
        answers = np.zeros(OUTCOME_LIMIT, bool)
        for outcome in np.flatnonzero(counts).tolist():
            count = int(counts[outcome])
            tally.statuses[name_of(outcome)] += count
            answers[outcome] = is_answer(outcome)
            if answers[outcome]:
                tally.counts.update(answered=count, finished=count)
            elif outcome == SENT:
                tally.counts["finished"] += count
        return answers[outcomes]


def by_second(times_s: Floats) -> Iterator[tuple[int, slice | Flags]]:
    """Each second that has some of these times, and which they are."""
    if not times_s.size:
        return
    first, last = int(times_s.min()), int(times_s.max())
    if first == last:
        yield first, slice(None)
        return
    seconds = times_s.astype(np.intp)
    for second in (np.flatnonzero(np.bincount(seconds - first)) + first).tolist():
        yield second, seconds == second
