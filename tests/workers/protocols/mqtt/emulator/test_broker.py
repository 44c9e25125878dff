"""One set of scenarios runs against mosquitto and our broker, through a client of plain bytes."""

import subprocess
import time

import pytest

from bench.peers import mosquitto, program
from tests.engines import Engine
from tests.workers.emulators.emulated import Emulated
from tests.workers.protocols.mqtt.emulator.plain_client import (
    PASSWORD,
    PUBCOMP,
    PUBLISH,
    PUBREC,
    PUBREL,
    UNSUBACK,
    USER,
    field,
)


@pytest.fixture(scope="module", params=["mosquitto", "signallab"])
def port(request, tmp_path_factory):
    if request.param == "mosquitto":
        with mosquitto(users={USER: PASSWORD}) as opened:
            yield opened
    else:
        with Engine(tmp_path_factory.mktemp("broker")) as engine:
            yield Emulated(engine, "mqtt", username=USER, password=PASSWORD).address.port


def test_wildcards(port, dial):
    topics = ["w", "w/a", "w/a/b", "w/x/b", "w/", "$w/a"]
    expected = {
        "w/#": topics[:5],
        "w/+": ["w/a", "w/"],
        "w/+/b": ["w/a/b", "w/x/b"],
        "+/a": ["w/a"],
        "$w/#": ["$w/a"],
    }
    subscribers = {each: dial(port).subscribe(each) for each in expected}
    publisher = dial(port)
    for topic in topics:
        publisher.publish(topic, qos=1)
    heard = {each: [got[0] for got in client.messages()] for each, client in subscribers.items()}
    assert heard == expected


def test_retained_messages_go_only_to_who_subscribes_to_them(port, dial):
    publisher, live = dial(port), dial(port).subscribe("a/#")
    publisher.publish("a/1", "old", 1, retain=True)
    publisher.publish("a/1", "new", 1, retain=True)
    assert live.messages() == [("a/1", "old", 0, False), ("a/1", "new", 0, False)]
    assert dial(port).subscribe("a/#", 2).messages() == [("a/1", "new", 1, True)]
    assert dial(port).subscribe("x/+").messages() == []
    publisher.publish("a/1", "", 1, retain=True)
    assert dial(port).subscribe("a/#").messages() == []


@pytest.mark.parametrize("published", [0, 1, 2])
def test_delivery_is_at_the_lower_qos(port, dial, published):
    subscribers = [dial(port).subscribe("q", qos) for qos in (0, 1, 2)]
    dial(port).publish("q", "m", published)
    assert [each.message()[2] for each in subscribers] == [0, min(1, published), published]


def test_qos_2_is_exactly_once_in_both_directions(port, dial):
    subscriber, publisher = dial(port).subscribe("once", 2), dial(port)
    for first in (0x34, 0x3C):
        publisher.send(first, field("once") + b"\0\7m")
        publisher.expect(PUBREC)
    publisher.send(0x62, b"\0\7")
    publisher.expect(PUBCOMP)
    packet_id = subscriber.expect(PUBLISH)[6:8]
    subscriber.send(0x50, packet_id)
    assert subscriber.expect(PUBREL) == packet_id
    subscriber.send(0x70, packet_id)
    assert subscriber.messages() == []


def test_subscribing_again_changes_the_qos_and_unsubscribing_ends_it(port, dial):
    subscriber, publisher = dial(port).subscribe("u", 0).subscribe("u", 1), dial(port)
    publisher.publish("u", "1", 1)
    assert subscriber.messages() == [("u", "1", 1, False)]
    subscriber.send(0xA2, b"\0\2" + field("u"))
    subscriber.expect(UNSUBACK)
    publisher.publish("u", "2", 1)
    assert subscriber.messages() == []


def test_a_will_follows_a_lost_connection_but_not_a_disconnect(port, dial):
    watcher = dial(port).subscribe("will/#")
    polite = dial(port, will="will/polite")
    polite.send(0xE0)
    assert polite.read() is None
    dial(port, will="will/lost").close()
    assert watcher.message() == ("will/lost", "gone", 0, False)


def test_messages_sent_just_before_a_disconnect_arrive(port, dial):
    subscriber, publisher = dial(port).subscribe("burst"), dial(port)
    for number in range(300):
        publisher.publish("burst", str(number))
    publisher.send(0xE0)
    publisher.close()
    assert [subscriber.message()[1] for _ in range(300)] == list(map(str, range(300)))


def test_a_second_connection_takes_the_client_id_over(port, dial):
    watcher = dial(port).subscribe("taken")
    first = dial(port, name="same", will="taken").subscribe("old")
    second = dial(port, name="same").subscribe("new")
    assert first.read() is None
    assert watcher.message()[0] == "taken"
    for topic in ("old", "new"):
        watcher.publish(topic, qos=1)
    assert second.messages() == [("new", "", 0, False)]


def test_a_client_silent_past_its_keep_alive_is_dropped(port, dial):
    watcher = dial(port).subscribe("silent")
    silent, began = dial(port, will="silent", keep_alive=1), time.monotonic()
    assert watcher.message()[0] == "silent"
    assert time.monotonic() - began > 0.9
    assert silent.read() is None


@pytest.mark.parametrize("password", ["wrong", None])
def test_a_failed_login_is_refused_and_takes_nothing_over(port, dial, password):
    holder, refused = dial(port, name="held"), dial(port, log_in=False)
    assert refused.connect("held", password=password) == 5
    assert refused.read() is None
    assert holder.messages() == []


def test_a_client_without_an_id_must_be_clean(port, dial):
    assert dial(port, log_in=False).connect("") == 0
    assert dial(port, log_in=False).connect("", flags=0) == 2


@pytest.mark.parametrize(
    ("first", "body"),
    [
        (0x82, b"\0\1" + field("a/++/#/b") + b"\0"),
        (0x30, field("a/+")),
        (0x30, b"\0\x09ab"),
        (0x36, field("a") + b"\0\1"),
        (0xF0, b""),
        (0x32, field("a") + b"\0\0"),
        (0x82, b"\0\0" + field("a") + b"\0"),
        (0xA2, b"\0\0" + field("a")),
        (0x80, b"\0\1" + field("a") + b"\0"),
        (0xA0, b"\0\1" + field("a")),
        (0x60, b"\0\1"),
        (0x10, field("MQTT") + b"\4\2\0\0" + field("again")),
    ],
)
def test_a_malformed_packet_ends_only_its_own_connection(port, dial, first, body):
    other, client = dial(port), dial(port)
    client.send(first, body)
    assert client.read() is None
    assert other.messages() == []


@pytest.mark.parametrize(
    ("flags", "rest"),
    [
        (0b1100_1010, field(USER) + field(PASSWORD)),
        (0b1110_0010, field(USER) + field(PASSWORD)),
        (0b0100_0010, field(PASSWORD)),
        (0b1100_0011, field(USER) + field(PASSWORD)),
    ],
    ids=["will qos without a will", "will retain without a will", "only a password", "reserved"],
)
def test_a_malformed_connect_is_not_answered(port, dial, flags, rest):
    client = dial(port, log_in=False)
    client.send(0x10, field("MQTT") + bytes([4, flags, 0, 0]) + field("odd") + rest)
    assert client.read() is None


def test_what_was_not_acknowledged_is_sent_again_after_a_reconnect(port, dial):
    first, publisher = dial(port, name="again", flags=0).subscribe("again/#", 2), dial(port)
    for topic, qos in (("again/1", 1), ("again/2", 2), ("again/released", 2)):
        publisher.publish(topic, qos=qos)
    sent = [first.expect(PUBLISH) for _ in range(3)]
    first.send(0x50, sent[2][-2:])
    first.expect(PUBREL)
    first.close()
    second = dial(port, name="again", flags=0)
    assert [second.read() for _ in range(3)] == [
        (PUBLISH, 0b1010, sent[0]),
        (PUBLISH, 0b1100, sent[1]),
        (PUBREL, 0b0010, sent[2][-2:]),
    ]


def test_mosquittos_clients(port):
    common = ["-h", "127.0.0.1", "-p", str(port), "-u", USER, "-P", PASSWORD]
    common += ["-t", "cli", "-q", "2"]
    subprocess.run([program("mosquitto_pub"), *common, "-r", "-m", "hello"], check=True)
    heard = subprocess.check_output([program("mosquitto_sub"), *common, "-C", "1", "-W", "30"])
    assert heard == b"hello\n"
