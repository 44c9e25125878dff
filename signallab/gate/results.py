"""What the gate is asked, and what it says. Side a is the baseline, and side b the candidate."""

from typing import Annotated, Literal

from msgspec import UNSET, Struct, UnsetType

from signallab.documents.fields import Part, about
from signallab.problems import Problem

Verdict = Literal["regression", "not_worse", "inconclusive"]
Metric = Literal[
    "rps", "error_rate", "p50_ms", "p90_ms", "p95_ms", "p99_ms", "mean_ms", "cpu_us_per_request"
]
DEFAULT_METRICS: tuple[Metric, ...] = (
    "rps",
    "p50_ms",
    "p95_ms",
    "error_rate",
    "cpu_us_per_request",
)
MAX_ROUNDS = 2000


class GateOptions(Part, kw_only=True):
    """`tolerance` is in %, and `seconds` is the length of each load."""

    tolerance: Annotated[float, about(ge=0, le=1000)] = 5
    max_seconds: Annotated[float, about(ge=1, le=86_400)] = 120
    max_rounds: Annotated[int, about(ge=3, le=MAX_ROUNDS)] = MAX_ROUNDS
    seconds: Annotated[float, about(ge=0.1, le=3600)] | None = None
    metrics: list[Metric] = []


class Finding(Struct, kw_only=True):
    """One metric of one load, or of one step of the journey that `journey` names."""

    node: str
    journey: str | UnsetType = UNSET
    metric: str
    #: The mean of each side's runs.
    a: float
    b: float
    #: From a to b in a typical round, in %; for `error_rate` in percentage points.
    change: float
    #: Holds the true change 95 times in 100, whenever the gate stops. None while rounds are few.
    interval: tuple[float, float] | None
    verdict: Verdict


class GateResult(Struct, kw_only=True):
    """A regression in any finding fails the gate, and `not_worse` takes all of them."""

    verdict: Verdict
    tolerance: float
    rounds: int
    seconds: float
    findings: list[Finding]
    warnings: list[Problem]
    #: The one run whose report is kept: the candidate's first.
    name: str | None = None

    @property
    def passed(self) -> bool:
        """What cannot be told from noise passes."""
        return self.verdict != "regression"
