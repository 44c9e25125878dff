import pytest

from cli_front.probe.lint import MAX_CHARACTERS, lint, tools_of
from signallab.errors import LabError


def tool(name="fine", **schema):
    return {"name": name, "inputSchema": {"type": "object", **schema}}


def having(schema):
    return tool(properties={"a": schema})


@pytest.mark.parametrize(
    ("tools", "code", "place"),
    [
        ([tool("get-thing")], "lint.name", "get-thing"),
        ([tool("a" * 41)], "lint.name", "a" * 41),
        ([tool(), tool()], "lint.name_repeated", "fine"),
        ([tool(type="string")], "lint.root", "fine"),
        ([{"name": "bare"}], "lint.root", "bare"),
        ([tool(oneOf=[{}])], "lint.root_union", "fine"),
        ([tool(anyOf=[{}])], "lint.root_union", "fine"),
        ([having({"$ref": "#/$defs/A"})], "lint.ref", "fine.a"),
        ([having({"if": {"$ref": "#"}})], "lint.ref", "fine.a.if"),
        ([having({"type": ["string", "null"]})], "lint.null", "fine.a"),
        ([having({"anyOf": [{}, {"type": "null"}]})], "lint.null", "fine.a.anyOf[1]"),
        ([having({"type": "array", "items": {"type": "array"}})], "lint.items", "fine.a.items"),
        ([tool(description="x" * MAX_CHARACTERS)], "lint.size", "None"),
    ],
)
def test_each_rule(tools, code, place):
    assert [(each.code, str(each.field)) for each in lint(tools, [])] == [(code, place)]


@pytest.mark.parametrize("page", [None, {}, {"tools": 5}, {"tools": {"fine": {}}}])
def test_an_answer_without_a_list_is_not_clean(page):
    with pytest.raises(LabError) as caught:
        tools_of([{"tools": []}, page])
    assert caught.value.code == "probe.no_list"


def test_a_property_or_a_default_may_look_like_a_keyword():
    odd = {"$ref": {"type": "string"}, "oneOf": {"type": "object", "default": {"type": "array"}}}
    assert lint([tool("camelCase", properties=odd)], []) == []
