"""The `load` of a sending node or a journey."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.json_checks import JsonCheck
from signallab.documents.load_shapes import (
    AROUND_A_TRIAL_MS,
    MAX_DURATION_MS,
    Capacity,
    Max,
    Moment,
    Profile,
    Replay,
    Sweep,
    Users,
)
from signallab.documents.messages import Qos, Status, Timeout
from signallab.documents.thresholds import Threshold
from signallab.problems import Problem, problem

MAX_CONCURRENCY = 16_384
DEFAULT_CONCURRENCY = 32
#: The most slots that `concurrency: "auto"` opens.
MAX_AUTO_CONCURRENCY = 4096
MAX_COUNT = 10**12
#: Passes that a rate started may go on for this long after its end.
GRACE_S = 30
#: A drift is judged only if the load stays at one level for at least this long.
DRIFT_S = 8
MAX_SCRAPED_SERIES = 2000

Count = Annotated[int, about("end after this many requests, or passes", ge=1, le=MAX_COUNT)]
Slots = Annotated[int, about(ge=1, le=MAX_CONCURRENCY)]
GoalTime = Annotated[float, about(ge=0.001, le=MAX_DURATION_MS)]


class Goal(Part, omit_defaults=True):
    """The most that a request may take to count as `goodput`."""

    latency_ms: GoalTime | None = None
    first_event_ms: GoalTime | None = None
    per_token_ms: GoalTime | None = None

    @classmethod
    def accept(cls, value: Any) -> Any:
        """On the command line it is one or more texts like `latency_ms=200,first_event_ms=50`."""
        texts = [value] if isinstance(value, str) else value
        if not (isinstance(texts, list) and all(isinstance(each, str) for each in texts)):
            return value
        pairs = (each.partition("=") for each in ",".join(texts).split(","))
        return {key.strip(): ms for key, _, ms in pairs}

    def faults(self) -> Iterator[Problem]:
        if not (self.latency_ms or self.first_event_ms or self.per_token_ms):
            yield problem("goal.empty", choices=self.__struct_fields__)


class Expect(Part, omit_defaults=True):
    """What counts as ok; by default any 2xx."""

    status: Annotated[list[Status], about(max_length=500)] = []
    contains: Annotated[str, about(scope="run", max_length=65_536)] = ""
    not_contains: Annotated[str, about(scope="run", max_length=65_536)] = ""
    json: Annotated[list[JsonCheck], about(accept=field_rules.one_or_more, max_length=16)] = []


class Subscribers(Part, omit_defaults=True):
    """MQTT: subscribers count and time what arrives. In 3.1.1 payloads gain a stamp."""

    topic: Annotated[
        str, about("a filter", scope="run", rule=field_rules.topic_filter, min_length=1)
    ]
    clients: Annotated[int, about(ge=1, le=10_000)] = 1
    qos: Annotated[Qos, about("default: as published")] | None = None
    url: Annotated[
        str,
        about(
            "default: the node's broker",
            scope="run",
            rule=field_rules.broker_url,
            accept=field_rules.trimmed,
        ),
    ] = ""
    wait_ms: Annotated[Timeout, about("of silence after the load; the rest is lost")] = 2000

    @classmethod
    def accept(cls, value: Any) -> Any:
        """A bare filter stands for one subscriber."""
        return {"topic": value} if isinstance(value, str) else value


class Load(Part):
    """Turns a node into a load test: its profile over time, its concurrency and its thresholds."""

    strict = True

    profile: Profile
    concurrency: Annotated[
        Slots | Literal["auto"],
        about(
            "requests or passes in flight; auto follows a rate",
            shown=f"integer 1..{MAX_CONCURRENCY} or auto, default {DEFAULT_CONCURRENCY}",
        ),
    ] = DEFAULT_CONCURRENCY
    connections: Annotated[Slots, about("HTTP/2 connections that carry them")] | None = None
    thresholds: Annotated[
        list[Threshold],
        about('or text, like "p95_ms<50"', accept=field_rules.one_or_more, max_length=16),
    ] = []
    processes: Annotated[int, about("default: enough for the peak rate", ge=1, le=1024)] | None = (
        None
    )
    vary: Annotated[bool, about("render templates for each request")] = False
    warmup_ms: Annotated[Moment, about("counted, but left out of latencies")] = 0
    expect: Expect | None = None
    goal: Goal | None = None
    cluster: Annotated[bool, about("run the shards on Ray")] = False
    count: Count | None = None
    watch_pid: Annotated[int, about("record this local process tree's use", ge=1)] | None = None
    scrape: Annotated[
        str,
        about(
            "the target's Prometheus endpoint, read each second; events name the series that moved",
            scope="run",
            rule=field_rules.optional_http_url,
            accept=field_rules.trimmed,
            is_url=True,
        ),
    ] = ""
    trace: Annotated[bool, about("send a W3C traceparent; samples then have a trace_id")] = False
    subscribe: Subscribers | None = None
    sweep: Sweep | None = None

    @property
    def length_ms(self) -> int:
        """For how long requests are started, at all levels of a sweep together."""
        return self.profile.length_ms * (len(self.sweep.levels) if self.sweep else 1)

    @property
    def longest_ms(self) -> int:
        """The longest that the load can take, which a run's time-out must allow for."""
        if self.sweep:
            return self.length_ms + len(self.sweep.levels) * AROUND_A_TRIAL_MS
        return self.profile.longest_ms

    @property
    def slots(self) -> int:
        """The most requests, or passes, that can be under way at once."""
        if isinstance(self.profile, Users):
            return self.profile.peak_users
        return MAX_AUTO_CONCURRENCY if self.concurrency == "auto" else self.concurrency

    def faults(self) -> Iterator[Problem]:
        profile = self.profile
        if profile.peak_rate == 0:
            yield problem("load.nothing_planned", field="profile")
        if self.concurrency == "auto" and isinstance(profile, Max):
            yield problem("load.auto_needs_rate", field="concurrency")
        if self.sweep and isinstance(profile, Capacity):
            yield problem("sweep.in_search", field="sweep")
        if self.sweep and isinstance(profile, Replay):
            yield problem("replay.fixed", field="sweep")
        for threshold in self.thresholds:
            if threshold.metric.startswith("goodput_") and not self.goal:
                yield problem("goal.missing", field="goal", metric=threshold.metric)
        if self.count and isinstance(profile, Capacity):
            yield problem("load.count_in_search", field="count")
        length_ms = profile.trial_ms if isinstance(profile, Capacity) else profile.length_ms
        if self.warmup_ms >= length_ms > 0:
            most = length_ms - 1
            yield problem("node.range", field="warmup_ms", min=0, max=most, value=self.warmup_ms)
