"""Typical mistakes: each error must name the argument and lead to the right call."""

import pytest

URL = "http://127.0.0.1:1/"

MISTAKES = [
    ("send_http", {"method": "GET", "urll": URL}, "urll", "Did you mean “url”?"),
    ("send_http", {"method": "GET"}, "url", '"type":"string"'),
    ("send_http", {"method": "GET", "url": URL, "timeout_ms": 0}, "timeout_ms", "1 to 120000"),
    ("send_http", {"method": "GET", "url": URL, "auth": {"scheme": "Baerer"}}, "scheme", "bearer"),
    ("send_osc", {"target": "a:1", "address": "/a", "args": [1, {"type": "i"}]}, "type", "int"),
    ("send_udp", {"target": "127.0.0.1:1"}, None, "exactly one of: text, hex"),
    ("send_ws", {"url": URL, "expect": "a", "wait": True}, None, "exactly one of"),
    ("run_experiment", {}, None, "document, file, template"),
    ("run_experiment", {"document": "{oops"}, "document", "line 1, column 2"),
    ("run_experiment", {"document": "empty"}, "document", "Expected a JSON object"),
    ("run_experiment", {"template": "empty", "timeout": 301}, "timeout", "background"),
    ("run_load", {"url": URL, "seconds": 1}, None, "rate, max"),
    ("run_load", {"url": URL, "rate": 1, "seconds": 301}, "seconds", "background"),
    ("run_load", {"url": URL, "rate": 1, "seconds": 1, "thresholds": ["p9"]}, "thresholds", "p95"),
    ("find_capacity", {"url": URL, "max_rate": 1, "thresholds": []}, "thresholds", "metric"),
    ("stop_job", {"job": 1}, "job", "The keys here are: id."),
    ("stop_job", {"id": "one"}, "id", "Expected a whole number"),
    ("list_jobs", {"all": True}, "all", "unknown"),
]


@pytest.mark.parametrize(("tool", "arguments", "key", "remedy"), MISTAKES)
def test_a_wrong_argument_is_named_with_its_remedy(embedded, tool, arguments, key, remedy):
    result = embedded.fail(tool, **arguments)
    error = result["error"]
    assert (error["code"], result["exit_code"]) == ("mcp.arguments", 2)
    assert error.get("field", {}).get("key") == key
    assert remedy in error["message"]


def test_a_misspelt_argument_is_not_also_reported_as_missing(embedded):
    assert len(embedded.fail("send_http", method="GET", urll=URL)["problems"]) == 1


def test_an_emulator_is_refused_with_the_keys_that_explain_it(embedded):
    routes = [{"path": "/", "response": [{"status": 200}]}]
    wrong = {"protocol": "http", "bind": "127.0.0.1:0", "routes": routes}
    assert "Did you mean “responses”?" in embedded.fail("start_emulator", emulator=wrong).text


def test_a_misspelt_tool_gets_the_nearest(embedded):
    assert "Did you mean “list_jobs”?" in embedded.fail("list_job").text


def test_a_thousand_problems_are_folded(embedded):
    nodes = [{"id": f"n{number}", "type": "delay", "ms": -1} for number in range(1000)]
    result = embedded.fail("validate_experiment", document={"name": "Many", "nodes": nodes})
    assert "items of problems" in result["folded"]


def test_text_that_is_not_unicode_is_refused(embedded):
    assert embedded.fail("get_template", name="\ud800")["error"]["code"] == "mcp.arguments"
    assert embedded.fail("get_template", **{"\ud800": 1})["error"]["code"] == "mcp.arguments"
