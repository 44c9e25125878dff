"""Nodes that check a response or a value, keep a part of one, or branch on one."""

from typing import Annotated, Literal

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

    def sets(self, port: str) -> str | None:
        return self.variable


class AssertStatus(ResponseReader):
    """Checks the latest response's status."""

    example = {"status": 200}

    status: Status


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
