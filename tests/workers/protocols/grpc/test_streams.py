"""Streams from the client, checked by grpcio, and streams that a server resets."""

import zlib

import pytest
from h2.errors import ErrorCodes

from tests.workers.load.targets import outcome
from tests.workers.protocols.calls import LONG, refusal
from tests.workers.protocols.grpc.test_calls import call
from tests.workers.protocols.grpc.test_load import node
from tests.workers.protocols.http2_servers import http2_server


def named(names):
    return [{"itemName": name} for name in names]


def receipt(names):
    """What `Upload` answers to messages with these names."""
    return {"itemName": str(zlib.crc32("".join(names).encode())), "number": len(names)}


#: It is larger than the server's windows, so it must wait for room many times.
LONG_LIST = [f"{number:>20000}" for number in range(500)]


@pytest.mark.parametrize("names", [[], [""], ["a", "é", "c"], LONG_LIST], ids=len)
def test_the_server_gets_each_message_of_a_list_in_order(engine, peer, names):
    uploaded = engine.call(call(peer.target, "shop.Shop/Upload", message=named(names)))
    assert (uploaded.status, uploaded.json, uploaded.stream) == ("OK", receipt(names), None)
    echoed = engine.call(call(peer.target, "shop.Shop/Chat", message=named(names)))
    assert (echoed.status, echoed.stream.events) == ("OK", len(names))
    assert [each["itemName"] for each in echoed.json[:50]] == names[:50]


def test_one_message_needs_no_list(engine, peer):
    command = call(peer.target, "shop.Shop/Upload", message={"itemName": "a"})
    assert engine.call(command).json == receipt(["a"])


@pytest.mark.parametrize("method", ["Upload", "Chat"])
def test_the_server_may_end_a_call_before_it_has_read_all(engine, peer, method):
    messages = [{}, {"fail": 9}, *named(LONG_LIST)]
    response = engine.call(call(peer.target, f"shop.Shop/{method}", message=messages))
    assert response.status == "FAILED_PRECONDITION"


@pytest.mark.parametrize("names", [[], ["a"], LONG_LIST[:10]], ids=len)
def test_a_watch_goes_on_only_while_our_side_is_open(engine, peer, names):
    def watched(**more):
        return engine.call(call(peer.target, "shop.Shop/Watch", message=named(names), **more))

    kept, ended = watched(keep_open=True, stream_max_events=8), watched(stream_max_events=1000)
    assert (kept.status, kept.stream.events, kept.stream.cut_off) == ("OK", 8, True)
    assert (ended.status, ended.stream.cut_off) == ("OK", False)


def test_only_a_stream_can_be_kept_open(engine, peer):
    wrong = refusal(engine, call(peer.target, keep_open=True))
    assert (wrong.code, str(wrong.field)) == ("grpc.one_message", "keep_open")


def test_a_step_sends_templated_messages(engine, peer):
    step = {"type": "grpc", "target": peer.target, **LONG}
    result = engine.run(
        step | {"method": "shop.Shop/Chat", "message": named(["{{1 + 1}}", 'é"'])},
        {"type": "extract", "variable": "name", "from": "json", "expr": "[1].itemName"},
        step | {"method": "shop.Shop/Upload", "message": named(["{{name}}", "1"])},
        {"type": "assert_body", "contains": receipt(['é"', "1"])["itemName"]},
    )
    assert result.passed, result.error


def test_a_load_sends_each_kind_of_stream(engine, peer):
    messages, vary = named(["a{{counter}}", "b", "c"]), {"vary": True}
    expect = {"expect": {"contains": '"number":3'}}
    uploads = node(peer.target, 40, messages, "shop.Shop/Upload", vary | expect)
    assert outcome(engine, uploads).load.ok == 40
    chats = outcome(engine, node(peer.target, 40, messages, "shop.Shop/Chat", vary)).load
    assert (chats.statuses, chats.stream.events) == ({"OK": 40}, 120)
    watch = node(peer.target, 16, {}, "shop.Shop/Watch", keep_open=True, stream_max_events=3)
    watches = outcome(engine, watch).load
    assert (watches.statuses, watches.stream.events) == ({"OK": 16}, 48)


@pytest.mark.parametrize(
    ("code", "status", "sent"),
    [
        (ErrorCodes.NO_ERROR, "INTERNAL", 1),
        (ErrorCodes.PROTOCOL_ERROR, "INTERNAL", 1),
        (ErrorCodes.REFUSED_STREAM, "UNAVAILABLE", 4),
        (ErrorCodes.CANCEL, "CANCELLED", 1),
        (ErrorCodes.ENHANCE_YOUR_CALM, "RESOURCE_EXHAUSTED", 1),
        (ErrorCodes.INADEQUATE_SECURITY, "PERMISSION_DENIED", 1),
    ],
)
def test_a_reset_stream_has_the_status_of_its_code(engine, peer, shop_types, code, status, sent):
    def resets(connection, request):
        connection.reset_stream(request.stream, code)

    with http2_server(resets) as server:
        response = engine.call(call(server.target, proto=shop_types))
        assert (response.status, response.status_message) == (status, f"RST_STREAM {code.name}")
        assert len(server.requests) == sent
        if code in (ErrorCodes.CANCEL, ErrorCodes.REFUSED_STREAM):
            load = outcome(engine, node(server.target, 5, {}, proto=shop_types)).load
            assert (load.statuses, load.failed) == ({status: 5}, 5)


def test_messages_before_a_reset_are_kept_and_the_call_is_not_sent_again(engine, shop_types):
    def breaks_off(connection, request):
        head = [(":status", "200"), ("content-type", "application/grpc")]
        connection.send_headers(request.stream, head)
        connection.send_data(request.stream, bytes(10))
        connection.reset_stream(request.stream, ErrorCodes.REFUSED_STREAM)

    with http2_server(breaks_off) as server:
        response = engine.call(call(server.target, "shop.Shop/List", proto=shop_types))
    assert (response.status, len(response.json), len(server.requests)) == ("UNAVAILABLE", 2, 1)
