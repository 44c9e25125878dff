import subprocess
import tempfile
from pathlib import Path

import msgspec
import pytest

from bench.peers import mosquitto, program
from signallab.commands.emulators import EmulatorDown, EmulatorStart
from signallab.experiments.emulators import Emulator
from signallab.network.addresses import parse_bind
from signallab.preparing.sources import checked
from signallab.protocols.mqtt.commands import UNHEARD, ListenMqtt, MqttPublishOnce, listening_to
from signallab.protocols.mqtt.parts import MqttConfig
from signallab.protocols.udp.commands import DatagramHeard
from tests.cli_front.terminal import signallab
from tests.engines import PATIENCE_S, Events, eventually, fixed_port
from tests.workers.protocols.calls import LONG, kept, refusal, run_refusal
from tests.workers.protocols.mqtt.brokers import mosquitto_at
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


def test_mosquitto_sub_reads_version_5_properties_and_bytes(engine, broker):
    properties = {
        "content_type": "text/x",
        "response_topic": "back/{{counter}}",
        "correlation_data": "c7",
        "utf8": False,
        "user": {"site": "a"},
        "topic_alias": True,
    }
    node = at(broker, "mqtt", "five", hex="80 fe", retain=True, version=5, properties=properties)
    assert engine.run(node).passed
    asked = ("-V", "5", "-t", "five", "-C", "1", "-F", "%x %C %R %D %P")
    assert peer("mosquitto_sub", broker, *asked) == "80fe text/x back/1 c7 site:a\n"


def test_a_wait_can_read_the_retained_state_as_json_with_its_properties(engine, broker):
    property_ = ("-V", "5", "-D", "publish", "user-property", "unit", "C")
    peer("mosquitto_pub", broker, "-t", "room/t", "-m", '{"t": 21}', "-r", "-q", "1", *property_)
    wait = at(broker, "wait_mqtt", "room/+", retained=True, version=5, qos=1, **LONG)
    value = kept(engine.run(at(broker, "mqtt", "elsewhere"), wait), "wait_mqtt")
    assert (value["json"], value["retained"], value["qos"]) == ({"t": 21}, True, 1)
    assert value["properties"] == {"user": {"unit": "C"}}


@pytest.mark.parametrize("version", ["3.1.1", 5])
def test_a_will_is_published_only_when_it_is_triggered(engine, broker, version):
    def leaving(name, **more):
        will = {"topic": f"status/{name}", "payload": "gone", **more}
        return at(broker, "mqtt", "t", id=name, will=will, version=version, client_id="{{node.id}}")

    wait = at(broker, "wait_mqtt", "status/+", since="start", **LONG)
    result = engine.run(leaving("polite"), leaving("abrupt", trigger=True), wait)
    assert kept(result, "wait_mqtt")["topic"] == "status/abrupt"


def test_a_version_5_broker_s_reasons_and_limits_reach_the_user(engine):
    with tempfile.NamedTemporaryFile("w") as rules:
        rules.write("topic readwrite open/#\n")
        rules.flush()
        Path(rules.name).chmod(0o644)
        limits = f"acl_file {rules.name}\nmax_qos 1\nmax_packet_size 200\nretain_available false"
        with mosquitto(config=limits) as port:
            config = MqttConfig("127.0.0.1", port, version="5")
            assert engine.call(MqttPublishOnce(config, "open/a", qos=1)).endswith(UNHEARD)
            denied = refusal(engine, MqttPublishOnce(config, "closed", qos=1))
            over = [
                refusal(engine, MqttPublishOnce(config, "open/a", **more)).params["limit"]
                for more in ({"qos": 2}, {"payload": "x" * 200}, {"retain": True})
            ]
    assert (denied.code, denied.params["name"]) == ("mqtt.publish_refused", "not_authorized")
    assert over == ["Maximum QoS", "Maximum Packet Size", "Retain Available"]


@pytest.mark.parametrize("scheme", ["mqtts", "ws", "wss"])
def test_mosquitto_is_reached_over_tls_and_websocket(engine, certificates, scheme):
    with mosquitto_at(scheme, certificates) as (url, _):
        wait = {"type": "wait_mqtt", "url": url, "topic": "far", **LONG}
        send = {"type": "mqtt", "url": url, "topic": "far", "payload": "x" * 70_000, "qos": 1}
        assert kept(engine.run(send, wait), "wait_mqtt")["bytes"] == 70_000


def test_listen_shows_the_retained_state_and_then_the_traffic(engine, broker):
    peer("mosquitto_pub", broker, "-t", "seen/old", "-m", "kept", "-r", "-q", "1")
    source = listening_to(f"mqtt://127.0.0.1:{broker}/seen/#")
    events = Events()
    listening = engine.submit(checked(ListenMqtt, **source, seconds=60, max=2), events.put)
    events.wait_for(__class__=DatagramHeard)
    peer("mosquitto_pub", broker, "-t", "seen/new", "-m", "live", "-r")
    heard = listening.result(PATIENCE_S).received
    assert [(each["topic"], each["text"], each["retained"]) for each in heard] == [
        ("seen/old", "kept", True),
        ("seen/new", "live", False),
    ]


def test_listen_refuses_a_malformed_filter_before_connecting(engine, closed_port):
    command = checked(ListenMqtt, **listening_to(f"mqtt://127.0.0.1:{closed_port}/a/#/b"))
    assert refusal(engine, command).code == "node.topic_invalid"


def test_the_command_line_sends_and_listens(broker):
    flags = ("--mqtt-version", "5", "--retain", "--hex", "ff00", "--property", "user.a=b")
    assert signallab("send", "mqtt", f"127.0.0.1:{broker}", "cli/a", *flags).code == 0
    url = f"mqtt://127.0.0.1:{broker}/cli/#"
    ended = signallab("listen", url, "--mqtt-version", "5", "--max", "1", "--seconds", "60")
    assert ended.out.endswith('cli/a  [ff 00]  {"user":{"a":"b"}}  (retained)\n')


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({}, "node.required"),
        ({"host": "a", "url": "mqtt://a"}, "command.one_of"),
        ({"url": "mqtt://a/topic"}, "mqtt_input.url_has_topic"),
        ({"url": "http://a"}, "node.url_invalid"),
        ({"host": "a", "payload": "x", "hex": "00"}, "command.one_of"),
        ({"host": "a", "properties": {"utf8": True}}, "mqtt_input.needs_version_5"),
    ],
)
def test_a_node_that_cannot_work_is_refused_before_the_run(engine, fields, code):
    assert run_refusal(engine, {"type": "mqtt", "topic": "t", **fields}).code == code
