"""What reflection is asked, and with which metadata."""

import pytest
from msgspec import to_builtins

from bench.grpc_peer import LOGIN
from signallab.commands.runs import ExperimentRun
from tests.engines import document
from tests.workers.load.targets import outcome
from tests.workers.protocols.calls import LONG, refusal
from tests.workers.protocols.grpc.test_calls import call
from tests.workers.protocols.grpc.test_load import node

GIFT = {"@type": "type.googleapis.com/gifts.Gift", "wish": "tea", "worth": {"cents": "5"}}
CARD = {"@type": "type.googleapis.com/gifts.Card", "text": "hi"}
PAUSE = {"@type": "type.googleapis.com/google.protobuf.Duration", "value": "3s"}


def journey(*steps):
    load = {"profile": {"shape": "users", "users": 4, "duration_ms": 30_000}, "count": 20}
    return {"id": "load", "type": "journey", "steps": list(steps), "load": load}


@pytest.mark.parametrize("login", [LOGIN, "{{concat('Bearer open', counter)}}"])
def test_a_loads_reflection_has_its_metadata(engine, peer, login):
    sent = node(peer.locked_target, 10, {}, load={"vary": True})
    assert engine.run(sent).error.code == "grpc.no_reflection"
    load = outcome(engine, sent | {"metadata": {"authorization": login}}).load
    assert load.statuses == {"OK": 10}


def test_a_journeys_reflection_has_the_token_that_a_user_has_got(engine, peer):
    step = {"type": "grpc", "target": peer.locked_target, **LONG}
    logged_in = step | {"metadata": {"authorization": "{{token}}"}}
    steps = journey(
        step | {"target": peer.target, "method": "Plain/Echo", "message": {"text": LOGIN}},
        {"type": "extract", "variable": "token", "from": "json", "expr": "text"},
        logged_in | {"method": "shop.Shop/Get"},
        logged_in | {"method": "shop.Shop/Wrap", "message": {"contents": [GIFT]}},
        {"type": "assert_body", "contains": '"text":"hi"'},
    )
    load = outcome(engine, steps).load
    assert (load.journeys.completed, load.statuses) == (20, {"OK": 60})


@pytest.mark.parametrize("contents", [[], [GIFT, PAUSE]])
def test_the_type_of_an_any_is_looked_up_for_a_request_and_for_an_answer(engine, peer, contents):
    response = engine.call(call(peer.target, "shop.Shop/Wrap", message={"contents": contents}))
    assert response.json == {"contents": [*contents, CARD]}


def test_a_load_looks_up_what_it_sends_and_what_it_reads(engine, peer):
    expect = {"expect": {"contains": '"text":"hi"'}}
    sent = node(peer.target, 30, {"contents": [GIFT]}, "shop.Shop/Wrap", expect)
    assert outcome(engine, sent).load.ok == 30


def test_a_proto_is_helped_out_by_reflection_if_there_is_any(engine, peer, shop_types):
    helped = engine.call(call(peer.target, "shop.Shop/Wrap", proto=shop_types))
    assert helped.json == {"contents": [CARD]}
    wrong = refusal(engine, call(peer.bare_target, "shop.Shop/Wrap", proto=shop_types))
    assert (wrong.code, wrong.params["name"]) == ("grpc.type_unknown", "gifts.Card")


def test_a_trace_shows_a_call_once_whether_or_not_its_lookup_succeeds(engine, peer, shop_types):
    step = {"type": "grpc", "method": "shop.Shop/Wrap", **LONG}
    found, unknown = step | {"target": peer.target}, step | {"target": peer.bare_target}
    unknown["proto"] = to_builtins(shop_types)
    result = engine.call(ExperimentRun(document(found, unknown), trace=True))
    assert [each.status for each in result.trace] == ["OK", "OK"]
    assert '"text":"hi"' in result.trace[0].answer.body
    assert result.error.code == "grpc.type_unknown"
