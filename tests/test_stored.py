"""Files as releases wrote them. Each must open with nothing lost, so never edit one."""

import json
from pathlib import Path

import msgspec
import pytest

from signallab.commands.runs import ExperimentRun, RunGet, RunsList
from signallab.comparison.judging import compare
from signallab.experiments.validation import validate
from signallab.library.libraries import emulator_library, signal_library
from signallab.results.runs import read_report
from tests.made_up_runs import load_of, side, store

STORED = Path(__file__).with_name("stored")


def stored(kind):
    return pytest.mark.parametrize(
        "path", sorted(STORED.glob(f"{kind}-*.json")), ids=lambda path: path.name
    )


def assert_whole(opened, written):
    opened = json.loads(msgspec.json.encode(opened))
    if isinstance(written, dict):
        for key, value in written.items():
            assert_whole(opened[key], value)
    elif isinstance(written, list):
        for pair in zip(opened, written, strict=True):
            assert_whole(*pair)
    else:
        assert opened == written


@stored("experiment")
def test_an_experiment_opens_whole(path):
    written = json.loads(path.read_bytes())
    plan = validate(written, secret=lambda _: "set")
    assert plan.warnings == []
    assert_whole(plan.experiment, written)


@pytest.mark.parametrize("version", range(1, 10))
def test_each_version_of_an_experiment_opens_whole(version):
    """Later versions only added keys, except that cookies are kept by default from version 8."""
    written = json.loads((STORED / "experiment-9.json").read_bytes()) | {"version": version}
    written.pop("cookies", None)
    opened = validate(written, secret=lambda _: "set").experiment
    assert_whole(opened, written | {"cookies": version >= 8})


def test_a_saved_experiment_still_has_the_rows_of_its_table(engine):
    saved = json.loads((STORED / "saved-9-login.json").read_bytes())
    [journey] = saved["nodes"]
    log = {"type": "log", "message": "{{account.name}} of {{account.city}}"}
    assert validate(saved, secret=lambda _: "set").warnings == []
    reading = saved | {"nodes": [journey | {"setup": [], "steps": [log], "load": None}]}
    result = engine.call(ExperimentRun(reading))
    assert "user1 of Lisbon" in [step.detail for step in result.steps]


@stored("signals")
def test_a_signal_library_opens_whole(path):
    assert_whole(signal_library(path).entries, json.loads(path.read_bytes())["signals"])


@stored("emulators")
def test_an_emulator_library_opens_whole(path):
    assert_whole(emulator_library(path).entries, json.loads(path.read_bytes())["emulators"])


@stored("report")
def test_a_report_opens_whole(path):
    assert_whole(read_report(path), json.loads(path.read_bytes()))


@stored("report")
def test_a_report_is_listed_and_shown_as_it_ended(engine, path):
    """Today's rules would fail the load of report-5-refused.json, but it is not judged again."""
    written = json.loads(path.read_bytes())
    store(engine.data_dir, path.name, written)
    [listed] = engine.call(RunsList(search=path.name)).runs
    shown = engine.call(RunGet(name=path.name))
    assert listed.outcome == shown.outcome == written["outcome"]
    assert [step.state for step in shown.steps] == [step["state"] for step in written["steps"]]
    assert "token-f0093b75" not in repr(shown)  # report-5-once.json holds this login's token.


def test_a_report_of_version_5_has_the_numbers_that_were_measured():
    report = read_report(STORED / "report-5.json")
    assert (report.outcome, report.seed, report.error.code) == ("failed", 7, "load.threshold")
    load = report.loads["load"]
    assert (load.planned, load.sent, load.ok, load.statuses) == (20, 20, 20, {"200": 20})
    assert [(row.sent, row.p50_ms) for row in load.seconds] == [(10, 0.4065), (10, 65.361)]
    assert [(each.actual, each.held) for each in load.thresholds] == [(74.217, False), (0, True)]
    [relay] = report.impairments
    assert [phase.counts["forwarded"] for phase in relay.phases] == [16, 24]


def test_a_report_of_version_5_compares_with_a_run_of_today():
    old = read_report(STORED / "report-5.json").loads["load"]
    new = load_of([[100.0] * 20] * 2, failed=1)
    [step] = compare(side(old), side(new)).steps
    assert step.sent == (20, 40)
    assert {each.metric: (each.a, each.b) for each in step.metrics} == {
        "p50_ms": (61.94, 100),
        "p90_ms": (70.218, 100),
        "p95_ms": (72.78, 100),
        "p99_ms": (74.217, 100),
        "mean_ms": (40, 100),
        "max_ms": (74.217, 100),
        "error_rate": (0, 5),
        "rps": (10, 20),
        "missed": (0, 0),
    }
    percents = {each.metric: each.percent for each in step.metrics}
    assert (percents["mean_ms"], percents["rps"]) == (150, 100)


def test_the_stored_buckets_still_stand_for_the_same_latencies():
    """Several runs are compared by their buckets, so a bucket's number must keep its meaning."""
    old = read_report(STORED / "report-5.json").loads["load"]
    [step] = compare(side(old, old), side(load_of([[100.0] * 20] * 2))).steps
    pooled = {each.metric: each.a for each in step.metrics}
    assert (pooled["p50_ms"], pooled["p90_ms"]) == pytest.approx((61.94, 70.218), rel=0.01)
