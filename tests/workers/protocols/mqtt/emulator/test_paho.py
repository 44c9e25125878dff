"""Scenarios with Eclipse Paho's client, in both versions, against mosquitto and our broker."""

import socket
import ssl
import time
import uuid
from contextlib import ExitStack

import pytest
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions

from bench.peers import mosquitto
from tests.engines import PATIENCE_S, Engine
from tests.workers.emulators.emulated import Emulated


def properties(kind, **values):
    made = Properties(kind)
    for name, value in values.items():
        setattr(made, name, value)
    return made


class Device:
    """A Paho client whose loop runs only while the test waits for something.

    `asks` holds properties of its CONNECT, and `will_with` those of its will.
    """

    def __init__(
        self,
        port,
        version,
        name=None,
        *,
        lasting=False,
        will=None,
        will_with=None,
        asks=None,
        keep_alive_s=60,
        ca=None,
        **options,
    ):
        is_five = version == paho.MQTTv5
        self.name = uuid.uuid4().hex[:20] if name is None else name
        self.client = client = paho.Client(
            paho.CallbackAPIVersion.VERSION2,
            self.name,
            clean_session=None if is_five else not lasting,
            protocol=version,
            reconnect_on_failure=False,
            **options,
        )
        self.messages, self._answers = [], []
        client.on_message = lambda _, __, message: self.messages.append(message)
        client.on_connect = client.on_subscribe = lambda _, __, *facts: self._answers.append(facts)
        client.on_unsubscribe = client.on_connect
        if will:
            given = will_with and properties(PacketTypes.WILLMESSAGE, **will_with)
            client.will_set(will, "gone", 1, properties=given)
        if ca:
            client.tls_set_context(ssl.create_default_context(cadata=ca))
        asked = {"SessionExpiryInterval": 60 * lasting, **(asks or {})}
        more = {"clean_start": not lasting, "properties": properties(PacketTypes.CONNECT, **asked)}
        client.connect("127.0.0.1", port, keep_alive_s, **more if is_five else {})
        self.flags, reason, self.granted = self._answer()
        assert reason == 0

    def until(self, condition):
        deadline = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline
            self.client.loop(0.05)

    def subscribe(self, *filters, **more):
        self.client.subscribe(*filters, **more)
        self._answer()
        return self

    def unsubscribe(self, topic_filter):
        self.client.unsubscribe(topic_filter)
        return self._answer()

    def publish(self, topic, payload="m", qos=1, **more):
        self.until(self.client.publish(topic, payload, qos, **more).is_published)

    def heard(self):
        """All that the broker has for it so far. Two round trips see QoS 2 through."""
        for _ in range(2):
            self.unsubscribe("nothing")
        messages, self.messages = self.messages, []
        return messages

    def topics(self):
        return sorted(each.topic for each in self.heard())

    def leave(self, **more):
        self.client.disconnect(**more)
        self.until(lambda: self.client.socket() is None)

    def dismissal(self):
        """The reason code of the broker's DISCONNECT. Paho drops one that has no properties."""
        own = self.client.socket()
        own.settimeout(PATIENCE_S)
        kind, _, reason = own.recv(3, socket.MSG_WAITALL)
        assert kind == 0xE0
        return reason

    def _answer(self):
        self.until(lambda: self._answers)
        return self._answers.pop()


@pytest.fixture(scope="module", params=["mosquitto", "signallab"])
def port(request, tmp_path_factory):
    if request.param == "mosquitto":
        with mosquitto() as opened:
            yield opened
    else:
        with Engine(tmp_path_factory.mktemp("broker")) as engine:
            yield Emulated(engine, "mqtt").address.port


@pytest.fixture
def dial():
    with ExitStack() as stack:

        def dial(*arguments, **options):
            device = Device(*arguments, **options)
            stack.callback(device.client._sock_close)
            return device

        yield dial


@pytest.fixture(params=[paho.MQTTv311, paho.MQTTv5], ids=["3.1.1", "5"])
def device(request, port, dial):
    return lambda *name, **options: dial(port, request.param, *name, **options)


@pytest.fixture
def t():
    """A first level that no other test uses."""
    return uuid.uuid4().hex


def test_each_qos_arrives(device, t):
    one = device().subscribe(t, 2)
    for qos in (0, 1, 2):
        one.publish(t, str(qos), qos)
    assert [(each.payload, each.qos) for each in one.heard()] == [(b"0", 0), (b"1", 1), (b"2", 2)]


def test_retained_messages_are_kept_until_they_are_cleared(device, t):
    one = device()
    for qos in (0, 1, 2):
        one.publish(f"{t}/{qos}", qos=qos, retain=True)
    heard = device().subscribe(f"{t}/+", 2).heard()
    assert sorted((each.qos, each.retain) for each in heard) == [(0, 1), (1, 1), (2, 1)]
    for qos in (0, 1, 2):
        one.publish(f"{t}/{qos}", "", qos, retain=True)
    assert device().subscribe(f"{t}/+", 2).heard() == []


def test_a_lasting_session_gets_what_came_while_it_was_away(device, t):
    first = device(lasting=True).subscribe(f"{t}/+", 2)
    first.leave()
    other = device()
    for qos in (0, 1, 2):
        other.publish(f"{t}/{qos}", qos=qos)
    back = device(first.name, lasting=True)
    assert (back.flags.session_present, back.topics()) == (True, [f"{t}/1", f"{t}/2"])
    back.leave()
    assert not device(first.name).flags.session_present


def test_a_will_is_published(device, t):
    watcher = device().subscribe(t, 2)
    device(will=t).client.socket().close()
    watcher.until(lambda: watcher.messages)
    assert [(each.payload, each.qos) for each in watcher.heard()] == [(b"gone", 1)]


def test_a_client_that_stays_silent_is_dropped_and_its_will_is_published(device, t):
    watcher = device().subscribe(t, 1)
    device(will=t, keep_alive_s=1)
    watcher.until(lambda: watcher.messages)
    assert [each.payload for each in watcher.heard()] == [b"gone"]


def test_what_was_not_acknowledged_comes_again_after_a_reconnect(device, t):
    first = device(lasting=True).subscribe(f"{t}/+", 2)
    other = device()
    for qos in (1, 2):
        other.publish(f"{t}/{qos}", qos=qos)
    first.client.socket().close()  # Its loop has not run, so it has acknowledged nothing.
    heard = device(first.name, lasting=True).heard()
    assert [(each.qos, each.dup) for each in heard] == [(1, True), (2, True)]


def test_a_client_may_come_without_an_id(device):
    assert device("").heard() == []


def test_overlapping_filters_deliver_at_the_highest_qos(engine, dial, t):
    """mosquitto 2.0 does not, for a 3.1.1 client."""
    one = dial(Emulated(engine, "mqtt").address.port, paho.MQTTv311).subscribe(
        [(f"{t}/#", 2), (f"{t}/+", 1)]
    )
    one.publish(f"{t}/a", qos=2)
    assert [each.qos for each in one.heard()] == [2]


def test_a_wildcard_passes_over_dollar_topics(device, t):
    one = device().subscribe(f"+/{t}", 2)
    for first in ("$a", "a"):
        one.publish(f"{first}/{t}")
    assert one.topics() == [f"a/{t}"]


def test_unsubscribing_ends_only_that_filter(device, t):
    one = device().subscribe([(f"{t}/a", 1), (f"{t}/b", 1)])
    one.unsubscribe(f"{t}/a")
    for last in "ab":
        one.publish(f"{t}/{last}")
    assert one.topics() == [f"{t}/b"]


def test_a_shared_group_gets_each_message_once(device, t):
    members = [device().subscribe(f"$share/g/{t}/#", 1) for _ in range(2)]
    alone = device().subscribe(f"{t}/#", 1)
    for number in range(6):
        alone.publish(f"{t}/{number}")
    shares = [each.topics() for each in members]
    assert [len(each) for each in shares] == [3, 3]
    assert sorted(shares[0] + shares[1]) == alone.topics()


def test_the_versions_meet_and_properties_pass_between_those_that_have_them(port, dial, t):
    old = dial(port, paho.MQTTv311).subscribe(t, 1)
    options = SubscribeOptions(1, retainAsPublished=True)
    identifier = properties(PacketTypes.SUBSCRIBE, SubscriptionIdentifier=9)
    new = dial(port, paho.MQTTv5).subscribe(t, options=options, properties=identifier)
    given = properties(PacketTypes.PUBLISH, UserProperty=("a", "b"), TopicAlias=1)
    sender = dial(port, paho.MQTTv5).subscribe(t, options=SubscribeOptions(1, noLocal=True))
    sender.publish(t, retain=True, properties=given)
    sender.publish("", properties=given)
    assert ([each.retain for each in old.heard()], sender.heard()) == ([False, False], [])
    passed = {"UserProperty": [("a", "b")], "SubscriptionIdentifier": [9]}
    heard = [(each.topic, each.retain, each.properties.json()) for each in new.heard()]
    assert heard == [(t, True, passed), (t, False, passed)]


@pytest.mark.parametrize("tls", [False, True])
def test_websocket_and_tcp_clients_meet_on_one_port(engine, dial, tls):
    broker = Emulated(engine, "mqtt", tls=tls)
    ca = broker.job.params.get("ca")
    browser = dial(broker.address.port, paho.MQTTv5, transport="websockets", ca=ca)
    native = dial(broker.address.port, paho.MQTTv311, ca=ca).subscribe("up", 1)
    browser.subscribe("down", 1).publish("up", "u" * 100_000)
    native.publish("down", "d" * 100_000)
    assert [each.payload for each in native.heard()] == [b"u" * 100_000]
    assert [each.payload for each in browser.heard()] == [b"d" * 100_000]


def test_a_rule_answers_a_version_5_request_where_it_asks(engine, dial):
    reply = {"topic": "{{request.properties.response_topic}}", "hex": "01 {{request.hex}}"}
    broker = Emulated(engine, "mqtt", rules=[{"topic": "ask", "reply": reply}])
    asker = dial(broker.address.port, paho.MQTTv5).subscribe("answers")
    given = properties(PacketTypes.PUBLISH, ResponseTopic="answers", CorrelationData=b"\xff7")
    asker.publish("ask", b"\x80\xfe", properties=given)
    (answer,) = asker.heard()
    assert (answer.payload, answer.properties.CorrelationData) == (b"\x01\x80\xfe", b"\xff7")
