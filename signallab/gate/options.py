"""What the gate is asked."""

from typing import Annotated, Literal

from msgspec import field

from signallab.documents.fields import Part, about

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
    #: Whether an inconclusive gate fails.
    is_strict: bool = field(name="strict", default=False)
