"""The lab host's numbers in Prometheus's text format."""

from collections.abc import Iterator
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

MEDIA_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_LOAD_LABELS = ("job_id", "experiment", "node")  # Prometheus keeps `job` for itself.
_LOAD_COUNTS = {
    "sent": "Requests that a running load has sent.",
    "ok": "Requests of a running load that succeeded.",
    "failed": "Requests of a running load that failed.",
    "missed": "Requests that were due in a running load and were not sent.",
}


@dataclass
class Metrics(Collector):
    vitals: Vitals
    restarts: int

    def text(self) -> bytes:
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
        yield from self._loads()

    def _loads(self) -> Iterator[Metric]:
        counters = {
            name: CounterMetricFamily(f"signallab_load_{name}", meaning, labels=_LOAD_LABELS)
            for name, meaning in _LOAD_COUNTS.items()
        }
        latency = HistogramMetricFamily(
            "signallab_load_latency_seconds", "Latencies of a running load.", labels=_LOAD_LABELS
        )
        for load in self.vitals.loads:
            labels = [str(load.job_id), load.experiment, load.node]
            for name, counter in counters.items():
                counter.add_metric(labels, getattr(load.so_far, name))
            bars = load.so_far.histogram
            bounds = [str(bar.upto_ms / 1000) for bar in bars if bar.upto_ms]
            total = sum(bar.count for bar in bars)
            buckets = list(zip(bounds, accumulate(bar.count for bar in bars), strict=False))
            seconds = (load.so_far.mean_ms or 0) * total / 1000
            latency.add_metric(labels, [*buckets, ("+Inf", total)], seconds)
        yield from counters.values()
        yield latency
