"""What a load measured. Keys that Signal Lab's own reports lack have defaults."""

from typing import Any, Literal

from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import replace

from signallab.results.load_events import LoadEvent, Scraped
from signallab.results.metrics import MetricResult
from signallab.results.samples import Failure, SlowRequest
from signallab.results.series import Bar, Latencies, Series, StepResult

Limit = Literal["target", "generator", "concurrency"]
NoKnee = Literal["still_growing", "never_grew", "generator", "concurrency", "cut_short"]
#: If more than this share failed in a run that passed, the share is shown beside "passed".
NOTABLE_PERCENT = 1


class ThresholdResult(Struct):
    """A threshold together with the value that was measured, and whether it held."""

    metric: str
    op: str
    value: float
    actual: float | None = None
    held: bool = False
    step: str | UnsetType = UNSET

    @property
    def label(self) -> str:
        """The metric as the command line writes it, such as `pay:p95_ms`."""
        return f"{self.step}:{self.metric}" if self.step else self.metric


class HostShare(Struct):
    """What one machine of a cluster contributed to a load, and how busy it was."""

    host: str
    shards: int
    sent: int
    cpu_percent: float


class Generator(Struct, omit_defaults=True):
    """How hard our own processes worked on a load, which shows whether they limited it."""

    processes: int
    cpu_percent: float
    lag_p99_ms: float | None
    hosts: list[HostShare] = []
    lag_p50_ms: float | None = None
    #: The slots that were opened, which matters with `concurrency: "auto"`.
    slots: int | None = None
    #: Whether the compiled accelerator carried the requests, or Python alone.
    engine: Literal["accelerator", "python"] | None = None


class Trial(Struct):
    """One rate that a capacity search tried, and whether the target held up under it."""

    rate: float
    held: bool
    p95_ms: float | None
    p99_ms: float | None
    error_rate: float
    missed: int
    #: None in reports that were written without them.
    ok_rps: float | None = None
    p50_ms: float | None = None


class CapacityResult(Struct):
    """The highest rate that held in a capacity search, what limited it, and each trial."""

    capacity_rps: float
    #: None while the search runs, and if it was cut short.
    limited_by: Literal["target", "generator", "concurrency", "max_rate"] | None
    trials: list[Trial]


class Phases(Struct, kw_only=True):
    """Where the time went: opening connections, and waiting for an answer to begin."""

    connections: int
    connect: Latencies | None = None
    tls: Latencies | None = None
    first_byte: Latencies | None = None
    #: MQTT clients whose connection the broker or the network ended.
    dropped: int = 0


class Delivery(Latencies, kw_only=True):
    """What a load's MQTT subscribers got. The keys are explained in docs/mqtt.md."""

    expected: int
    delivered: int
    lost: int
    loss_rate: float | None
    duplicated: int
    unconfirmed: int
    reconnects: int = 0
    cpu_percent: float = 0


class SessionCounts(Latencies, kw_only=True):
    """A load's MCP sessions. The times are those of its handshakes."""

    opened: int
    closed: int
    #: Sessions that the server had forgotten.
    expired: int


class Usage(Struct):
    """A watched process tree during one row of the time line. One busy core is 100 %."""

    cpu_percent: float
    memory_mb: float


class Watched(Struct, kw_only=True):
    """What the process tree of `watch_pid` used. `seconds` has the rows of the load's own."""

    pid: int
    name: str
    cpu_s: float
    peak_memory_mb: float
    seconds: list[Usage] = []


class Recent(Struct, kw_only=True):
    """The last second of a load that is still running."""

    rps: float
    p95_ms: float | None
    failed: int
    missed: int
    in_flight: int
    #: How long the oldest request in flight has waited.
    waiting_ms: float | None
    users: int | UnsetType = UNSET


class Passes(Latencies, kw_only=True):
    """A journey's passes. The times are those of completed passes, with their pauses."""

    started: int = 0
    completed: int = 0
    failed: int = 0
    #: Passes that were still under way when the load ended.
    unfinished: int = 0
    #: Passes that were due at the load's rate, but never started.
    missed: int = 0
    #: Times that a user's setup failed. The user tries again after a pause.
    setups_failed: int = 0
    #: Teardowns that went well, and those in which a step failed or that ran out of time.
    teardowns: int = 0
    teardowns_failed: int = 0
    #: The `unique` table that ended the load, once every one of its rows had been used.
    all_rows_used: str | UnsetType = UNSET


class UserCounts(Struct, kw_only=True):
    """What became of the users who had a turn."""

    worked: int
    #: Users who waited for over a tenth of the load on requests that got no answer, or who finished
    #: no pass.
    stuck: int
    #: Users whose setup never succeeded.
    never_started: int
    #: Under `users` or `max`: the share of all users' time that went to unanswered requests and
    #: failed setups.
    lost_percent: float | None = None


class Span(Struct):
    """A stretch of time, from this many seconds after the run began."""

    from_s: float
    for_s: float


class LoadResult(Series, kw_only=True):
    """All that a load measured. The keys are explained in docs/load.md."""

    planned: int = 0
    missed: int = 0
    duration_ms: float = 0
    received_bytes: int = 0
    #: The rate at which requests were sent.
    offered_rps: float | None = None
    histogram: list[Bar] = []
    thresholds: list[ThresholdResult] = []
    generator: Generator | None = None
    limited_by: Limit | None = None
    #: Whether the latencies include our own delay, and so say little about the target.
    latencies_ours: bool = False
    #: When the first request was due, in Unix ms and in seconds since the run began.
    started_ms: int | None = None
    start_s: float = 0
    #: Requests that were still under way, as when the load was stopped, and how long they had been.
    unanswered: int = 0
    unanswered_ages: Latencies | UnsetType = UNSET
    #: The longest time in which the target answered nothing, if that was unusually long.
    silence: Span | UnsetType = UNSET
    users: UserCounts | UnsetType = UNSET
    #: How often an HTTP/2 server refused to take a request.
    refused_streams: int = 0
    #: What was asked for, so that runs can be checked for being comparable, and drawn.
    target: str | None = None
    profile: dict[str, Any] | None = None
    concurrency: int | None = None
    goal: dict[str, float] | UnsetType = UNSET
    #: Messages that answered no request.
    unsolicited: int = 0
    #: What happened, in order of time. A steady load has none.
    events: list[LoadEvent] = []
    #: The longest recovery. It is 0 if nothing went wrong, and None if the load ended in trouble.
    recovery_ms: float | None = None
    #: By how many percent the target's memory grew while the load was steady.
    memory_drift: float | None = None
    scraped: Scraped | UnsetType = UNSET
    failures: list[Failure] = []
    slowest: list[SlowRequest] = []
    phases: Phases | None = None
    sessions: SessionCounts | UnsetType = UNSET
    delivery: Delivery | UnsetType = UNSET
    watched: Watched | UnsetType = UNSET
    cpu_us_per_request: float | UnsetType = UNSET
    steps: list[StepResult] = []
    #: Timed groups. Their `sent` counts runs of the group, which no other count includes.
    groups: list[StepResult] = []
    metrics: dict[str, MetricResult] = {}
    journeys: Passes | UnsetType = UNSET
    recent: Recent | UnsetType = UNSET
    capacity: CapacityResult | UnsetType = UNSET
    sweep: "SweepResult | UnsetType" = UNSET

    @property
    def ok_per_s(self) -> float:
        """`rps` without the answers that failed. It is 0 for a result without `seconds`."""
        answered = sum(row.answered or 0 for row in self.seconds)
        return round(self.rps * min(self.ok / answered, 1), 3) if answered else 0

    @property
    def parts(self) -> list[StepResult]:
        """A journey's steps and timed groups."""
        return [*self.steps, *self.groups]

    @property
    def notable_failures(self) -> float | None:
        """The share in % of requests or passes that failed, if it is above `NOTABLE_PERCENT`."""
        passes = self.journeys or Passes()
        of_passes = 100 * passes.failed / (passes.completed + passes.failed or 1)
        of_levels = [each.notable_failures or 0 for each in self.sweep.levels] if self.sweep else []
        percent = max(self.error_rate, of_passes, *of_levels)
        return percent if percent > NOTABLE_PERCENT else None

    @property
    def all_events(self) -> list[LoadEvent]:
        """Its events, and in a sweep those of the other levels too."""
        levels = self.sweep.levels if self.sweep else []
        events = [event for level in levels for event in level.events]
        return events + [event for event in self.events if event not in events]

    def without_report_data(self) -> "LoadResult":
        """A copy without the long lists that only comparing and drawing need."""
        steps, groups = (
            [replace(part, seconds=[], buckets=UNSET) for part in parts]
            for parts in (self.steps, self.groups)
        )
        metrics = {name: replace(metric, seconds=[]) for name, metric in self.metrics.items()}
        stream = replace(self.stream, seconds={}) if self.stream else UNSET
        return replace(
            self, buckets=UNSET, steps=steps, groups=groups, metrics=metrics, stream=stream
        )

    def without_lists(self) -> "LoadResult":
        """A copy with the totals alone: no time line, histogram or sampled requests."""
        bare = replace(self, seconds=[], histogram=[], failures=[], slowest=[], scraped=UNSET)
        watched = self.watched and replace(self.watched, seconds=[])
        return replace(bare.without_report_data(), watched=watched)


class SweepLevel(LoadResult, kw_only=True):
    """One level of a sweep: its load's own result, without the long lists."""

    level: float
    #: How many requests succeeded each second.
    ok_rps: float
    #: Whether it would have passed as a load of its own.
    held: bool

    @property
    def headline(self) -> dict[str, float | None]:
        """The figures that a table of the levels shows for this level."""
        names = ("ok_rps", "p50_ms", "p95_ms", "p99_ms", "error_rate", "missed")
        figures = {name: getattr(self, name) for name in names}
        if self.stream:
            figures["first_event_p95_ms"] = (self.stream.first_event or Latencies()).p95_ms
            if tokens := self.stream.tokens:
                figures["per_token_p95_ms"] = (tokens.per_token or Latencies()).p95_ms
                figures["output_tokens_per_s"] = tokens.output_per_s
            else:
                figures["events_per_s"] = self.stream.events_per_s
        if self.goodput:
            figures |= {"goodput_share": self.goodput.share, "goodput_rps": self.goodput.rps}
        return figures


class SweepResult(Struct, kw_only=True):
    """The levels of a sweep that have run, and the last one at which throughput kept up."""

    of: Literal["users", "rate"]
    knee: float | None
    #: Why `knee` is None.
    no_knee: NoKnee | None
    #: The level that the load's own numbers are of.
    shown_level: float
    levels: list[SweepLevel]
