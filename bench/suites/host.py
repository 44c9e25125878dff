"""The lab host: what many jobs leave behind, and how soon it answers during a full-rate load."""

import asyncio
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles
from typing import Any, NamedTuple

import psutil
import uvloop

from bench.harness import Bench
from bench.peers import nginx
from signallab.client.remote import RemoteClient
from signallab.client.tokens import kept_token
from signallab.command_types import Command, Job
from signallab.commands.emulators import EmulatorStart
from signallab.commands.jobs import JobsList, JobStop
from signallab.commands.relays import NetsimStart
from signallab.commands.runs import ExperimentRun, ExperimentStart
from signallab.documents.reading import read
from signallab.load.quick import load_document
from signallab.results.runs import StepEvent
from signallab.runtime.tasks import Tasks

CLIENTS = 20
#: Each client's jobs before the first reading: enough to fill the table of ended jobs.
WARM_UP = 12
#: The allocator keeps some of what a burst took.
MEMORY_SLACK_MB = 5
POLL_PAUSE_S = 0.005

_EMULATOR = {"protocol": "udp", "bind": "127.0.0.1:0", "rules": [{"mode": "any"}]}


class Host(NamedTuple):
    url: str
    token: str
    front: psutil.Process
    data_dir: Path

    def client(self) -> RemoteClient:
        return RemoteClient(self.url, self.token)

    def holdings(self) -> dict[tuple[str, str], float]:
        [supervisor] = self.front.children()
        return {
            ("Supervisor's memory", "MB"): supervisor.memory_info().rss / 2**20,
            ("Supervisor's descriptors", "descriptors"): supervisor.num_fds(),
            ("Front's memory", "MB"): self.front.memory_info().rss / 2**20,
            ("Front's descriptors", "descriptors"): self.front.num_fds(),
            ("Processes", "processes"): len(self.front.children(recursive=True)),
        }


def run(bench: Bench) -> None:
    with lab_host() as host:
        _churn(bench, host, jobs_each=10 if bench.quick else 100)
        with nginx() as server:
            uvloop.run(_list_during_load(bench, host, server.url, 3 if bench.quick else 10))


def _churn(bench: Bench, host: Host, jobs_each: int) -> None:
    def holdings_after(jobs: int) -> dict[tuple[str, str], float]:
        uvloop.run(_start_and_stop(host, jobs))
        time.sleep(0.5)  # The clients' connections and the last worker's socket close.
        return host.holdings()

    before = holdings_after(WARM_UP)
    began = time.perf_counter()
    after = holdings_after(jobs_each)
    bench.note(f"{CLIENTS * jobs_each} jobs in {time.perf_counter() - began:.1f} s")
    for (name, unit), held in before.items():
        slack = MEMORY_SLACK_MB if unit == "MB" else 0
        bench.record(
            f"{name}, growth from {held:.0f}", unit, after[name, unit] - held, at_most=slack
        )


async def _start_and_stop(host: Host, jobs_each: int) -> None:
    async def client_does(client: RemoteClient, starts: list[Command[Job]], first: int) -> None:
        for turn in range(first, first + jobs_each):
            job = await client.call(starts[turn % len(starts)])
            if not await client.call(JobStop(job.id)):
                raise RuntimeError(f"a job of kind {job.kind} ended by itself")

    async with AsyncExitStack() as stack:
        clients = [await stack.enter_async_context(host.client()) for _ in range(CLIENTS)]
        emulator: Command[Job] = read({"emulator": _EMULATOR}, EmulatorStart)[0]
        target = await clients[0].call(emulator)
        relay = {"listen": "127.0.0.1:0", "target": target.params["local"]}
        waiting = {"name": "Wait", "nodes": [{"id": "wait", "type": "delay", "ms": 60_000}]}
        starts = [emulator, read({"config": relay}, NetsimStart)[0], ExperimentStart(waiting)]
        await asyncio.gather(*(client_does(each, starts, at) for at, each in enumerate(clients)))
        await clients[0].call(JobStop(target.id))


async def _list_during_load(bench: Bench, host: Host, url: str, seconds: int) -> None:
    loading = asyncio.Event()

    def on_event(event: Any) -> None:
        if isinstance(event, StepEvent) and event.state in ("load", "failed"):
            loading.set()

    document = load_document(url, seconds=seconds, max=True, concurrency=64)
    waits_ms = []
    async with host.client() as loader, host.client() as lister, Tasks() as tasks:
        await lister.call(JobsList())
        load = tasks.start("load", loader.call(ExperimentRun(document), on_event))
        load.add_done_callback(lambda _: loading.set())
        await loading.wait()
        while not load.done():
            began = time.perf_counter()
            await lister.call(JobsList())
            waits_ms.append((time.perf_counter() - began) * 1000)
            await asyncio.sleep(POLL_PAUSE_S)
    bench.record("The load, at full rate", "req/s", load.result().loads["load"].rps, at_least=1)
    bench.record(f"jobs_list meanwhile, median of {len(waits_ms)}", "ms", median(waits_ms))
    bench.record("jobs_list meanwhile, p99", "ms", quantiles(waits_ms, n=100)[-1], at_most=50)


@contextmanager
def lab_host() -> Iterator[Host]:
    """A `signallab serve` with a token and an empty data folder."""
    with tempfile.TemporaryDirectory(prefix="bench-") as folder:
        log, token_file = Path(folder, "serve.log"), Path(folder, "token")
        token = kept_token(token_file)
        command = [sys.executable, "-P", "-m", "cli_front", "serve", "--listen", "127.0.0.1:0"]
        command += ["--data-dir", folder, "--token-file", str(token_file)]
        with log.open("wb") as output, subprocess.Popen(command, stderr=output) as process:
            try:
                while not (url := re.search(r"Listening on (\S+),", log.read_text())):
                    if process.poll() is not None:
                        raise RuntimeError(log.read_text())
                    time.sleep(0.05)
                yield Host(url[1], token, psutil.Process(process.pid), Path(folder))
            finally:
                process.send_signal(signal.SIGTERM)
