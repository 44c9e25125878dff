"""The keywords of `Lab.load` and `Lab.find_capacity`. For each, None is the default.

`make reference` generates this from `signallab/load/options.py`.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Required, TypedDict


class _SharedKeywords(TypedDict, total=False):
    curl: str | None
    method: str | None
    headers: Mapping[str, Any] | Sequence[Sequence[str]] | None
    body: Any
    request: Mapping[str, Any] | None
    timeout_ms: int | None
    reply: str | None
    data: str | Path | None
    params: Mapping[str, Any] | None
    data_order: Literal["cycle", "per_user", "random", "unique"] | None
    data_encoding: str | None
    data_delimiter: str | None
    data_sheet: str | None
    data_skip: Sequence[int] | None
    data_keep: Sequence[int] | None
    vary: bool | None
    expect_status: Sequence[int] | int | None
    expect_body: str | None
    expect_body_without: str | None
    expect_json: Sequence[Mapping[str, Any] | str] | Mapping[str, Any] | str | None
    thresholds: Sequence[Mapping[str, Any] | str] | Mapping[str, Any] | str | None
    goal: Mapping[str, Any] | str | None
    concurrency: int | Literal["auto"] | None
    connections: int | None
    processes: int | None
    warmup_ms: int | None
    watch_pid: int | None
    scrape: str | None
    trace: bool | None
    subscribe: str | None
    qos: int | None
    cluster: bool | None
    name: str | None
    seed: int | None


class LoadKeywords(_SharedKeywords, total=False):
    rate: float | None
    max: bool | None
    users: int | None
    stages: Sequence[Mapping[str, Any] | str] | Mapping[str, Any] | str | None
    sweep: Mapping[str, Any] | str | None
    seconds: float | None
    count: int | None


class CapacityKeywords(_SharedKeywords, total=False):
    max_rate: Required[float]
    trial_seconds: float | None
