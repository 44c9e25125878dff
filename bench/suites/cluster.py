"""A shard on Ray beside a local one, and a simulation of what many shards cost the supervisor."""

import asyncio
import tempfile
import time
from typing import Any

import msgspec
import numpy as np
import uvloop
import zmq

from bench.cluster import cluster
from bench.generators import measured, ours
from bench.harness import Bench
from bench.machine import CLIENT_CORE, SERVER_CORE, pinned
from bench.peers import on_core
from signallab.command_types import Command
from signallab.commands.loads import LoadPlan, ShardsRun
from signallab.commands.snapshots import PackedTally, Row, Snapshot
from signallab.load.flow import AnswerFlow
from signallab.load.histogram import Histogram
from signallab.load.measurement import Measurement
from signallab.load.shares import RATE_PER_PROCESS, with_shards
from signallab.results.events import Event
from signallab.runtime.tasks import Tasks
from signallab.wire import sockets
from signallab.wire.link import Emit, Link, refuse

SHARDS = 1000
SHARDS_PER_HOST = 16


def run(bench: Bench) -> None:
    simulation(bench)
    with bench.optional("Ray"):
        throughput(bench)
        first_sends(bench)


def throughput(bench: Bench) -> None:
    """Both on the head, so the way to nginx is the same. Ray's own processes share the core."""
    with (
        pinned(CLIENT_CORE),
        cluster(head_only=True) as lab,
        lab.nginx(prefix=on_core(SERVER_CORE)) as server,
        lab.engine() as client,
    ):
        url, seconds = server.url, 1
        bench.race(
            "HTTP flat out, one shard",
            "req/s",
            {
                "on Ray": lambda: measured(client, ours(url, seconds, cluster=True)).rps,
                "local": lambda: measured(client, ours(url, seconds)).rps,
            },
            rounds=1 if bench.quick else 11,
            at_least={"local": 0.9},
        )


def first_sends(bench: Bench) -> None:
    with cluster() as lab, lab.logging_nginx() as (url, arrivals), lab.engine() as client:

        def apart_ms() -> float:
            before = len(arrivals())
            measured(client, ours(url, 0.2, 2000, processes=2, cluster=True))
            firsts = {each.source: each.at for each in reversed(arrivals()[before:])}
            return 1000 * abs(firsts[lab.head.address] - firsts[lab.node.address])

        rounds = 1 if bench.quick else 3
        bench.measure("First sends of two nodes, apart", "ms", apart_ms, rounds=rounds, at_most=20)


def simulation(bench: Bench) -> None:
    """The supervisor's socket, link and merging, run in this process."""
    seconds = 2 if bench.quick else 5
    load = {"profile": {"shape": "max", "duration_ms": seconds * 1000}}
    node = {"id": "load", "type": "http", "request": {"url": "http://127.0.0.1/"}}
    told = {"node": node, "load": load, "seed": 1, "target": ""}
    plan = with_shards(msgspec.convert(told, LoadPlan), SHARDS)
    snapshots = _snapshots(plan, seconds)
    with tempfile.TemporaryDirectory(prefix="bench-", dir="/tmp") as folder:
        size, cpu_s = uvloop.run(_merge(plan, snapshots, sockets.endpoint(folder)))
    name, shard_seconds = f"Simulation of {SHARDS:,} shards", SHARDS * seconds
    bench.record(f"{name}, received", "bytes/shard/s", size / shard_seconds)
    bench.record(f"{name}, CPU", "µs/shard/s", 1e6 * cpu_s / shard_seconds)
    bench.record(f"{name}, share of a core", "%", 100 * cpu_s / seconds, at_most=50)
    bench.record(f"{name}, extrapolated to a core", "shards", shard_seconds / cpu_s)


def _snapshots(plan: LoadPlan, seconds: int) -> list[Snapshot]:
    """One after each second. Latencies spread from 0.1 to 300 ms, which fills many buckets."""
    whole, flow, random, snapshots = Histogram(), AnswerFlow(), np.random.default_rng(1), []
    for second in range(seconds):
        latest, took_ms = Histogram(), random.lognormal(np.log(5), 1, RATE_PER_PROCESS)
        latest.record(took_ms)
        whole.merge(latest)
        began = second + np.arange(RATE_PER_PROCESS) / RATE_PER_PROCESS
        flow.record(began, began + took_ms / 1000)
        counts = dict.fromkeys(("sent", "answered", "finished"), whole.count)
        measures = dict.fromkeys(("ok", "corrected", "first_byte"), whole.packed())
        snapshots.append(
            Snapshot(
                shard=0,
                elapsed_s=second + 1,
                sending_s=second + 1,
                cpu_s=(second + 1) / 2,
                own=PackedTally(histograms={"lag": whole.packed()}),
                steps={plan.node.id: PackedTally(counts, {"200": whole.count}, measures)},
                flow=flow.packed(),
                rows=[Row(second=second, sent=latest.count, latency=latest.packed())],
            )
        )
    return snapshots


async def _merge(plan: LoadPlan, snapshots: list[Snapshot], endpoint: str) -> tuple[int, float]:
    """The bytes received, and this thread's CPU time. The driver has a thread of its own."""
    measurement, size = Measurement(plan), 0
    socket = sockets.open_socket(zmq.ROUTER)
    socket.bind(endpoint)
    link = Link(lambda frame: socket.send_multipart((b"driver", frame)), refuse)

    def receive(_: bytes, frame: bytes) -> None:
        nonlocal size
        size += len(frame)
        link.feed(frame)

    def take(event: Event) -> None:
        assert isinstance(event, Snapshot)
        measurement.take(event)
        if event.shard == plan.shards - 1:
            measurement.progress()  # Each second's progress.

    async with Tasks() as tasks:
        tasks.start("driver", asyncio.to_thread(uvloop.run, _drive(plan, snapshots, endpoint)))
        await socket.recv_multipart()
        began = time.thread_time()
        tasks.start("receive", sockets.receive_forever(socket, receive))
        await link.call(ShardsRun(plan, []), take)
        sent = measurement.result().sent
        cpu_s = time.thread_time() - began
        await socket.send_multipart((b"driver", b"done"))
    sockets.close_socket(socket, linger_ms=1000)
    if sent != plan.shards * snapshots[-1].steps[plan.node.id].counts["sent"]:
        raise RuntimeError(f"snapshots were lost: {sent} requests were counted")
    return size, cpu_s


async def _drive(plan: LoadPlan, snapshots: list[Snapshot], endpoint: str) -> None:
    async def report(_: Command[Any], emit: Emit) -> None:
        for snapshot in snapshots:
            due = time.monotonic() + plan.report_s
            for shard in range(plan.shards):
                host = f"node-{shard // SHARDS_PER_HOST}"
                emit(msgspec.structs.replace(snapshot, shard=shard, host=host))
            await asyncio.sleep(due - time.monotonic())

    socket = sockets.open_socket(zmq.DEALER, b"driver")
    socket.connect(endpoint)
    link = Link(socket.send, report)
    link.beat()
    link.feed(await socket.recv())
    await socket.recv()
    sockets.close_socket(socket)
