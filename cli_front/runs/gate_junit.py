"""A gate's result as JUnit XML."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from signallab.gate import sentences
from signallab.gate.results import GateResult
from signallab.text import printable
from signallab.wording import Wording

#: A test case's class, its name, the element inside it, and what that says.
_Case = tuple[str, str, str, str]


def verdict_xml(result: GateResult, words: Wording) -> bytes:
    """A case for each metric: a regression fails, and an undecided one is skipped."""
    tags = {"regression": "failure", "inconclusive": "skipped", "not_worse": "system-out"}
    cases = [
        (each.node, each.metric, tags[each.verdict], sentences.change_of(each, words))
        for each in result.findings
    ]
    return _xml(cases)


def error_xml(reason: str) -> bytes:
    """One case with an error, for a gate that could not measure."""
    return _xml([("gate", "(run)", "error", reason)])


def _xml(cases: list[_Case]) -> bytes:
    tags = [tag for _, _, tag, _ in cases]
    counted = {"failures": "failure", "errors": "error", "skipped": "skipped"}
    counts = {"tests": str(len(tags))} | {key: str(tags.count(tag)) for key, tag in counted.items()}
    root = Element("testsuites", counts, name="signallab")
    suite = SubElement(root, "testsuite", counts, name="gate")
    for node, name, tag, text in cases:
        case = SubElement(suite, "testcase", classname=printable(node), name=name)
        attributes = {} if tag == "system-out" else {"message": printable(text)}
        SubElement(case, tag, attributes).text = printable(text)
    indent(root)
    xml: bytes = tostring(root, encoding="utf-8", xml_declaration=True)
    return xml + b"\n"
