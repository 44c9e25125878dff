"""Replaying access logs: how true the moments are by nginx's clock, and a million lines."""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench.generators import measured, ours
from bench.harness import Bench
from bench.logs import arrivals, logging_nginx
from bench.machine import SERVER_CORE, engine
from bench.peers import nginx, on_core
from signallab.client.blocking import BlockingClient
from signallab.commands.runs import ExperimentRun
from signallab.documents.attaching import attach
from signallab.experiments.experiment import Experiment
from signallab.importing import ImportOptions
from signallab.importing.formats import import_file
from signallab.results.loads import LoadResult

SPEED = 2
#: A line of a log at 1,000 requests a second. It is replayed at `FAST` times that.
_LINE = (
    '10.1.{0}.{1} - - [10/Oct/2026:12:{2:02}:{3:02} +0200] "GET /api/v{4}/{5}?page={0} HTTP/1.1"'
    ' 200 5120 "https://shop.example/" "Mozilla/5.0 (X11; Linux x86_64) Firefox/140.0"\n'
)
#: More than get numbers of their own.
_ROUTES = 40
FAST = 20
_IMPORT = """
import resource, sys, time
from signallab.importing import ImportOptions
from signallab.importing.formats import import_file
began = time.perf_counter()
import_file(sys.argv[1], ImportOptions())
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
"""


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(prefix="replay-") as name, engine(None) as client:
        # One-second stamps can give back only a steady rate. Milliseconds give back any.
        for log, shape in (("combined", "constant"), ("json", "poisson")):
            _moments(bench, client, Path(name), log, shape)
        _large(bench, client, Path(name) / "large.log")


def _replayed(client: BlockingClient, log: Path, url: str, speed: float, **load: Any) -> LoadResult:
    document = import_file(log, ImportOptions(base_url=url, speed=speed)).document
    document["nodes"][0]["load"] |= load
    return client.call(ExperimentRun(attach(document, Experiment))).loads["replay"]


def _moments(bench: Bench, client: BlockingClient, folder: Path, log: str, shape: str) -> None:
    first, again = folder / log, folder / f"{log}-again"
    with logging_nginx(first) as server:
        path = f"/v{{{{random_int(1, {_ROUTES})}}}}/items/{{{{counter}}}}"
        known = ours(server.url + path, 2 * bench.seconds, 500, vary=True)
        known["nodes"][0]["load"]["profile"]["shape"] = shape
        measured(client, known)
    with logging_nginx(again) as server:
        _replayed(client, first / f"{log}.log", server.url, SPEED, processes=2)
    logged, replayed = arrivals(first), arrivals(again)
    is_same = sorted(each[1] for each in logged) == sorted(each[1] for each in replayed)
    name = f"{shape} load, {log} log, {SPEED}× on 2 processes"
    bench.record(f"{name}: same requests", "", is_same, at_least=1)
    due = {request: replayed[0][0] + (at - logged[0][0]) / SPEED for at, request in logged}
    worst_ms = 1000 * max(abs(at - due[request]) for at, request in replayed)
    bench.record(f"{name}: worst moment", "ms", worst_ms, at_most=50)


def _large(bench: Bench, client: BlockingClient, log: Path) -> None:
    count = 100_000 if bench.quick else 1_000_000
    with log.open("w") as file:
        file.writelines(
            _LINE.format(n % 250, n % 199, *divmod(n // 1000, 60), n % _ROUTES, n * 7919 % count)
            for n in range(count)
        )
    seconds, peak_mb = subprocess.check_output([sys.executable, "-c", _IMPORT, log]).split()
    bench.record(f"Import of {count:,} lines", "s", float(seconds))
    bench.record(f"Import of {count:,} lines, peak memory", "MB", float(peak_mb))
    with nginx(prefix=on_core(SERVER_CORE)) as server:
        load = _replayed(client, log, server.url, FAST)
    name = f"Their replay at {FAST * 1000:,} req/s"
    bench.record(f"{name}: sent", "%", 100 * load.sent / count, at_least=99)
    adds_up = load.sent + load.missed == load.planned == count
    bench.record(f"{name}: sent + missed = planned", "", adds_up, at_least=1)
    assert load.generator
    bench.record(f"{name}: CPU", "%", load.generator.cpu_percent)
