"""OAuth2 logins against FastAPI, whose counts must equal ours."""

import json
from pathlib import Path

import pytest

from signallab.commands.runs import ExperimentRun
from signallab.documents.reading import read
from signallab.errors import LabError
from signallab.protocols.http.commands import HttpRequest
from signallab.protocols.http.request import OAuth2Auth, Request
from tests.engines import PATIENCE_S, Engine, document, eventually
from tests.journeys.rentals import journey, sent_by_step, users
from tests.journeys.token_server import CLIENT_SECRET, open_api
from workers.protocols.http.tokens import Token

ANN = {"username": "ann", "password": "pw-ann"}
once_and_under_load = pytest.mark.parametrize(
    "load", [None, users(1, count=1)], ids=["once", "load"]
)


@pytest.fixture
def api():
    with open_api() as server:
        yield server


def rate(per_second, duration_ms, **more):
    return {
        "profile": {"shape": "constant", "rate": per_second, "duration_ms": duration_ms},
        **more,
    }


def send(engine, node):
    return engine.call(HttpRequest(read(node["request"], Request)[0]))


def test_users_with_tokens_of_two_seconds_meet_no_error(engine):
    with open_api(life_s=2) as api:
        own = api.auth(username="u{{journey.user}}", password="pw-u{{journey.user}}")
        me = api.get("/me?expect=u{{journey.user}}", own)
        side_by_side = {"type": "group", "parallel": 2, "steps": [me | {"id": x} for x in "ab"]}
        node = journey(side_by_side, pace_ms=250, load=users(6, 2600, processes=2))
        result = engine.run(node)
    load = result.loads["app"]
    sent = sent_by_step(load)
    assert result.passed and load.failed == 0 and not api.mix_ups
    assert api.statuses[200] == sent["a"] + sent["b"]
    assert api.statuses[401] < 6  # Only on a busy machine can a request be too late for its token.
    assert api.grants == {"password": 6, "refresh_token": sent["app.token"] - 6}
    assert 12 <= sent["app.token"] <= 18


def test_the_slots_of_a_plain_load_share_a_token_that_is_no_part_of_its_numbers(engine):
    threshold = {"step": "me.token", "metric": "error_rate", "op": "lt", "value": 1}
    with open_api(life_s=2) as api:
        result = engine.run(api.get(id="me", load=rate(40, 2200, thresholds=[threshold])))
    load = result.loads["me"]
    assert result.passed and api.statuses[200] == load.sent and load.sent + load.missed == 88
    assert sent_by_step(load) == {"me": load.sent, "me.token": api.grants["client_credentials"]}
    assert sum(each.sent for each in load.seconds) == load.sent
    assert 2 <= api.grants.total() <= 3


@once_and_under_load
@pytest.mark.parametrize("refresh_too", [False, True])
def test_a_401_gets_a_new_token_and_another_try(engine, api, load, refresh_too):
    ann = api.auth(**ANN)
    steps = api.get(f"/revoke?refresh_too={refresh_too}", ann), api.get("/me", ann)
    result = engine.run(journey(*steps, load=load))
    assert result.passed and api.statuses == {200: 2, 401: 1}
    assert api.grants == {"password": 1 + refresh_too, "refresh_token": 1}
    assert [each.params for each in result.warnings if "token" in each.code] == [{"resent": 1}]
    if load:
        assert sent_by_step(result.loads["app"])["app.token"] == api.grants.total()
    else:
        assert sum(each.node_id == "app.token" for each in result.steps) == api.grants.total()


def test_a_second_401_is_the_answer_and_fails_the_load(engine, api):
    result = engine.run(api.get("/echo/401", load=users(1, count=3)))
    assert result.error.code == "load.mostly_failed"
    assert (result.loads["http"].statuses, api.statuses) == ({"401": 3}, {401: 6})


def test_a_single_send_logs_in_as_the_server_wants(engine, api):
    auth = api.auth(client_auth="body", scope="read write", form={"audience": "api"})
    assert json.loads(send(engine, api.get(auth=auth)).body) == {"name": "shop"}
    client = {"client_id": "shop", "client_secret": CLIENT_SECRET}
    assert api.forms == [
        {"grant_type": "client_credentials", "scope": "read write", **client, "audience": "api"}
    ]


def test_the_nodes_of_a_graph_share_a_token(engine, api):
    assert engine.run(api.get(), api.get()).passed
    assert (api.grants.total(), api.statuses) == (1, {200: 2})


def test_another_server_gets_no_token_by_a_redirect_or_a_401(engine, api):
    with open_api() as other:
        answer = send(engine, api.get(f"/moved?to={other.url}/echo/401"))
    assert (answer.body, other.statuses, api.grants.total()) == ('[""]', {401: 1}, 1)


@pytest.mark.parametrize("kind", ["send", "step", "plain load", "journey"])
@pytest.mark.parametrize("why", ["dead", "invalid_client", "access_token"])
def test_without_a_token_nothing_is_sent_and_its_server_is_named(
    engine, api, closed_port, kind, why
):
    wrong = {
        "dead": {"token_url": f"http://127.0.0.1:{closed_port}/token"},
        "invalid_client": {"client_secret": "not-this-one"},
        "access_token": {"token_url": f"{api.url}/nothing"},
    }[why]
    node = api.get(auth=api.auth(**wrong))
    if kind == "send":
        with pytest.raises(LabError) as raised:
            send(engine, node)
        told = raised.value.problems
    else:
        node = journey(node) if kind == "journey" else node
        result = engine.run(node if kind == "step" else node | {"load": users(2, count=2)})
        assert not result.passed
        told = [result.error, *result.warnings]
    (named,) = (each for each in told if each.code == "http.no_token")
    assert named.params["url"] == api.auth(**wrong)["token_url"]
    assert ("refused" if why == "dead" else why) in named.detail
    assert not api.statuses


@pytest.mark.parametrize("is_journey", [False, True], ids=["plain load", "journey"])
@pytest.mark.parametrize(
    "how", [{"is_issuing": False}, {"token_takes_s": 0.7}], ids=["503", "hangs"]
)
def test_a_load_whose_token_server_fails_on_the_way_does_not_pass(engine, api, is_journey, how):
    node = api.get()
    node["request"]["timeout_ms"] = 600
    running, _ = engine.begin((journey(node) if is_journey else node) | {"load": users(1, 1200)})
    eventually(lambda: api.statuses[200] > 20)
    vars(api).update(how, key="another key, which makes all tokens invalid")
    result = running.result(PATIENCE_S)
    assert not result.passed
    assert "http.no_token" in [each.code for each in result.warnings]
    assert api.grants.total() <= 4


@once_and_under_load
def test_no_report_holds_a_secret_or_a_token(engine, api, load):
    result = engine.run(journey(api.get("/echo/500", api.auth(**ANN)), load=load))
    report = Path(result.report_path).read_bytes().decode()
    assert "••••" in report and len(api.issued) == 2
    assert not [each for each in (*api.issued, "pw-ann", CLIENT_SECRET) if each in report]


def test_a_trace_shows_the_token_request_masked(engine, api):
    node = api.get("/echo/200", api.auth(**ANN))
    trace = engine.call(ExperimentRun(document(node), trace=True)).trace
    assert [each.step for each in trace] == ["http.token", "http"]
    assert "grant_type=password" in repr(trace)
    assert not [each for each in (*api.issued, "pw-ann", "s3cret") if each in repr(trace)]


def test_the_token_server_is_inside_the_fence(tmp_path, api):
    with open_api(ip="127.0.0.2") as other, Engine(tmp_path, allow_targets=["127.0.0.1"]) as fenced:
        node = api.get(auth=other.auth())
        for each in (node, node | {"load": users(1)}, journey(node, load=users(1))):
            assert fenced.run(each).error.code == "target.not_allowed"
    assert not other.grants and not api.statuses


@pytest.mark.parametrize(
    ("expires_in", "renew_at"),
    [("2", 0.9), ('"10"', 8.5), ("300", 270), ("3600", 3540), ("0", None), ("null", None)],
)
def test_a_token_is_renewed_before_it_expires(expires_in, renew_at):
    token = Token(OAuth2Auth(token_url="http://127.0.0.1/"))
    token.take(b'{"access_token": "a", "expires_in": %b}' % expires_in.encode(), 0)
    assert token.renew_at == pytest.approx(renew_at or float("inf"))


@pytest.mark.parametrize("body", [b"", b"[]", b'{"access_token": "a\\r\\nb: c"}', b'{"a": "\xff"}'])
def test_an_answer_without_a_usable_token_is_refused(body):
    with pytest.raises(LabError, match="is not JSON with"):
        Token(OAuth2Auth(token_url="http://127.0.0.1/")).take(body, 0)
