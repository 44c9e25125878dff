"""What our broker adds as an emulator: rules, a list of exchanges, limits and outages."""

from signallab.commands.emulators import EmulatorUpdate
from tests.workers.emulators.emulated import Emulated, emulator_document
from tests.workers.protocols.mqtt.emulator.plain_client import CONNACK, PASSWORD, PUBLISH, field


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
