"""Every metric by its name: where a load's result has it, and which way it improves.

Thresholds, comparisons, the gate and charts all read from here, so a new measure is a new row.
"""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from msgspec import UNSET

from signallab.documents.metrics import Better, statistic_in
from signallab.results.loads import Delivery, LoadResult
from signallab.results.metrics import MetricSecond

#: A metric with one of these beginnings is read from that part of the result.
_PARTS = {
    "ok_": "successful",
    "corrected_": "corrected",
    "first_event_": "stream.first_event",
    "between_events_": "stream.between_events",
    "per_token_": "stream.tokens.per_token",
    "tokens_per_s_": "stream.tokens.request_per_s",
    "goodput_": "goodput",
    "delivery_": "delivery",
}
#: The path to each other metric that is not a key of the result itself.
_PATHS = {
    "events_per_s": "stream.events_per_s",
    "input_tokens": "stream.tokens.input",
    "output_tokens": "stream.tokens.output",
    "output_tokens_per_s": "stream.tokens.output_per_s",
    "unfinished": "journeys.unfinished",
}
_HIGHER_IS_BETTER = ("rps", "events_per_s", "output_tokens_per_s", "tokens_per_s_", "goodput_")
#: These say how much work there was, and not how well it was done.
_NEITHER_IS_BETTER = ("input_tokens", "output_tokens")
#: What comparisons and gates judge besides their usual metrics, in the loads that have it.
_FURTHER = (
    *("first_event_p50_ms", "first_event_p95_ms", "per_token_p50_ms", "per_token_p95_ms"),
    *("tokens_per_s_p50", "output_tokens_per_s", "input_tokens", "output_tokens"),
    *("goodput_share", "goodput_rps"),
)
_FURTHER_OF_EACH_NAME = ("mean", "p50", "p95")


def value_of(load: LoadResult, metric: str) -> float | None:
    """What was measured for a metric, or None if nothing was."""
    if metric == "error_rate" and not load.tries:
        return None
    found: Any = load
    for key in path_to(metric):
        found = found.get(key) if isinstance(found, dict) else getattr(found, key)
        if found is None or found is UNSET or (isinstance(found, Delivery) and not found.expected):
            return None
    value: float = found
    return value


@lru_cache(maxsize=1024)
def path_to(metric: str) -> tuple[str, ...]:
    """The keys that lead from a load's result to the metric."""
    if named := statistic_in(metric):
        return ("metrics", *named)
    for beginning, path in _PARTS.items():
        if metric.startswith(beginning):
            return (*path.split("."), metric.removeprefix(beginning))
    return tuple(_PATHS.get(metric, metric).split("."))


def better_of(metric: str, *loads: LoadResult) -> Better | None:
    """Which way a metric improves, or None if neither. For a user's metric, `loads` tell."""
    if named := statistic_in(metric):
        stated = (load.metrics[named[0]].better for load in loads if named[0] in load.metrics)
        return next(filter(None, stated), None)
    if metric in _NEITHER_IS_BETTER:
        return None
    return "higher" if metric.startswith(_HIGHER_IS_BETTER) else "lower"


def further_metrics(loads: Iterable[LoadResult]) -> list[str]:
    """The metrics of streams, of a goal and of the users' own that any of these loads has."""
    found: list[str] = []
    for load in loads:
        own = (f"{name}.{each}" for name in load.metrics for each in _FURTHER_OF_EACH_NAME)
        found += (metric for metric in (*_FURTHER, *own) if value_of(load, metric) is not None)
    return list(dict.fromkeys(found))


def series_of(load: LoadResult) -> dict[str, list[MetricSecond]]:
    """The time lines of a result besides its latencies, by the path to each one's totals."""
    of_stream = load.stream.seconds if load.stream else {}
    found = {_PARTS[f"{name}_"]: rows for name, rows in of_stream.items()}
    return found | {f"metrics.{name}": each.seconds for name, each in load.metrics.items()}
