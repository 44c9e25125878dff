import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pythonosc.osc_message_builder import build_msg
from websockets.extensions.permessage_deflate import PerMessageDeflate
from websockets.frames import Frame, Opcode

from signallab.protocols.mqtt.codec import encode
from signallab.protocols.mqtt.packets import V5, V311, Connack, Connect, Publish
from signallab.protocols.osc.codec import stream_framer
from signallab.traffic.pcap import PcapWriter
from tests.signallab.traffic.captures import (
    GET,
    SWITCHED,
    UPGRADE,
    answer,
    captured,
    in_pieces,
    messages,
    shown,
)
from workers.relays import capture as ring

FADER = build_msg("/fader", [0.5, "ÀÛ"]).dgram
CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1\r\nc\r\n0\r\n\r\n"


@pytest.mark.parametrize("size", [1, 7, 1000])
def test_http_is_the_same_however_it_is_cut(size):
    requests = GET + GET.replace(b"GET", b"HEAD") + GET + GET
    head_only = answer(b"12345").removesuffix(b"12345")
    zipped = answer(gzip.compress("ünzipped".encode()), "Content-Encoding: gzip")
    answers = CHUNKED + head_only + zipped + b"HTTP/1.0 404 No\r\n\r\nto the close"
    steps = *in_pieces("up", requests, size), *in_pieces("down", answers, size), ("down", "close")
    found = messages(captured(*steps))
    assert found[0] == {"method": "GET", "path": "/a?b=1", "headers": [("Host", "x")]}
    assert [each.get("body") for each in found[4:]] == ["abc", None, "ünzipped", "to the close"]


def test_an_answer_that_was_cut_says_so():
    capture = captured(("up", GET), ("down", answer(b"12345")[:-2]), ("down", "reset"))
    [last] = shown(capture).packets[-1].messages
    assert (last["body"], last["complete"]) == ("123", False)


@pytest.mark.parametrize("size", [1, 1000])
def test_a_websocket_is_unmasked_unpacked_and_joined(size):
    deflate = [PerMessageDeflate(False, False, 15, 15)]
    frames = [Frame(Opcode.TEXT, b"hel", fin=False), Frame(Opcode.CONT, b"lo")]
    frames.append(Frame(Opcode.TEXT, b"hello"))
    sent = b"".join(each.serialize(mask=True, extensions=deflate) for each in frames)
    greeting = Frame(Opcode.TEXT, b"hi").serialize(mask=False)
    capture = captured(("up", UPGRADE), ("down", SWITCHED + greeting), *in_pieces("up", sent, size))
    assert [each["payload"] for each in messages(capture)[2:]] == ["hi", "hello", "hello"]


def mqtt_session(version):
    connect = Connect(version, "sensor", username="ann", password=b"hunter2")
    publish = encode(Publish("a/b", b"21.5", qos=1, packet_id=7), version)
    steps = [("up", encode(connect, version)), ("down", encode(Connack(), version))]
    return [*steps, ("up", publish + publish[:4]), ("up", publish[4:]), ("up", publish)]


@pytest.mark.parametrize("version", [V311, V5])
def test_mqtt_is_read_in_its_version_and_shows_no_password(version):
    found = messages(captured(*mqtt_session(version)))
    assert [each["type"] for each in found] == ["CONNECT", "CONNACK", *["PUBLISH"] * 3]
    assert (found[0]["username"], found[0]["password"]) == ("ann", True)
    assert (found[3]["topic"], found[3]["payload"], found[3]["qos"]) == ("a/b", "21.5", 1)


def test_a_connection_whose_start_was_evicted_is_read_from_its_next_message(monkeypatch):
    monkeypatch.setattr(ring, "MAX_PACKETS", 2)
    found = shown(captured(*mqtt_session(V5)))
    assert (found.total, found.evicted) == (5, 3)
    assert [each.protocol for each in found.packets] == [None, "mqtt"]
    assert found.packets[1].summary == "PUBLISH a/b 21.5"


def test_the_ring_is_bounded_in_bytes(monkeypatch):
    monkeypatch.setattr(ring, "MAX_BYTES", 10)
    capture = captured(*[("up", b"1234")] * 5)
    assert [each.seq for each in capture.packets] == [4, 5]


@pytest.mark.parametrize("transport", ["tcp-slip", "tcp-length"])
def test_osc_over_tcp_is_recognised(transport):
    stream = stream_framer(transport).wrap(FADER) * 2
    assert [each["address"] for each in messages(captured(*in_pieces("up", stream, 9)))] == [
        "/fader"
    ] * 2


def test_datagrams_are_osc_or_else_text_and_hex():
    capture = captured(("up", FADER), ("down", b"OK\xff"), protocol="udp")
    osc, other = shown(capture).packets
    assert osc.summary == '/fader 0.5 "ÀÛ"'
    assert (other.text, other.hex) == ("OK\ufffd", "4f 4b ff")
    assert shown(capture, decode="hex").packets[0].hex == FADER.hex(" ")


def test_filters_and_pages():
    capture = captured(*[("up", GET), ("down", answer(b"a needle"))] * 3)
    capture.packets[3].fate, capture.packets[3].faults = "dropped", ["cut"]

    def found(**query):
        traffic = shown(capture, **query)
        return [each.seq for each in traffic.packets], traffic.more

    assert found(after=1, limit=2) == ([2, 3], True)
    assert found(after=4, limit=2) == ([5, 6], False)
    assert found(newest=True, limit=2, direction="up") == ([3, 5], True)
    assert found(contains="needle", limit=2) == ([2, 4], True)
    assert found(contains="needle", newest=True, limit=1) == ([6], True)
    assert found(search="NEEDLE", newest=True, before=6) == ([2, 4], False)
    assert found(fate="cut") == found(fate="dropped") == ([4], False)
    assert found(connection=2) == ([], False)


_REAL = [GET, CHUNKED, UPGRADE, SWITCHED, FADER, *(data for _, data in mqtt_session(V5))]
_REAL += [data for _, data in mqtt_session(V311)]
_DAMAGED = st.builds(
    lambda data, at, other: data[:at] + other + data[at + len(other) :],
    st.sampled_from(_REAL),
    st.integers(0, 60),
    st.binary(max_size=3),
)
_STEP = st.tuples(st.sampled_from(["up", "down"]), _DAMAGED | st.sampled_from(["close", "reset"]))


@settings(max_examples=200)
@given(st.lists(_STEP, max_size=8), st.sampled_from(["auto", "http", "mqtt", "osc"]))
def test_any_bytes_are_shown(steps, decode):
    capture = captured(*steps)
    assert len(shown(capture, decode=decode).packets) == len(steps)
    assert len(PcapWriter(pcapng=True).records(capture)) % 4 == 0
