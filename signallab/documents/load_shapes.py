"""The shapes of a load: how its rate or its users change with time."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from msgspec import field, to_builtins

from signallab.documents.fields import Part, about
from signallab.documents.logs.declared import DEFAULT_MAX_GAP_S, LogFile, MaxGap, Writes
from signallab.documents.logs.rates import steady_rates
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.text import cut

MIN_RATE = 0.1
MAX_RATE = 10_000_000
MAX_DURATION_MS = 86_400_000
MAX_TRIALS = 30
MAX_LEVELS = 32
#: Each change to a running load takes two stages.
MAX_STAGES = 400
#: The time that a trial or a sweep's level needs besides sending: to connect, to wait for the last
#: answers, and to let the target drain.
AROUND_A_TRIAL_MS = 3000
MAX_USERS = 100_000

Rate = Annotated[float, about("per second", ge=MIN_RATE, le=MAX_RATE)]
RateOrZero = Annotated[float, about("per second", ge=0, le=MAX_RATE)]
Duration = Annotated[int, about(ge=100, le=MAX_DURATION_MS)]
Moment = Annotated[int, about(ge=0, le=MAX_DURATION_MS)]
UserCount = Annotated[int, about(ge=1, le=MAX_USERS)]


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

    #: Whether it is a closed model: there is no schedule, and each user sends again as soon as it
    #: is answered.
    is_closed: ClassVar[bool] = False
    #: Whether the gaps between requests are drawn from the seed.
    is_random: ClassVar[bool] = False

    @property
    def length_ms(self) -> int:
        """For how long requests are started."""
        return sum(each.ms for each in self.stretches())

    @property
    def longest_ms(self) -> int:
        """The longest that the load can take, which a run's time-out must allow for."""
        return self.length_ms

    def stretches(self) -> list[Stretch]:
        """The rate over time. It is empty for a shape without a schedule, such as `max`."""
        return []

    def levels(self) -> list[Stretch]:
        """What is asked for over time: the rate, unless the shape counts users."""
        return self.stretches()

    @property
    def planned(self) -> int:
        """How many requests are due in all: the rate's integral, rounded up."""
        return math.ceil(round(math.fsum(each.requests for each in self.stretches()), 6))

    @property
    def peak_rate(self) -> float:
        return max((max(each[:2]) for each in self.stretches()), default=math.inf)

    def shown(self) -> dict[str, Any]:
        """The profile as a load's result shows it."""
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
        return MAX_TRIALS * (self.trial_ms + AROUND_A_TRIAL_MS)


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
        # Validation also asks this when the file or the speed could not be read.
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
