"""One set of scenarios runs against mosquitto and our broker, through a client of plain bytes."""

import socket
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress

import pytest

from bench.peers import mosquitto, program
from signallab.commands.emulators import EmulatorUpdate
from tests.engines import PATIENCE_S, Engine
from tests.workers.emulators.emulated import Emulated, emulator_document

USER, PASSWORD = "lab", "open sesame"
CONNACK, PUBLISH, PUBACK, PUBREC, PUBREL, PUBCOMP, SUBACK, UNSUBACK = 2, 3, 4, 5, 6, 7, 9, 11
PINGRESP = 13


def field(text):
    return len(text.encode()).to_bytes(2) + text.encode()


class Client:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=PATIENCE_S)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self.socket.makefile("rb")

    def close(self):
        self._stream.close()
        self.socket.close()

    def send(self, first, body=b""):
        size, length = len(body), b""
        while size > 127:
            size, low = divmod(size, 128)
            length += bytes([low | 128])
        self.socket.sendall(bytes([first]) + length + bytes([size]) + body)

    def read(self):
        """The next packet's type, flags and body, or None once the broker has closed."""
        with suppress(ConnectionResetError):
            if first := self._stream.read(1):
                size = shift = 0
                while (byte := self._stream.read(1)[0]) > 127:
                    size, shift = size | (byte & 127) << shift, shift + 7
                return first[0] >> 4, first[0] & 15, self._stream.read(size | byte << shift)
        return None

    def expect(self, kind):
        got, _, body = self.read()
        assert got == kind
        return body

    def connect(self, name=None, *, password=PASSWORD, will=None, keep_alive=0, flags=0b10):
        body = field(uuid.uuid4().hex if name is None else name)
        if will:
            flags, body = flags | 0b100, body + field(will) + field("gone")
        if password:
            flags, body = flags | 0b1100_0000, body + field(USER) + field(password)
        self.send(0x10, field("MQTT") + bytes([4, flags]) + keep_alive.to_bytes(2) + body)
        return self.expect(CONNACK)[1]

    def subscribe(self, topic_filter, qos=0):
        self.send(0x82, b"\0\1" + field(topic_filter) + bytes([qos]))
        assert self.expect(SUBACK) == b"\0\1" + bytes([qos])
        return self

    def publish(self, topic, payload="", qos=0, retain=False):
        self.send(0x30 | qos << 1 | retain, field(topic) + b"\0\7"[: qos * 2] + payload.encode())
        if qos:
            assert self.expect(PUBACK if qos == 1 else PUBREC) == b"\0\7"
        if qos == 2:
            self.send(0x62, b"\0\7")
            self.expect(PUBCOMP)

    def messages(self):
        """All that the broker has for it so far, as (topic, payload, qos, retain)."""
        self.send(0xC0)
        found = []
        while (packet := self.read())[0] != PINGRESP:
            found.append(_message(*packet))
        return found

    def message(self):
        return _message(*self.read())


def _message(kind, flags, body):
    assert kind == PUBLISH
    qos, end = flags >> 1 & 3, 2 + int.from_bytes(body[:2])
    return body[2:end].decode(), body[end + 2 * bool(qos) :].decode(), qos, bool(flags & 1)


@pytest.fixture
def dial():
    with ExitStack() as stack:

        def dial(port, **connect):
            client = Client(port)
            stack.callback(client.close)
            if connect.pop("log_in", True):
                assert client.connect(**connect) == 0
            return client

        yield dial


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
    common = [
        "-h",
        "127.0.0.1",
        "-p",
        str(port),
        "-u",
        USER,
        "-P",
        PASSWORD,
        "-t",
        "cli",
        "-q",
        "2",
    ]
    subprocess.run([program("mosquitto_pub"), *common, "-r", "-m", "hello"], check=True)
    heard = subprocess.check_output([program("mosquitto_sub"), *common, "-C", "1", "-W", "30"])
    assert heard == b"hello\n"


def test_rules_answer_after_subscribers_have_the_message(engine, dial):
    reply = {
        "topic": "lamp/{{request.levels[1]}}/state",
        "payload": "{{request.json.on}}",
        "qos": 1,
    }
    rules = [{"topic": "lamp/+/set", "reply": reply, "delay_ms": 5}]
    retained = [{"topic": "lamp/1/state", "payload": "false"}]
    broker = Emulated(engine, "mqtt", rules=rules, retained=retained)
    client = dial(broker.address.port, name="desk").subscribe("lamp/#", 1)
    assert client.message() == ("lamp/1/state", "false", 0, True)
    client.publish("lamp/1/set", '{"on":true}')
    assert client.message()[0] == "lamp/1/set"
    assert client.message() == ("lamp/1/state", "true", 1, False)
    (seen,) = broker.read().exchanges
    assert (seen.request, seen.reply) == ('lamp/1/set {"on":true}', "lamp/1/state true")
    assert seen.data["client"] == "desk"


def test_connects_subscribes_and_wills_are_listed_beside_the_messages(engine, dial):
    broker = Emulated(engine, "mqtt")
    watcher = dial(broker.address.port, name="desk").subscribe("gone/#", 1)
    dial(broker.address.port, name="lamp", will="gone/lamp").close()
    assert watcher.message()[0] == "gone/lamp"
    watcher.publish("note", "hi", qos=1)
    seen = broker.read()
    assert [(each.data["event"], each.request) for each in seen.events] == [
        ("connect", "CONNECT desk"),
        ("subscribe", "SUBSCRIBE gone/#"),
        ("connect", "CONNECT lamp"),
        ("will", "WILL gone/lamp gone"),
    ]
    assert [each.request for each in seen.exchanges] == ["note hi"]
    assert (seen.counts.total, seen.counts.unmatched) == (1, 1)
    assert PASSWORD not in str(seen)


def test_the_broker_speaks_unasked_and_follows_an_update(engine, dial):
    every = [{"ms": 5, "send": {"topic": "tick", "payload": "{{counter}}"}}]
    then = [{"after_ms": 5, "send": {"topic": "later", "payload": "{{request.payload}}"}}]
    broker = Emulated(engine, "mqtt", every=every, rules=[{"topic": "ask", "then": then}])
    assert dial(broker.address.port).subscribe("tick").message()[1].isdigit()
    client = dial(broker.address.port).subscribe("later")
    client.send(0x30, field("ask") + b"\x80\xfe")
    assert client.expect(PUBLISH) == field("later") + b"\x80\xfe"
    rules = [{"topic": "ask", "reply": {"topic": "later", "payload": "new"}}]
    engine.call(EmulatorUpdate(broker.job.id, emulator_document("mqtt", rules=rules)))
    client.publish("ask")
    assert client.message()[1] == "new"


def test_one_subscribe_gets_every_one_of_many_retained_messages(engine, dial):
    broker = Emulated(engine, "mqtt")
    client = dial(broker.address.port)
    for number in range(5000):
        client.publish(f"many/{number}", "x" * 2000, retain=True)
    client.subscribe("many/+")
    assert [client.message()[0] for _ in range(5000)] == [f"many/{n}" for n in range(5000)]
    assert broker.read(limit=1).counts.missed == 0


def test_what_the_broker_cannot_take_is_refused_promptly_and_recorded(engine, dial):
    broker = Emulated(engine, "mqtt")
    port = broker.address.port
    other, newer, browser = dial(port), dial(port, log_in=False), dial(port, log_in=False)
    newer.send(0x10, field("MQTT") + b"\6\2\0\0\0" + field("six"))
    assert (newer.expect(CONNACK), newer.read()) == (b"\0\1", None)
    browser.socket.sendall(b"POST / HTTP/1.1\r\n\r\n")
    assert browser.read() is None
    large, half = dial(port), dial(port)
    large.socket.sendall(b"\x30\xff\xff\x7f")
    assert large.read() is None
    half.socket.sendall(b"\x30\x09\0")
    half.close()
    codes = [each.error.code.removeprefix("emulator.") for each in broker.after(4).exchanges]
    assert codes == ["request_invalid", "request_invalid", "too_large", "request_unfinished"]
    assert other.messages() == []


def test_a_slow_subscriber_misses_messages_and_slows_nobody(engine, dial):
    broker = Emulated(engine, "mqtt")
    slow, quick = (dial(broker.address.port).subscribe("t") for _ in range(2))
    for _ in range(200):
        quick.publish("t", "x" * 200_000)
        assert quick.message()[0] == "t"
    missed = broker.read(limit=1).counts.missed
    assert 0 < missed <= 200 - 8 * 2**20 // 200_001
    assert all(slow.message() for _ in range(200 - missed))
    assert slow.messages() == []


def test_going_down_drops_clients_and_refuses_with_code_3(engine, dial):
    broker = Emulated(engine, "mqtt")
    client = dial(broker.address.port)
    broker.set_down()
    assert client.read() is None
    assert dial(broker.address.port, log_in=False).connect() == 3
    broker.set_down(False)
    assert dial(broker.address.port).messages() == []
    assert broker.read().counts.down == 1
