import json
from pathlib import Path

import msgspec
import pytest

from signallab.commands.jobs import JobStop
from signallab.commands.runs import RunGet, RunsList
from signallab.errors import LabError
from signallab.results.loads import LoadResult
from signallab.results.runs import Report, StepEvent
from supervisor import steps
from supervisor.reports import ReportStore
from tests.engines import Engine


def report(experiment="A", outcome="passed"):
    return Report(version=5, experiment=experiment, outcome=outcome, started_ms=1, ended_ms=2)


def stored(store, started_ms, job=1, **facts):
    file = store.create(started_ms, job)
    file.write(report(**facts))
    file.release()
    return file.path.name


def test_a_run_is_stored_in_format_5(engine):
    result = engine.run({"type": "log", "message": "{{a}}"}, params={"a": "1"}, seed=3)
    path = Path(result.report_path)
    content = json.loads(path.read_text())
    assert path == engine.data_dir / "runs" / f"run-{result.started_ms}-{result.job_id}.json"
    expected = {
        "version": 5,
        "experiment": "Test",
        "document_version": 9,
        "seed": 3,
        "profile": None,
    }
    expected |= {"overrides": {}, "params": {"a": "1"}, "outcome": "passed", "error": None}
    assert expected.items() <= content.items()
    keys = {"job_id", "ts", "node_id", "state", "detail", "message_key", "message_params"}
    assert all(keys <= step.keys() for step in content["steps"])
    assert (
        engine.call(RunGet(name=result.name)) == engine.call(RunGet(job_id=result.job_id)) == result
    )


def test_a_stopped_run_has_no_report(engine):
    running, events = engine.begin({"type": "delay", "ms": 60_000})
    job_id = events.wait_for(node_id="delay").job_id
    assert engine.call(RunGet(job_id=job_id)).outcome == "running"
    assert engine.call(JobStop(job_id)) is True
    assert (running.result().outcome, running.result().report_path) == ("stopped", None)
    assert engine.call(RunGet(job_id=job_id)).outcome == "stopped"
    assert engine.call(JobStop(job_id)) is False


def test_the_result_still_comes_if_the_report_cannot_be_written(tmp_path):
    (tmp_path / "data").write_text("a file where the folder should be")
    with Engine(tmp_path) as engine:
        result = engine.run({"type": "join"})
    assert (result.outcome, result.report_error.code, result.name) == (
        "passed",
        "file.unwritable",
        None,
    )


def test_a_report_never_replaces_another(tmp_path):
    store = ReportStore(tmp_path)
    names = [stored(store, 5, experiment=name) for name in "ABC"]
    assert names == ["run-5-1.json", "run-5-1-2.json", "run-5-1-3.json"]
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted(names)
    assert [run.experiment for run in store.newest(RunsList(None, 10)).runs] == ["C", "B", "A"]


def test_listing_reads_no_more_than_it_needs_and_warns_of_what_it_skips(tmp_path):
    store = ReportStore(tmp_path)
    names = [
        stored(store, started, experiment=name)
        for started, name in ((9, "A"), (10, "B"), (11, "A"))
    ]
    (tmp_path / "run-8-1.json").write_text("{")
    newest = store.newest(RunsList(None, 2))
    assert ([run.name for run in newest.runs], newest.warnings) == ([names[2], names[1]], [])
    of_a = store.newest(RunsList("A", 10))
    assert [run.name for run in of_a.runs] == [names[2], names[0]]
    assert [warning.code for warning in of_a.warnings] == ["runs.unreadable"]


def test_a_file_that_a_user_named_is_listed_by_its_start(tmp_path):
    def listed(**query):
        return [run.name for run in store.newest(RunsList(None, 10, **query)).runs]

    def write_baseline(started_ms):
        written = msgspec.structs.replace(report(), started_ms=started_ms)
        (tmp_path / "new").write_bytes(msgspec.json.encode(written))
        (tmp_path / "new").replace(tmp_path / "baseline.json")

    store = ReportStore(tmp_path)
    older, newer = stored(store, 10), stored(store, 30)
    write_baseline(20)
    assert listed() == [newer, "baseline.json", older]
    assert listed(before="baseline.json") == [older]
    write_baseline(400)
    assert listed() == ["baseline.json", newer, older]


def test_a_search_reads_only_the_beginning_of_other_experiments_reports(tmp_path):
    store, wanted = ReportStore(tmp_path), 'The "café" \\'
    ours = stored(store, 3, experiment=wanted)
    other = tmp_path / stored(store, 2, experiment="B")
    other.write_bytes(other.read_bytes()[:-1])
    theirs = json.loads((tmp_path / ours).read_text())
    (tmp_path / "run-1-1.json").write_text(json.dumps(theirs, indent=2, sort_keys=True))
    found = store.newest(RunsList(wanted, 10))
    assert ([run.name for run in found.runs], found.warnings) == ([ours, "run-1-1.json"], [])
    assert [warning.code for warning in store.newest(RunsList("B", 10)).warnings] == [
        "runs.unreadable"
    ]


def test_a_checkpoint_is_interrupted_only_once_its_writer_is_gone(tmp_path):
    store = ReportStore(tmp_path)
    file = store.create(1, 1)
    file.write(report(outcome="interrupted"))
    file.write(report(outcome="interrupted"))
    assert (store.read("run-1-1").outcome, store.newest(RunsList(None, 5)).runs) == ("running", [])
    file.release()
    assert [run.outcome for run in store.newest(RunsList(None, 5)).runs] == ["interrupted"]


@pytest.mark.parametrize(
    "name", ["../run-1-1.json", "/etc/passwd", "a\\b", "", ".hidden", "a\0", "x"]
)
def test_a_name_is_never_a_path(tmp_path, name):
    with pytest.raises(LabError) as caught:
        ReportStore(tmp_path).read(name)
    assert caught.value.code == ("runs.not_found" if name == "x" else "runs.name_invalid")


def test_a_long_run_keeps_its_ends_and_its_loads(monkeypatch):
    monkeypatch.setattr(steps, "MAX_EVENTS", 4)
    log = steps.StepLog()
    for number in range(10):
        log.add(StepEvent(node_id="under way", state="load", ts=number))
        log.add(
            StepEvent(
                node_id=str(number), state="passed", load=LoadResult() if number == 5 else None
            )
        )
    assert [event.node_id for event in log.events()] == ["0", "1", "5", "8", "under way", "9"]
    assert log.omitted == 5
