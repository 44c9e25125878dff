"""Our engine and its peers as a `Sender`: flat out on the client's core until stopped."""

import json
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.cost import LONGEST_S, HasEnded
from bench.generators import CONNECTIONS, k6_command
from bench.machine import CLIENT_CORE
from bench.peers import on_core, program
from bench.wrk import read_wrk, wrk_command
from signallab.client.blocking import BlockingClient
from signallab.commands.jobs import JobStarted, JobStop
from signallab.commands.outputs import Out
from signallab.commands.runs import ExperimentRun
from signallab.results.events import Event
from signallab.results.loads import LoadResult

#: The `load` of a document that `signallab` is given.
FLAT_OUT: dict[str, Any] = {
    "profile": {"shape": "max", "duration_ms": LONGEST_S * 1000},
    "concurrency": CONNECTIONS,
    "processes": 1,
}


class RequestsFailed(RuntimeError):
    """A client's figure is worth nothing, because not all of its requests went well."""


@contextmanager
def signallab(
    client: BlockingClient,
    document: dict[str, Any],
    on_result: Callable[[LoadResult], None] = lambda _: None,
    out: Out | None = None,
) -> Iterator[HasEnded]:
    """Run a document whose node `load` has the load."""
    job: Future[Any] = Future()

    def note_job(event: Event) -> None:
        if isinstance(event, JobStarted):
            job.set_result(event.job_id)

    running = client.submit(ExperimentRun(document, keep_report=False, out=out), note_job)
    wait([job, running], return_when=FIRST_COMPLETED)
    try:
        yield running.done
    finally:
        if job.done():
            client.call(JobStop(job.result()))
    result = running.result()
    load = result.loads.get("load")
    if result.outcome == "failed" or load is None:
        raise RequestsFailed(f"the run failed: {result.error}")
    passes = load.journeys
    if load.failed or (passes and (passes.failed or passes.setups_failed)):
        failures = [(each.step, each.status, each.samples[:1]) for each in load.failures[:3]]
        raise RequestsFailed(f"{load.failed} of {load.sent} requests failed: {failures}")
    on_result(load)


@contextmanager
def wrk(url: str, headers: Sequence[str] = ()) -> Iterator[HasEnded]:
    options = [f"-H{header}" for header in headers]
    command = wrk_command(url, seconds=LONGEST_S, connections=CONNECTIONS, options=options)
    with _interrupted(command) as running:
        yield running.has_ended
    if errors := read_wrk(running.stdout).errors:
        raise RequestsFailed(f"wrk counted {errors} errors at {url}")


@contextmanager
def h2load(urls: Sequence[str], connections: int) -> Iterator[HasEnded]:
    """It asks for the URLs in turn. It prints no counts when it is interrupted."""
    with tempfile.TemporaryDirectory(prefix="h2load-") as folder:
        listed = Path(folder, "urls")
        listed.write_text("".join(f"{url}\n" for url in urls))
        command = [*on_core(CLIENT_CORE), program("h2load"), f"-D{LONGEST_S}", f"-i{listed}"]
        command += [f"-c{connections}", f"-m{CONNECTIONS // connections}"]
        with _interrupted(command, signal.SIGTERM) as running:
            yield running.has_ended


@contextmanager
def k6(source: str, url: str) -> Iterator[HasEnded]:
    """Each of its users has a connection of its own, which k6 offers no way to change."""
    with tempfile.TemporaryDirectory(prefix="k6-") as folder:
        command, summary = k6_command(Path(folder), source, url, LONGEST_S)
        with _interrupted(command) as running:
            yield running.has_ended
        metrics = json.loads(summary.read_text())["metrics"]
    # A script that throws only begins its next iteration, and no metric counts that.
    if "source=stacktrace" in running.stderr:
        raise RequestsFailed(f"k6's script threw: {running.stderr[:2000]}")
    # For the rate `http_req_failed`, a "pass" is a request that failed.
    failed = metrics.get("http_req_failed", {}).get("passes", 0)
    if failed := failed + metrics.get("checks", {}).get("fails", 0):
        raise RequestsFailed(f"{failed} of k6's requests and checks failed")


@contextmanager
def locust(source: str, url: str) -> Iterator[HasEnded]:
    with tempfile.TemporaryDirectory(prefix="locust-") as folder:
        script = Path(folder, "locustfile.py")
        script.write_text(source)
        command = [*on_core(CLIENT_CORE), program("locust"), "--headless", "--json", "-L", "ERROR"]
        command += [f"-u{CONNECTIONS}", f"-r{CONNECTIONS}", f"-t{LONGEST_S}s", f"-H{url}"]
        with _interrupted([*command, f"-f{script}"], signal.SIGTERM) as running:
            yield running.has_ended
    if failed := sum(each["num_failures"] for each in json.loads(running.stdout)):
        raise RequestsFailed(f"{failed} of Locust's requests failed")


@dataclass
class _Program:
    """What it printed is known once it has been stopped."""

    has_ended: HasEnded
    stdout: str = ""
    stderr: str = ""


@contextmanager
def _interrupted(command: list[str], stop: signal.Signals = signal.SIGINT) -> Iterator[_Program]:
    """Run a program until the context ends."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        running = _Program(lambda: process.poll() is not None)
        try:
            yield running
            ended_by_itself = running.has_ended()
            process.send_signal(stop)
            running.stdout = process.communicate(timeout=2 * LONGEST_S)[0]
        finally:
            process.kill()
        log.seek(0)
        running.stderr = log.read()
    if ended_by_itself:
        raise RuntimeError(f"{command} ended too early: {running.stderr[-2000:]}")
