"""Whether a load's numbers are true: a known delay, a freeze, a known limit, and flat memory."""

import socket
import time
from contextlib import suppress
from typing import Any

from bench.api import api
from bench.generators import k6_peak_memory_mb, measured, ours
from bench.harness import Bench
from bench.journey import journey, thinking_script
from bench.machine import CLIENT_CORE, SERVER_CORE, engine, peak_memory_mb
from bench.peers import nginx, on_core
from bench.targets import DELAY_MS, target
from bench.wrk import wrk
from signallab.client.blocking import BlockingClient
from signallab.commands.jobs import JobsList
from signallab.commands.runs import ExperimentRun
from signallab.load.quick import capacity_document
from signallab.results.loads import CapacityResult

LIMIT = 3000
USERS = 10_000
_LIMITED = "location /limited { limit_req zone=all burst=30 nodelay; empty_gif; }"
_ZONE = f"limit_req_zone $server_port zone=all:1m rate={LIMIT}r/s; limit_req_log_level info;"


def run(bench: Bench) -> None:
    with engine(CLIENT_CORE) as client:
        _delay_and_freeze(bench, client)
        with nginx(server=_LIMITED, http=_ZONE, prefix=on_core(SERVER_CORE)) as server:
            found = _search(client, f"{server.url}/limited", 20_000, 0.5 if bench.quick else 1)
            name = f"Capacity found / nginx's limit of {LIMIT} req/s"
            bench.record(name, "×", found.capacity_rps / LIMIT, at_least=0.9, at_most=1.1)
        with api() as answering:
            _memory(bench, client, answering.url)
            _thinking_users(bench, client, answering.url)
        if not bench.quick:
            with socket.socket(type=socket.SOCK_DGRAM) as sink:
                sink.bind(("127.0.0.1", 0))
                found = _search(client, f"udp://127.0.0.1:{sink.getsockname()[1]}", 10**7, 0.5)
            blamed = found.limited_by == "generator"
            bench.record("A search beyond the generator says so", "", blamed, at_least=1)


def _delay_and_freeze(bench: Bench, client: BlockingClient) -> None:
    with target("slow") as port:
        url = f"http://127.0.0.1:{port}/"
        medians = bench.race(
            f"p50 of a {DELAY_MS} ms server",
            "ms",
            {
                "signallab": lambda: measured(client, ours(url, 1)).p50_ms or 0,
                "wrk": lambda: wrk(url, seconds=1).p50_ms,
            },
        )
        if "wrk" in medians:
            bench.record("Apart by", "ms", abs(medians["signallab"] - medians["wrk"]), at_most=1)
        load = measured(client, ours(url + "{{counter}}", 3, 1000, vary=True))
    assert load.corrected
    bench.record("Frozen for 1 s at 1,000 req/s: missed", "requests", load.missed, at_least=800)
    bench.record("Its corrected p99", "ms", load.corrected.p99_ms or 0, at_least=900)


def _search(client: BlockingClient, url: str, max_rate: int, seconds: float) -> CapacityResult:
    options: dict[str, Any] = {"thresholds": ["error_rate<1"], "processes": 1}
    document = capacity_document(url, max_rate=max_rate, trial_seconds=seconds, **options)
    found = client.call(ExperimentRun(document)).loads["load"].capacity
    assert isinstance(found, CapacityResult)
    return found


def _peak_mb(client: BlockingClient, document: dict[str, Any]) -> float:
    """Of the load's one worker."""
    run, most = client.submit(ExperimentRun(document)), 0.0
    while not run.done():
        with suppress(OSError, AssertionError):  # The worker has just exited.
            for job in client.call(JobsList()):
                most = peak_memory_mb(job.pid or 0) if job.kind == "load" else most
        time.sleep(0.1)
    result = run.result()
    load = result.loads.get("load")
    if not (result.passed and load) or load.failed or load.missed or load.limited_by == "target":
        raise RuntimeError(f"the load did not go well: {result.error or result.loads}")
    return most


def _thinking_users(bench: Bench, client: BlockingClient, url: str) -> None:
    def profile(seconds: int) -> dict[str, Any]:
        stages = [{"to": USERS, "duration_ms": 2000}, {"to": USERS, "duration_ms": seconds * 1000}]
        return {"shape": "users", "stages": stages}

    def peak(seconds: int) -> float:
        return _peak_mb(client, journey(url, profile(seconds), think_ms=2000))

    seconds, name = 2 if bench.quick else 4, f"Memory of {USERS:,} thinking users"
    short = bench.record(f"{name} over {seconds} s", "MB", peak(seconds), at_most=300)
    bench.record("Theirs at eight times the duration", "×", peak(8 * seconds) / short, at_most=1.05)
    scripted = _peak_mb(client, thinking_script(url, profile(seconds)))
    bench.record(f"{name} of a script", "MB", scripted, at_most=300)


def _memory(bench: Bench, client: BlockingClient, url: str) -> None:
    def peak(seconds: float) -> float:
        return _peak_mb(client, ours(url, seconds))

    seconds = 1 if bench.quick else 2
    short = bench.record(f"Load worker's memory over {seconds} s", "MB", peak(seconds), at_most=100)
    bench.record("At ten times the duration", "×", peak(10 * seconds) / short, at_most=1.05)
    with bench.optional("k6's memory"):
        bench.record(f"k6's memory over {seconds} s", "MB", k6_peak_memory_mb(url, seconds))
