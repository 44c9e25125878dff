import gzip
import struct
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.peers import nginx
from signallab.documents.attaching import attach
from signallab.errors import LabError
from signallab.preparing.sources import checked
from signallab.protocols.grpc.commands import GrpcCall
from signallab.protocols.grpc.protos import ProtoFile
from tests.cli_front.terminal import signallab
from tests.engines import last_step
from tests.workers.protocols.calls import LONG, refusal
from workers.protocols.grpc.endpoint import load_protobuf
from workers.protocols.grpc.wire import MAX_MESSAGE, MessageReader

ITEM = {"itemName": "tea", "number": 0, "price": {"cents": "250"}, "at": "1970-01-02T00:00:00Z"}


def call(target, method="shop.Shop/Get", **more):
    return checked(
        GrpcCall, **attach({"target": target, "method": method, **LONG, **more}, GrpcCall)
    )


@pytest.mark.parametrize("key", ["item_name", "itemName"])
def test_reflection_types_a_call(engine, peer, key):
    response = engine.call(call(peer.target, message={key: "tea"}, metadata={"X-Who": "me"}))
    assert (response.status, response.json, response.stream) == ("OK", ITEM, None)
    assert ("x-seen", "me") in response.trailers


@pytest.mark.parametrize("method", ["Plain/Echo", "/Plain/Echo", "Plain.Echo"])
def test_a_service_needs_no_package(engine, peer, method):
    assert engine.call(call(peer.target, method, message={"text": "é"})).json == {"text": "é"}


def test_a_proto_without_a_package_stands_in_for_reflection(engine, peer):
    proto = str(peer.folder / "plain.proto")
    command = call(peer.bare_target, "Plain/Echo", message={"text": "é"}, proto=proto)
    assert engine.call(command).json == {"text": "é"}


def test_a_proto_or_a_descriptor_set_stands_in_for_reflection(engine, peer, tmp_path):
    assert refusal(engine, call(peer.bare_target)).code == "grpc.no_reflection"
    command = call(peer.bare_target, message={"itemName": "tea"}, proto=str(peer.shop_proto))
    assert engine.call(command).json == ITEM
    (tmp_path / "shop.pb").write_bytes(command.proto.content)
    assert engine.call(call(peer.bare_target, proto=str(tmp_path / "shop.pb"))).ok
    (tmp_path / "shop.pb").write_text("syntax")
    wrong = refusal(engine, call(peer.bare_target, proto=str(tmp_path / "shop.pb")))
    assert wrong.code == "grpc.proto_invalid"


def test_a_proto_may_have_a_byte_order_mark_and_a_fault_is_named_by_its_line(tmp_path):
    path = tmp_path / "a=b: c" / "My api.proto"
    path.parent.mkdir()
    path.write_bytes(b'\xef\xbb\xbfsyntax = "proto3";\r\nmessage A {}\r\n')
    assert ProtoFile.read(path)["base64"]
    path.write_text('syntax = "proto3";\nmessage A { strng a = 1; }\n')
    with pytest.raises(LabError, match="proto:2:"):
        ProtoFile.read(path)


def test_tls_is_asked_for_by_the_scheme_or_by_options(engine, peer):
    assert engine.call(call(f"grpcs://{peer.secure_target}")).ok
    assert engine.call(call(peer.secure_target, tls={"verify": False})).ok
    other = refusal(engine, call(peer.secure_target, tls={"server_name": "other.test"}))
    assert other.code == "transport.tls"


def test_a_status_is_read_from_headers_alone_and_from_trailers(engine, peer):
    early = engine.call(call(peer.target, message={"fail": 5}))
    late = engine.call(call(peer.target, "shop.Shop/List", message={"count": 2, "fail": 14}))
    assert (early.status, early.status_message, early.json) == ("NOT_FOUND", "no such thé", None)
    assert (early.trailers, dict(late.trailers)["grpc-status"]) == ([], "14")
    assert (late.status, len(late.json)) == ("UNAVAILABLE", 2)


def test_a_proxy_that_answers_in_the_servers_place_has_a_status_too(engine, peer):
    with nginx(listen="http2", server="location /shop { return 503; }") as proxy:
        command = call(f"127.0.0.1:{proxy.port}", proto=str(peer.shop_proto))
        assert engine.call(command).status == "UNAVAILABLE"


@pytest.mark.parametrize(
    "more", [{"itemName": "x" * 3_000_000}, {"count": 1_000_000, "gzip": True}]
)
def test_long_and_compressed_messages_pass(engine, peer, more):
    response = engine.call(call(peer.target, message={"itemName": "xxx"} | more))
    assert response.json["itemName"] == "x" * 3_000_000


def test_a_stream_is_counted_and_can_be_cut_off(engine, peer):
    def listed(message, **more):
        return engine.call(call(peer.target, "shop.Shop/List", message=message, **more))

    whole, endless = listed({"count": 3}), {"count": 10**6, "pause_ms": 5}
    assert ([each["number"] for each in whole.json], whole.stream.cut_off) == ([0, 1, 2], False)
    by_count, by_time = listed(endless, stream_max_events=4), listed(endless, stream_max_ms=100)
    assert (by_count.ok, by_count.stream.events, by_count.stream.cut_off) == (True, 4, True)
    assert (by_time.ok, by_time.stream.cut_off) == (True, True)


@pytest.mark.parametrize(
    ("method", "message", "code", "named"),
    [
        ("shop.Shp/Get", {}, "grpc.method_unknown", "shop.Shop"),
        ("shop.Shop/Gt", {}, "grpc.method_unknown", "shop.Shop/List"),
        ("shop.Shop/Get", [], "grpc.one_message", "shop.Shop/Get"),
        ("shop.Shop/Upload", [{}, {"nme": 1}], "grpc.message_invalid", "message[1]"),
        ("shop.Shop/Upload", [[]], "grpc.message_invalid", "JSON object"),
        ("shop.Shop/Wrap", {"contents": [{"@type": "a/no.Such"}]}, "grpc.type_unknown", "no.Such"),
        ("shop.Shop/Get", {"nme": 1}, "grpc.message_invalid", "itemName"),
        ("shop.Shop/Get", {"count": "many"}, "grpc.message_invalid", "count"),
        ("shop.Shop/Get", "7", "grpc.message_invalid", "shop.Ask"),
        ("Get", {}, "grpc.method_invalid", "Service/Method"),
    ],
)
def test_a_mistake_says_what_would_be_right(engine, peer, method, message, code, named):
    wrong = refusal(engine, call(peer.target, method, message=message))
    assert wrong.code == code and named in str(LabError(wrong))


def test_checks_read_the_answer_and_an_unexpected_status_fails_the_step(engine, peer):
    node = {"type": "grpc", "target": peer.target, "method": "shop.Shop/Get", **LONG}
    result = engine.run(
        node | {"message": {"item_name": "tea"}},
        {"type": "assert_status", "status": 200},
        {"type": "extract", "variable": "cents", "from": "json", "expr": "price.cents"},
        node | {"message": {"item_name": "{{cents}}"}},
        {"type": "assert_body", "contains": '"itemName":"250"'},
        node | {"message": {"fail": 5}, "expect_status": "not_found"},
        {"type": "assert_status", "status": 404},
        node | {"message": {"fail": 7}, "id": "last"},
    )
    assert last_step(result, "extract").vars == {"cents": "250"}
    error = result.error
    assert (error.node, error.code, error.params["status"]) == (
        "last",
        "grpc.status",
        "PERMISSION_DENIED",
    )


def test_the_command_prints_a_line_for_each_message(peer):
    url = f"grpc://{peer.target}/shop.Shop/List"
    ended = signallab("send", "grpc", url, "--body", '{"count": 2, "fail": 5}')
    assert ([each["number"] for each in ended.lines], ended.code) == ([0, 1], 1)
    assert "NOT_FOUND" in ended.err


@given(st.lists(st.tuples(st.binary(max_size=40), st.booleans()), max_size=6), st.integers(1, 30))
def test_messages_are_read_however_they_are_cut(messages, size):
    packed = [(flag, gzip.compress(each) if flag else each) for each, flag in messages]
    data = b"".join(struct.pack(">?I", flag, len(each)) + each for flag, each in packed)
    reader = MessageReader(b"gzip")
    found = [each for at in range(0, len(data), size) for each in reader.feed(data[at : at + size])]
    reader.finish()
    assert found == [each for each, _ in messages]


@settings(max_examples=25)
@given(st.text(min_size=1, max_size=8), st.sampled_from([1, 2, 2000, 16_380]), st.booleans())
def test_any_message_that_grpcio_frames_is_read_alone_and_in_a_stream(
    engine, peer, text, times, packed
):
    def answer(method, **message):
        return engine.call(call(peer.target, method, message=message)).json

    alone = answer("shop.Shop/Get", itemName=text, count=times, gzip=packed)
    listed = answer("shop.Shop/List", itemName=text * times, count=3)
    assert [each["itemName"] for each in (alone, *listed)] == [text * times] * 4


def test_a_message_past_the_limit_is_refused_before_it_has_come():
    with pytest.raises(LabError, match="16 MiB"):
        MessageReader().feed(struct.pack(">?I", False, MAX_MESSAGE + 1))


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "grpc_reflection", None)
    with pytest.raises(LabError, match=r"signallab\[grpc\]"):
        load_protobuf()


def test_no_worker_imports_grpcio_and_its_threads():
    imports = "import sys; from workers.protocols.grpc import driver, reflection, sends"
    subprocess.run(
        [sys.executable, "-c", f"{imports}; assert 'grpc' not in sys.modules"], check=True
    )
