"""What extracts and checks read from real answers, in a graph, in a journey and under load."""

import json
from contextlib import contextmanager

import brotli
import pytest

from signallab.errors import LabError
from signallab.experiments.credential_flows import flows_of
from signallab.experiments.validation import validate
from signallab.text import CUT, compact_json
from tests.engines import document, last_step
from tests.workers.load.targets import flat_out, http, http_server
from workers.engine.answers import MAX_BODY
from workers.protocols.http.bodies import zstd

LONG_ID = 1234567890123456789
LIST = {"items": [{"id": 7}, {"id": 8}, {"id": 9}], "order": {"id": LONG_ID, "sum": 10**24}}
LARGE = json.dumps({"filler": "x" * 300_000, "next": "/page/2"}).encode()
EVENTS = b': hi\n\ndata: {"n": 1}\n\ndata: {"n": 2, "job": "j1"}\n\ndata: [DONE]\n\n'
#: By path: the status, headers and body.
PAGES = {
    "/list": (200, {"Link": "<a>"}, json.dumps(LIST).encode()),
    "/large": (200, {}, LARGE),
    "/br": (200, {"Content-Encoding": "br"}, brotli.compress(LARGE)),
    "/zstd": (200, {"Content-Encoding": "zstd"}, zstd.compress(LARGE)),
    "/endless": (200, {"Content-Encoding": "zstd"}, zstd.compress(b"[1" + b" " * MAX_BODY + b"]")),
    "/events": (200, {"Content-Type": "text/event-stream"}, EVENTS),
    "/lines": (200, {}, b'{"n": 1}\n{"n": 2}'),
    "/form": (200, {"Content-Type": "text/html"}, b'<input name=csrf value="c1"><p>a1 <p>a2'),
    "/old": (302, {"Location": "/list?state=a%20b"}, b""),
    "/token": (200, {}, b'{"access_token": "tok-8c1f77aa90"}'),
}


@contextmanager
def site():
    async def answer(_, request, writer):
        path = request.split()[1].decode().partition("?")[0]
        status, headers, body = PAGES.get(path, (200, {}, b"{}"))
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        head = f"HTTP/1.1 {status} X\r\n{lines}Content-Length: {len(body)}\r\n\r\n"
        writer.write(head.encode() + body)

    with http_server(answer) as server:
        yield server


def get(server, path, **request):
    return {"type": "http", "request": {"url": server.url + path.lstrip("/"), **request}}


def extract(source, expr="", **more):
    return {"type": "extract", "from": source, "expr": expr, "variable": "v", **more}


def json_check(expr, op, **more):
    return {"type": "assert_json", "expr": expr, "op": op, **more}


#: A path, further fields of its request, an extract, and the value that it gives.
EXTRACTS = [
    ("/list", {}, extract("json", "$.items[*].id"), [7, 8, 9]),
    ("/list", {}, extract("json", "$.items[*].id", take="first"), 7),
    ("/list", {}, extract("json", "$.items[?@.id > {{journey.user + 7}}].id"), [9]),
    ("/list", {}, extract("json", "$.others[*].id"), []),
    ("/list", {}, extract("json", "$.next", default={"page": 1}), {"page": 1}),
    ("/list", {}, extract("json", "$.order.id"), LONG_ID),
    ("/list", {}, extract("json", "$.order"), {"id": LONG_ID, "sum": str(10**24)}),
    ("/list", {}, extract("header", "Link", take="all"), ["<a>"]),
    ("/list", {}, extract("header", "ETag", default=""), ""),
    ("/large", {}, extract("json", "$.next"), "/page/2"),
    ("/br", {}, extract("regex", '"next": "(.*?)"'), "/page/2"),
    ("/zstd", {}, extract("json", "$.next"), "/page/2"),
    ("/events", {"stream": "sse"}, extract("json", "$.job"), "j1"),
    ("/events", {"stream": "sse"}, extract("json", "$.n"), 1),
    ("/events", {}, extract("json", "$.n", take="all"), [1, 2]),
    ("/lines", {"stream": "lines"}, extract("json", "$.n", take="all"), [1, 2]),
    ("/form", {}, extract("css", "input[name=csrf]", attribute="value"), "c1"),
    ("/form", {}, extract("xpath", "//p", take="all"), ["a1", "a2"]),
    ("/form", {}, extract("regex", "a([0-9])", take="all"), ["1", "2"]),
    ("/old", {}, extract("url", "state"), "a b"),
]


@pytest.mark.parametrize("load", [None, flat_out(20_000, count=1)], ids=["once", "load"])
def test_each_extract_gives_its_value_with_its_type(engine, load):
    with site() as server:
        steps = []
        for path, request, step, _ in EXTRACTS:
            send_on = get(server, "/seen", method="POST", body={"v": "{{json(v)}}"})
            steps += [get(server, path, **request), step, send_on]
        assert engine.run({"type": "journey", "steps": steps, "load": load}).error is None
    seen = [each.partition(b"\r\n\r\n")[2] for each in server.requests if each.startswith(b"POST")]
    assert seen == [compact_json({"v": value}).encode() for *_, value in EXTRACTS]


def test_a_list_of_matches_gives_a_round_for_each_and_random_takes_any(engine):
    with site() as server:
        each = {"type": "group", "each": "{{v}}", "steps": [get(server, "/e/{{item}}")]}
        steps = [
            get(server, "/list"),
            extract("json", "$.items[*].id"),
            extract("json", "$.items[*].id", take="random", variable="one"),
            each,
            get(server, "/r/{{one}}", method="{{pick(put, DELETE)}}"),
        ]
        engine.run({"type": "journey", "steps": steps, "load": flat_out(20_000, count=40)}, seed=1)
    lines = [each.partition(b" HTTP")[0].decode() for each in server.requests]
    assert [line[-1] for line in lines if "/e/" in line] == list("789") * 40
    drawn = {f"{method} /r/{item}" for method in ("PUT", "DELETE") for item in "789"}
    assert {line for line in lines if "/r/" in line} == drawn
    assert all(b"Content-Length: 0" in each for each in server.requests if each[:3] == b"PUT")


def test_extracts_in_a_row_share_a_page_but_not_with_the_next_answer(engine):
    with site() as server:
        steps = [
            get(server, "/form"),
            extract("css", "input", attribute="value", variable="a"),
            extract("xpath", "//p", variable="b"),
            extract("css", "p + p", variable="c"),
            get(server, "/list"),
            extract("css", "p", default="none"),
            get(server, "/{{a}}/{{b}}/{{c}}/{{v}}"),
        ]
        engine.run({"type": "journey", "steps": steps, "load": flat_out(20_000, count=1)})
    assert server.requests[-1].startswith(b"GET /c1/a1/a2/none ")


def test_a_method_from_a_variable_cannot_add_to_the_request(engine):
    with site() as server:
        keep = {"type": "set", "values": {"m": "GET /other"}}
        error = engine.run(keep, get(server, "/list", method="{{m}}")).error
    assert (error.code, str(error.field)) == ("node.token_invalid", "request.method")
    assert server.requests == []


def test_checks_that_hold_pass_in_a_graph(engine):
    with site() as server:
        run = engine.run(
            get(server, "/old"),
            json_check("$.errors", "absent"),
            json_check("$.items[-1]", "eq", expected={"id": 9}),
            json_check("$.order.id", "ne", expected=None),
            {"type": "assert_url", "contains": "/list", "not_contains": "/old", "matches": "b$"},
            {"type": "assert_body", "not_contains": "error"},
            {"type": "assert_header", "name": "Server", "not_contains": "nginx"},
            extract("url"),
        )
    assert run.error is None
    assert last_step(run, "extract").vars == {"v": f"{server.url}list?state=a%20b"}


@pytest.mark.parametrize(
    ("path", "check", "code"),
    [
        ("/list", json_check("$.items", "absent"), "assert.json"),
        ("/list", json_check("$.itmes", "ne", expected="1"), "extract.path_missing"),
        ("/form", json_check("$.errors", "absent"), "extract.not_json"),
        ("/form", extract("json", "$.a", default=1), "extract.not_json"),
        ("/events", json_check("$.job", "absent"), "assert.json"),
        ("/br", {"type": "assert_body", "not_contains": "/page/2"}, "assert.body_has"),
        (
            "/list",
            {"type": "assert_header", "name": "link", "not_contains": "a"},
            "assert.header_has",
        ),
        ("/old", {"type": "assert_url", "contains": "/old"}, "assert.url"),
        ("/old", extract("url", "code"), "extract.query_missing"),
        ("/form", extract("css", "input", attribute="id"), "extract.no_match"),
        ("/endless", {"type": "assert_body", "not_contains": "]"}, "assert.body_cut"),
        ("/endless", extract("regex", "]", default=""), "extract.body_cut"),
        ("/endless", json_check("$[1]", "absent"), "extract.body_cut"),
    ],
)
def test_a_check_that_does_not_hold_says_why(engine, path, check, code):
    with site() as server:
        error = engine.run(get(server, path), check).error
    assert (error.code, error.node) == (code, check["type"])


@pytest.mark.parametrize(
    ("step", "code", "field"),
    [
        (extract("json", "$.a[?"), "extract.path_invalid", "expr"),
        (extract("json", "$.a", take="random"), "extract.one_match", "expr"),
        (extract("css", "a["), "extract.css_invalid", "expr"),
        (extract("css"), "node.required", "expr"),
        (extract("xpath", "//a["), "extract.xpath_invalid", "expr"),
        (extract("xpath", "//a", attribute="b"), "extract.attribute_unused", "attribute"),
        (extract("json", "$.a", default="{{b}}"), "name.unknown", "default"),
        (json_check("$.a", "matches", expected="("), "regex.invalid", "expected"),
        (json_check("$.a", "present", expected=False), "assert.expected_unused", "expected"),
        ({"type": "assert_body"}, "node.required", "contains"),
        ({"type": "assert_url"}, "node.required", "contains"),
    ],
)
def test_mistakes_are_found_before_the_run(step, code, field):
    with pytest.raises(LabError) as raised:
        validate(document(http("http://127.0.0.1:1/", None), step))
    assert (raised.value.code, str(raised.value.problem.field)) == (code, field)


def test_a_load_that_has_no_body_to_check_is_refused():
    load = flat_out(expect={"json": "$.errors absent"})
    with pytest.raises(LabError) as raised:
        validate(document({"type": "udp", "target": "127.0.0.1:1", "text": "a", "load": load}))
    assert raised.value.code == "load.expect_needs_body"


def test_an_event_shows_the_beginning_of_a_large_value_and_steps_get_all_of_it(engine):
    check = {"type": "assert_value", "value": "{{v.next}}", "expected": "/page/2"}
    with site() as server:
        run = engine.run(get(server, "/large"), extract("body"), check)
    assert run.passed
    assert last_step(run, "extract").vars == {"v": LARGE[: 256 * 1024].decode() + CUT}


def test_no_result_shows_a_token_that_a_check_quotes_or_a_set_has_copied(engine):
    with site() as server:
        run = engine.run(
            get(server, "/token"),
            extract("json", "$..access_token", take="first"),
            {"type": "set", "values": {"a": "{{v}}", "b": "{{jwt('{}', v)}}"}},
            json_check("$.access_token", "empty"),
        )
        alone = engine.run(get(server, "/token"), json_check("$.access_token", "empty"))
    assert run.error.code == alone.error.code == "assert.json"
    assert "8c1f77aa90" not in repr((run, alone)) and "eyJ" not in repr(run)


@pytest.mark.parametrize(
    ("step", "is_credential"),
    [
        (extract("css", "input[name=csrf]", attribute="value"), True),
        (extract("xpath", "//SessionId/text()"), True),
        (extract("json", "$.tokens[?@.kind == 'a b'].value"), True),
        (extract("url", "code"), True),
        (extract("json", "$.users[?@.token].name"), False),
        (extract("css", "h1"), False),
    ],
)
def test_an_extract_from_a_place_for_credentials_gives_one(step, is_credential):
    assert bool(flows_of(document(step))) == is_credential
