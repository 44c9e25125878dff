"""Nodes that check a response or a value, keep one in a variable, or branch on one."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import field

from signallab.documents import field_rules
from signallab.documents.fields import about
from signallab.documents.messages import (
    Expected,
    Name,
    Status,
    Templated,
)
from signallab.documents.nodes import Node, ResponseReader
from signallab.errors import LabError
from signallab.problems import Path, Problem
from signallab.templating.matching import Op


class Extract(ResponseReader):
    """Keeps a part of the latest response in a variable."""

    example = {"variable": "token", "from": "json", "expr": "$.token"}

    variable: Name
    source: Literal["json", "header", "cookie", "status", "body", "regex"] = field(name="from")
    expr: Annotated[
        str,
        about("JSON path, header or cookie name, or regex (group 1)", rule=field_rules.extraction),
    ] = ""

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
        """The variables that it has already set when the text at this path is filled in."""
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
    """Checks the first 256 KiB of the latest response's body."""

    example = {"contains": "ok"}

    contains: Templated


class AssertHeader(ResponseReader):
    """Checks a header of the latest response."""

    example = {"name": "content-type", "contains": "json"}

    name: Annotated[Templated, about(min_length=1)]
    contains: Annotated[Templated, about("empty: present")] = ""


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
