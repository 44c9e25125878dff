"""One job's trouble stays its own, and the engine's trouble leaves nothing behind."""

import os
import signal
import subprocess
import sys

import httpx
import psutil
import pytest

from signallab.commands.emulators import EmulatorExchanges, EmulatorStart
from signallab.commands.host import AppInfo
from signallab.commands.jobs import JobsEnded, JobsList, JobStop
from signallab.errors import LabError
from signallab.protocols.http.emulator import HttpEmulator
from signallab.settings import HEARTBEAT_S
from signallab.wire.sockets import MAX_MISSED_ENGINE_HEARTBEATS
from tests.engines import (
    QUICK_HEARTBEAT_S,
    Engine,
    eventually,
    forkserver_of,
    is_gone,
    supervisor_of,
)
from tests.hosts import EMULATOR, SIGNALLAB, lab_host
from tests.mcp_front.wire import Wire, lab_wire

START = EmulatorStart(HttpEmulator(bind="127.0.0.1:0"))


def code_of(action, *arguments):
    with pytest.raises(LabError) as caught:
        action(*arguments)
    return caught.value.code


def test_a_start_is_refused_before_descriptors_run_out_and_the_rest_go_on(tmp_path):
    limited = ("sh", "-c", 'ulimit -n 128 && exec "$@"', "sh")
    with Wire(*limited, SIGNALLAB, "mcp", "--data-dir", tmp_path) as wire:
        calls = [wire.begin("start_emulator", emulator=EMULATOR) for _ in range(60)]
        results = list(map(wire.result, calls))
        started = [each for each in results if not each.is_error]
        refused = [each for each in results if each.is_error]
        assert {each["error"]["code"] for each in refused} == {"engine.descriptors"}
        assert "ulimit -n" in refused[0].text and len(started) >= 20
        for each in started:
            assert wire.call("send_http", url=f"http://{each['local']}/")["status"] == 200
        wire.call("stop_job", id=started[0]["job_id"])
        wire.call("start_emulator", emulator=EMULATOR)


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_forkserver_is_replaced_and_costs_no_job(tmp_path, fault):
    with Engine(tmp_path) as engine:
        stopped, killed, left = (engine.call(START) for _ in range(3))
        running, events = engine.begin({"type": "delay", "ms": 300})
        events.wait_for(node_id="delay")
        forkserver = forkserver_of(left)
        forkserver.send_signal(fault)
        newer = engine.call(START)
        assert psutil.Process(newer.pid).ppid() != forkserver.pid and is_gone(forkserver)
        assert running.result().passed
        assert httpx.get(f"http://{left.params['local']}", verify=False).status_code == 404

        # The workers that it left behind are still watched.
        assert engine.call(JobStop(stopped.id))
        os.kill(killed.pid, signal.SIGKILL)
        eventually(lambda: len(engine.call(JobsList())) == 2)
        states = {job.id: job.state for job in engine.call(JobsEnded())}
        assert (states[stopped.id], states[killed.id]) == ("stopped", "crashed")
        orphan = psutil.Process(left.pid)
    eventually(lambda: is_gone(orphan))


def test_a_frozen_supervisor_is_an_error_and_the_next_call_gets_a_new_engine(tmp_path):
    with Engine(tmp_path, heartbeat_s=QUICK_HEARTBEAT_S) as engine:
        old = engine.call(START)
        supervisor = supervisor_of(old)
        family = [supervisor, *supervisor.children(recursive=True)]
        for each in family:
            each.suspend()
        assert code_of(engine.call, AppInfo()) == "engine.unresponsive"
        eventually(lambda: all(map(is_gone, family)))
        assert engine.call(START).id != old.id
        assert code_of(engine.call, EmulatorExchanges(old.id)) == "emulator.not_running"


def test_an_assistant_is_told_of_a_frozen_supervisor_and_its_next_call_works(tmp_path):
    assert (MAX_MISSED_ENGINE_HEARTBEATS + 1) * HEARTBEAT_S < 15
    with lab_wire(tmp_path, env={"SIGNALLAB_HEARTBEAT_S": str(QUICK_HEARTBEAT_S)}) as wire:
        wire.call("start_emulator", emulator=EMULATOR)
        (supervisor,) = psutil.Process(wire.process.pid).children()
        family = [supervisor, *supervisor.children(recursive=True)]
        supervisor.suspend()
        assert wire.fail("list_jobs")["error"]["code"] == "engine.unresponsive"
        assert wire.call("list_jobs")["jobs"] == []
        eventually(lambda: all(map(is_gone, family)))


def test_sigterm_leaves_nothing_of_a_frozen_engine(tmp_path):
    with lab_wire(tmp_path) as wire:
        wire.call("start_emulator", emulator=EMULATOR)
        family = psutil.Process(wire.process.pid).children(recursive=True)
        for each in family:
            each.suspend()
        wire.begin("list_jobs")
    eventually(lambda: all(map(is_gone, family)))


def test_what_the_forkserver_imports_starts_no_thread():
    script = """
import importlib, psutil, workers.runtime, workers.preload
for worker, others in workers.preload.MODULES.items():
    for module in (worker, *others):
        importlib.import_module(module)
print(psutil.Process().num_threads())
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"1\n"


def test_a_handle_from_before_a_hosts_restart_reaches_no_other_job(tmp_path):
    with lab_host(tmp_path) as host, host.client() as client:
        old = client.call(START)
    with lab_host(tmp_path) as host, host.client() as client:
        others = client.call(START)
        assert others.id > old.id
        assert code_of(client.call, EmulatorExchanges(old.id)) == "emulator.not_running"
        assert client.call(JobStop(old.id)) is False
        assert [job.id for job in client.call(JobsList())] == [others.id]
