"""What a load's shard reports while it runs."""

from msgspec import Struct

from signallab.problems import Problem
from signallab.results.events import Event
from signallab.results.load_events import EventSample
from signallab.results.samples import Failure, SlowRequest


class PackedHistogram(Struct, array_like=True):
    """A latency histogram in its wire form, with the buckets in use packed as bytes."""

    pairs: bytes
    sum_ms: float
    min_ms: float
    max_ms: float


class PackedDistribution(Struct, array_like=True):
    """Numbers of any size in their wire form: see `signallab.load.distribution.Distribution`."""

    values: bytes
    counts: bytes
    mean: float
    min: float
    max: float


class PackedTally(Struct, array_like=True):
    """Named counts and histograms: see `signallab.load.tally.Tally`."""

    counts: dict[str, int] = {}
    statuses: dict[str, int] = {}
    histograms: dict[str, PackedHistogram] = {}
    distributions: dict[str, PackedDistribution] = {}


class PackedBins(Struct, array_like=True):
    """Counts over time in their wire form: bins of `width_s` seconds, packed as bytes."""

    width_s: float
    values: bytes


class Row(Struct, array_like=True, kw_only=True):
    """What became of one second's requests since the last snapshot."""

    second: int
    #: None for what belongs to the whole load.
    step: str | None = None
    sent: int = 0
    failed: int = 0
    missed: int = 0
    answered: int = 0
    users: int = 0
    latency: PackedHistogram | None = None


class MetricRow(Struct, array_like=True):
    """What was recorded under one name in one second, since the last snapshot."""

    name: str
    second: int
    values: PackedDistribution


class Silence(Struct, array_like=True):
    """A time in which the target answered no waiting request, or in which a shard stood still."""

    from_s: float = 0
    length_s: float = 0

    def overlap(self, other: "Silence") -> "Silence":
        """The time that both have in common."""
        began = max(self.from_s, other.from_s)
        ended = min(self.from_s + self.length_s, other.from_s + other.length_s)
        return Silence(began, max(ended - began, 0))


class Example(Struct, array_like=True):
    """A sample request, which an event that covers its moment may show."""

    sample: EventSample
    has_failed: bool


class Published(Struct, array_like=True):
    """How many MQTT messages a shard stamped, and those of them that were not acknowledged."""

    shard: int
    count: int
    unconfirmed: list[tuple[int, bytes]]


class RequestBatch(Struct, array_like=True):
    """Some requests of one step, as the shard buffered them: see `workers.load.series.SAMPLE`."""

    step: str
    #: The load's start, by the clock of the samples.
    start: float
    samples: bytes
    #: The name of each outcome among them, those that have a latency, and those that are answers.
    statuses: dict[int, str]
    timed: list[int]
    answered: list[int]


class StatusLatencies(Struct, array_like=True):
    """The latencies of a step's requests with one status, in the buckets that are pushed."""

    step: str
    status: str
    counts: list[int]
    sum_s: float


class Snapshot(Event, kw_only=True):
    """One shard's numbers. All but the rows count from its start."""

    shard: int
    elapsed_s: float
    #: The part of `elapsed_s` in which requests, or passes, were being started.
    sending_s: float
    last_answer_s: float = 0
    cpu_s: float
    #: For how long it had no time to spare, because it was running or waiting for a core.
    busy_s: float = 0
    #: What belongs to no step, such as missed requests and connections.
    own: PackedTally
    steps: dict[str, PackedTally]
    passes: PackedTally | None = None
    #: The runs of timed groups. They are no requests, so they stand apart from `steps` and `rows`.
    groups: dict[str, PackedTally] = {}
    group_rows: list[Row] = []
    metric_rows: list[MetricRow] = []
    #: When requests were sent and when they were answered: see `signallab.load.flow.AnswerFlow`.
    flow: list[PackedBins] = []
    #: The longest few, in order of time.
    silences: list[Silence] = []
    longest_pause: Silence | None = None
    #: How many users stood at each step when their time was up.
    standing: dict[str, int] = {}
    rows: list[Row] = []
    failures: list[Failure] = []
    slowest: list[SlowRequest] = []
    examples: list[Example] = []
    #: The credentials that `failures`, `slowest` and `examples` may quote, to be masked.
    credentials: list[str] = []
    warnings: list[Problem] = []
    accelerated: bool = False
    #: Only in the last snapshot of a load that has subscribers.
    published: Published | None = None
    #: Only for a run with `out`. Like the rows, `requests` are those since the last snapshot.
    requests: list[RequestBatch] = []
    by_status: list[StatusLatencies] = []
    #: The address of its node, on a cluster.
    host: str | None = None
