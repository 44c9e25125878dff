"""One shard's numbers. Requests land in a flat buffer, and are binned in batches."""

import struct
from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from signallab.commands.loads import Snapshot
from signallab.documents.loads import Load
from signallab.errors import Problem
from signallab.load.tally import Period, Tally

#: An outcome is an HTTP status or an index here. Only the first two are answers.
OUTCOMES = (
    *("ok", "unexpected", "sent", "timeout", "refused", "reset", "unreachable", "tls", "dns"),
    *("denied", "address_in_use", "address_unavailable", "failed"),
)
OK, UNEXPECTED, SENT, TIMEOUT, RESET, FAILED = map(
    OUTCOMES.index, ("ok", "unexpected", "sent", "timeout", "reset", "failed")
)
#: Added to an HTTP status whose body lacks the expected text.
WRONG_BODY = 1000
#: A request that leaves this long after it was due is late.
LATE_S = 0.02
#: When it was due, sent and ended, by `perf_counter`, and its outcome.
SAMPLE = struct.Struct("4d")
#: Binning holds up the answers under way, so batches are small.
BATCH_BYTES = 2048 * SAMPLE.size

Floats = NDArray[np.float64]


class Recorder:
    def __init__(self, load: Load) -> None:
        self.samples = bytearray()
        self.received_bytes = 0
        self.tally = Tally()
        self.start = 0.0
        #: Requests missed or late, which the shard has yet to find the reason for.
        self.held_up = 0
        #: Without one, requests await no answer and so have no latency.
        self.timeout_s: float | None = None
        self._warmup_s = load.warmup_ms / 1000
        self._last_send_s = 0.0
        self._seconds: defaultdict[int, Period] = defaultdict(Period)
        self._warnings: dict[str, Problem] = {}
        self._is_ok = np.zeros(2 * WRONG_BODY, bool)
        self._is_ok[[OK, SENT, *((load.expect and load.expect.status) or range(200, 300))]] = True

    def warn(self, warning: Problem) -> None:
        """The first of each code is kept."""
        self._warnings.setdefault(warning.code, warning)

    def miss(self, dues: Floats) -> None:
        self.tally.counts["missed"] += dues.size
        self.held_up += dues.size
        for second, among in _by_second(self._offsets(dues)):
            self._seconds[second].missed += dues[among].size

    def flush(self) -> None:
        if self.samples:
            dues, began, ended, outcomes = np.frombuffer(bytes(self.samples)).reshape(-1, 4).T
            self.samples.clear()
            self._record(dues, began, ended, outcomes.astype(np.intp))

    def snapshot(self, shard: int, now: float, cpu_s: float) -> Snapshot:
        self.flush()
        tally = self.tally
        rows = [period.row(second) for second, period in self._seconds.items()]
        self._seconds.clear()
        return Snapshot(
            shard=shard,
            elapsed_s=max(now - self.start, 0),
            last_send_s=self._last_send_s,
            cpu_s=cpu_s,
            counts={**tally.counts, "received_bytes": self.received_bytes},
            statuses=dict(tally.statuses),
            latency=tally.latency.packed(),
            corrected=tally.corrected.packed(),
            lag=tally.lag.packed(),
            rows=rows,
            warnings=list(self._warnings.values()),
        )

    def _offsets(self, dues: Floats) -> Floats:
        """Seconds from the start. Rounding must not put a request into the second before."""
        return dues - (self.start - 5e-8)

    def _record(
        self, dues: Floats, began: Floats, ended: Floats, outcomes: NDArray[np.intp]
    ) -> None:
        tally, offsets = self.tally, self._offsets(dues)
        latency_ms, lag_s = (ended - began) * 1000, began - dues
        timed = offsets >= self._warmup_s
        tally.lag.record(lag_s[timed] * 1000)
        if self.timeout_s is None:
            timed[:] = False
        else:  # Time-outs are found by a sweep, which an answer that is too late may get past.
            outcomes[latency_ms > self.timeout_s * 1000] = TIMEOUT
        tally.corrected.record((ended - dues)[timed] * 1000)
        failed = ~self._is_ok[outcomes]
        for second, among in _by_second(offsets):
            part = Period()
            part.sent, part.failed = dues[among].size, int(failed[among].sum())
            part.latency.record(latency_ms[among][timed[among]])
            self._seconds[second].add(part)
            tally.latency.merge(part.latency)
            tally.counts.update(sent=part.sent, failed=part.failed)
        counts = np.bincount(outcomes)
        for outcome in np.flatnonzero(counts).tolist():
            is_status = outcome >= len(OUTCOMES)
            count = int(counts[outcome])
            tally.statuses[str(outcome % WRONG_BODY) if is_status else OUTCOMES[outcome]] += count
            if is_status or outcome in (OK, UNEXPECTED):
                tally.counts["answered"] += count
        self.held_up += int(np.count_nonzero(lag_s > LATE_S))
        self._last_send_s = max(self._last_send_s, float(began.max()) - self.start)


def _by_second(offsets: Floats) -> list[tuple[int, slice | NDArray[np.bool_]]]:
    first, last = int(offsets.min()), int(offsets.max())
    if first == last:
        return [(first, slice(None))]
    seconds = offsets.astype(np.intp)
    present = np.flatnonzero(np.bincount(seconds - first)) + first
    return [(second, seconds == second) for second in present.tolist()]
