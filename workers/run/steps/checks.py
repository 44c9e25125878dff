"""Steps that check, extract from or branch on what the branch already has."""

from typing import Any

from signallab.commands.sends import HttpResponse
from signallab.documents import nodes
from signallab.documents.files import parse_value
from signallab.errors import LabError, located
from signallab.matching import compare, search
from signallab.templating import follow, parse_path
from signallab.text import as_text, cut
from workers.run.context import Done, Step, performs


@performs(nodes.AssertStatus)
async def assert_status(node: nodes.AssertStatus, step: Step) -> Done:
    status = step.response.status
    if status != node.status:
        body = cut(step.response.body) or None
        raise LabError(
            "assert.status", field="status", expected=node.status, actual=status, detail=body
        )
    return Done("step.status_is", {"status": status})


@performs(nodes.AssertBody)
async def assert_body(node: nodes.AssertBody, step: Step) -> Done:
    response, expected = step.response, cut(node.contains)
    if node.contains not in response.body:
        code = "assert.body_cut" if response.truncated else "assert.body"
        raise LabError(code, field="contains", expected=expected, detail=cut(response.body) or None)
    return Done("step.body_contains", {"expected": expected})


@performs(nodes.AssertHeader)
async def assert_header(node: nodes.AssertHeader, step: Step) -> Done:
    value = _header(step.response, node.name, "assert.header_missing", "name")
    facts: dict[str, Any] = {"name": node.name, "actual": cut(value)}
    if node.contains not in value:
        raise LabError("assert.header", field="contains", expected=cut(node.contains), **facts)
    return Done("step.header_is", facts)


@performs(nodes.AssertLatency)
async def assert_latency(node: nodes.AssertLatency, step: Step) -> Done:
    facts: dict[str, Any] = {"actual": step.response.latency_ms, "max": node.max_ms}
    if step.response.latency_ms > node.max_ms:
        raise LabError("assert.latency", field="max_ms", **facts)
    return Done("step.latency_within", facts)


@performs(nodes.AssertValue)
async def assert_value(node: nodes.AssertValue, _: Step) -> Done:
    held, facts = _compared(node)
    if not held:
        raise LabError("assert.value", field="value", **facts)
    return Done("step.holds", facts)


@performs(nodes.BranchValue)
async def branch_value(node: nodes.BranchValue, _: Step) -> Done:
    held, facts = _compared(node)
    return Done("step.holds", facts, "yes") if held else Done("step.holds_not", facts, "no")


@performs(nodes.BranchStatus)
async def branch_status(node: nodes.BranchStatus, step: Step) -> Done:
    status = step.response.status
    if status == node.status:
        return Done("step.status_is", {"status": status}, "yes")
    return Done("step.status_is_not", {"status": status, "expected": node.status}, "no")


@performs(nodes.Extract)
async def extract(node: nodes.Extract, step: Step) -> Done:
    with located(field="expr"):
        value = _extracted(node, step.response)
    step.keep(node.variable, value)
    return Done("step.extracted", {"name": node.variable, "value": cut(as_text(value))})


def _extracted(node: nodes.Extract, response: HttpResponse) -> Any:
    match node.source:
        case "status":
            return response.status
        case "body":
            return response.body
        case "header":
            return _header(response, node.expr, "extract.header_missing", "expr")
        case "regex":
            found = search(node.expr, response.body)
            if found is None:
                raise LabError(
                    "extract.no_match", pattern=cut(node.expr), detail=cut(response.body)
                )
            return found
    try:
        document = parse_value(response.body.removeprefix("\ufeff"))
    except ValueError:
        code = "extract.body_cut" if response.truncated else "extract.not_json"
        raise LabError(code, detail=cut(response.body) or None) from None
    try:
        return follow(document, parse_path(node.expr), "$")
    except LabError as error:
        raise LabError("extract.path_missing", path=node.expr, **error.problem.params) from None


def _header(response: HttpResponse, name: str, missing: str, field: str) -> str:
    values = [value for key, value in response.headers if key.lower() == name.strip().lower()]
    if not values:
        raise LabError(missing, field=field, name=cut(name))
    return ", ".join(values)


def _compared(node: nodes.AssertValue) -> tuple[bool, dict[str, Any]]:
    with located(field="value"):
        held = compare(node.value, node.op, node.expected)
    return held, {"value": cut(node.value), "op": node.op, "expected": cut(node.expected)}
