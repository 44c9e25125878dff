import subprocess
import sys

import pytest

from signallab.commands.comparisons import ExperimentCompare, GateStore
from signallab.commands.runs import RunsList
from signallab.errors import LabError
from signallab.results.gates import GateResult
from tests.engines import document
from tests.made_up_runs import as_signal_lab_wrote_it, latencies, load_of, report_of, store


def test_signal_labs_own_reports_list_and_compare(engine):
    for version in (3, 4, 5):
        for name, ms in (("before", 10), ("after", 13)):
            report = report_of(load_of(latencies([version, ms], ms)), experiment="From Signal Lab")
            store(
                engine.data_dir, f"{name}-{version}.json", as_signal_lab_wrote_it(report, version)
            )
    assert len(engine.call(RunsList("From Signal Lab")).runs) == 6
    comparison = engine.call(
        ExperimentCompare("before-3, before-4,before-5.json", "after-3,after-4,after-5")
    )
    assert comparison.verdict == "regression"
    assert comparison.runs_a == ["before-3.json", "before-4.json", "before-5.json"]
    assert comparison.steps[0].sent == (9000, 9000)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("absent", "runs.not_found"),
        ("../runs/x", "runs.name_invalid"),
        ("", "comparison.side_invalid"),
    ],
)
def test_a_wrong_name_is_refused_with_its_side(engine, name, code):
    store(engine.data_dir, "present.json", report_of())
    with pytest.raises(LabError) as raised:
        engine.call(ExperimentCompare("present", name))
    assert (raised.value.code, raised.value.problem.field.key) == (code, "b")


def test_the_handler_and_the_words_import_nothing_heavy():
    modules = "supervisor.handlers, signallab.comparison.sentences, signallab.exporting.page"
    heavy = "{'numpy', 'matplotlib', 'jinja2'} & set(sys.modules)"
    printed = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; print({heavy})"]
    )
    assert printed == b"set()\n"


@pytest.mark.parametrize(
    ("a", "b"), [("one", "one.json"), ("one,two", "two"), ("copy", "one"), ("two", "last:2:Twice")]
)
def test_a_run_on_both_sides_is_refused_under_any_name(engine, a, b):
    for name, seed in (("one", 1), ("copy", 1), ("two", 2)):
        report = report_of(load_of(latencies(seed)), experiment="Twice")
        store(engine.data_dir, f"{name}.json", report)
    with pytest.raises(LabError, match="are the same run"):
        engine.call(ExperimentCompare(a, b))


def test_a_stored_gate_holds_no_credential_of_either_side(engine):
    url = "http://127.0.0.1:9/?token=in-a-url-4711"
    request = {
        "url": url,
        "headers": {"Authorization": "Bearer {{who}}", "X-Api-Key": "typed-4711"},
    }
    written = document({"type": "http", "request": request}, name=url, params={"who": ""})
    sides = {"a.who": "of-a-4711", "b.who": "of-b-4711", "a": url.replace("url", "second")}
    facts = {"tolerance": 5, "rounds": 7, "seconds": 4, "findings": [], "warnings": []}
    found = GateResult(verdict="not_worse", **facts)
    result = engine.call(GateStore(found, sides, written, {"who": "of-b-4711"}))
    stored = (engine.data_dir / "runs" / result.name).read_text()
    assert '"a.who"' in stored and "-4711" not in stored
