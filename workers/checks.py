"""What asserts and extracts decide, for a step and under load alike. No I/O."""

from collections.abc import Sequence
from time import time
from typing import Any, Protocol

from signallab.documents.files import parse_value
from signallab.errors import LabError, located
from signallab.experiments import nodes
from signallab.templating import follow, parse_path
from signallab.templating.matching import compare, search
from signallab.text import cut
from workers.protocols.http.cookies import CookieJar

Facts = dict[str, Any]


class Response(Protocol):
    """What a check can read of an answer."""

    @property
    def status(self) -> int: ...
    @property
    def latency_ms(self) -> float: ...
    @property
    def headers(self) -> Sequence[tuple[str, str]]: ...
    @property
    def body(self) -> str: ...
    @property
    def truncated(self) -> bool: ...


def check(node: nodes.Node, response: Response) -> tuple[str, Facts]:
    """Raise LabError unless a rendered assert holds. Gives the message that says it did."""
    match node:
        case nodes.AssertStatus():
            return "step.status_is", _status(node, response)
        case nodes.AssertBody():
            return "step.body_contains", _body(node, response)
        case nodes.AssertHeader():
            return "step.header_is", _header_contains(node, response)
        case nodes.AssertLatency():
            return "step.latency_within", _latency(node, response)
    raise TypeError(node.type)


def assert_value(node: nodes.AssertValue) -> Facts:
    """Raise LabError unless the comparison holds. Gives what was compared."""
    held, facts = compared(node)
    if not held:
        raise LabError("assert.value", field="value", **facts)
    return facts


def compared(node: nodes.AssertValue) -> tuple[bool, Facts]:
    """Whether the comparison holds, and what was compared."""
    with located(field="value"):
        held = compare(node.value, node.op, node.expected)
    return held, {"value": cut(node.value), "op": node.op, "expected": cut(node.expected)}


def extracted(node: nodes.Extract, response: Response, jar: CookieJar | None = None) -> Any:
    """The value that an extract keeps. A cookie comes from the jar, whichever answer set it."""
    with located(field="expr"):
        if node.source == "cookie":
            return _cookie(jar, node.expr.strip())
        return _extracted(node, response)


def _status(node: nodes.AssertStatus, response: Response) -> Facts:
    status = response.status
    if status != node.status:
        body = cut(response.body) or None
        raise LabError(
            "assert.status", field="status", expected=node.status, actual=status, detail=body
        )
    return {"status": status}


def _body(node: nodes.AssertBody, response: Response) -> Facts:
    expected = cut(node.contains)
    if node.contains not in response.body:
        code = "assert.body_cut" if response.truncated else "assert.body"
        raise LabError(code, field="contains", expected=expected, detail=cut(response.body) or None)
    return {"expected": expected}


def _header_contains(node: nodes.AssertHeader, response: Response) -> Facts:
    value = _header(response, node.name, "assert.header_missing", "name")
    facts: Facts = {"name": node.name, "actual": cut(value)}
    if node.contains not in value:
        raise LabError("assert.header", field="contains", expected=cut(node.contains), **facts)
    return facts


def _latency(node: nodes.AssertLatency, response: Response) -> Facts:
    facts: Facts = {"actual": response.latency_ms, "max": node.max_ms}
    if response.latency_ms > node.max_ms:
        raise LabError("assert.latency", field="max_ms", **facts)
    return facts


def _extracted(node: nodes.Extract, response: Response) -> Any:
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


def _cookie(jar: CookieJar | None, name: str) -> str:
    prefix, now = f"{name}=".encode(), time()
    for cookie in reversed(jar.cookies() if jar else []):
        if cookie.pair.startswith(prefix) and cookie.expires > now:
            return cookie.pair.removeprefix(prefix).decode(errors="replace")
    raise LabError("extract.cookie_missing", name=cut(name))


def _header(response: Response, name: str, missing: str, field: str) -> str:
    values = [value for key, value in response.headers if key.lower() == name.strip().lower()]
    if not values:
        raise LabError(missing, field=field, name=cut(name))
    return ", ".join(values)
