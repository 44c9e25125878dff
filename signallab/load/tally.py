"""A load's totals and its time line, as shards keep them and as the supervisor merges them."""

from collections import Counter
from typing import Any

from msgspec.structs import asdict

from signallab.commands.loads import Row, Snapshot
from signallab.load.histogram import Histogram
from signallab.results.loads import LoadResult, Second

#: A longer load's rows are merged in pairs, so its report and our memory stay small.
MAX_ROWS = 600


class Tally:
    """`counts` has `sent`, `failed`, `missed` and `received_bytes`, and also:

    - `answered`: requests that got an answer of any kind
    - `resent`: requests sent again because their connection had gone stale
    - `generator`, `concurrency`: requests that were missed or late for that reason
    - `exhausted`: connections that this machine had no descriptor or port for
    """

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.statuses: Counter[str] = Counter()
        self.latency = Histogram()
        self.corrected = Histogram()
        self.lag = Histogram()

    def add(self, snapshot: Snapshot) -> None:
        self.counts.update(snapshot.counts)
        self.statuses.update(snapshot.statuses)
        self.latency.merge(snapshot.latency)
        self.corrected.merge(snapshot.corrected)
        self.lag.merge(snapshot.lag)

    def since(self, earlier: "Tally") -> "Tally":
        between = Tally()
        between.counts = self.counts - earlier.counts
        between.latency = Histogram.of_counts(self.latency.counts - earlier.latency.counts)
        between.corrected = Histogram.of_counts(self.corrected.counts - earlier.corrected.counts)
        return between

    def totals(self, seconds: float, **more: Any) -> LoadResult:
        """The numbers that thresholds judge, for a load that sent for this long."""
        sent, failed = self.counts["sent"], self.counts["failed"]
        return LoadResult(
            **asdict(self.latency.latencies()),
            sent=sent,
            ok=sent - failed,
            failed=failed,
            missed=self.counts["missed"],
            received_bytes=self.counts["received_bytes"],
            rps=round(sent / seconds, 3) if seconds > 0 else 0,
            # Significant digits, so that one failure in a billion is not rounded to none.
            error_rate=float(f"{100 * failed / sent:.6g}") if sent else 0,
            statuses=dict(self.statuses.most_common()),
            corrected=self.corrected.latencies() if self.corrected.count else None,
            **more,
        )


class Period:
    """What became of the requests that were due in one row of the time line."""

    def __init__(self) -> None:
        self.sent = self.failed = self.missed = 0
        self.latency = Histogram()

    def add(self, other: "Period | Row") -> None:
        self.sent += other.sent
        self.failed += other.failed
        self.missed += other.missed
        self.latency.merge(other.latency)

    def row(self, second: int) -> Row:
        return Row(second, self.sent, self.failed, self.missed, self.latency.packed())

    def shown(self) -> Second:
        ms = self.latency.latencies()
        return Second(
            self.sent, self.failed, ms.mean_ms, self.missed, ms.p50_ms, ms.p95_ms, ms.p99_ms
        )


class TimeLine:
    def __init__(self) -> None:
        self.seconds_per_row = 1
        self._periods: list[Period] = []

    def add(self, row: Row) -> None:
        self.reach(row.second)
        self._periods[row.second // self.seconds_per_row].add(row)

    def reach(self, second: int) -> None:
        """Have rows up to this second, also where nothing was due."""
        while second // self.seconds_per_row >= MAX_ROWS:
            for first, other in zip(self._periods[::2], self._periods[1::2], strict=False):
                first.add(other)
            del self._periods[1::2]
            self.seconds_per_row *= 2
        while len(self._periods) <= second // self.seconds_per_row:
            self._periods.append(Period())

    def rows(self) -> list[Second]:
        return [period.shown() for period in self._periods]
