import re
from xml.etree import ElementTree

from cli_front.runs.junit import junit_xml
from cli_front.runs.plan import PlannedRun
from signallab.commands.runs import ExperimentRun
from signallab.exporting.junit import gate_xml
from signallab.problems import problem
from signallab.results.gates import Finding, GateResult
from signallab.results.loads import LoadResult, ThresholdResult
from signallab.results.runs import RunResult, StepEvent
from signallab.results.series import StepResult
from signallab.wording import wording
from tests.engines import document

#: What junit-10.xsd of Jenkins's xUnit plugin says of each element that we write: its required
#: attributes, its optional ones, and its children.
SCHEMA = {
    "testsuites": ("", "name time tests failures errors", "testsuite"),
    "testsuite": ("name tests failures errors", "time skipped timestamp", "properties testcase"),
    "properties": ("", "", "property"),
    "property": ("name value", "", ""),
    "testcase": ("name", "time classname", "skipped error failure system-out"),
    **dict.fromkeys(("skipped", "error", "failure"), ("", "type message", "")),
    "system-out": ("", "", ""),
}


def runs():
    """A journey whose threshold broke, a run that was refused, and one whose turn never came."""
    error = problem("load.threshold", node="shop", metric="p95_ms", op="<", value=5, actual=9)
    load = LoadResult(
        steps=[
            StepResult(step=name, sent=sent) for name, sent in (("in", 9), ("pay", 9), ("out", 0))
        ],
        thresholds=[
            ThresholdResult("p95_ms", "lt", 5, 2, held=True, step="in"),
            ThresholdResult("p95_ms", "lt", 5, 9, held=False, step="pay"),
        ],
    )
    result = RunResult(
        experiment="Shop",
        outcome="failed",
        seed=1,
        started_ms=0,
        ended_ms=1_234_567,
        error=error,
        nodes={"shop": "journey", "in": "http", "pay": "http", "out": "http", "end": "end"},
        steps=[StepEvent(node_id="shop", state="failed", error=error, load=load, ms=1000.0)],
    )
    steps = [
        {"type": "http", "id": each.step, "request": {"url": "http://a/"}} for each in load.steps
    ]
    command = ExperimentRun(document({"type": "journey", "id": "shop", "steps": steps}))
    refused = PlannedRun(command, refusal=[problem("engine.lost")])
    return [PlannedRun(command, result=result), refused, PlannedRun(command)]


def gate(*, strict=False):
    numbers = {"node": "pay", "metric": "p50_ms", "a": 10, "b": 12, "change": 20, "interval": None}
    findings = [Finding(**numbers, verdict=each) for each in ("inconclusive", "not_worse")]
    facts = {"tolerance": 5, "rounds": 3, "seconds": 2, "warnings": []}
    return GateResult(verdict="inconclusive", findings=findings, strict=strict, **facts)


def test_an_open_metric_of_a_gate_is_skipped_unless_the_gate_is_strict():
    for strict, tag in ((False, "skipped"), (True, "failure")):
        suite = ElementTree.fromstring(gate_xml(gate(strict=strict), wording()))[0]
        assert [case[0].tag for case in suite] == [tag, "system-out"]


def test_it_keeps_to_the_schema_of_jenkins():
    gates = (gate(), gate(strict=True), [problem("gate.no_load")])
    files = [junit_xml(runs(), wording()), *(gate_xml(each, wording()) for each in gates)]
    elements = [each for xml in files for each in ElementTree.fromstring(xml).iter()]
    assert {element.tag for element in elements} == set(SCHEMA)
    for element in elements:
        required, optional, children = (set(each.split()) for each in SCHEMA[element.tag])
        assert required <= set(element.attrib) <= required | optional, element.tag
        assert {child.tag for child in element} <= children
        assert re.fullmatch(r"[0-9]+\.[0-9]{3}", element.get("time", "0.000"))


def test_a_journeys_load_goes_by_step():
    suite = ElementTree.fromstring(junit_xml(runs(), wording()))[0]
    cases = {case.get("name"): case for case in suite.iter("testcase")}
    assert {name: case[0].tag for name, case in cases.items()} == {
        "shop": "failure",
        "shop / in": "system-out",
        "shop / pay": "failure",
        "shop / out": "skipped",
        "end": "skipped",
    }
    assert cases["shop / pay"][0].get("message") == "p95_ms < 5 did not hold: 9"
    assert cases["shop / in"][0].text == "sent=9 failed=0 rps=0\np95_ms < 5 held: 2"
