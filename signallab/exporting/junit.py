"""Runs as JUnit XML: a suite for each run, and a case for each node and each step of a journey.

A gate is one suite, with a case for each metric of each step.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from signallab.comparison.gate_sentences import change_of, headline
from signallab.comparison.sentences import sign
from signallab.experiments.experiment import Experiment
from signallab.experiments.nodes.journeys import nested_steps
from signallab.load.events.sentences import event_lines
from signallab.load.sentences import fact_lines, passes_line, remarks
from signallab.problems import Problem, problem
from signallab.results.gates import GateResult
from signallab.results.loads import LoadResult, ThresholdResult
from signallab.results.runs import RunRecord, StepEvent
from signallab.text import printable
from signallab.wording import Wording

#: A case's output keeps its last lines: a node in a loop may have thousands.
MAX_LINES = 100
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
_STEP_NUMBERS = ("sent", "failed", "rps", "p50_ms", "p95_ms", "p99_ms")
#: XML cannot hold these, nor control characters, even as references.
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


@dataclass
class Suite:
    """One run. It has a `result`, a `refusal`, or neither if it never began."""

    title: str
    experiment: Experiment
    result: RunRecord | None = None
    refusal: Sequence[Problem] = ()
    #: The file or template as it was named.
    file: str | None = None
    report: str | None = None


def suites_xml(runs: Sequence[Suite], words: Wording) -> bytes:
    """The whole JUnit file, including the runs that were refused or never started."""
    root = Element("testsuites", name="signallab")
    for run in runs:
        if run.result and run.result.gate:
            _add_gate(root, run.result.gate, words)
        elif run.result:
            _add_result(root, run, run.result, words)
        else:
            _add_unstarted(root, run, words)
    return _finished(root)


def gate_xml(outcome: GateResult | Sequence[Problem], words: Wording) -> bytes:
    """The JUnit file of a gate: its result, or why it has none."""
    root = Element("testsuites", name="signallab")
    if isinstance(outcome, GateResult):
        _add_gate(root, outcome, words)
    else:
        _add_refusal(_add(root, "testsuite", name="gate", time="0.000"), outcome, words)
    return _finished(root)


def _finished(root: Element) -> bytes:
    root.set("time", f"{sum(float(suite.attrib['time']) for suite in root):.3f}")
    for element in (root, *root):
        for name, tag in _COUNTED.items():
            element.set(name, str(len(element.findall(f".//{tag}"))))
    del root.attrib["skipped"]  # The schema of Jenkins's xUnit plugin allows it only on a suite.
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"


def _add_gate(root: Element, result: GateResult, words: Wording) -> None:
    """A metric that stayed open is skipped, unless the gate is strict."""
    suite = _add(root, "testsuite", name="gate", time=f"{result.seconds:.3f}")
    if not (result.findings or result.passed):
        _add(_add_case(suite, "(run)", 0), "failure", message=headline(result, words))
    for each in result.findings:
        case = _add(suite, "testcase", name=each.metric, classname=each.node, time="0.000")
        change = change_of(each, words)
        if result.fails_by(each.verdict):
            _add(case, "failure", change, type=each.verdict, message=change)
        elif each.verdict == "inconclusive":
            _add(case, "skipped", change, message=change)
        else:
            _add(case, "system-out", change)


def _add_result(root: Element, run: Suite, result: RunRecord, words: Wording) -> None:
    suite = _add(
        root,
        "testsuite",
        name=run.title,
        time=f"{(result.ended_ms - result.started_ms) / 1000:.3f}",
        timestamp=f"{datetime.fromtimestamp(result.started_ms / 1000, UTC):%Y-%m-%dT%H:%M:%S}",
    )
    facts = {"file": run.file, "seed": result.seed, "profile": result.profile}
    facts |= {"report": run.report}
    facts |= {f"param.{name}": value for name, value in result.params.items()}
    properties = _add(suite, "properties")
    for name, value in facts.items():
        if value is not None:
            _add(properties, "property", name=name, value=str(value))

    steps: dict[str, list[StepEvent]] = defaultdict(list, {node: [] for node in result.nodes})
    for step in result.steps:
        steps[step.node_id].append(step)
    failures, loads = _failures(result, steps), result.loads
    # Under load, a journey's steps have no events: their cases come from the load's numbers.
    under_load = {
        step.id
        for node in run.experiment.nodes
        if node.id in loads
        for _, step in nested_steps(node)
    }
    for node in steps | failures:
        if node in under_load and node not in failures:
            continue
        events = steps[node]
        case = _add_case(suite, node, sum(step.ms or 0 for step in events) / 1000)
        error = failures.get(node)
        if error:
            text = f"{words.problem(error)}\n{words.text('cli.repeat', seed=result.seed)}"
            _add(case, "failure", text, type=error.code, message=words.problem(error))
        elif not any(step.state == "passed" for step in events):
            _add(case, "skipped", message=words.text("cli.not_reached"))
        lines = list(filter(None, (each.text(words) for each in events[-MAX_LINES:])))
        if load := loads.get(node):
            lines += filter(None, [remarks([load], words)])
            lines += (
                *event_lines(load, words),
                *passes_line(load, words),
                *fact_lines(load, words),
            )
        if lines:
            _add(case, "system-out", "\n".join(lines))
        if load:
            _add_journey_steps(suite, node, load, error, words)


def _add_journey_steps(
    suite: Element, node: str, load: LoadResult, error: Problem | None, words: Wording
) -> None:
    """A case for each step and group, which fails if a threshold or the load's `error` names it.

    The node has the time.
    """
    for step in load.parts:
        case = _add_case(suite, f"{node} / {step.step}", 0)
        own = [each for each in load.thresholds if each.step == step.step]
        lines = [_judgement(each, words) for each in own]
        broken = [line for line, each in zip(lines, own, strict=True) if not each.held]
        if broken:
            _add(case, "failure", "\n".join(broken), type="load.threshold", message=broken[0])
        elif error and error.params.get("step") == step.step:
            reason = words.problem(error)
            _add(case, "failure", reason, type=error.code, message=reason)
        elif not step.tries:
            _add(case, "skipped", message=words.text("cli.not_reached"))
        numbers = {name: getattr(step, name) for name in _STEP_NUMBERS}
        shown = " ".join(f"{name}={value}" for name, value in numbers.items() if value is not None)
        _add(case, "system-out", "\n".join((shown, *lines)))


def _judgement(threshold: ThresholdResult, words: Wording) -> str:
    rule = f"{threshold.metric} {sign(threshold.op)} {threshold.value:g}"
    key = "cli.held" if threshold.held else "cli.not_held"
    return words.text(key, threshold=rule, actual=threshold.actual)


def _failures(result: RunRecord, steps: dict[str, list[StepEvent]]) -> dict[str, Problem]:
    """By node. A run that did not pass has at least one, so that a CI system sees it."""
    if result.outcome == "passed":
        return {}
    error = result.error or problem("run.stopped")
    last = {node: events[-1] for node, events in steps.items() if events}
    failures = {node: step.error or error for node, step in last.items() if step.state == "failed"}
    if error.node:
        failures.setdefault(error.node, error)
    under_way = [node for node, step in last.items() if step.state != "passed"]
    return failures or dict.fromkeys(under_way or ["(run)"], error)


def _add_unstarted(root: Element, run: Suite, words: Wording) -> None:
    suite = _add(root, "testsuite", name=run.title, time="0.000")
    if run.refusal:
        _add_refusal(suite, run.refusal, words)
    for node in run.experiment.nodes:
        _add(_add_case(suite, node.id, 0), "skipped", message=words.text("cli.not_reached"))


def _add_refusal(suite: Element, refusal: Sequence[Problem], words: Wording) -> None:
    reasons = list(map(words.problem, refusal))
    case = _add_case(suite, "(run)", 0)
    _add(case, "error", "\n".join(reasons), type=refusal[0].code, message=reasons[0])


def _add_case(suite: Element, name: str, seconds: float) -> Element:
    return _add(suite, "testcase", name=name, classname=suite.attrib["name"], time=f"{seconds:.3f}")


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    def safe(value: str) -> str:
        return _NOT_XML.sub("\ufffd", printable(value, one_line=False))

    element = SubElement(parent, tag, {name: safe(value) for name, value in attributes.items()})
    element.text = safe(text) or None
    return element
