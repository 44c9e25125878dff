"""Which route takes a request, and what it reads and writes. No I/O."""

import gzip
import json
import statistics
import zlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signallab.errors import LabError
from tests.workers.emulators.emulated import Decided, route
from workers.protocols.http.emulator import routes
from workers.protocols.http.emulator.matching import RequestMatcher
from workers.protocols.http.emulator.paths import segments


@pytest.mark.parametrize(
    ("pattern", "path", "params"),
    [
        ("/users/:name:block", "/users/ann:block", {"name": "ann"}),
        ("/users/:name:block", "/users/ann%3Ablock", {"name": "ann"}),
        ("/users/:name:block", "/users/:block", None),
        ("/files/:name.:ext", "/files/a.b.gz", {"name": "a.b", "ext": "gz"}),
        ("/files/:name.json", "/files/a.xml", None),
        ("/:from-:to", "/1-9", {"from": "1", "to": "9"}),
        ("/v:{version}x", "/v12x", {"version": "12"}),
        ("/:user-id", "/7", {"user-id": "7"}),
        ("/things:batchGet", "/things:batchGet", {}),
        ("/things:batchGet", "/thingsOther", None),
        ("/%3Aid", "/7", None),
    ],
)
def test_a_parameter_may_be_part_of_a_segment(pattern, path, params):
    reply = Decided(route(f"GET {pattern}", body="{{request.params}}")).ask(f"GET {path}")
    assert (json.loads(reply.body) if reply.rule else None) == params


def test_routes_that_differ_after_a_parameter_are_told_apart():
    api = Decided(route("POST /users/:name:activate"), route("POST /users/:name:block"))
    assert [api.ask(f"POST /users/ann:{verb}").rule for verb in ("block", "activate")] == [2, 1]


_patterns = st.tuples(
    st.sampled_from(["GET", "PUT", "ANY"]),
    st.lists(st.sampled_from(["a", "b", "", ":x", ":y.b"]), max_size=3),
    st.sampled_from(["", "/*"]),
)
_paths = st.lists(st.sampled_from(["a", "b", "c", "a.b", "", "%61"]), max_size=4)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(_patterns, max_size=8), st.lists(_paths, min_size=8, max_size=8))
def test_the_tree_finds_the_route_that_trying_each_in_turn_finds(patterns, paths):
    written = [(method, "/" + "/".join(parts) + rest) for method, parts, rest in patterns]
    api = Decided(*(route(f"{method} {path}") for method, path in written))
    for path in ("/" + "/".join(parts) for parts in paths):
        taking = [RequestMatcher(*each).params("GET", segments(path)) for each in written]
        first = next((at for at, params in enumerate(taking, 1) if params is not None), None)
        reply = api.ask(f"GET {path}")
        assert reply.rule == first
        assert first or not written or reply.miss().rule


def test_a_tree_that_starts_afresh_still_finds_every_route(monkeypatch):
    monkeypatch.setattr(routes, "MAX_PREFIXES", 10)
    api = Decided(*(route(f"GET /r{n}/:id/x") for n in range(40)))
    assert [api.ask(f"GET /r{n}/7/x").rule for n in range(40)] == list(range(1, 41))


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ({"on": "query", "name": "tag", "value": "red"}, True),
        ({"on": "query", "name": "tag", "value": "blue"}, True),
        ({"on": "query", "name": "tag", "op": "ne", "value": "blue"}, False),
        ({"on": "cookie", "name": "sid", "value": "7"}, True),
        ({"on": "cookie", "name": "id", "value": "7"}, False),
        ({"on": "path", "op": "matches", "value": "^/a$"}, True),
        ({"on": "url", "op": "contains", "value": "/a?tag=red"}, True),
        ({"on": "json", "name": "$", "value": {"b": [2], "a": 1}}, True),
        ({"on": "json", "name": "$", "value": {"a": 1}}, False),
    ],
)
def test_conditions(condition, holds):
    api = Decided(route("PUT /a", condition))
    reply = api.ask("PUT /a?tag=red&tag=blue", {"a": 1, "b": [2]}, cookie="x=1; sid=7")
    assert (reply.rule == 1) == holds


def test_a_form_field_is_a_condition():
    api = Decided(route("POST /", {"on": "form", "name": "who", "value": "a b"}))
    assert [api.ask("POST /", body).rule for body in (b"x=1&who=a+b", b"who=c")] == [1, None]


@pytest.mark.parametrize(("coding", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_bodies_are_read_and_written_as_their_headers_declare(coding, pack):
    declared = {"Content-Encoding": coding, "Content-Type": "text/plain; charset=latin-1"}
    when = {"on": "json", "name": "$.id", "value": "é"}
    api = Decided(route("POST /", when, headers=declared, body="{{request.json.id}}"))
    sent = {"content_encoding": coding, "content_type": "application/json; charset=utf-16"}

    reply = api.ask("POST /", pack('{"id": "é"}'.encode("utf-16")), **sent)

    assert zlib.decompress(reply.body, 47) == b"\xe9"
    assert api.ask("POST /", b"\xff" * 20, **sent).head.status == 400
    assert api.ask("POST /", pack(bytes(2**25 + 1)), **sent).head.status == 413


def test_bytes_stay_bytes():
    api = Decided(
        route("PUT /echo", body="<{{request.body}}>"),
        route("GET /hex/:n", body_hex="80 fe {{request.params.n}}"),
        route("GET /base64", body_base64="gP4=\n"),
    )
    large = b"\x80\xfe" * 100_000
    assert api.ask("PUT /echo", large).body == b"<%b>" % large
    assert api.ask("GET /hex/01").body == b"\x80\xfe\x01"
    reply = api.ask("GET /base64")
    assert (reply.body, reply.head.named["content-type"]) == (
        b"\x80\xfe",
        "application/octet-stream",
    )


def test_an_absent_query_key_has_a_default_or_is_named():
    api = Decided(
        route("GET /a", body={"page": "{{default(request.query.page, 1)}}"}),
        route("GET /b", body="{{request.query.page}}"),
    )
    assert api.json("GET /a") == (200, {"page": "1"})
    failed = api.ask("GET /b")
    assert (failed.head.status, failed.rule, failed.error.params["part"]) == (500, 2, "page")


@pytest.mark.parametrize(
    ("line", "rule", "code", "facts"),
    [
        ("PUT /orders/7", 1, "emulator.miss_method", {"method": "GET", "given": "PUT"}),
        ("GET /oders/7", 1, "emulator.miss_path", {"path": "/oders/7"}),
        ("GET /users/7/adress", 4, "emulator.miss_path", {}),
        ("GET /users?role=guest&x=1", 3, "emulator.miss_condition", {"value": "guest"}),
    ],
)
def test_an_unmatched_request_names_the_nearest_route(line, rule, code, facts):
    admin, x, y = ({"on": "query", "name": key, "value": "1"} for key in ("role", "x", "y"))
    api = Decided(
        route("GET /orders/:id"),
        route("GET /users", admin, y),
        route("GET /users", x, admin),
        route("GET /users/:id/address"),
        route("GET /users/:id/orders"),
    )
    miss = api.ask(line).miss()
    assert (miss.rule, miss.why.code) == (rule, code)
    assert facts.items() <= miss.why.params.items()


def test_delays_have_the_median_and_the_tail_that_were_asked_for():
    api = Decided(route("GET /", delay={"p50_ms": 20, "p99_ms": 300}))
    cuts = statistics.quantiles((api.ask("GET /").delay_s for _ in range(20_000)), n=100)
    assert (cuts[49], cuts[98]) == pytest.approx((0.02, 0.3), rel=0.1)


def test_events_are_framed_so_that_no_value_can_forge_one():
    events = [{"event": "a", "id": "{{counter}}", "data": "{{request.body}}", "retry": 5}]
    api = Decided(route("POST /", events=[*events, {"after_ms": 30, "data": {"n": 1}}]))
    first, second = api.ask("POST /", b"x\n\nevent: b"), api.ask("POST /", b"y")
    assert first.head.named["content-type"] == "text/event-stream"
    assert list(first.pieces) == [
        0,
        b"retry: 5\nevent: a\nid: 1\ndata: x\ndata: \ndata: event: b\n\n",
        0.03,
        b'data: {"n":1}\n\n',
    ]
    assert b"id: 2\ndata: y\n" in list(second.pieces)[1]


def test_cors_answers_preflights_and_names_the_origin():
    own = route("OPTIONS /own", status=403)
    api = Decided(route("ANY /a", headers={"X-Id": "1"}), own, cors=True)
    asking = {"origin": "http://page", "access_control_request_method": "PUT"}
    allowed = api.ask("OPTIONS /a", access_control_request_headers="x-key", **asking).head
    assert (allowed.status, allowed.named["access-control-allow-headers"]) == (204, "x-key")
    assert api.ask("OPTIONS /own", **asking).head.status == 403
    for path in ("/a", "/missing"):
        named = api.ask(f"GET {path}", origin="http://page").head.named
        assert named["access-control-allow-origin"] == "http://page"
    assert "access-control-allow-origin" not in api.ask("GET /a").head.named


@pytest.mark.parametrize(
    ("response", "code"),
    [
        ({"body": "a", "chunks": [{"text": "b"}]}, "emulator.one_body"),
        ({"body_base64": "*"}, "emulator.base64_invalid"),
        ({"body_file": "never-read.txt"}, "file.not_attached"),
        ({"delay": {"p50_ms": 9, "p99_ms": 1}}, "node.range"),
        ({"let": {"request": 1}}, "name.reserved"),
        ({"let": {"a": 1}, "body": "{{b}}"}, "name.unknown"),
        ({"set": {"a": {"deep": ["{{nobody}}"]}}}, "name.unknown"),
        ({"then": [{"after_ms": 5}]}, "node.required"),
        ({"then": [{"http": {"url": "ftp://x"}}]}, "node.url_invalid"),
    ],
)
def test_a_wrong_response_is_refused_with_its_place(response, code):
    with pytest.raises(LabError) as refused:
        Decided(route("GET /", **response))
    assert refused.value.code == code
    assert str(refused.value.problem.field).startswith("routes[0].responses[0]")
