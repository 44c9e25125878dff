"""What each kind of death looks like, and that nothing outlives it."""

import os
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass, field

import psutil
import pytest

from bench.peers import nginx
from signallab.commands.emulators import EmulatorExchanges, EmulatorStart
from signallab.commands.host import AppInfo
from signallab.commands.jobs import JobLogs, JobsEnded, JobsList, JobStop
from signallab.commands.relays import NetsimRead, NetsimStart, RelayConfig
from signallab.commands.runs import RunsList
from signallab.commands.sends import Listen
from signallab.errors import LabError
from signallab.protocols.http.commands import HttpRequest
from signallab.protocols.http.emulator import HttpEmulator
from signallab.protocols.http.request import Request
from signallab.results.runs import read_report
from tests.engines import (
    QUICK_HEARTBEAT_S,
    Engine,
    Events,
    eventually,
    fixed_port,
    is_gone,
    supervisor_of,
)

#: The promise that the manual makes, not a measure of speed: what is left by then stays for good.
GONE_WITHIN_S = 2
LONG = {"type": "delay", "ms": 60_000}
KINDS = ["experiment", "load", "emulator", "netsim", "listener", "sender"]


@dataclass
class Victim:
    """A job, and a function that gives the error by which its user learns of its death."""

    id: int
    pid: int
    error: object = field(repr=False)


@pytest.fixture(scope="module")
def server():
    with nginx() as started:
        yield started


def load_on(url):
    profile = {"shape": "constant", "rate": 50, "duration_ms": 60_000}
    return {"id": "load", "type": "http", "request": {"url": url}, "load": {"profile": profile}}


def raised(action, *arguments):
    with pytest.raises(LabError) as caught:
        action(*arguments)
    return caught.value.problem


def ended(engine, job_id):
    return eventually(lambda: [job for job in engine.call(JobsEnded()) if job.id == job_id])[0]


def start(kind, engine, server, request):
    def listed(**facts):
        [job] = [
            job
            for job in engine.call(JobsList())
            if all(getattr(job, k) == v for k, v in facts.items())
        ]
        return job

    def failure_of(running):
        result = running.result()
        assert read_report(result.report_path).outcome == result.outcome == "failed"
        return result.error

    if kind in ("experiment", "load"):
        running, events = engine.begin(load_on(server.url) if kind == "load" else LONG)
        run = events.wait_for(
            **{"state": "load"} if kind == "load" else {"node_id": "delay"}
        ).job_id
        job = listed(parent=run) if kind == "load" else listed(id=run)
        return Victim(job.id, job.pid, lambda: failure_of(running))
    if kind == "listener":
        events = Events()
        listening = engine.submit(Listen("127.0.0.1:0", seconds=60), events.put)
        job = listed(id=events.get(timeout=30).job_id)
        return Victim(job.id, job.pid, lambda: raised(listening.result))
    if kind == "sender":
        silent = socket.create_server(("127.0.0.1", 0))
        request.addfinalizer(silent.close)
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        sending = engine.submit(HttpRequest(Request(url=url, timeout_ms=60_000)))
        connection, peer = silent.accept()
        request.addfinalizer(connection.close)
        [pid] = [
            child.pid
            for child in psutil.Process().children(recursive=True)
            if any(tuple(each.laddr) == peer for each in child.net_connections())
        ]
        return Victim(None, pid, lambda: raised(sending.result))
    if kind == "emulator":
        job = engine.call(EmulatorStart(HttpEmulator(bind="127.0.0.1:0")))
        query = EmulatorExchanges(job.id)
    else:
        job = engine.call(NetsimStart(RelayConfig("127.0.0.1:0", f"127.0.0.1:{server.port}")))
        query = NetsimRead(job.id)

    def error():
        death = ended(engine, job.id).error
        assert raised(engine.call, query).params == {"job_id": job.id, "state": "crashed"}
        return death

    return Victim(job.id, job.pid, error)


def check_death(engine, kind, victim, code):
    error = victim.error()
    assert error.code == ("load.shard_lost" if kind == "load" else code)
    job = ended(engine, error.params["job_id"])
    assert (job.pid, job.kind, job.state) == (victim.pid, kind, "crashed")
    assert (job.exit, job.error.code) == (-signal.SIGKILL, code)
    log = engine.call(JobLogs(job.id))
    assert (log.state, bool(log.lines)) == ("crashed", True)


@pytest.mark.parametrize("kind", KINDS)
def test_a_killed_worker_is_reported_and_others_go_on(engine, server, request, kind):
    bystander = engine.call(EmulatorStart(HttpEmulator(bind="127.0.0.1:0")))
    victim = start(kind, engine, server, request)
    os.kill(victim.pid, signal.SIGKILL)
    check_death(engine, kind, victim, "worker.crashed")
    assert (
        engine.call(HttpRequest(Request(url=f"http://{bystander.params['local']}"))).status == 404
    )


def test_a_frozen_worker_of_any_kind_is_killed(tmp_path, server, request):
    with Engine(tmp_path, heartbeat_s=QUICK_HEARTBEAT_S) as engine:
        victims = {kind: start(kind, engine, server, request) for kind in KINDS}
        for victim in victims.values():
            os.kill(victim.pid, signal.SIGSTOP)
        for kind, victim in victims.items():
            check_death(engine, kind, victim, "worker.unresponsive")


def test_stopping_insists(engine):
    job = engine.call(EmulatorStart(HttpEmulator(bind="127.0.0.1:0")))
    os.kill(job.pid, signal.SIGSTOP)
    assert engine.call(JobStop(job.id))
    assert (ended(engine, job.id).state, ended(engine, job.id).exit) == ("stopped", -signal.SIGKILL)


def with_children(engine, server):
    """A run with an emulator and a load under way; its future, its jobs by kind, and the port."""
    port = fixed_port()
    api = {
        "id": "api",
        "type": "emulator",
        "emulator": {"protocol": "http", "bind": f"127.0.0.1:{port}"},
    }
    running, events = engine.begin(api, load_on(server.url))
    events.wait_for(state="load")
    return running, {job.kind: job for job in engine.call(JobsList())}, port


@pytest.mark.parametrize("kind", ["experiment", "emulator"])
def test_a_run_and_its_children_end_together_and_keep_the_numbers(engine, server, kind):
    running, jobs, _ = with_children(engine, server)
    os.kill(jobs[kind].pid, signal.SIGKILL)
    result = running.result()
    assert (result.error.code, result.error.params["job_id"]) == ("worker.crashed", jobs[kind].id)
    assert read_report(result.report_path).loads["load"].sent > 0
    assert engine.call(JobsList()) == []


def assert_nothing_is_left(processes, port):
    eventually(lambda: all(map(is_gone, processes)), GONE_WITHIN_S)
    socket.create_server(("127.0.0.1", port)).close()


def test_a_killed_supervisor_takes_its_workers_along_and_is_replaced(tmp_path, server):
    with Engine(tmp_path) as engine:
        running, jobs, port = with_children(engine, server)
        supervisor = supervisor_of(jobs["load"])
        workers = supervisor.children(recursive=True)
        os.kill(jobs["load"].pid, signal.SIGSTOP)
        supervisor.kill()
        assert raised(running.result).code == "engine.lost"
        assert_nothing_is_left(workers, port)
        assert engine.call(AppInfo()).data_dir == str(engine.data_dir)


def test_a_killed_front_leaves_nothing_but_the_report(engine, tmp_path, server):
    port = fixed_port()
    script = f"""
import pathlib, sys
from tests.engines import Engine
engine = Engine(pathlib.Path({str(tmp_path)!r}))
api = {{"type": "emulator", "emulator": {{"protocol": "http", "bind": "127.0.0.1:{port}"}}}}
engine.begin(api, {load_on(server.url)!r})[1].wait_for(state="load")
print(flush=True)
sys.stdin.read()
"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as front:
        assert front.stdout.readline()
        processes = psutil.Process(front.pid).children(recursive=True)
        folder = processes[0].cmdline()[-1]
        front.kill()
    assert_nothing_is_left(processes, port)
    assert not os.path.exists(folder)  # noqa: PTH110
    [report] = map(read_report, (tmp_path / "data" / "runs").iterdir())
    assert (report.outcome, report.loads["load"].sent > 0) == ("interrupted", True)


def test_the_engine_starts_under_a_long_tmpdir_and_refuses_too_many_jobs(
    tmp_path, monkeypatch, server
):
    long = tmp_path / ("t" * 150)
    long.mkdir()
    monkeypatch.setenv("TMPDIR", str(long))
    monkeypatch.setattr("tempfile.tempdir", None)
    with Engine(tmp_path, max_jobs=1) as engine:
        engine.call(HttpRequest(Request(url=server.url)))
        engine.call(EmulatorStart(HttpEmulator(bind="127.0.0.1:0")))
        assert raised(engine.run, LONG).code == "job.too_many"
        assert engine.call(RunsList()).runs == []


@pytest.mark.skipif(sys.platform != "linux", reason="needs real-time signals")
def test_a_signal_without_a_name_ends_a_job_like_any_other(engine):
    job = engine.call(EmulatorStart(HttpEmulator(bind="127.0.0.1:0")))
    os.kill(job.pid, signal.SIGRTMIN + 1)
    assert ended(engine, job.id).error.params["how"] == f"signal {signal.SIGRTMIN + 1}"
