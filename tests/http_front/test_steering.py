"""Steering a lab host's load and deleting its runs, from the command line and from Python."""

import pytest

from signallab import Lab, LabError
from signallab.commands.runs import RunGet
from supervisor.reports import ReportStore
from tests.cli_front.terminal import signallab
from tests.hosts import EMULATOR, load_on, start
from tests.made_up_runs import report_of


def test_steer_and_delete(host, remote):
    emulator = start(remote, "emulator_start", emulator=EMULATOR)
    job = start(remote, "experiment_start", document=load_on(emulator.params["local"]))
    steered = signallab("steer", str(job.id), "--rate", "20", *host.options)
    assert "rate 50 → 20" in steered.out
    with Lab(server=host.url, token=host.token) as lab:
        assert lab.steer(job.id, seconds=200).seconds == 200
        lab.stop(job.id)
        name = remote.call(RunGet(job.id)).name
        with pytest.raises(LabError, match="no run “absent”"):
            lab.delete_runs([name, "absent"])
        assert name in [each.name for each in lab.runs()]
        assert name in signallab("runs", "--delete", name, *host.options).out
        assert name not in [each.name for each in lab.runs()]


@pytest.mark.parametrize(
    ("name", "code"), [("run-1-1", "runs.still_running"), ("../signals", "runs.name_invalid")]
)
def test_only_the_reports_of_ended_runs_are_deleted(tmp_path, name, code):
    store = ReportStore(tmp_path / "runs")
    (tmp_path / "signals.json").write_text("{}")
    under_way = store.create(1, 1)
    under_way.write(report_of(outcome="interrupted"))
    with pytest.raises(LabError) as caught:
        store.delete([name])
    under_way.release()
    assert (caught.value.code, len(list(tmp_path.rglob("*.json")))) == (code, 2)
