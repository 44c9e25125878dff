"""What MQTT 5 adds, with Eclipse Paho's client, against mosquitto and our broker."""

import time

import pytest
from paho.mqtt import client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.subscribeoptions import SubscribeOptions

from tests.workers.protocols.mqtt.emulator import test_paho
from tests.workers.protocols.mqtt.emulator.test_paho import properties

port, dial, t = test_paho.port, test_paho.dial, test_paho.t

PROTOCOL_ERROR, TOPIC_ALIAS_INVALID = 130, 148


@pytest.fixture
def device(port, dial):
    return lambda *name, **options: dial(port, paho.MQTTv5, *name, **options)


def on_publish(**values):
    return properties(PacketTypes.PUBLISH, **values)


def test_a_client_without_an_id_is_told_the_one_it_got(device):
    first = device("", lasting=True)
    first.leave()
    assert device(first.granted.AssignedClientIdentifier, lasting=True).flags.session_present


@pytest.mark.parametrize("retain", [False, True])
def test_properties_arrive_as_they_were_sent_at_each_qos(device, t, retain):
    given = on_publish(
        UserProperty=[("a", "2"), ("c", "3"), ("a", "1")],
        PayloadFormatIndicator=1,
        ContentType="text/plain",
        ResponseTopic=f"{t}-answers",
        CorrelationData=b"\xff7",
    )
    sender, reader = device(), device()
    if not retain:
        reader.subscribe(f"{t}/+", 2)
    for qos in (0, 1, 2):
        sender.publish(f"{t}/{qos}", qos=qos, retain=retain, properties=given)
    if retain:
        reader.subscribe(f"{t}/+", 2)
    heard = {each.qos: each.properties.json() for each in reader.heard()}
    assert heard == dict.fromkeys((0, 1, 2), given.json())


@pytest.mark.parametrize(("handling", "counts"), [(0, [1, 1]), (1, [1, 0]), (2, [0, 0])])
def test_retain_handling_says_which_subscribes_get_what_is_retained(device, t, handling, counts):
    one = device()
    one.publish(t, retain=True)
    options = SubscribeOptions(2, retainHandling=handling)
    assert [len(one.subscribe(t, options=options).heard()) for _ in range(2)] == counts


def test_overlapping_filters_give_all_their_identifiers(device, t):
    """A broker may send one copy with both, or a copy for each."""
    one = device()
    for topic_filter, number in ((t, 2), (f"{t}/#", 456_789)):
        identifier = properties(PacketTypes.SUBSCRIBE, SubscriptionIdentifier=number)
        one.subscribe(topic_filter, 2, properties=identifier)
    one.publish(t)
    found = [number for each in one.heard() for number in each.properties.SubscriptionIdentifier]
    assert sorted(found) == [2, 456_789]


def test_a_topic_alias_ends_with_its_connection(device, t):
    first = device(lasting=True)
    first.publish(t, properties=on_publish(TopicAlias=1))
    first.leave()
    back = device(first.name, lasting=True)
    back.client.publish("", "m", properties=on_publish(TopicAlias=1))
    assert back.dismissal() in (PROTOCOL_ERROR, TOPIC_ALIAS_INVALID)


def test_a_topic_alias_over_the_brokers_maximum_ends_the_connection(device, t):
    one = device()
    one.client.publish(t, "m", properties=on_publish(TopicAlias=one.granted.TopicAliasMaximum + 1))
    assert one.dismissal() == TOPIC_ALIAS_INVALID


def test_a_client_gets_no_packet_over_its_maximum(device, t):
    one = device(asks={"MaximumPacketSize": 100}).subscribe(t, 2)
    for size in (10, 100, 11):
        one.publish(t, "." * size)
    assert [len(each.payload) for each in one.heard()] == [10, 11]


def test_no_more_messages_are_in_flight_than_the_client_takes(device, t):
    one = device(asks={"ReceiveMaximum": 2}, manual_ack=True).subscribe(t, 1)
    sender = device()
    for number in range(3):
        sender.publish(t, str(number))
    first, second = one.heard()
    one.client.ack(first.mid, 1)
    assert [each.payload for each in (first, second, *one.heard())] == [b"0", b"1", b"2"]


def test_a_disconnect_may_end_a_lasting_session(device):
    first = device(lasting=True)
    first.leave(properties=properties(PacketTypes.DISCONNECT, SessionExpiryInterval=0))
    assert not device(first.name, lasting=True).flags.session_present


def test_wills_sessions_and_messages_keep_their_times(device, t):
    """The delayed will is the clock: once it has come, the shorter times have passed."""
    brief = device(lasting=True, asks={"SessionExpiryInterval": 1})
    brief.leave()
    away = device(lasting=True).subscribe(f"{t}/news", 1)
    away.leave()
    watcher = device().subscribe(f"{t}/wills/+", 1)
    for expiry_s in (1, 600):
        given = on_publish(MessageExpiryInterval=expiry_s)
        watcher.publish(f"{t}/news", str(expiry_s), properties=given)
    delayed = device(lasting=True, will=f"{t}/wills/a", will_with={"WillDelayInterval": 3})
    began = time.monotonic()
    delayed.client.socket().close()
    watcher.until(lambda: watcher.messages)
    assert time.monotonic() - began >= 2  # mosquitto counts in whole seconds.
    assert not device(brief.name, lasting=True).flags.session_present
    (kept,) = device(away.name, lasting=True).heard()
    assert kept.payload == b"600" and kept.properties.MessageExpiryInterval <= 598


def test_a_will_has_its_properties(device, t):
    watcher = device().subscribe(t, 1)
    device(will=t, will_with={"UserProperty": ("a", "b")}).client.socket().close()
    watcher.until(lambda: watcher.messages)
    assert [each.properties.json() for each in watcher.heard()] == [{"UserProperty": [("a", "b")]}]


@pytest.mark.parametrize("port", ["signallab"], indirect=True)
def test_a_will_is_not_delayed_past_its_session(device, t):
    """Section 3.1.3.2.2 of MQTT 5 asks this. Debian 12's mosquitto sends no will in time."""
    watcher = device().subscribe(t, 1)
    device(will=t, will_with={"WillDelayInterval": 600}).client.socket().close()
    watcher.until(lambda: watcher.messages)
    assert [each.payload for each in watcher.heard()] == [b"gone"]
