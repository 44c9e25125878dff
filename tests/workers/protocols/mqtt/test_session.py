import pytest

from signallab.errors import LabError
from signallab.protocols.mqtt import packets as p
from signallab.protocols.mqtt.codec import PacketReader, encode
from signallab.protocols.mqtt.parts import MqttConfig
from workers.protocols.mqtt.session import ClientSession


class Played:
    """A session whose broker is played by the test."""

    def __init__(self, **limits):
        self.answers, self.messages, self._sent = [], [], []
        self.heard = self.messages.append
        self._reader = PacketReader()
        self.session = ClientSession(MqttConfig("broker", version="5"), self)
        self.session.start()
        self.tell(p.Connack(properties=limits))
        self.sent()

    def write(self, data):
        self._sent += self._reader.feed(data)

    def opened(self):
        pass

    def answered(self, *answer):
        self.answers.append(answer)

    def tell(self, packet):
        self.session.receive(encode(packet, p.V5))

    def sent(self):
        sent, self._sent = self._sent, []
        return sent


@pytest.mark.parametrize("most", [3, 1])
def test_no_more_is_in_flight_than_this_connack_allows(most):
    played = Played(receive_max=most)
    ids = [played.session.publish(p.Publish("t", qos=2)) for _ in range(4)]
    assert [each.packet_id for each in played.sent()] == ids[:most]
    played.tell(p.Pubrec(ids[0]))
    assert played.sent() == [p.Pubrel(ids[0])]
    played.tell(p.Pubcomp(ids[0]))
    assert [each.packet_id for each in played.sent()] == [ids[most]]
    assert played.answers == [(ids[0], 0, None)]


@pytest.mark.parametrize(
    ("most", "expected"),
    [
        (2, [("a", 1), ("b", 2), ("", 1), ("", 2)]),
        (1, [("a", 1), ("b", None), ("", 1), ("b", None)]),
        (0, [("a", None), ("b", None), ("a", None), ("b", None)]),
    ],
)
def test_no_more_aliases_are_used_than_this_connack_allows(most, expected):
    played = Played(topic_alias_max=most)
    for topic in "abab":
        played.session.publish(p.Publish(topic, properties={"topic_alias": True}))
    sent = [(each.topic, (each.properties or {}).get("topic_alias")) for each in played.sent()]
    assert sent == expected


@pytest.mark.parametrize("cut", range(4))
def test_an_acknowledgement_counts_once_however_it_is_cut(cut):
    played = Played()
    ids = [played.session.publish(p.Publish("t", qos=1)) for _ in range(3)]
    data = b"".join(encode(p.Puback(each), p.V5) for each in (*ids, ids[0]))
    for piece in (data[:cut], data[cut : cut + 4], data[cut + 4 : cut + 8], data[cut + 8 :]):
        played.session.receive(piece)
    assert played.answers == [(each, 0, None) for each in ids]


def test_a_refusal_at_qos_2_ends_the_exchange_with_its_reason():
    played = Played()
    number = played.session.publish(p.Publish("t", qos=2))
    played.sent()
    played.tell(p.Pubrec(number, p.Reason.QUOTA_EXCEEDED, {"reason_str": "full"}))
    assert (played.sent(), played.answers) == ([], [(number, 0x97, "full")])


def test_a_repeated_message_at_qos_2_is_heard_once():
    played = Played()
    for packet in (p.Publish("t", qos=2, packet_id=5),) * 2 + (p.Pubrel(5),):
        played.tell(packet)
    assert len(played.messages) == 1
    assert played.sent() == [p.Pubrec(5), p.Pubrec(5), p.Pubcomp(5)]


def test_it_pings_only_when_idle_and_gives_up_on_a_silent_broker():
    played = Played(server_keep_alive=6)
    assert played.session.tick_s == 2
    played.session.tick()
    assert played.sent() == []
    played.session.tick()
    assert played.sent() == [p.Pingreq()]
    for _ in range(3):
        played.session.tick()
    with pytest.raises(LabError) as caught:
        played.session.tick()
    assert caught.value.code == "transport.timeout"


def test_a_broker_s_disconnect_is_an_error_with_its_reason():
    with pytest.raises(LabError, match="142, session_taken_over"):
        Played().tell(p.Disconnect(p.Reason.SESSION_TAKEN_OVER))
