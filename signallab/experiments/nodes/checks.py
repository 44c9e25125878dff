"""Nodes that check a response or a value, keep or record a value, or branch on one."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import field

from signallab.documents import field_rules
from signallab.documents.fields import about
from signallab.documents.json_checks import ExpectedJson, JsonExpr, unused_expected, with_null_kept
from signallab.documents.loads import Expect
from signallab.documents.messages import Expected, Name, Status, Templated
from signallab.documents.metrics import Better, metric_name
from signallab.documents.nodes import Node, ResponseReader
from signallab.errors import LabError
from signallab.problems import Path, Problem, problem
from signallab.templating.json_comparisons import JsonOp
from signallab.templating.matching import Op

Unwanted = Annotated[Templated, about(min_length=1)]
Source = Literal["json", "header", "cookie", "status", "body", "regex", "css", "xpath", "url"]


class Extract(ResponseReader):
    """Keeps a part of the latest response in a variable. A JSONPath that can match several gives
    a list, and all else its first match. In a stream, a JSONPath reads each event in turn."""

    example = {"variable": "token", "from": "json", "expr": "$.token"}

    variable: Name
    source: Source = field(name="from")
    expr: Annotated[
        str,
        about(
            "JSONPath, XPath, CSS selector, regex (group 1; no template), or the name of a header, "
            "a cookie or a parameter of the final URL",
            scope="run",
            rule=field_rules.extraction,
        ),
    ] = ""
    attribute: Annotated[str, about("for css, in place of the element's text")] = ""
    take: Literal["first", "random", "all"] | None = None
    default: Annotated[Any, about("if nothing matches", scope="run")] = None

    @property
    def untemplated(self) -> tuple[str, ...]:
        """The fields that are no templates in this node. In a regex, braces count repetitions."""
        return ("expr",) if self.source == "regex" else ()

    def faults(self) -> Iterator[Problem]:
        if self.attribute and self.source != "css":
            yield problem("extract.attribute_unused", field="attribute")

    def sets(self, port: str) -> tuple[str, ...]:
        return (self.variable,)


class Set(Node):
    """Sets variables, in the order written. A text that is just one `{{expression}}` keeps that
    value's type. Objects and lists are filled in as a JSON body is."""

    in_journey = True
    example = {"values": {"nonce": "{{uuid}}", "path": "/orders/{{nonce}}"}}

    values: Annotated[
        dict[str, Annotated[Any, about(scope="run")]],
        about("name: value, templated", min_length=1, max_length=256),
    ]

    def sets(self, port: str) -> tuple[str, ...]:
        return tuple(self.values)

    def set_before(self, path: Path) -> tuple[str, ...]:
        """The variables that this node has already set when the text at `path` is filled in."""
        names = tuple(self.values)
        return names[: names.index(path[path.index("values") + 1])]

    def faults(self) -> Iterator[Problem]:
        for name in self.values:
            try:
                field_rules.name(name, None)
            except LabError as error:
                yield error.problem.at(field="values")


class AssertStatus(ResponseReader):
    """Checks the latest response's status."""

    example = {"status": 200}

    status: Status | Annotated[list[Status], about(min_length=1, max_length=500)]


class AssertBody(ResponseReader):
    """Looks for a text in the latest response's body."""

    example = {"contains": "ok"}

    contains: Templated | None = None
    not_contains: Unwanted | None = None

    def faults(self) -> Iterator[Problem]:
        if self.contains is None and self.not_contains is None:
            yield problem("node.required", field="contains")


class AssertJson(ResponseReader):
    """Checks the latest response's JSON. Each match must hold, and there must be one, except for
    `absent`, `empty` (also null, [] and {}), and `contains` or an expected list, which take the
    matches as one list."""

    example = {"expr": "$.errors", "op": "absent"}

    expr: JsonExpr
    op: JsonOp = "eq"
    expected: ExpectedJson = ""

    @classmethod
    def accept(cls, value: Any) -> Any:
        return with_null_kept(value)

    def faults(self) -> Iterator[Problem]:
        return unused_expected(self.op, self.expected)


class AssertUrl(ResponseReader):
    """Checks the URL at which the latest request ended, after its redirects."""

    example = {"not_contains": "/login"}

    contains: Templated | None = None
    not_contains: Unwanted | None = None
    matches: Annotated[str, about("a regex", scope="run", rule=field_rules.regex)] | None = None

    def faults(self) -> Iterator[Problem]:
        if self.contains is None and self.not_contains is None and self.matches is None:
            yield problem("node.required", field="contains")


class AssertHeader(ResponseReader):
    """Checks a header of the latest response."""

    example = {"name": "content-type", "contains": "json"}

    name: Annotated[Templated, about(min_length=1)]
    contains: Annotated[Templated, about("empty: present")] | None = None
    not_contains: (
        Annotated[Unwanted, about("alone, it also holds if the header is absent")] | None
    ) = None


class AssertLatency(ResponseReader):
    """Checks how long the latest response took."""

    example = {"max_ms": 200}

    max_ms: Annotated[float, about(ge=0, le=120_000)]


class AssertValue(Node):
    """Checks a value."""

    in_journey = True
    example = {"value": "{{counter}}", "op": "lt", "expected": "10"}

    value: Templated
    op: Op = "eq"
    expected: Expected = ""


class BranchStatus(ResponseReader):
    """Branches on the latest response's status."""

    in_journey = False
    outputs = ("yes", "no")
    example = {"status": 200}

    status: Status


class BranchValue(AssertValue):
    """Branches on a value."""

    in_journey = False
    outputs = ("yes", "no")
    example = AssertValue.example


def checks_of(expect: Expect, step: str) -> list[Node]:
    """The checks that a load's `expect` stands for after a step. Its texts are filled in
    already."""

    def literal(text: str) -> str:
        return text.replace("{{", "\\{{")

    checks: list[Node] = [
        AssertJson(literal(each.expr), each.op, literal(each.expected), id=step)
        for each in expect.json
    ]
    if expect.not_contains:
        checks.append(AssertBody(not_contains=literal(expect.not_contains), id=step))
    return checks


class Metric(Node, kw_only=True):
    """In a journey: records a number under a name. A load's `metrics` has its count, mean and
    percentiles, for thresholds such as depth.p95<50."""

    in_graph = False
    in_journey = True
    example = {"name": "depth", "value": "{{random_int(0, 40)}}"}

    name: Annotated[str, about(rule=metric_name, accept=field_rules.trimmed)]
    value: Annotated[str, about("any finite number", scope="run", min_length=1)]
    better: Annotated[Better, about("for compare and the gate")] | None = None
