"""A test of a JSON body, as a node and a load's `expect` write it."""

import re
from collections.abc import Iterator
from typing import Annotated, Any, get_args

from signallab.documents import field_rules
from signallab.documents.fields import Part, about
from signallab.problems import Problem, problem
from signallab.templating.json_comparisons import UNARY, JsonOp

JsonExpr = Annotated[str, about("a JSONPath", scope="run", rule=field_rules.json_path)]
ExpectedJson = Annotated[
    str, about(scope="run", rule=field_rules.expected, accept=field_rules.json_as_text)
]

_SIGNS = {"==": "eq", "=": "eq", "!=": "ne", "<=": "le", "<": "lt", ">=": "ge", ">": "gt"}
_STRING = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
#: Finds each operator, and the strings and brackets inside which it would be part of the path.
_TOKEN = re.compile(
    rf"{_STRING}|[\[\]]|(?P<op>{'|'.join(_SIGNS)}|(?<=\s)(?:{'|'.join(get_args(JsonOp))})(?!\S))"
)


def with_null_kept(check: Any) -> Any:
    """Keep `"expected": null` as a value to expect. Elsewhere a null means a key left out."""
    is_null = isinstance(check, dict) and check.get("expected", "") is None
    return check | {"expected": "null"} if is_null and check.get("op") not in UNARY else check


def unused_expected(op: JsonOp, expected: str) -> Iterator[Problem]:
    """Refuse `expected` beside an operator that takes none.

    If it were ignored, `present` with `expected: false` would pass on a value that is present.
    """
    if op in UNARY and expected:
        yield problem("assert.expected_unused", field="expected", op=op)


class JsonCheck(Part):
    """As assert_json, or as text such as `$.errors absent` or `$.count >= 1`."""

    expr: JsonExpr
    op: JsonOp = "eq"
    expected: ExpectedJson = ""

    @classmethod
    def accept(cls, value: Any) -> Any:
        return _from_text(value) if isinstance(value, str) else with_null_kept(value)

    def faults(self) -> Iterator[Problem]:
        return unused_expected(self.op, self.expected)


def _from_text(text: str) -> dict[str, str]:
    """Split a text such as `$.count >= 1` into a check's keys. A bare path means `present`."""
    depth = 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] == "[") - (token[0] == "]")
        if token["op"] and not depth:
            expected = text[token.end() :].strip()
            return {
                "expr": text[: token.start()].strip(),
                "op": _SIGNS.get(token[0], token[0]),
                "expected": expected[1:-1] if re.fullmatch(_STRING, expected) else expected,
            }
    return {"expr": text.strip(), "op": "present"}
