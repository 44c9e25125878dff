"""The conditions of an HTTP emulator's routes."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from msgspec import field

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.errors import LabError
from signallab.problems import Problem, problem
from signallab.templating import markup
from signallab.templating.likeness import Ignored, json_test, xml_test
from signallab.templating.matching import Op
from signallab.text import cut

MAX_CONDITIONS = 64

Source = Literal[
    "header", "query", "body", "json", "state", "cookie", "form", "path", "url",
    "xpath", "multipart", "value",
]  # fmt: skip
RouteOp = Literal[
    Op, "is", "present", "absent", "has_value", "count", "eq_json", "eq_xml", "eq_base64"
]

Nested = Annotated[
    list["RouteCondition"], about(shown="a list of conditions", max_length=MAX_CONDITIONS)
]


def _name_rule(text: str, owner: "RouteCondition") -> None:
    if owner.on == "xpath":
        markup.xpath(text)
    elif owner.on not in (None, "path", "url", "multipart", "value"):
        field_rules.condition_name(text, owner)


def _value_rule(text: str, owner: "RouteCondition") -> None:
    match owner.op:
        case "eq_json":
            json_test(text)
        case "eq_xml":
            xml_test(text)
        case "eq_base64":
            field_rules.from_base64(text)
        case "count":
            if not re.fullmatch("[0-9]{1,9}", text):
                raise LabError("node.not_integer", value=cut(text, 40))
        case _:
            field_rules.expected(text, owner)


class RouteCondition(Part, kw_only=True, omit_defaults=True):
    """Has one of on, any, all and not. `url` is the path with the query. What is absent is empty,
    but fails `is`, which compares exact text, and `where`."""

    on: Source | None = None
    name: Annotated[str, about("a key, JSONPath or XPath", scope="params", rule=_name_rule)] = ""
    op: RouteOp = "eq"
    value: Annotated[
        str, about(scope="params", rule=_value_rule, accept=field_rules.json_as_text)
    ] = ""
    ignore: Annotated[
        list[Ignored],
        about("case for is; the others for eq_json", accept=field_rules.one_or_more, max_length=3),
    ] = []
    where: Annotated[
        Nested, about(shown="conditions that one value meets together; on: value is that value")
    ] = []
    any_of: Nested = field(name="any", default_factory=list)
    all_of: Nested = field(name="all", default_factory=list)
    opposite: Annotated["RouteCondition | None", about(shown="a condition")] = field(
        name="not", default=None
    )

    def faults(self) -> Iterator[Problem]:
        kinds: dict[str, Any] = {"on": self.on, "any": self.any_of, "all": self.all_of}
        given = [key for key, value in (kinds | {"not": self.opposite}).items() if value]
        compares = bool(self.value) or self.op != "eq"
        if len(given) != 1:
            yield problem("command.one_of", field=(given or ["on"])[-1], names=[*kinds, "not"])
        elif not self.on and (compares or self.name or self.where):
            yield problem("command.one_of", field=given[0], names=["on", given[0]])
        elif self.where and compares:
            yield problem("command.one_of", field="where", names=["op", "where"])
        for each in self.ignore:
            needed = "is" if each == "case" else "eq_json"
            if self.op != needed:
                yield problem("condition.ignore", field="ignore", what=each, op=needed)
