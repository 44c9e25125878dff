"""The `set` node, as a graph's step, in a journey and under load."""

import re
import time

import jwt
import pytest

from signallab.errors import LabError
from signallab.experiments.credential_flows import flows_of
from signallab.experiments.credentials import shareable
from signallab.experiments.describe import describe
from signallab.experiments.validation import validate
from tests.engines import document, last_step
from tests.workers.load.targets import flat_out, http, http_server, says
from tests.workers.load.test_overload import answer


def setting(**values):
    return {"type": "set", "values": values}


def bearing(token):
    auth = {"scheme": "bearer", "token": token}
    return {"type": "http", "request": {"url": "http://127.0.0.1:1/", "auth": auth}}


def test_values_keep_their_types_and_read_those_before_them(engine):
    node = setting(
        count=2,
        ids=[1, "{{json(count)}}", "{{count}}"],
        same="{{ids}}",
        text="n={{count}}",
        nothing=None,
        huge="{{9999999999 * 9999999999999}}",
    )
    assert last_step(engine.run(node), "set").vars == {
        "count": 2,
        "ids": [1, 2, "2"],
        "same": [1, 2, "2"],
        "text": "n=2",
        "nothing": None,
        "huge": str(9999999999 * 9999999999999),
    }


def test_a_value_that_cannot_be_worked_out_names_its_place(engine):
    error = engine.run(setting(word="x", sum="{{word + 1}}")).error
    assert (error.code, error.node, str(error.field)) == (
        "template.not_number",
        "set",
        "values.sum",
    )


@pytest.mark.parametrize(
    ("values", "code", "field"),
    [
        ({"a": "{{b}}", "b": 1}, "name.unknown", "values.a"),
        ({"a": {"in": "{{a}}"}}, "name.unknown", "values.a.in"),
        ({"uuid": 1}, "name.reserved", "values"),
        ({"a b": 1}, "name.invalid", "values"),
        ({}, "node.required", "values"),
    ],
)
def test_mistakes_are_found_before_the_run(values, code, field):
    with pytest.raises(LabError) as raised:
        validate(document(setting(**values)))
    assert (raised.value.code, str(raised.value.problem.field)) == (code, field)


def test_what_is_sent_as_a_credential_is_one_in_each_variable_that_it_went_through():
    steps = [setting(who="{{row.account}}"), setting(head="x{{who.code}}"), bearing("{{head}}")]
    paths = {flow.path for flow in flows_of(document({"type": "journey", "steps": steps}))}
    assert paths == {("head",), ("who", "code"), ("row", "account", "code")}


def test_a_copy_of_a_credential_is_one():
    flows = flows_of(document(setting(a="{{account.password}}", b="{{a}}", c="{{account.name}}")))
    assert {flow.path for flow in flows} >= {("a",), ("b",)}
    assert ("c",) not in {flow.path for flow in flows}


def test_a_value_that_reads_itself_does_not_hang_the_search():
    values = setting(a="{{a.left}}{{a.right}}", b={"in": "{{a}}"})
    assert ("a", "left") in {f.path[:2] for f in flows_of(document(values, bearing("{{a.t}}")))}


def test_typed_credentials_leave_a_document_that_is_shared():
    typed = setting(password="hunter-22", plain="s3cr3t-typed", name="ann")
    shared = shareable(document(typed, bearing("{{plain}}")))
    values = shared.document["nodes"][0]["values"]
    assert values["name"] == "ann"
    assert values["password"].startswith("{{secret.") and values["plain"].startswith("{{secret.")


def test_under_load_each_pass_sets_its_own_and_the_runs_variables_keep_their_types(engine):
    body = {"n": "{{json(n)}}", "ids": "{{json(own)}}"}
    with http_server(says(answer(404, b""))) as server:
        steps = [
            setting(n="{{counter}}", own="{{ids}}"),
            http(f"{server.url}?n={{{{n}}}}", None, method="POST", body=body),
            {"type": "assert_status", "status": [200, 404]},
        ]
        journey = {"type": "journey", "steps": steps, "load": flat_out(20_000, count=20)}
        load = last_step(engine.run(setting(ids=[7]), journey), "journey").load
    assert (load.sent, load.failed) == (20, 0)
    bodies = {each.partition(b"\r\n\r\n")[2] for each in server.requests}
    assert bodies == {b'{"n":%d,"ids":[7]}' % number for number in range(1, 21)}


def test_a_status_that_is_not_in_the_list_fails(engine):
    with http_server(says(answer(500, b""))) as server:
        run = engine.run(http(server.url, None), {"type": "assert_status", "status": [200, 404]})
    assert (run.error.params["expected"], run.error.params["actual"]) == ([200, 404], 500)


def test_with_the_jwt_recipe_each_user_sends_a_token_that_verifies_and_is_not_shown(engine):
    key = "a-signing-key-of-more-than-32-bytes"
    engine.set_secret("JWT_KEY", key)

    async def echo(_, request, writer):
        writer.write(answer(401, request.partition(b"Bearer ")[2]))

    (journey,) = describe("recipes.jwt")["recipes"]["jwt"]["nodes"]
    with http_server(echo) as server:
        journey["steps"][1]["request"]["url"] = server.url
        profile = {"shape": "users", "users": 2, "duration_ms": 20_000}
        run = engine.run(journey | {"load": {"profile": profile, "count": 10}})
    tokens = [re.search(rb"Bearer (\S+)", each)[1] for each in server.requests]
    claims = [jwt.decode(each, key, ["HS256"]) for each in tokens]
    assert {each["sub"] for each in claims} == {"user1", "user2"}
    assert all(240 < each["exp"] - time.time() <= 300 for each in claims)
    assert last_step(run, "user").load.failures[0].samples and "eyJ" not in repr(run)
