"""The numbers of a set of requests: a whole load's, or one step's."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType

from signallab.results.metrics import MetricSecond, Statistics


class Second(Struct):
    """One row of the time line, which covers `seconds_per_row` seconds.

    Requests count in the row in which they were due, but `answered` goes by when answers came.
    """

    sent: int = 0
    failed: int = 0
    mean_ms: float | None = None
    missed: int = 0
    p50_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    #: None in reports that were written without it.
    answered: int | None = None
    #: A journey's users who were under way.
    users: int | UnsetType = UNSET


class Bar(Struct):
    """One bar of a latency histogram. The last has no upper bound, so its `upto_ms` is None."""

    upto_ms: float | None
    count: int


class Latencies(Struct, kw_only=True):
    """The minimum, mean, maximum and percentiles of response times; None without samples."""

    min_ms: float | None = None
    mean_ms: float | None = None
    max_ms: float | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    p999_ms: float | None = None


class Tokens(Struct, kw_only=True):
    """What a model read and wrote. The keys are explained in docs/streams.md."""

    #: Where the numbers come from: the server's `usage`, our count of events, or some of each.
    counted: Literal["usage", "events", "both"]
    input: int | None
    output: int
    output_per_s: float
    per_token: Latencies | None = None
    #: Of each request: its output tokens over its latency.
    request_per_s: Statistics | None = None


class Goodput(Struct, kw_only=True):
    """The requests that met the load's goal. `share` is in % of those that were due."""

    met: int
    share: float
    rps: float


class StreamResult(Struct, kw_only=True):
    """The events of streamed answers. The rate is that of all streams together."""

    events: int
    events_per_s: float
    first_event: Latencies | None = None
    between_events: Latencies | None = None
    tokens: Tokens | UnsetType = UNSET
    #: The time lines of `first_event` and `per_token`. Only a whole load has them, in its report.
    seconds: dict[str, list[MetricSecond]] = {}


class Series(Latencies, kw_only=True):
    """The numbers of a set of requests: a whole load's, or one step's."""

    sent: int = 0
    ok: int = 0
    failed: int = 0
    #: Failed requests that could not even be made, and so are not in `sent`.
    unsent: int = 0
    #: How many redirects were followed.
    redirects: int = 0
    #: The rate at which the target answered.
    rps: float = 0
    error_rate: float = 0
    statuses: dict[str, int] = {}
    #: The latencies of the ok requests alone.
    successful: Latencies | None = None
    corrected: Latencies | None = None
    stream: StreamResult | UnsetType = UNSET
    goodput: Goodput | UnsetType = UNSET
    #: By how many percent the latency grew while the load was steady. A journey's is its worst.
    latency_drift: float | None = None
    seconds: list[Second] = []
    #: Above 1 once a long load's rows have been merged to keep its report small.
    seconds_per_row: int = 1
    #: The full histogram as [bucket, count], without empty buckets. In the report only.
    buckets: list[tuple[int, int]] | UnsetType = UNSET

    @property
    def tries(self) -> int:
        """The requests that were sent, and those that could not be made."""
        return self.sent + self.unsent


class StepResult(Series, kw_only=True):
    """One step or timed group of a journey. Its `seconds` and `buckets` are in the report only."""

    step: str
