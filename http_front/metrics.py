"""The lab host's numbers in Prometheus's text format."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from signallab.commands.host import Vitals
from signallab.results.loads import LoadResult
from signallab.results.series import Bar, Series

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_LOAD_LABELS = ("job_id", "experiment", "node")  # Prometheus keeps `job` for itself.
_COUNTS = {
    "sent": "Requests that a {} has sent.",
    "ok": "Requests of a {} that succeeded.",
    "failed": "Requests of a {} that failed.",
}


@dataclass
class Metrics(Collector):
    """One reading of the host, as a Prometheus collector."""

    vitals: Vitals
    restarts: int

    def text(self) -> bytes:
        """The body of `/metrics`."""
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        jobs = GaugeMetricFamily("signallab_jobs", "Running jobs.", labels=["kind"])
        # The usual kinds are always there, so that a graph falls to 0 rather than breaking off.
        usual = dict.fromkeys(("experiment", "load", "emulator", "netsim"), 0)
        for kind, count in (usual | self.vitals.jobs).items():
            jobs.add_metric([kind], count)
        yield jobs
        yield CounterMetricFamily(
            "signallab_job_crashes", "Workers that crashed or hung.", self.vitals.crashes
        )
        yield CounterMetricFamily(
            "signallab_supervisor_restarts", "Times that the supervisor was lost.", self.restarts
        )
        loads = [
            ([str(load.job_id), load.experiment, load.node], load.so_far)
            for load in self.vitals.loads
        ]
        steps = [([*labels, step.step], step) for labels, load in loads for step in load.steps]
        yield from _requests("load", _LOAD_LABELS, loads)
        yield from _requests("step", (*_LOAD_LABELS, "step"), steps)
        yield from _pacing(loads)


def _requests(
    whose: str, label_names: Sequence[str], rows: Sequence[tuple[list[str], Series]]
) -> Iterator[Metric]:
    """Counts and latencies, of whole loads or of their steps."""
    for key, meaning in _COUNTS.items():
        counter = CounterMetricFamily(
            f"signallab_{whose}_{key}", meaning.format(whose), labels=label_names
        )
        for labels, series in rows:
            counter.add_metric(labels, getattr(series, key))
        yield counter
    by_status = CounterMetricFamily(
        f"signallab_{whose}_requests",
        f"Requests of a {whose} by their status or outcome.",
        labels=(*label_names, "status"),
    )
    for labels, series in rows:
        for status, count in series.statuses.items():
            by_status.add_metric([*labels, status], count)
    yield by_status
    latency = HistogramMetricFamily(
        f"signallab_{whose}_latency_seconds", f"Latencies of a {whose}.", labels=label_names
    )
    for labels, series in rows:
        bars = _bars(series)
        bounds = [str(bar.upto_ms / 1000) for bar in bars if bar.upto_ms]
        total = sum(bar.count for bar in bars)
        buckets = list(zip(bounds, accumulate(bar.count for bar in bars), strict=False))
        seconds = (series.mean_ms or 0) * total / 1000
        latency.add_metric(labels, [*buckets, ("+Inf", total)], seconds)
    yield latency


def _bars(series: Series) -> list[Bar]:
    if isinstance(series, LoadResult):
        return series.histogram
    # It imports numpy, which an idle host does not need.
    from signallab.load.histogram import Histogram

    return Histogram.of_buckets(series.buckets or ()).bars()


def _pacing(loads: Sequence[tuple[list[str], LoadResult]]) -> Iterator[Metric]:
    missed = CounterMetricFamily(
        "signallab_load_missed",
        "Requests that were due in a load and were not sent.",
        labels=_LOAD_LABELS,
    )
    in_flight = GaugeMetricFamily(
        "signallab_load_in_flight", "Requests that await an answer.", labels=_LOAD_LABELS
    )
    users = GaugeMetricFamily(
        "signallab_load_users", "A journey's users who are under way.", labels=_LOAD_LABELS
    )
    passes = CounterMetricFamily(
        "signallab_load_passes", "A journey's passes.", labels=(*_LOAD_LABELS, "state")
    )
    for labels, load in loads:
        missed.add_metric(labels, load.missed)
        if load.recent:
            in_flight.add_metric(labels, load.recent.in_flight)
            if isinstance(load.recent.users, int):
                users.add_metric(labels, load.recent.users)
        if load.journeys:
            for state in ("started", "completed", "failed"):
                passes.add_metric([*labels, state], getattr(load.journeys, state))
    yield from (missed, in_flight, users, passes)
