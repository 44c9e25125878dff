"""Reports of loads that never ran, from seeded random latencies."""

import msgspec
import numpy as np

from signallab.comparison.sides import Measured
from signallab.load.histogram import Histogram
from signallab.results.loads import LoadResult
from signallab.results.runs import Report, StepEvent
from signallab.results.series import Second

STARTED_MS = 1_700_000_000_000


def load_of(rows, *, failed=0, missed=0, seconds_per_row=1, **more):
    """A load whose rows had these latencies. `failed` and `missed` are for each row, or a list."""
    whole, seconds = Histogram(), []
    counts = (np.broadcast_to(each, len(rows)).tolist() for each in (failed, missed))
    for samples, its_failed, its_missed in zip(rows, *counts, strict=True):
        whole.record(samples)
        tail = np.percentile(samples, (50, 95, 99)).round(3).tolist()
        seconds.append(Second(len(samples), its_failed, float(np.mean(samples)), its_missed, *tail))
    sent, length = whole.count, len(rows) * seconds_per_row
    failed, missed = sum(row.failed for row in seconds), sum(row.missed for row in seconds)
    facts = {
        "planned": sent + missed,
        "sent": sent,
        "ok": sent - failed,
        "failed": failed,
        "missed": missed,
        "duration_ms": length * 1000,
        "rps": sent / length,
        "error_rate": 100 * failed / sent,
        "statuses": {"200": sent - failed} | ({"503": failed} if failed else {}),
        "seconds": seconds,
        "seconds_per_row": seconds_per_row,
        "buckets": whole.buckets(),
        "started_ms": STARTED_MS,
        "target": "http://127.0.0.1:8080/",
        "profile": {"shape": "constant", "rate": 300, "duration_ms": length * 1000},
        "concurrency": 32,
    }
    return LoadResult(**msgspec.structs.asdict(whole.latencies()), **facts | more)


def latencies(seed, ms=10, *, seconds=10, rate=300):
    return np.random.default_rng(seed).lognormal(np.log(ms), 0.3, (seconds, rate))


def report_of(load=None, *, loads=None, **more):
    loads = {"load": load} if load else loads or {}
    ended_ms = STARTED_MS + round(max((each.duration_ms for each in loads.values()), default=0))
    steps = [
        StepEvent(ts=ended_ms, node_id=node, state="passed", load=each)
        for node, each in loads.items()
    ]
    facts = {"experiment": "Made up", "outcome": "passed", "steps": steps}
    return Report(version=5, started_ms=STARTED_MS, ended_ms=ended_ms, **facts | more)


def side(*loads):
    return [Measured.of(f"run-{n}.json", report_of(load)) for n, load in enumerate(loads)]


def as_signal_lab_wrote_it(report, version=5):
    """The report as JSON values, without any key that is ours alone."""

    def only(entry, keys):
        return {key: entry[key] for key in keys.split() if key in entry}

    written = msgspec.to_builtins(report)
    for step in written["steps"]:
        step["load"] = only(
            step["load"],
            "planned sent ok failed missed duration_ms received_bytes rps error_rate min_ms mean_ms"
            " max_ms p50_ms p90_ms p95_ms p99_ms statuses seconds histogram thresholds",
        )
        step["load"]["seconds"] = [
            only(row, "sent failed mean_ms") for row in step["load"]["seconds"]
        ]
    kept = only(written, "experiment seed profile params started_ms ended_ms outcome error steps")
    return kept | {"version": version}


def store(data_dir, name, report):
    path = data_dir / "runs" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(msgspec.json.encode(report))
    return path
