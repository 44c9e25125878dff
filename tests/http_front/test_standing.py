import getpass
import itertools
import json
import os
import signal
import subprocess

import httpx
import psutil
import pytest

from cli_front.detaching import check_detach
from cli_front.options import EngineFlags
from cli_front.standing import read_standing
from http_front.standing import pause_after
from signallab import Lab
from signallab.commands.jobs import JobsList, JobStop
from signallab.commands.runs import ExperimentRun
from signallab.errors import LabError
from tests.engines import eventually
from tests.hosts import EMULATOR, QUICK, SIGNALLAB, lab_host

RELAY = {"listen": "127.0.0.1:0", "target": "127.0.0.1:9", "profile": "4g"}


def written(folder, **content):
    (folder / "services.json").write_text(json.dumps(content))
    return folder / "services.json"


def test_the_pause_doubles_up_to_a_limit_and_is_forgotten_after_a_steady_run():
    pauses = list(itertools.accumulate([1] * 8, pause_after, initial=0))
    assert pauses[1:] == [0.5, 1, 2, 4, 8, 16, 30, 30]
    assert pause_after(30, 60) == 0.5


def test_an_emulator_is_written_out_named_or_in_a_file_beside_the_list(tmp_path):
    (tmp_path / "api.json").write_text(json.dumps(EMULATOR | {"name": "In a file"}))
    library = {"emulators": [{"id": "saved", "emulator": EMULATOR | {"name": "Saved"}}]}
    (tmp_path / "emulators.json").write_text(json.dumps(library))
    path = written(tmp_path, emulators=[EMULATOR, "saved", "api.json"], relays=[RELAY])
    starts, warnings = read_standing(path, str(tmp_path))
    labels = ["http", "Saved", "In a file", "127.0.0.1:0 → 127.0.0.1:9"]
    assert ([start.label() for start in starts], warnings) == (labels, [])


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ({"emulator": []}, "Did you mean “emulators”"),
        ({"emulators": ["nowhere"]}, "emulators[0]"),
        ({"emulators": [EMULATOR, {"protocol": "http"}]}, "emulators[1].bind"),
        ({"relays": [RELAY | {"profile": "6g"}]}, "relays[0].profile"),
    ],
)
def test_a_mistake_is_refused_with_its_place(tmp_path, content, said):
    with pytest.raises(LabError) as refused:
        read_standing(written(tmp_path, **content), str(tmp_path))
    assert "services.json" in str(refused.value) and said in str(refused.value)


def test_services_come_back_on_their_ports_unless_stopped_and_old_runs_go(tmp_path):
    path = written(tmp_path, emulators=[EMULATOR], relays=[RELAY])
    with lab_host(tmp_path, "--start", path, "--keep-runs", "2") as host, host.client() as client:

        def successor_of(job):
            try:
                jobs = client.call(JobsList())
            except LabError:
                return None
            same = (each for each in jobs if each.params.get("local") == job.params["local"])
            return next((each for each in same if each.id != job.id), None)

        emulator, relay = client.call(JobsList())
        os.kill(relay.pid, signal.SIGKILL)
        client.call(JobStop(eventually(lambda: successor_of(relay)).id))

        [supervisor] = psutil.Process(host.process.pid).children()
        supervisor.kill()
        eventually(lambda: successor_of(emulator))
        assert httpx.get(f"http://{emulator.params['local']}/", trust_env=False).status_code == 200

        names = [client.call(ExperimentRun(QUICK)).name for _ in range(3)]
        assert sorted(path.name for path in (host.data_dir / "runs").iterdir()) == names[1:]
        assert [job.kind for job in client.call(JobsList())] == ["emulator"]
    assert "Traceback" not in host.log


def test_detached_jobs_stay_on_the_host_and_a_script_attaches_to_one(host, remote, tmp_path):
    def detach(*words):
        command = [SIGNALLAB, *words, "--detach", "--json", *host.options]
        return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)

    (tmp_path / "api.json").write_text(json.dumps(EMULATOR | {"name": "Payments"}))
    emulator = detach("emulate", tmp_path / "api.json")
    relay = detach("relay", "127.0.0.1:0", emulator["local"], "--protocol", "tcp")
    assert httpx.get(f"http://{relay['local']}/", trust_env=False).status_code == 200
    with Lab(server=host.url, token=host.token) as lab:
        with lab.emulator("payments") as payments:
            assert payments.exchanges().counts.total == 1
        with pytest.raises(LabError, match="Running now: Payments"):
            lab.emulator("Mail")
    starter = f"{getpass.getuser()}@127.0.0.1"
    listed = [(job.id, job.started_by) for job in remote.call(JobsList())]
    assert listed == [(emulator["job_id"], starter), (relay["job_id"], starter)]


def test_detaching_needs_a_lab_host():
    with pytest.raises(LabError, match="--server"):
        check_detach(EngineFlags())
