"""The broker's sessions without sockets, on a clock that the test sets."""

import pytest

from signallab.protocols.mqtt import packets as p
from signallab.protocols.mqtt.codec import PacketReader, encode
from workers.protocols.mqtt.emulator import broker as module
from workers.protocols.mqtt.emulator.broker import EmulatedBroker
from workers.protocols.mqtt.emulator.clients import ServedClient

LASTING = {"session_expiry_interval": 60}


class Host:
    def __init__(self):
        self.now = 0.0
        self.broker = EmulatedBroker(lambda: self.now, lambda _, will: self.broker.route(will))

    def admits(self, connect, peer):
        return p.Reason.SUCCESS

    def saw(self, session, packet, answer):
        pass

    def take(self, session, message):
        self.broker.route(message, session)
        return p.Reason.SUCCESS

    def wait(self, seconds):
        self.now += seconds
        self.broker.sweep()


class Peer(ServedClient):
    def __init__(self, host, name, will=None, **properties):
        super().__init__(host)
        self._back, self._got = PacketReader(p.V5), []
        self.tell(p.Connect(p.V5, name, clean=False, will=will, properties=properties))
        self.connack = self._got.pop(0)

    def send(self, data):
        self._got += self._back.feed(data)

    def close(self):
        pass

    def tell(self, packet):
        self.receive(encode(packet, p.V5))

    def subscribe(self, topic_filter):
        self.tell(p.Subscribe(1, [p.Filter(topic_filter, 1)]))
        assert self.got() == [p.Suback(1, [1])]
        return self

    def got(self):
        got, self._got = self._got, []
        return got


@pytest.fixture
def host():
    return Host()


def test_a_reconnect_with_a_lower_receive_maximum_gets_no_more_than_that(host):
    first = Peer(host, "a", receive_max=3, **LASTING).subscribe("t")
    for number in range(4):
        host.broker.route(p.Publish("t", bytes([number]), 1))
    assert len(first.got()) == 3
    first.leave()
    second, payloads = Peer(host, "a", receive_max=1, **LASTING), []
    for _ in range(4):
        (message,) = second.got()
        payloads.append((message.payload[0], message.duplicate))
        second.tell(p.Puback(message.packet_id))
    assert payloads == [(0, True), (1, True), (2, True), (3, False)]
    assert host.broker.holdings.bytes == 0


@pytest.mark.parametrize(("away_s", "is_present"), [(59, True), (60, False)])
def test_a_session_lasts_for_its_expiry_interval(host, away_s, is_present):
    Peer(host, "a", **LASTING).subscribe("t").leave()
    host.broker.route(p.Publish("t", qos=1))
    host.wait(away_s)
    back = Peer(host, "a")
    assert (back.connack.session_present, len(back.got())) == (is_present, int(is_present))


def test_a_message_expires_while_it_waits(host):
    Peer(host, "a", **LASTING).subscribe("t").leave()
    for seconds in (5, 20):
        host.broker.route(p.Publish("t", qos=1, properties={"message_expiry_interval": seconds}))
    host.wait(8)
    assert [each.properties for each in Peer(host, "a").got()] == [{"message_expiry_interval": 12}]


def test_a_delayed_will_is_published_unless_its_client_comes_back(host):
    watcher = Peer(host, "watcher").subscribe("gone/+")
    for name in "ab":
        will = p.Publish(f"gone/{name}", properties={"will_delay_interval": 10})
        Peer(host, name, will, **LASTING).leave()
    host.wait(9)
    Peer(host, "a")
    assert watcher.got() == []
    host.wait(1)
    assert watcher.got() == [p.Publish("gone/b")]


def test_a_shared_group_passes_over_a_member_that_is_away(host):
    away, *present = (Peer(host, name, **LASTING).subscribe("$share/g/t") for name in "abc")
    away.leave()
    for _ in range(4):
        host.broker.route(p.Publish("t", qos=1))
    assert [len(each.got()) for each in present] == [2, 2]


def test_a_message_over_a_client_s_packet_size_is_missed(host):
    small = Peer(host, "a", max_packet_size=50).subscribe("t")
    for size in (60, 10):
        host.broker.route(p.Publish("t", bytes(size)))
    assert ([len(each.payload) for each in small.got()], host.broker.holdings.missed) == ([10], 1)


def test_beyond_the_limit_the_session_that_left_first_is_forgotten(host, monkeypatch):
    monkeypatch.setattr(module, "MAX_AWAY", 2)
    for name in "abc":
        Peer(host, name, **LASTING).leave()
    assert [Peer(host, name).connack.session_present for name in "abc"] == [False, True, True]
