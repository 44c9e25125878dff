"""Listing runs from a store of 10,000 reports."""

import tempfile
import time
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bench.harness import ROUNDS, Bench
from bench.machine import engine
from bench.peers import nginx
from signallab.client.blocking import BlockingClient
from signallab.commands.runs import ExperimentRun, RunReport, RunsList
from signallab.load.quick import load_document
from signallab.results.runs import Report

REPORTS = 10_000
TARGET_MS = 200


def run(bench: Bench) -> None:
    report = real_report()
    with tempfile.TemporaryDirectory(prefix="bench-") as name:
        folder = Path(name, "runs")
        fill(folder, report)
        first, again, searched = [], [], []
        for each in range(1 if bench.quick else ROUNDS):
            data_dir = Path(name, f"data-{each}")
            data_dir.mkdir()
            with engine(data_dir=data_dir) as client:
                (data_dir / "runs").symlink_to(folder)  # Only now, so that nothing is cached.
                first.append(_listing_ms(client, RunsList(), 50))
                again.append(_listing_ms(client, RunsList(), 50))
                searched.append(_listing_ms(client, RunsList("no such experiment"), 0))
    bench.note(f"{REPORTS:,} reports of {len(msgspec.json.encode(report)):,} bytes each")
    bench.record("list the newest 50, first call", "ms", first, at_most=TARGET_MS)
    bench.record("list the newest 50, again", "ms", again, at_most=TARGET_MS)
    bench.record("search all of them for an experiment, first call", "ms", searched)


def fill(folder: Path, report: Report) -> None:
    """Store copies of the report, as if it had been run once a minute."""
    folder.mkdir(exist_ok=True)
    for job in range(REPORTS):
        copy = replace(report, job_id=job, started_ms=report.started_ms - job * 60_000)
        (folder / f"run-{copy.started_ms}-{job}.json").write_bytes(msgspec.json.encode(copy))


def real_report() -> Report:
    """Of a real load, with its time line repeated to a minute's length."""
    with nginx() as server, engine() as client:
        result = client.call(ExperimentRun(load_document(server.url, seconds=1, rate=5000)))
        assert result.name
        report = client.call(RunReport(result.name))
    report.loads["load"].seconds *= 60
    return report


def _listing_ms(client: BlockingClient, command: RunsList, expected: int) -> float:
    began = time.perf_counter()
    listing = client.call(command)
    took = time.perf_counter() - began
    assert len(listing.runs) == expected and not listing.warnings
    return took * 1000
