"""What finding events, scraping and pushing cost a load that runs flat out."""

import time
from functools import partial
from typing import Any

import numpy as np
import psutil

from bench import senders
from bench.api import LOCATIONS, api
from bench.cost import cpu_s_of
from bench.harness import ROUNDS, Bench
from bench.machine import CLIENT_CORE, engine
from signallab.client.blocking import BlockingClient
from signallab.commands.jobs import JobsList
from signallab.commands.outputs import Out
from signallab.commands.snapshots import Row
from signallab.documents.load_shapes import Max
from signallab.documents.loads import Load
from signallab.load.by_outcome import binned_by_outcome
from signallab.load.events.finder import Finder, Observed
from signallab.load.events.tracks import Tracks
from signallab.load.histogram import Histogram

#: About as many as a JVM or a Go service has.
SERIES = 500
_WINDOW_S = 4
#: A shard reports this often each second.
_SNAPSHOTS = 4


def run(bench: Bench) -> None:
    rounds = 2 if bench.quick else ROUNDS
    events_percent = bench.measure("Events, of a core", "%", _events_percent, rounds=rounds)
    with api(LOCATIONS + _observing_locations()) as server, engine(CLIENT_CORE) as client:
        base = server.server.url

        def sender(out: Out | None, **more: Any) -> Any:
            node = {"id": "load", "type": "http", "request": {"url": server.url}}
            document = {"name": "Bench", "nodes": [node | {"load": senders.FLAT_OUT | more}]}
            return partial(senders.signallab, client, document, out=out)

        def percent_beside_the_shard(sending: Any) -> float:
            with sending():
                return _percent_beside_the_shard(client, server.server.process.pid)

        plain, observed = sender(None), sender(Out(otlp=f"{base}/otlp"), scrape=f"{base}/metrics")
        # Rates differ by more than 3 % from round to round, but these shares of a core do not.
        added = [
            percent_beside_the_shard(observed) - percent_beside_the_shard(plain)
            for _ in range(rounds)
        ]
        bench.record("Scraping and pushing, of a core", "%", added)
        rps = server.cost(plain).rps
        binning = partial(_binning_percent, rps)
        in_shard = bench.measure("Pushing, within the shard", "%", binning, rounds=rounds)
        bench.record("The load's rate", "req/s", rps)
        together = [each + events_percent + in_shard for each in added]
        bench.record("All three, of a core", "%", together, at_most=3)


def _observing_locations() -> str:
    """nginx takes only short texts, so the series are put together from variables."""
    lines = [f'http_requests_total{{route="/items/{n}",code="200"}} $msec\n' for n in range(SERIES)]
    parts = {f"$part{at}": "".join(lines[at : at + 50]) for at in range(0, SERIES, 50)}
    setting = "".join(f"set {name} '{text}';" for name, text in parts.items())
    metrics = f"location = /metrics {{ {setting} return 200 '{''.join(parts)}'; }}"
    return f"{metrics} location /otlp {{ return 200; }}"


def _percent_beside_the_shard(client: BlockingClient, server_pid: int) -> float:
    """The CPU of the supervisor and of every worker but the load's own."""
    time.sleep(1.5)
    server = psutil.Process(server_pid)
    left_out = {job.pid for job in client.call(JobsList()) if job.kind == "load"}
    left_out |= {server.pid, *(each.pid for each in server.children())}
    others = [p for p in psutil.Process().children(recursive=True) if p.pid not in left_out]
    before = cpu_s_of(others)
    time.sleep(_WINDOW_S)
    return 100 * (cpu_s_of(others) - before) / _WINDOW_S


def _binning_percent(rps: float, batches: int = 500) -> float:
    """For pushing, a shard also bins its requests by status. That too is timed alone."""
    samples = np.zeros((2048, 6))  # A shard's batch: all began at 0, and are answered with 200.
    samples[:, 3], samples[:, 4] = np.random.default_rng(1).lognormal(-7, 0.5, len(samples)), 200
    began = time.process_time()
    for _ in range(batches):
        list(binned_by_outcome(samples.tobytes(), 0))
    return 100 * rps * (time.process_time() - began) / (batches * len(samples))


def _events_percent(seconds: int = 60) -> float:
    """Events cannot be turned off, so they are timed alone: a minute's rows, and a look at them
    each second, as for a page that is open."""
    latency = Histogram()
    latency.record(np.random.default_rng(1).lognormal(0, 0.5, 12_000))
    packed, tracks, load = latency.packed(), Tracks(), Load(Max(seconds * 1000))
    began = time.process_time()
    for second in range(seconds):
        for _ in range(_SNAPSHOTS):
            tracks.add(Row(second=second, step="load", sent=latency.count, latency=packed))
        Finder(Observed(load=load, tracks=tracks, end_s=second + 1)).events()
    return 100 * (time.process_time() - began) / seconds
