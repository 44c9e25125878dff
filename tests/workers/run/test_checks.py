import pytest

from bench.peers import nginx
from tests.engines import edges, last_step

BODY = '{"user": {"first name": "Ada", "ids": [7, 123456789012345678901234567890]}}'


@pytest.fixture(scope="module")
def get():
    with nginx(
        server=f"location /user {{ add_header X-Trace t-42; return 201 '{BODY}'; }}"
    ) as server:
        yield lambda path="/user": {"type": "http", "request": {"url": server.url + path}}


@pytest.mark.parametrize(
    ("source", "expr", "value"),
    [
        ("json", '$.user["first name"]', "Ada"),
        ("json", "user.ids", [7, "123456789012345678901234567890"]),
        ("header", "x-trace", "t-42"),
        ("status", "", 201),
        ("body", "", BODY),
        ("regex", r"\[(\d+)", "7"),
    ],
)
def test_extract(engine, get, source, expr, value):
    result = engine.run(get(), {"type": "extract", "variable": "v", "from": source, "expr": expr})
    assert last_step(result, "extract").vars == {"v": value}


def test_checks_that_hold(engine, get):
    result = engine.run(
        get(),
        {"type": "assert_status", "status": 201},
        {"type": "assert_body", "contains": "Ada"},
        {"type": "assert_header", "name": "X-TRACE"},
        {"type": "assert_latency", "max_ms": 60_000},
    )
    assert result.passed, result.error


@pytest.mark.parametrize(
    ("check", "code"),
    [
        ({"type": "assert_status", "status": 200}, "assert.status"),
        ({"type": "assert_body", "contains": "Bob"}, "assert.body"),
        ({"type": "assert_header", "name": "x-trace", "contains": "43"}, "assert.header"),
        ({"type": "assert_header", "name": "x-none"}, "assert.header_missing"),
        ({"type": "assert_latency", "max_ms": 0}, "assert.latency"),
        (
            {"type": "assert_value", "value": "a", "op": "lt", "expected": "1"},
            "compare.not_numbers",
        ),
        (
            {"type": "extract", "variable": "v", "from": "json", "expr": "user.id"},
            "extract.path_missing",
        ),
        ({"type": "extract", "variable": "v", "from": "regex", "expr": "Bob"}, "extract.no_match"),
    ],
)
def test_checks_that_fail(engine, get, check, code):
    error = engine.run(get(), check).error
    assert (error.code, error.node) == (code, check["type"])
    assert error.field


def test_a_join_takes_the_later_edges_variables_and_response(engine, get):
    keep = {"type": "extract", "variable": "v", "from": "status"}
    result = engine.run(
        {"type": "start"},
        *({"id": "a", **get("/")}, {"id": "keep_a", **keep}, {"type": "delay", "ms": 30}),
        *({"id": "b", **get()}, {"id": "keep_b", **keep}),
        *({"type": "join"}, {"type": "branch_status", "status": 201}),
        *({"type": "log", "message": "{{v}}"}, {"type": "end"}),
        edges=edges(
            "start>a>keep_a>delay>join",
            "start>b>keep_b>join>branch_status:yes>log>end",
            "branch_status:no>end",
        ),
    )
    assert last_step(result, "log").detail == "201"
