"""Whether a load can give what its `trace` and its thresholds on events ask for."""

from collections.abc import Iterator

from signallab.documents.load_shapes import Capacity, Users
from signallab.documents.loads import DRIFT_S, Load
from signallab.experiments import nodes
from signallab.experiments.nodes.journeys import runs_code, with_steps
from signallab.problems import Problem, problem

_WITH_HEADERS = ("http", "grpc", "mcp")
_DRIFTS = ("latency_drift", "memory_drift")


def event_problems(node: nodes.Node, load: Load) -> Iterator[Problem]:
    """Each would otherwise show only at the load's end, as a threshold without a value."""
    has_headers = runs_code(node) or any(each.type in _WITH_HEADERS for each in with_steps([node]))
    if load.trace and not has_headers:
        yield problem("load.trace_unsupported", field=("load", "trace"))
    for position, threshold in enumerate(load.thresholds):
        metric, place = getattr(threshold, "metric", ""), ("load", "thresholds", position)
        if metric not in ("recovery_ms", *_DRIFTS):
            continue
        if threshold.abort_window_ms:
            yield problem("event.no_window", field=(*place, "abort_window_ms"), metric=metric)
        if threshold.step and metric != "latency_drift":
            yield problem("metric.of_whole", field=(*place, "step"), metric=metric)
        if metric == "memory_drift" and not (load.watch_pid or load.scrape):
            yield problem("event.needs_memory", field=place)
        if metric in _DRIFTS and _steady_ms(load) < DRIFT_S * 1000:
            yield problem("event.needs_steady_load", field=place, metric=metric, seconds=DRIFT_S)


def _steady_ms(load: Load) -> int:
    """The longest time after the warm-up for which the load stays as it is."""
    profile = load.profile
    stretches = profile.levels() if isinstance(profile, Users) else profile.stretches()
    if not stretches:
        length_ms = profile.trial_ms if isinstance(profile, Capacity) else profile.length_ms
        return length_ms - load.warmup_ms
    longest = now_ms = since_ms = 0
    level = None
    for first, last, ms in stretches:
        since_ms = since_ms if first == last == level else now_ms
        now_ms, level = now_ms + ms, last if first == last else None
        if first == last:
            longest = max(longest, now_ms - max(since_ms, load.warmup_ms))
    return longest
