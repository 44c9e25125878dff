"""What a load's result says of the numbers that a journey recorded under names of its own."""

from msgspec import Struct

from signallab.documents.metrics import Better


class Statistics(Struct, kw_only=True):
    """Of any finite numbers. Percentiles have three significant digits; None without values."""

    count: int = 0
    min: float | None = None
    mean: float | None = None
    p5: float | None = None
    p50: float | None = None
    p90: float | None = None
    p95: float | None = None
    p99: float | None = None
    p999: float | None = None
    max: float | None = None


class MetricSecond(Struct, omit_defaults=True):
    """The values that were recorded during one row of the load's time line."""

    count: int = 0
    mean: float | None = None
    p50: float | None = None
    p95: float | None = None
    p99: float | None = None


class MetricResult(Statistics, kw_only=True):
    """One named metric. `count` includes the values of the warm-up, and nothing else does."""

    #: Which way a change is an improvement, if the document says so.
    better: Better | None = None
    #: In the report only.
    seconds: list[MetricSecond] = []
