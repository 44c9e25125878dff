"""A load's numbers second by second, in a bounded number of rows."""

from msgspec import UNSET

from signallab.commands.snapshots import Row
from signallab.load.histogram import Histogram
from signallab.results.series import Second

#: A longer load's rows are merged in pairs, so its report and our memory stay small.
MAX_ROWS = 600
#: However many steps a journey has, each keeps at least this many rows.
_FEWEST_STEP_ROWS = 16


def rows_for_each(steps: int) -> int:
    """How many rows each step's time line may have, given the number of steps."""
    return min(max(2 * (MAX_ROWS // (steps or 1)), _FEWEST_STEP_ROWS), MAX_ROWS)


class Period:
    """What became of the requests of one row of the time line."""

    def __init__(self) -> None:
        self.sent = self.failed = self.missed = self.answered = 0
        #: The sum of each second's users, which `rows` turns into a mean.
        self.users = 0
        self.latency = Histogram()

    def add(self, other: "Period | Row") -> None:
        self.sent += other.sent
        self.failed += other.failed
        self.missed += other.missed
        self.answered += other.answered
        self.users += other.users
        if other.latency:
            self.latency.merge(other.latency)

    def row(self, second: int, step: str | None) -> Row:
        return Row(
            second=second,
            step=step,
            sent=self.sent,
            failed=self.failed,
            missed=self.missed,
            answered=self.answered,
            users=self.users,
            latency=self.latency.packed(),
        )


class TimeLine:
    """Collects the shards' rows. `most_rows` must be even."""

    def __init__(self, most_rows: int = MAX_ROWS) -> None:
        self.seconds_per_row = 1
        self._most_rows = most_rows
        self._last_second = -1
        self._periods: list[Period] = []

    def add(self, row: Row) -> None:
        self.reach(row.second)
        self._periods[row.second // self.seconds_per_row].add(row)

    def reach(self, second: int) -> None:
        """Have rows up to this second, also where nothing was due."""
        self._last_second = max(self._last_second, second)
        while second // self.seconds_per_row >= self._most_rows:
            for first, other in zip(self._periods[::2], self._periods[1::2], strict=False):
                first.add(other)
            del self._periods[1::2]
            self.seconds_per_row *= 2
        while len(self._periods) <= second // self.seconds_per_row:
            self._periods.append(Period())

    def rows(self, *, with_users: bool = False) -> list[Second]:
        rows = []
        for position, period in enumerate(self._periods):
            left = self._last_second + 1 - position * self.seconds_per_row
            ms = period.latency.latencies()
            rows.append(
                Second(
                    sent=period.sent,
                    failed=period.failed,
                    mean_ms=ms.mean_ms,
                    missed=period.missed,
                    p50_ms=ms.p50_ms,
                    p95_ms=ms.p95_ms,
                    p99_ms=ms.p99_ms,
                    answered=period.answered,
                    users=period.users // min(left, self.seconds_per_row) if with_users else UNSET,
                )
            )
        return rows
