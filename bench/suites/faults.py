"""Kills or freezes workers at seeded random moments, and counts what hangs or is left behind."""

import random
import signal
import socket
import tempfile
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from bench.harness import Bench
from bench.machine import engine
from signallab.client.blocking import BlockingClient
from signallab.commands.base import Job
from signallab.commands.jobs import JobsList
from signallab.commands.runs import ExperimentRun
from signallab.commands.sends import Listen
from signallab.errors import LabError
from signallab.results.reports import read_report

SEED = 2024
LANES = 8
FIRST_PORT = 19_000
FROZEN_SHARE = 0.25
#: A call has hung if it is still unanswered this long after its worker was hit.
PATIENCE_S = 15


def run(bench: Bench) -> None:
    wanted = 2 * LANES if bench.quick else 200
    with tempfile.TemporaryDirectory() as folder, engine(data_dir=Path(folder)) as client:
        client.call(Listen("127.0.0.1:0", seconds=0.1))
        idle = set(psutil.Process().children(recursive=True))
        with ThreadPoolExecutor(LANES) as lanes:
            hits = [
                hit
                for lane in lanes.map(
                    lambda lane: _lane(client, lane, wanted // LANES), range(LANES)
                )
                for hit in lane
            ]
        left = set(psutil.Process().children(recursive=True)) - idle
        open_ports = sum(map(_is_taken, range(FIRST_PORT, FIRST_PORT + 2 * LANES)))
        reports = list(Path(folder, "runs").iterdir())
        unreadable = sum(not _parses(path) for path in reports)
    kinds = Counter(f"{kind} {how}" for kind, how, _ in hits)
    bench.note(", ".join(f"{count} {what}" for what, count in sorted(kinds.items())))
    bench.record("Workers killed or frozen", "workers", len(hits), at_least=wanted)
    bench.record("Calls that hung", "calls", sum(s >= PATIENCE_S for *_, s in hits), at_most=0)
    for how in ("killed", "frozen"):
        slowest = max((seconds for _, hit, seconds in hits if hit == how), default=0)
        bench.record(f"Slowest answer after a worker was {how}", "s", slowest, at_most=10)
    bench.record("Processes left", "processes", len(left), at_most=0)
    bench.record("Ports left", "ports", open_ports, at_most=0)
    bench.record(f"Reports that do not parse, of {len(reports)}", "reports", unreadable, at_most=0)


def _lane(client: BlockingClient, lane: int, wanted: int) -> list[tuple[str, str, float]]:
    """Each hit's kind of worker, what was done to it, and the seconds until its call ended."""
    chance = random.Random(SEED + lane)
    port = FIRST_PORT + 2 * lane
    hits: list[tuple[str, str, float]] = []
    for _ in range(3 * wanted):  # A moment may come before the worker's start.
        call: Future[Any]
        if chance.random() < 0.15:
            call = client.submit(Listen(f"127.0.0.1:{port}", seconds=2))
        else:
            call = client.submit(ExperimentRun(_experiment(port)))
        time.sleep(chance.random() ** 2)  # Mostly early, while workers are still starting.
        frozen, choice = chance.random() < FROZEN_SHARE, chance.random()
        victim = None
        if jobs := _jobs_on(client, port):
            with suppress(psutil.NoSuchProcess):
                job = jobs[int(choice * len(jobs))]
                psutil.Process(job.pid).send_signal(signal.SIGSTOP if frozen else signal.SIGKILL)
                victim = job.kind
        began = time.perf_counter()
        wait([call], timeout=PATIENCE_S)
        if victim:
            hits.append((victim, "frozen" if frozen else "killed", time.perf_counter() - began))
        if len(hits) == wanted:
            break
    return hits


def _jobs_on(client: BlockingClient, port: int) -> list[Job]:
    jobs = client.call(JobsList())
    roots = {job.id for job in jobs if job.parent is None and job.label.endswith(str(port))}
    return [job for job in jobs if job.id in roots or job.parent in roots]


def _experiment(port: int) -> dict[str, Any]:
    api, relay = f"127.0.0.1:{port}", f"127.0.0.1:{port + 1}"
    load = {"profile": {"shape": "constant", "rate": 50, "duration_ms": 1500}, "concurrency": 4}
    request = {"url": f"http://{relay}/", "timeout_ms": 500}
    return {
        "name": f"Faults on {port}",
        "nodes": [
            {"id": "api", "type": "emulator", "emulator": {"protocol": "http", "bind": api}},
            {"id": "link", "type": "impairment", "protocol": "tcp", "listen": relay, "target": api},
            {"id": "load", "type": "http", "request": request, "load": load},
        ],
    }


def _is_taken(port: int) -> bool:
    try:
        with (
            socket.create_server(("127.0.0.1", port)),
            socket.socket(type=socket.SOCK_DGRAM) as udp,
        ):
            udp.bind(("127.0.0.1", port))
    except OSError:
        return True
    return False


def _parses(path: Path) -> bool:
    try:
        read_report(path)
    except LabError:
        return False
    return True
