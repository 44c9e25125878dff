import subprocess

import msgspec
import pytest

from bench.peers import mosquitto, program
from signallab.addresses import parse_bind
from signallab.commands.emulators import EmulatorDown, EmulatorStart
from signallab.commands.sends import MqttConfig, MqttPublishOnce
from signallab.documents.emulators import Emulator
from tests.engines import PATIENCE_S, eventually, fixed_port
from tests.workers.protocols.calls import LONG, kept, refusal, run_refusal
from tests.workers.protocols.servers import read_all, tcp_server


@pytest.fixture(scope="module")
def broker():
    with mosquitto() as port:
        yield port


def at(port, kind, topic, **more):
    return {"type": kind, "host": "127.0.0.1", "port": port, "topic": topic, **more}


def peer(name, port, *arguments):
    command = [program(name), "-h", "127.0.0.1", "-p", str(port), *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S).stdout


@pytest.mark.parametrize("qos", [0, 1, 2])
def test_mosquitto_sub_gets_what_a_step_published(engine, broker, qos):
    node = at(broker, "mqtt", f"qos/{qos}", payload="é{{counter}}", qos=qos, retain=True)
    assert engine.run(node).passed
    seen = peer("mosquitto_sub", broker, "-t", f"qos/{qos}", "-q", "2", "-C", "1", "-F", "%q %p")
    assert seen == f"{qos} é1\n"


def test_an_empty_retained_payload_clears_the_topic(engine, broker):
    config = MqttConfig("127.0.0.1", broker)
    for topic, payload in (("clear/a", "old"), ("clear/b", "kept"), ("clear/a", "")):
        assert topic in engine.call(MqttPublishOnce(config, topic, payload, retain=True))
    assert peer("mosquitto_sub", broker, "-t", "clear/a", "-t", "clear/b", "-C", "1") == "kept\n"


def test_a_wait_gets_what_mosquitto_pub_sent_but_not_what_was_retained(engine, broker):
    peer("mosquitto_pub", broker, "-t", "lamp/old", "-m", "stale", "-r", "-q", "1")
    running, events = engine.begin(at(broker, "wait_mqtt", "lamp/+", **LONG))
    events.wait_for(node_id="wait_mqtt")
    peer("mosquitto_pub", broker, "-t", "lamp/new", "-m", "fresh", "-r", "-q", "2")
    value = kept(running.result(), "wait_mqtt")
    assert (value["topic"], value["text"], value["bytes"]) == ("lamp/new", "fresh", 5)


def test_a_login_is_used_for_publishing_and_for_waiting(engine):
    login = {"username": "tester", "password": "open sesame"}
    with mosquitto(users={"tester": "open sesame"}) as port:
        wait = at(port, "wait_mqtt", "in/#", **login, **LONG)
        assert kept(engine.run(at(port, "mqtt", "in/a", **login), wait), "wait_mqtt")["text"] == ""
        error = run_refusal(engine, wait | {"password": "wrong"})
        anonymous = refusal(engine, MqttPublishOnce(MqttConfig("127.0.0.1", port), "in/a"))
    assert (error.code, error.node) == ("mqtt.login_refused", "wait_mqtt")
    assert anonymous.code == "mqtt.login_refused"


def test_a_wait_fails_at_once_when_its_broker_goes(engine):
    with mosquitto() as port:
        running, events = engine.begin(at(port, "wait_mqtt", "#", **LONG))
        events.wait_for(node_id="wait_mqtt")
    assert running.result().error.code == "transport.reset"


def test_a_wait_hears_its_own_broker_again_after_an_outage(engine):
    port = fixed_port()
    result = engine.run(
        {"type": "emulator", "emulator": {"protocol": "mqtt", "bind": f"127.0.0.1:{port}"}},
        {"type": "emulator_state", "emulator": "emulator", "down": True},
        {"type": "emulator_state", "emulator": "emulator", "down": False},
        at(port, "mqtt", "lamp", payload="back"),
        at(port, "wait_mqtt", "lamp", **LONG),
    )
    assert kept(result, "wait_mqtt")["text"] == "back"
    assert result.emulators[0].counts.down == 0


def test_a_retry_subscribes_again_and_says_why(engine):
    emulator = msgspec.convert({"protocol": "mqtt", "bind": "127.0.0.1:0"}, Emulator)
    job = engine.call(EmulatorStart(emulator))
    port = parse_bind(job.params["local"]).port
    retry = {"attempts": 10, "delay_ms": 50, "backoff": "exponential"}
    running, events = engine.begin(at(port, "wait_mqtt", "lamp", retry=retry, **LONG))
    events.wait_for(node_id="wait_mqtt")
    engine.call(EmulatorDown(job.id, down=True))
    assert events.wait_for(state="retry").error.code == "transport.reset"
    assert events.wait_for(state="retry").error.code == "mqtt.refused"
    engine.call(EmulatorDown(job.id, down=False))
    publish = MqttPublishOnce(MqttConfig("127.0.0.1", port), "lamp", "back")
    eventually(lambda: engine.call(publish) and running.done())
    assert kept(running.result(), "wait_mqtt")["text"] == "back"


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "mqtt.packet_invalid"),
        (b"\x20\x02\x00\x03", "mqtt.refused"),
        (b"\x20\x00", "transport.failed"),
        (b"\x20\x02\x00\x00\xf0\x00", "transport.failed"),
    ],
)
def test_a_peer_that_is_no_willing_broker_gives_a_code(engine, answer, code):
    with tcp_server(lambda client: (client.sendall(answer), read_all(client))) as server:
        command = MqttPublishOnce(MqttConfig("127.0.0.1", server.port), "a", qos=1)
        assert refusal(engine, command).code == code


def test_a_closed_port_and_a_wildcard_are_refused(engine, closed_port):
    config = MqttConfig("127.0.0.1", closed_port)
    assert refusal(engine, MqttPublishOnce(config, "a")).code == "transport.refused"
    assert refusal(engine, MqttPublishOnce(config, "a/#")).code == "node.topic_wildcard"
