"""The `load` of a sending node or a journey."""

import math
import re
import sys
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, get_args

from msgspec import field, to_builtins

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.documents.json_checks import JsonCheck
from signallab.documents.logs.declared import DEFAULT_MAX_GAP_S, LogFile, MaxGap, Writes
from signallab.documents.logs.rates import steady_rates
from signallab.documents.messages import Qos, Status, Timeout
from signallab.documents.metrics import OWN_METRICS, statistic_in
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.text import cut, nearest

MIN_RATE = 0.1
MAX_RATE = 10_000_000
MAX_DURATION_MS = 86_400_000
MAX_TRIALS = 30
MAX_LEVELS = 32
#: Each change to a running load takes two stages.
MAX_STAGES = 400
#: A trial or a level also connects, waits for its last answers, and lets the target drain.
_AROUND_A_TRIAL_MS = 3000
MAX_CONCURRENCY = 16_384
DEFAULT_CONCURRENCY = 32
#: The most slots that `concurrency: "auto"` opens.
MAX_AUTO_CONCURRENCY = 4096
MAX_USERS = 100_000
MAX_COUNT = 10**12
#: Passes that a rate started may go on for this long after its end.
GRACE_S = 30
#: A drift is judged over at least this long a time at one level.
DRIFT_S = 8
MAX_SCRAPED_SERIES = 2000

Rate = Annotated[float, about("per second", ge=MIN_RATE, le=MAX_RATE)]
RateOrZero = Annotated[float, about("per second", ge=0, le=MAX_RATE)]
Duration = Annotated[int, about(ge=100, le=MAX_DURATION_MS)]
Moment = Annotated[int, about(ge=0, le=MAX_DURATION_MS)]
UserCount = Annotated[int, about(ge=1, le=MAX_USERS)]
Count = Annotated[int, about("end after this many requests, or passes", ge=1, le=MAX_COUNT)]
Slots = Annotated[int, about(ge=1, le=MAX_CONCURRENCY)]
Metric = Literal[
    "p50_ms",
    "p90_ms",
    "p95_ms",
    "p99_ms",
    "p999_ms",
    "corrected_p99_ms",
    "mean_ms",
    "max_ms",
    "ok_p50_ms",
    "ok_p90_ms",
    "ok_p95_ms",
    "ok_p99_ms",
    "ok_p999_ms",
    "ok_mean_ms",
    "ok_max_ms",
    "first_event_p50_ms",
    "first_event_p90_ms",
    "first_event_p95_ms",
    "first_event_p99_ms",
    "first_event_mean_ms",
    "first_event_max_ms",
    "between_events_p50_ms",
    "between_events_p90_ms",
    "between_events_p95_ms",
    "between_events_p99_ms",
    "between_events_mean_ms",
    "between_events_max_ms",
    "events_per_s",
    "per_token_p50_ms",
    "per_token_p90_ms",
    "per_token_p95_ms",
    "per_token_p99_ms",
    "per_token_mean_ms",
    "per_token_max_ms",
    "tokens_per_s_min",
    "tokens_per_s_p5",
    "tokens_per_s_p50",
    "tokens_per_s_mean",
    "input_tokens",
    "output_tokens",
    "output_tokens_per_s",
    "goodput_met",
    "goodput_share",
    "goodput_rps",
    "error_rate",
    "rps",
    "missed",
    "unfinished",
    "recovery_ms",
    "latency_drift",
    "memory_drift",
    "delivery_lost",
    "delivery_loss_rate",
    "delivery_duplicated",
    "delivery_p50_ms",
    "delivery_p90_ms",
    "delivery_p95_ms",
    "delivery_p99_ms",
    "delivery_max_ms",
]
#: How errors and the guide list the metrics.
METRIC_CHOICES = (*get_args(Metric), OWN_METRICS)


def is_metric(text: str) -> bool:
    """Whether it is a built-in metric, or a statistic of a named one, such as `depth.p95`."""
    return text in get_args(Metric) or bool(statistic_in(text))


def tidy_metric(written: Any) -> Any:
    """Built-in metrics may be written in any case, but users' names stay as they are."""
    if not isinstance(written, str):
        return written
    return written.strip() if "." in written else written.strip().lower()


class Stretch(NamedTuple):
    """A part of a profile in which the rate changes evenly."""

    first_rate: float
    last_rate: float
    ms: int

    @property
    def requests(self) -> float:
        return (self.first_rate + self.last_rate) * self.ms / 2000


class Shape(Part, tag_field="shape", tag=str.lower):
    """The base of a load's profiles, which say how its rate or its users change over time."""

    #: In a closed model nothing is ever due: each user goes on as soon as it is answered.
    is_closed: ClassVar[bool] = False
    #: Whether the gaps between requests are drawn from the seed.
    is_random: ClassVar[bool] = False

    @property
    def length_ms(self) -> int:
        """For how long requests are started."""
        return sum(each.ms for each in self.stretches())

    @property
    def longest_ms(self) -> int:
        """What a run's time-out must allow for."""
        return self.length_ms

    def stretches(self) -> list[Stretch]:
        """The rate over time. A shape that has no schedule has none."""
        return []

    @property
    def planned(self) -> int:
        """How many requests are due in all: the rate's integral, rounded up."""
        return math.ceil(round(math.fsum(each.requests for each in self.stretches()), 6))

    @property
    def peak_rate(self) -> float:
        return max((max(each[:2]) for each in self.stretches()), default=math.inf)

    def shown(self) -> dict[str, Any]:
        """As a load's result has it."""
        shown: dict[str, Any] = to_builtins(self)
        return shown


class Constant(Shape):
    """One rate throughout."""

    rate: Rate
    duration_ms: Duration

    def stretches(self) -> list[Stretch]:
        return [Stretch(self.rate, self.rate, self.duration_ms)]


class Ramp(Shape):
    """A rate that changes evenly."""

    start: RateOrZero = field(name="from")
    to: RateOrZero
    duration_ms: Duration

    def stretches(self) -> list[Stretch]:
        return [Stretch(self.start, self.to, self.duration_ms)]


class Steps(Shape):
    """A rate that changes by `step` every `every_ms`."""

    start: RateOrZero = field(name="from")
    step: Annotated[float, about("may be negative", ge=-MAX_RATE, le=MAX_RATE)]
    every_ms: Duration
    steps: Annotated[int, about(ge=1, le=100)]

    def stretches(self) -> list[Stretch]:
        rates = (round(self.start + self.step * n, 9) for n in range(self.steps))
        return [Stretch(rate, rate, self.every_ms) for rate in rates]

    def faults(self) -> Iterator[Problem]:
        last = self.stretches()[-1].last_rate
        if not 0 <= last <= MAX_RATE:
            yield problem("load.last_step", field="step", rate=last, max=MAX_RATE)
        if self.length_ms > MAX_DURATION_MS:
            most = MAX_DURATION_MS // self.steps
            yield problem("node.range", field="every_ms", min=100, max=most, value=self.every_ms)


class Spike(Shape):
    """`base`, but `peak` for `spike_ms` from `at_ms`."""

    base: RateOrZero
    peak: Rate
    at_ms: Moment
    spike_ms: Annotated[int, about(ge=1, le=MAX_DURATION_MS)]
    duration_ms: Duration

    def stretches(self) -> list[Stretch]:
        after_ms = self.duration_ms - self.at_ms - self.spike_ms
        parts = (self.base, self.at_ms), (self.peak, self.spike_ms), (self.base, after_ms)
        return [Stretch(rate, rate, ms) for rate, ms in parts if ms > 0]

    def faults(self) -> Iterator[Problem]:
        if self.at_ms + self.spike_ms > self.duration_ms:
            yield problem("load.spike_outside", field="spike_ms", duration_ms=self.duration_ms)


class Poisson(Shape):
    """Random arrivals at a mean rate, drawn from the seed."""

    is_random = True

    rate: Rate
    duration_ms: Duration

    def stretches(self) -> list[Stretch]:
        return [Stretch(self.rate, self.rate, self.duration_ms)]


class Max(Shape):
    """Each slot sends again as soon as it is answered."""

    is_closed = True

    duration_ms: Duration

    @property
    def length_ms(self) -> int:
        return self.duration_ms


class Stage(Part):
    """Moves evenly to `to`. With a duration of 0 it jumps there."""

    to: Annotated[float, about(ge=0, le=MAX_RATE)]
    duration_ms: Moment


StageList = Annotated[list[Stage], about(max_length=MAX_STAGES)]


def _stretches(start: float, stages: list[Stage]) -> list[Stretch]:
    levels = [start, *(stage.to for stage in stages)]
    return [
        Stretch(level, stage.to, stage.duration_ms)
        for level, stage in zip(levels, stages, strict=False)
        if stage.duration_ms
    ]


def _stage_faults(stages: list[Stage]) -> Iterator[Problem]:
    total_ms = sum(stage.duration_ms for stage in stages)
    if not 100 <= total_ms <= MAX_DURATION_MS:
        yield problem("node.range", field="stages", min=100, max=MAX_DURATION_MS, value=total_ms)


class Stages(Shape, kw_only=True):
    """A rate that ramps, holds and falls, without a gap."""

    start: RateOrZero = field(name="from", default=0)
    stages: StageList

    def stretches(self) -> list[Stretch]:
        return _stretches(self.start, self.stages)

    def faults(self) -> Iterator[Problem]:
        return _stage_faults(self.stages)


class PoissonStages(Stages, tag="poisson_stages"):
    """`stages` with random arrivals."""

    is_random = True


class Users(Shape, omit_defaults=True):
    """Users who each go on at their own pace: `users` for `duration_ms`, or `stages` that
    start from `users` or 0."""

    is_closed = True

    users: UserCount | None = None
    duration_ms: Duration | None = None
    stages: StageList = []

    @property
    def length_ms(self) -> int:
        return sum(each.ms for each in self.levels())

    @property
    def peak_users(self) -> int:
        return math.ceil(max((max(each[:2]) for each in self.levels()), default=0))

    def levels(self) -> list[Stretch]:
        """The number of users over time, where other shapes have a rate."""
        steady = [Stage(self.users or 0, self.duration_ms or 0)]
        return _stretches(self.users or 0, self.stages or steady)

    def faults(self) -> Iterator[Problem]:
        if bool(self.stages) == bool(self.duration_ms) or not (self.stages or self.users):
            yield problem("load.users_or_stages", field="users")
        elif not 0 < self.peak_users <= MAX_USERS:
            yield problem("node.range", field="stages", min=1, max=MAX_USERS, value=self.peak_users)
        elif self.stages:
            yield from _stage_faults(self.stages)


class Capacity(Shape):
    """Constant trials that search for the highest rate at which the thresholds hold."""

    max_rate: Rate
    trial_ms: Annotated[int, about(ge=100, le=600_000)] = 3000

    @property
    def length_ms(self) -> int:
        """The shortest search: one trial and its confirmation."""
        return 2 * self.trial_ms

    @property
    def longest_ms(self) -> int:
        return MAX_TRIALS * (self.trial_ms + _AROUND_A_TRIAL_MS)


Speed = Annotated[float, about(ge=0.001, le=1_000_000)]


class Replay(Shape):
    """On an http node: each request of a log at its own moment, below the node's URL. Routes such
    as `GET /items/{id}` are its steps. A 3xx or 4xx is ok where the log has the same."""

    file: LogFile
    speed: Speed = 1
    duration_ms: Annotated[Duration, about("end early")] | None = None
    writes: Writes = False
    max_gap_s: MaxGap = DEFAULT_MAX_GAP_S

    @property
    def length_ms(self) -> int:
        # Validation goes on after a file or a speed that could not be read.
        last_s = self.file.moments[-1] / self.speed if self.file.is_whole and self.speed else 0
        whole_ms = max(math.ceil(last_s * 1000) + 1, 100)
        return min(whole_ms, self.duration_ms or whole_ms)

    def stretches(self) -> list[Stretch]:
        rates = steady_rates(self.file.moments, self.speed, self.length_ms)
        return [Stretch(rate, rate, ms) for rate, ms in rates]

    @property
    def planned(self) -> int:
        return bisect_left(self.file.moments, self.length_ms / 1000 * self.speed)

    @property
    def peak_rate(self) -> float:
        return self.file.peak * self.speed

    def shown(self) -> dict[str, Any]:
        facts = {"file": self.file.name, "speed": self.speed, "duration_ms": self.length_ms}
        return {"shape": "replay", **facts}

    def faults(self) -> Iterator[Problem]:
        if self.length_ms > MAX_DURATION_MS:
            seconds, most = self.length_ms // 1000, MAX_DURATION_MS // 1000
            yield problem("replay.too_long", field="speed", seconds=seconds, max=most)


Profile = (
    Constant
    | Ramp
    | Steps
    | Stages
    | Spike
    | Poisson
    | PoissonStages
    | Max
    | Users
    | Capacity
    | Replay
)


class Sweep(Part, omit_defaults=True):
    """Runs the profile once for each level, with its peak at that level, and finds the knee."""

    users: Annotated[list[UserCount], about(max_length=MAX_LEVELS)] = []
    rate: Annotated[list[Rate], about(max_length=MAX_LEVELS)] = []

    @property
    def pace(self) -> Literal["rate", "users"]:
        return "users" if self.users else "rate"

    @property
    def levels(self) -> list[float]:
        return [*self.users, *self.rate]

    @classmethod
    def accept(cls, value: Any) -> Any:
        """On the command line it is written like `users=1,2,4`."""
        if not isinstance(value, str):
            return value
        match = re.fullmatch(r"\s*(users|rate)\s*[=:](.+)", value)
        if not match:
            raise LabError("sweep.invalid", value=cut(value, 60))
        return {match[1]: match[2].split(",")}

    def faults(self) -> Iterator[Problem]:
        if bool(self.users) == bool(self.rate):
            yield problem("command.one_of", names=["users", "rate"])
        elif len(self.levels) < 2 or any(a >= b for a, b in pairwise(self.levels)):
            yield problem("sweep.not_rising", field=self.pace)


_OPS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge"}
_THRESHOLD = re.compile(
    r"\s*(?:(.+?)\s*:\s*)?([\w.]+)\s*([<>]=?)"
    r"\s*(-?[0-9]*\.?[0-9]+(?:[eE][-+]?[0-9]{1,3})?|\{\{.+\}\})\s*(?:ms|%)?\s*"
)


def parse_threshold(text: str) -> dict[str, Any]:
    """Read the likes of `p95_ms<50`, or `pay:p95_ms<{{limit}}` for one step."""
    match = _THRESHOLD.fullmatch(text)
    if not match or not is_metric(match[2]):
        raise LabError("load.threshold_invalid", value=cut(text, 60), choices=METRIC_CHOICES)
    step = {"step": match[1]} if match[1] else {}
    value = match[4] if "{{" in match[4] else float(match[4])
    return {"metric": match[2], "op": _OPS[match[3]], "value": value, **step}


# A limit on one metric, such as p95 latency, that a load must keep to in order to pass.
class Threshold(Part, omit_defaults=True):
    metric: Annotated[str, about(accept=tidy_metric, shown="|".join(METRIC_CHOICES))]
    op: Literal["lt", "le", "gt", "ge"]
    value: Annotated[
        float,
        about(
            shown="number; error_rate, goodput_share and the drifts are in %",
            ge=-sys.float_info.max,
            le=sys.float_info.max,
        ),
    ]
    abort_window_ms: (
        Annotated[
            int, about("end the load once broken over this sliding window", ge=100, le=600_000)
        ]
        | None
    ) = None
    step: Annotated[str, about("a step or group, or the journey's id for its passes")] | None = None

    def faults(self) -> Iterator[Problem]:
        metric = self.metric
        if not is_metric(metric):
            shown, near = cut(metric, 60), nearest(metric, get_args(Metric))
            yield problem(
                "node.choice", field="metric", value=shown, choices=METRIC_CHOICES, **near
            )
        elif statistic_in(metric):
            if self.step is not None:
                yield problem("metric.of_whole", field="step", metric=metric)
        elif self.value < 0:
            yield problem("node.range", field="value", min=0, max="∞", value=self.value)
        elif metric == "goodput_share" and 0 < self.value <= 1:
            yield problem("goal.percent", field="value")

    @classmethod
    def accept(cls, value: Any) -> Any:
        """It may be written as text."""
        return parse_threshold(value) if isinstance(value, str) else value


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
        """What a run's time-out must allow for."""
        if self.sweep:
            return self.length_ms + len(self.sweep.levels) * _AROUND_A_TRIAL_MS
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
