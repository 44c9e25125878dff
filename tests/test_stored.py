"""Files as releases wrote them. Each must open with nothing lost, so never edit one."""

import json
from pathlib import Path

import msgspec
import pytest

from signallab.comparison.judging import compare
from signallab.documents.validation import validate
from signallab.library.libraries import emulator_library, signal_library
from signallab.results.reports import read_report
from tests.made_up_runs import side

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


@stored("signals")
def test_a_signal_library_opens_whole(path):
    assert_whole(signal_library(path).entries, json.loads(path.read_bytes())["signals"])


@stored("emulators")
def test_an_emulator_library_opens_whole(path):
    assert_whole(emulator_library(path).entries, json.loads(path.read_bytes())["emulators"])


@stored("report")
def test_a_report_opens_whole_and_compares(path):
    report = read_report(path)
    assert_whole(report, json.loads(path.read_bytes()))
    [step] = compare(side(*report.loads.values()), side(*report.loads.values())).steps
    assert {each.change for each in step.metrics} == {0}
