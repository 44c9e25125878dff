"""`signallab serve` as a process: how it starts, stops, crashes and recovers."""

import json
import os
import signal
import socket
import stat
import subprocess
from pathlib import Path

import psutil
import pytest

from bench.peers import program
from signallab import Lab
from signallab.commands.host import AppInfo
from signallab.commands.jobs import JobsList
from signallab.commands.runs import ExperimentRun, ExperimentRuns, RunGet, RunsList
from signallab.errors import LabError
from signallab.results.runs import read_report
from tests.engines import PATIENCE_S, QUICK_HEARTBEAT_S, Events, document, eventually, is_gone
from tests.hosts import EMULATOR, LONG, QUICK, SIGNALLAB, TOKEN, lab_host, load_on, start


def begin_load(client):
    """Start a load on an emulator of the host's, and return once it has numbers."""
    emulator = start(client, "emulator_start", emulator=EMULATOR)
    events = Events()
    run = client.submit(ExperimentRun(load_on(emulator.params["local"])), events.put)
    while not events.wait_for(state="load").load.ok:
        pass
    return run


def supervisor_of(host):
    [supervisor] = psutil.Process(host.process.pid).children()
    return supervisor


@pytest.mark.parametrize(
    ("flags", "env", "code", "status"),
    [
        (["--listen", "lab.test"], {}, "node.bind_invalid", 2),
        (["--listen", "127.0.0.1:0"], {"SIGNALLAB_TOKEN": "short"}, "auth.token_short", 3),
        ([], {"SIGNALLAB_LISTEN": "0.0.0.0:0"}, "auth.token_needed", 3),
        (["--listen", "127.0.0.1:0", "--tls-cert", __file__], {}, "serve.tls_invalid", 2),
        (["--listen", "127.0.0.1:{taken}"], {}, "transport.address_in_use", 3),
    ],
)
def test_it_refuses_to_start(flags, env, code, status):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = [flag.format(taken=taken.getsockname()[1]) for flag in flags]
        ended = subprocess.run(
            [SIGNALLAB, "serve", "--json", *flags],
            env=os.environ | env,
            capture_output=True,
            timeout=PATIENCE_S,
        )
    assert (json.loads(ended.stdout)["error"]["code"], ended.returncode) == (code, status)
    assert ended.stderr == b""


def test_tls_with_a_generated_token(tmp_path, certificates, monkeypatch):
    with lab_host(
        tmp_path, "--generate-token", "--tls-cert", certificates.server, token=None
    ) as host:
        kept = host.data_dir / "token"
        assert stat.S_IMODE(kept.stat().st_mode) == 0o600
        assert host.url.startswith("https://")
        with host.client() as client, pytest.raises(LabError) as refused:
            client.call(AppInfo())
        assert refused.value.code == "auth.required"
        host.token = kept.read_text().strip()
        with host.client() as client:
            assert client.call(ExperimentRun(QUICK)).passed
        monkeypatch.delenv("SSL_CERT_FILE")
        with host.client() as client, pytest.raises(LabError) as refused:
            client.call(AppInfo())
        assert refused.value.code == "server.unreachable"
        assert "certificate verify failed" in str(refused.value)
    assert host.token not in host.log


def test_systemd_hears_ready_watchdog_and_stopping(tmp_path, tmp_path_factory):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(path := str(tmp_path_factory.mktemp("n") / "s"))
        systemd.settimeout(PATIENCE_S)
        env = {"NOTIFY_SOCKET": path, "WATCHDOG_USEC": "400000", "SIGNALLAB_TOKEN": TOKEN}
        with lab_host(tmp_path, env=env) as host:
            assert systemd.recv(999).decode() == f"READY=1\nSTATUS=Listening on {host.url}"
            assert systemd.recv(999) == systemd.recv(999) == b"WATCHDOG=1"
            supervisor = supervisor_of(host)
            assert not env.keys() & supervisor.environ().keys()
            supervisor.suspend()
            try:
                systemd.settimeout(0.8)
                with pytest.raises(TimeoutError):
                    for _ in range(15):  # More than a socket's queue holds from before.
                        systemd.recv(999)
                eventually(lambda: "The supervisor does not answer" in host.log)
            finally:
                supervisor.resume()
            systemd.settimeout(PATIENCE_S)
            assert systemd.recv(999) == b"WATCHDOG=1"
        while (said := systemd.recv(999)) == b"WATCHDOG=1":
            pass
    assert (said, host.process.returncode) == (b"STOPPING=1", 0)


def test_sigterm_stops_the_jobs_and_saves_what_a_load_measured(tmp_path):
    with lab_host(tmp_path) as host, host.client() as client:
        run = begin_load(client)
        family = psutil.Process(host.process.pid).children(recursive=True)
        host.process.terminate()
        result = run.result(PATIENCE_S)
        assert host.process.wait(PATIENCE_S) == 0
    assert result.outcome == "stopped"
    assert read_report(result.report_path).loads["http"].ok == result.loads["http"].ok > 0
    eventually(lambda: all(map(is_gone, family)))
    assert "Traceback" not in host.log


@pytest.mark.parametrize("victims", ["the front", "every process"])
def test_a_load_that_was_killed_is_listed_as_interrupted_with_its_numbers(tmp_path, victims):
    sooner_checkpoints = {"SIGNALLAB_HEARTBEAT_S": str(QUICK_HEARTBEAT_S)}
    with lab_host(tmp_path, env=sooner_checkpoints) as host, host.client() as client:
        run = begin_load(client)
        front = psutil.Process(host.process.pid)
        family = [front, *front.children(recursive=True)]
        if victims == "the front":
            front.kill()
        else:
            eventually(lambda: list(host.data_dir.glob("runs/*.json")))
            assert client.call(ExperimentRuns()) == []  # A live checkpoint is not a stored run.
            for number in (signal.SIGSTOP, signal.SIGKILL):  # A power cut: none sees another go.
                for process in family:
                    process.send_signal(number)
        assert run.exception(PATIENCE_S).code == "server.lost"
        eventually(lambda: all(map(is_gone, family)))
    with lab_host(tmp_path) as host, host.client() as client:
        [listed] = client.call(ExperimentRuns())
        load = client.call(RunGet(name=listed.name)).loads["http"]
    assert listed.outcome == "interrupted"
    assert listed.loads[0].sent == load.sent >= load.ok > 0
    assert 0 < load.p50_ms <= load.p99_ms


def test_a_full_disk_gives_report_error_and_no_half_written_file(tmp_path):
    # The host alone sees a disk of one page, and its report needs more.
    (tmp_path / "data").mkdir()
    mount = 'mount -t tmpfs -o size=4k tmpfs "$0" && exec "$@"'
    under = [program("unshare"), "-Urm", "sh", "-c", mount, tmp_path / "data"]
    if subprocess.run([*under, "true"], capture_output=True).returncode:
        under = [program("prlimit"), "--fsize=4096"]
    large = QUICK | {"params": [{"name": "ballast", "value": "x" * 20_000}]}
    with lab_host(tmp_path, under=under) as host, host.client() as client:
        result = client.call(ExperimentRun(large))
        assert (result.outcome, result.report_path) == ("passed", None)
        assert result.report_error.code == "file.unwritable"
        assert client.call(RunsList()).warnings == client.call(ExperimentRuns()) == []
        as_it_sees = Path(f"/proc/{host.process.pid}/root{host.data_dir}")
        assert list((as_it_sees / "runs").iterdir()) == []
        assert client.call(RunGet(result.job_id)) == result


def test_the_host_and_its_event_stream_outlive_the_supervisor(tmp_path):
    with lab_host(tmp_path, token=None) as host, host.client() as client, host.events() as stream:

        def next_event(name):
            while (message := json.loads(stream.recv(PATIENCE_S)))["event"] != name:
                pass
            return message["payload"]

        events = Events()
        run = client.submit(ExperimentRun(LONG), events.put)
        events.wait_for(node_id="delay")
        supervisor_of(host).kill()
        assert run.exception(PATIENCE_S).code == "engine.lost"
        assert next_event("server://restarted")["error"]["code"] == "engine.lost"
        assert client.call(JobsList()) == []
        result = client.call(ExperimentRun(QUICK))
        assert next_event("experiment://ended")["report_path"] == result.report_path


def test_a_load_watches_a_process_only_with_the_hosts_consent(host, tmp_path):
    def watched_load(on):
        with Lab(server=on.url, token=on.token) as lab, lab.start_emulator(EMULATOR) as api:
            profile = {"shape": "constant", "rate": 20, "duration_ms": 100}
            load = {"profile": profile, "watch_pid": on.process.pid}
            return lab.run(document({"type": "http", "request": {"url": api.url}, "load": load}))

    with pytest.raises(LabError, match="--allow-watch"):
        watched_load(host)
    with lab_host(tmp_path, "--allow-watch") as consenting:
        assert watched_load(consenting).loads["http"].watched.pid == consenting.process.pid
