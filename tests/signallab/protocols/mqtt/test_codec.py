from contextlib import suppress

import mqtt5
import pytest
from amqtt.mqtt.publish import PublishPacket
from hypothesis import given, settings
from hypothesis import strategies as st

from signallab.protocols.mqtt import packets as p
from signallab.protocols.mqtt.codec import PacketReader, encode
from signallab.protocols.mqtt.packets import V5, V311, Reason, Violation

# mqtt5 reports broken UTF-8 as an unraisable error before it panics.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")

USER = {"user_properties": [("a", "1"), ("a", "2")]}


def of_both(version):
    return [
        p.Connect(version, "é", False, 60, "ann", b"pw", p.Publish("will", b"\xff", 1, True)),
        p.Connack(Reason.NOT_AUTHORIZED),
        p.Connack(0, True),
        p.Publish("a/é", b"x" * 200),
        p.Publish("a", b"x" * 20_000, 2, True, None, 515, True),
        *(kind(258) for kind in p.ACKS.values()),
        p.Subscribe(1, [p.Filter("a/#", 1), p.Filter("+", 2)]),
        p.Suback(1, [1, 0x80]),
        p.Unsubscribe(2, ["a/#", "b"]),
        p.Pingreq(),
        p.Pingresp(),
        p.Disconnect(),
    ]


STREAMS = {
    V311: [*of_both(V311), p.Unsuback(2)],
    V5: [
        *of_both(V5),
        p.Connack(0, False, {"max_qos": 0, "receive_max": 3, "retain_available": False}),
        p.Publish("", b"x", 1, False, {"topic_alias": 2, "subscription_ids": [7], **USER}, 9),
        p.Puback(3, Reason.QUOTA_EXCEEDED, {"reason_str": "full"}),
        p.Subscribe(1, [p.Filter("a", 0, True, True, 2)], {"subscription_id": 300}),
        p.Unsuback(2, [0, Reason.NO_SUBSCRIPTION_EXISTED]),
        p.Disconnect(Reason.SESSION_TAKEN_OVER, {"session_expiry_interval": 0}),
    ],
}


@pytest.mark.parametrize("version", STREAMS)
@pytest.mark.parametrize("size", [1, 2, 7, 10**6])
def test_packets_come_back_however_the_stream_is_cut(version, size):
    data = b"".join(encode(each, version) for each in STREAMS[version])
    reader = PacketReader()
    pieces = (data[at : at + size] for at in range(0, len(data), size))
    assert [packet for piece in pieces for packet in reader.feed(piece)] == STREAMS[version]
    assert not reader.is_mid_packet


@pytest.mark.parametrize(
    ("version", "frame"),
    [
        (V311, "30 03 0001 ff"),
        (V311, "30 02 0000"),
        (V311, "30 ffffffff 01"),
        (V311, "40 03 0001 00"),
        (V311, "82 06 0001 0001 ff 00"),
        (V311, "82 05 0001 0001 61"),
        (V311, "82 06 0001 0001 61 03"),
        (V311, "c0 01 00"),
        (V5, "30 08 0001 61 04 03 0001 ff"),
        (V5, "30 08 0001 61 04 08 0001 2b"),
        (V5, "30 06 0000 03 23 0000"),
        (V5, "f0 02 00 00"),
    ],
)
def test_a_malformed_packet_is_a_violation(version, frame):
    with pytest.raises(Violation):
        list(PacketReader(version).feed(bytes.fromhex(frame)))


def test_a_large_packet_is_refused_before_it_has_come():
    with pytest.raises(Violation) as refused:
        list(PacketReader(max_size=1000).feed(b"\x30\xe8\x07"))
    assert refused.value.reason == Reason.PACKET_TOO_LARGE


@st.composite
def messages(draw):
    """Their lengths lie around those at which the remaining length takes one more byte."""
    qos = draw(st.integers(0, 2))
    size = draw(st.integers(0, 130) | st.integers(16_360, 16_385))
    return p.Publish(
        draw(st.text("a/$ é😀", min_size=1, max_size=4)),
        draw(st.binary(max_size=4)) + bytes(size),
        qos,
        retain=draw(st.booleans()),
        packet_id=draw(st.integers(1, p.MAX_PACKET_ID)) if qos else 0,
        duplicate=qos > 0 and draw(st.booleans()),
    )


def as_a_library_writes(message, version):
    topic, payload, number = message.topic, message.payload, message.packet_id or None
    if version == V311:
        flags = message.duplicate, message.qos, message.retain
        return bytes(PublishPacket.build(topic, payload, number, *flags).to_bytes())
    flags = {"retain": message.retain, "duplicate": message.duplicate}
    qos = mqtt5.QoS(message.qos)
    return mqtt5.PublishPacket(topic, payload, qos=qos, packet_id=number, **flags).write()


@pytest.mark.parametrize("version", STREAMS)
@settings(deadline=None)
@given(st.lists(messages(), min_size=1, max_size=3), st.sampled_from([3, 130, 10**6]))
def test_our_own_publish_is_that_of_amqtt_and_mqtt5(version, sent, size):
    frames = [as_a_library_writes(each, version) for each in sent]
    assert [encode(each, version) for each in sent] == frames
    data, reader = b"".join(frames), PacketReader(version)
    pieces = (data[at : at + size] for at in range(0, len(data), size))
    assert [packet for piece in pieces for packet in reader.feed(piece)] == sent


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.sampled_from([(v, each) for v in STREAMS for each in STREAMS[v]]), st.data())
def test_a_damaged_packet_is_read_or_is_a_violation(chosen, data):
    version, packet = chosen
    frame = bytearray(encode(packet, version))
    frame[data.draw(st.integers(0, min(len(frame), 40) - 1))] = data.draw(st.integers(0, 255))
    with suppress(Violation):
        assert all(
            isinstance(each, p.ControlPacket) for each in PacketReader(version).feed(bytes(frame))
        )
