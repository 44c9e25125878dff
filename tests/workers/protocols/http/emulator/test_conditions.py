import pytest

from signallab.errors import LabError
from tests.workers.emulators.emulated import Decided, route

FORM = {"content_type": "multipart/form-data; boundary=B"}
ORDER = {"id": "01", "note": None, "tags": ["a", "b"], "items": [{"n": 1}, {"n": 5, "k": "x"}]}
XML = b"<s:order xmlns:s='u'><item id='1'>tea</item><!-- a --><note> hi </note></s:order>"
PARTS = (
    b'--B\r\nContent-Disposition: form-data; name="meta"\r\n\r\n{"a": 1}\r\n'
    b'--B\r\nContent-Disposition: form-data; name="file"; filename="a.png"\r\n'
    b"Content-Type: image/png\r\n\r\n\xff\x00\r\n--B--\r\n"
)


def on(source, name="", op="eq", value="", **more):
    return {"on": source, "name": name, "op": op, "value": value, **more}


def where(source, name, *inner):
    return {"on": source, "name": name, "where": list(inner)}


def takes(condition, body=b"", query="", **headers):
    api = Decided(route("POST /", condition))
    return api.ask(f"POST /?{query}", body, **headers).head.status == 200


@pytest.mark.parametrize(
    ("condition", "taken", "refused"),
    [
        ({"not": on("query", "a", value="1")}, ["", "a=2"], ["a=1", "a=2&a=1"]),
        ({"any": [on("query", "a", "present"), on("query", "b", "gt", 1)]}, ["a", "b=2"], ["b=1"]),
        ({"not": {"all": [on("query", n, "present") for n in "ab"]}}, ["a"], ["a&b"]),
        (on("query", "a", "is", "1"), ["a=1"], ["a=01", ""]),
        (on("query", "a", "is", "x", ignore="case"), ["a=X"], ["a=xx"]),
        (on("query", "a", "absent"), ["b"], ["a="]),
        (on("query", "a", "count", 2), ["a&a"], ["a"]),
        (on("query", "a", "not_contains", "x"), ["", "a=b"], ["a=b&a=x"]),
        (
            where("query", "a", on("value", "", "gt", 1), on("value", "", "lt", 3)),
            ["a=0&a=2"],
            ["a=0&a=4", ""],
        ),
    ],
)
def test_negation_alternatives_and_repeated_keys(condition, taken, refused):
    assert [query for query in taken + refused if takes(condition, query=query)] == taken


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        (on("json", "$.items[?@.n > 4].k", value="x"), True),
        (on("json", "$.items[?@.n > 5]", "present"), False),
        (on("json", "$..n", value=5), True),
        (on("json", "$..n", "ne", 5), False),
        (on("json", "id", value=1), True),
        (on("json", "id", "is", 1), False),
        (on("json", "tags", "is", "b"), True),
        (on("json", "note", "present"), True),
        (on("json", "note", "has_value"), False),
        (where("json", "items", on("json", "n", value=1), on("json", "k", value="x")), False),
        (where("json", "items", on("json", "n", value=5), on("json", "k", value="x")), True),
        (on("json", "tags", "eq_json", ["b", "a"]), False),
        (on("json", "tags", "eq_json", ["${json-unit.ignore}", "a"], ignore="order"), True),
        (on("json", "tags", "eq_json", ["a", "a"], ignore="order"), False),
        (on("body", "", "eq_json", {"items": [{"n": 1.0}]}, ignore="extra"), True),
        (on("body", "", "eq_json", {"items": [{"n": True}]}, ignore="extra"), False),
        (on("xpath", "//item", "present"), False),
    ],
)
def test_json(condition, holds):
    assert takes(condition, ORDER) == holds


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        (on("xpath", "/s:order/item[@id=1]", value="tea"), True),
        (on("xpath", "count(//item)", "gt", 1), False),
        (on("xpath", "//t:item", "absent"), True),
        (on("body", "", "eq_xml", "<order><note>hi</note><item id='1'>tea</item></order>"), True),
        (on("body", "", "eq_xml", "<order><note>hi</note><item>tea</item></order>"), False),
    ],
)
def test_xml(condition, holds):
    assert takes(condition, XML) == holds


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        (on("multipart", "meta", "contains", '"a"'), True),
        (on("multipart", "file", "eq_base64", "/wA="), True),
        (on("multipart", "other", "present"), False),
        (where("multipart", "meta", on("json", "a", value=1)), True),
        (where("multipart", "", on("header", "Content-Type", value="image/png")), True),
        (where("multipart", "meta", on("header", "Content-Type", "present")), False),
    ],
)
def test_multipart(condition, holds):
    assert takes(condition, PARTS, **FORM) == holds
    assert not takes(condition, b"--A\r\nnonsense", **FORM)


@pytest.mark.parametrize(
    ("condition", "code", "field"),
    [
        ({"name": "a"}, "command.one_of", "on"),
        ({"on": "body", "not": on("body")}, "command.one_of", "not"),
        ({"not": on("body"), "value": "a"}, "command.one_of", "not"),
        (on("body", value="a", where=[on("value")]), "command.one_of", "where"),
        (on("body", ignore="order"), "condition.ignore", "ignore"),
        ({"any": [on("xpath", "//a[")]}, "extract.xpath_invalid", "any[0].name"),
        ({"not": on("json", "$[?")}, "extract.path_invalid", "not.name"),
        (on("body", "", "eq_json", "{"), "condition.not_json", "value"),
        (on("body", "", "eq_xml", "<a"), "extract.not_xml", "value"),
        (on("body", "", "count", "x"), "node.not_integer", "value"),
    ],
)
def test_a_wrong_condition_is_refused_at_its_place(condition, code, field):
    with pytest.raises(LabError) as raised:
        takes(condition)
    problem = raised.value.problem
    assert (problem.code, str(problem.field)) == (code, f"routes[0].when[0].{field}")


def test_a_miss_shows_the_nested_condition():
    miss = Decided(route("GET /", {"not": on("query", "a", "absent")})).ask("GET /").miss()
    assert miss.why.params == {"condition": '{"not":{"on":"query","name":"a","op":"absent"}}'}


def test_an_exact_route_minds_the_spelling_and_leaves_the_rest_to_later_routes():
    exact = [route(line) | {"exact": True} for line in ("GET /a.b", "GET /u/:id/", "GET /f/*")]
    api = Decided(*exact, route("ANY /*", status=418))
    taken = ["GET /a.b", "GET /a.b?x", "GET /u/1/", "GET /f", "GET /f/a/"]
    others = ["GET /a.b/", "GET /a%2Eb", "HEAD /a.b", "GET /u/1", "GET /%66/a"]
    assert [line for line in taken + others if api.ask(line).head.status == 200] == taken
