"""What a load measured. Keys that Signal Lab's own reports lack have defaults."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType


class Second(Struct):
    """One row of the time line: `LoadResult.seconds_per_row` seconds."""

    sent: int = 0
    failed: int = 0
    mean_ms: float | None = None
    missed: int = 0
    p50_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None


class Bar(Struct):
    upto_ms: float | None
    count: int


class ThresholdResult(Struct):
    metric: str
    op: str
    value: float
    actual: float | None = None
    held: bool = False


class Latencies(Struct, kw_only=True):
    min_ms: float | None = None
    mean_ms: float | None = None
    max_ms: float | None = None
    p50_ms: float | None = None
    p90_ms: float | None = None
    p95_ms: float | None = None
    p99_ms: float | None = None
    p999_ms: float | None = None


class HostShare(Struct):
    host: str
    shards: int
    sent: int
    cpu_percent: float


class Generator(Struct, omit_defaults=True):
    processes: int
    cpu_percent: float
    lag_p99_ms: float | None
    hosts: list[HostShare] = []


class Trial(Struct):
    rate: float
    held: bool
    p95_ms: float | None
    p99_ms: float | None
    error_rate: float
    missed: int


class CapacityResult(Struct):
    capacity_rps: float
    #: None while the search runs, and if it was cut short.
    limited_by: Literal["target", "generator", "concurrency", "max_rate"] | None
    trials: list[Trial]


class LoadResult(Latencies, kw_only=True):
    planned: int = 0
    sent: int = 0
    ok: int = 0
    failed: int = 0
    missed: int = 0
    duration_ms: float = 0
    received_bytes: int = 0
    rps: float = 0
    error_rate: float = 0
    statuses: dict[str, int] = {}
    seconds: list[Second] = []
    #: Above 1 once a long load's rows have been merged to keep its report small.
    seconds_per_row: int = 1
    histogram: list[Bar] = []
    thresholds: list[ThresholdResult] = []
    corrected: Latencies | None = None
    generator: Generator | None = None
    limited_by: Literal["generator", "concurrency"] | None = None
    #: When the first request was due, in Unix ms.
    started_ms: int | None = None
    #: What was asked for, so that runs can be checked for being comparable, and drawn.
    target: str | None = None
    profile: dict[str, str | float] | None = None
    concurrency: int | None = None
    capacity: CapacityResult | UnsetType = UNSET
    #: The full histogram as [bucket, count], without empty buckets. In the report only.
    buckets: list[tuple[int, int]] | UnsetType = UNSET
