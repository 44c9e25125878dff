import pytest

from tests.cli_front.terminal import signallab
from tests.workers.load.targets import flat_out, outcome
from tests.workers.protocols.calls import LONG


def node(target, count, message, method="shop.Shop/Get", load=None, **more):
    load = flat_out(30_000, count=count, concurrency=8, **load or {})
    call = {"type": "grpc", "target": target, "method": method, "message": message}
    return {"id": "load", **call, **LONG, "load": load, **more}


@pytest.mark.parametrize("processes", [1, 2])
def test_grpcio_counts_what_we_count_and_statuses_have_their_names(engine, peer, processes):
    before, message = peer.calls(), {"fail": "{{counter % 3 * 5}}"}
    load = {"vary": True, "processes": processes}
    sent = node(peer.target, 300, message, load=load, expect_status=["OK", "NOT_FOUND"])
    result = outcome(engine, sent).load
    assert result.statuses == {"OK": 100, "NOT_FOUND": 100, "ABORTED": 100}
    assert (peer.calls() - before, result.failed) == (300, 100)
    assert result.failures[0].samples[0].error.detail == "no such thé"


@pytest.mark.parametrize(("contains", "ok"), [('"itemName":"teatea', 20), ("coffee", 0)])
def test_expect_reads_the_answer_as_json_also_over_tls(engine, peer, contains, ok):
    message, load = {"itemName": "tea", "count": 20_000}, {"expect": {"contains": contains}}
    assert (
        outcome(engine, node(f"grpcs://{peer.secure_target}", 20, message, load=load)).load.ok == ok
    )


def test_a_loads_expected_status_is_the_http_number(engine, peer):
    sent = node(peer.target, 5, {"fail": 5}, load={"expect": {"status": [404]}})
    assert outcome(engine, sent).load.ok == 5


def test_a_streams_messages_are_events_and_can_be_cut_off(engine, peer):
    whole = outcome(engine, node(peer.target, 10, {"count": 5}, "shop.Shop/List")).load
    assert (whole.statuses, whole.stream.events) == ({"OK": 10}, 50)
    endless = node(peer.target, 10, {"count": 10**6, "pause_ms": 2}, "shop.Shop/List")
    cut = outcome(engine, endless | {"stream_max_events": 3}).load
    assert (cut.statuses, cut.stream.events) == ({"OK": 10}, 30)


def test_a_message_that_does_not_fit_is_refused_before_the_load(engine, peer):
    before = peer.calls()
    assert engine.run(node(peer.target, 5, {"nme": 1})).error.code == "grpc.message_invalid"
    assert peer.calls() == before


def test_a_journey_extracts_from_one_call_for_the_next(engine, peer):
    call = {"type": "grpc", "target": peer.target, **LONG}
    steps = [
        call | {"method": "shop.Shop/Get", "message": {"itemName": "u{{journey.user}}"}},
        {"type": "assert_status", "status": 200},
        {"type": "extract", "variable": "name", "from": "json", "expr": "itemName"},
        call | {"method": "Plain/Echo", "message": {"text": "{{name}}"}},
        {"type": "assert_body", "contains": '"u{{journey.user}}"'},
    ]
    load = {"profile": {"shape": "users", "users": 5, "duration_ms": 30_000}, "count": 50}
    result = outcome(engine, {"id": "load", "type": "journey", "steps": steps, "load": load}).load
    assert (result.journeys.completed, result.statuses) == (50, {"OK": 100})
    assert result.phases.connections == 1


def test_the_command_loads_a_url(peer):
    url, proto = f"grpc://{peer.bare_target}/shop.Shop/Get", str(peer.shop_proto)
    flags = ("--max", "--count", "20", "--connections", "2", "--proto", proto, "-H", "x-who: me")
    ended = signallab("load", url, "--body", '{"count": 1}', *flags, "--json")
    assert ended.code == 0 and '"statuses": {"OK": 20}' in ended.out


def test_each_call_has_a_trace_of_its_own(engine, peer):
    load = outcome(engine, node(peer.target, 5, {}, load={"trace": True})).load
    assert load.ok == len({each.trace_id for each in load.slowest}) == 5
