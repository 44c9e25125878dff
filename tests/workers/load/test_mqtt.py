import subprocess
from contextlib import contextmanager

import pytest

from bench.peers import mosquitto, program
from signallab.commands.emulators import EmulatorDown
from signallab.commands.jobs import JobsList, JobStop
from signallab.commands.relays import NetsimCut, NetsimStart
from signallab.load.sentences import mqtt_line
from signallab.network.addresses import parse_bind
from signallab.preparing.sources import checked
from signallab.wording import wording
from tests.cli_front.terminal import signallab
from tests.engines import PATIENCE_S, eventually, last_step
from tests.workers.emulators.emulated import Emulated
from tests.workers.load.targets import constant, flat_out, outcome, threshold, warnings
from tests.workers.protocols.calls import run_refusal
from tests.workers.protocols.mqtt.brokers import mosquitto_at

#: However busy the machine is, what is on its way arrives within this.
PATIENT = {"wait_ms": PATIENCE_S * 1000}


@pytest.fixture(scope="module")
def broker():
    with mosquitto() as port:
        yield port


def publishing(port, load, **more):
    node = {"id": "load", "type": "mqtt", "host": "127.0.0.1", "port": port, "topic": "fleet/a"}
    return node | {"load": load, **more}


def some(count, **more):
    """A load of exactly this many messages."""
    return flat_out(60_000, count=count, concurrency=4) | more


@contextmanager
def witness(port):
    """mosquitto_sub on `fleet/#`. Gives a function that returns its lines, once a load is over."""
    where = ["-h", "127.0.0.1", "-p", str(port), "-q", "1"]

    def mark(text):
        command = [program("mosquitto_pub"), *where, "-t", "mark", "-m", text]
        subprocess.run([*command, *["-r"] * (text == "begin")], check=True)

    def lines():
        mark("end")
        return list(iter(process.stdout.readline, "end\n"))

    mark("begin")
    command = [program("mosquitto_sub"), *where, "-t", "fleet/#", "-t", "mark"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "begin\n"
            yield lines
        finally:
            process.kill()


def relay_to(engine, port, **profile):
    config = {"listen": "127.0.0.1:0", "target": f"127.0.0.1:{port}", "protocol": "tcp"}
    job = engine.call(checked(NetsimStart, config=config | {"profile": profile}))
    return job.id, parse_bind(job.params["local"]).port


@pytest.mark.parametrize(("qos", "version", "processes"), [(0, 5, 2), (1, "3.1.1", 2), (2, 5, 1)])
def test_every_subscriber_gets_every_message(engine, broker, qos, version, processes):
    subscribe = {"topic": "fleet/#", "clients": 3, **PATIENT}
    limits = [threshold("delivery_lost", "le", 0), threshold("delivery_p50_ms", "gt", 0)]
    load = some(200, subscribe=subscribe, processes=processes, thresholds=limits)
    with witness(broker) as lines:
        step = outcome(engine, publishing(broker, load, qos=qos, version=version, payload="m"))
        seen = lines()
    found = step.load.delivery
    assert (step.state, len(seen)) == ("passed", 200)
    assert (found.expected, found.delivered, found.lost, found.duplicated) == (600, 600, 0, 0)
    assert (set(seen) == {"m\n"}) == (version == 5)
    assert "load.only_sending" not in warnings(step)
    assert next(mqtt_line(step.load, wording())).startswith("Subscribers got 600 of 600: 0 lost")


def test_a_shared_group_expects_each_matching_message_once(engine, broker):
    subscribe = {"topic": "$share/g/fleet/0", "clients": 3, **PATIENT}
    node = publishing(broker, some(100, subscribe=subscribe, vary=True), qos=1)
    found = outcome(engine, node | {"topic": "fleet/{{counter % 2}}"}).load.delivery
    assert (found.expected, found.delivered, found.duplicated) == (50, 50, 0)


@pytest.mark.parametrize("qos", [0, 1])
def test_after_a_cut_the_counts_equal_an_independent_subscribers(engine, broker, qos):
    relay, port = relay_to(engine, broker, latency_ms=100)
    subscribe = {"topic": "fleet/#", "url": f"mqtt://127.0.0.1:{broker}", "wait_ms": 1000}
    load = constant(100, 2000, subscribe=subscribe, concurrency=30)
    with witness(broker) as lines:
        run, events = engine.begin(publishing(port, load, qos=qos))
        events.wait_for(state="load")
        cut = engine.call(NetsimCut(relay))
        step = last_step(run.result(PATIENCE_S), "load")
        seen = len(lines())
    load, found = step.load, step.load.delivery
    assert (found.delivered, load.phases.dropped) == (seen, cut)
    assert found.min_ms >= 100
    if qos:
        assert (found.lost, found.expected + found.unconfirmed) == (0, load.sent)
        assert load.failed > 0
    else:
        assert found.lost == load.ok - seen > 0


def test_what_a_subscriber_misses_while_it_is_away_is_lost(engine, broker):
    relay, port = relay_to(engine, broker, latency_ms=50)
    subscribe = {"topic": "fleet/#", "url": f"mqtt://127.0.0.1:{port}", "wait_ms": 300}
    load = constant(
        100, 2000, subscribe=subscribe, thresholds=[threshold("delivery_lost", "le", 0)]
    )
    run, events = engine.begin(publishing(broker, load, qos=1))
    events.wait_for(state="load")
    engine.call(NetsimCut(relay))
    step = last_step(run.result(PATIENCE_S), "load")
    found = step.load.delivery
    assert (found.expected, found.reconnects) == (step.load.ok, 1)
    assert (step.error.code, step.error.params["actual"]) == ("load.threshold", found.lost)
    assert "mqtt.subscribers_dropped" in warnings(step)


def test_a_threshold_on_delivery_fails_if_the_filter_matches_nothing(engine, broker):
    load = some(5, subscribe="other/#", thresholds=[threshold("delivery_lost", "le", 0)])
    step = outcome(engine, publishing(broker, load))
    assert step.error.code == "load.threshold"
    assert "mqtt.nothing_expected" in warnings(step)


def test_a_load_whose_subscribers_are_gone_fails_and_keeps_its_numbers(engine, broker):
    run, events = engine.begin(publishing(broker, constant(20, 1500, subscribe="fleet/#")))
    events.wait_for(state="load")
    (job,) = (each for each in engine.call(JobsList()) if each.kind == "subscribers")
    engine.call(JobStop(job.id))
    step = last_step(run.result(PATIENCE_S), "load")
    assert (step.error.code, step.load.sent > 0) == ("mqtt.subscribers_lost", True)


@pytest.mark.parametrize("qos", [0, 1])
def test_idle_clients_ping_and_so_are_not_dropped(engine, qos):
    broker = Emulated(engine, "mqtt")
    load = constant(0.5, 2100, concurrency=2)
    step = outcome(engine, publishing(broker.address.port, load, qos=qos, keep_alive_s=1))
    assert (step.load.ok, step.load.phases.dropped, step.load.phases.connections) == (2, 0, 2)
    assert next(mqtt_line(step.load, wording())).startswith(f"At QoS {qos}")


def test_an_idle_client_that_is_dropped_is_counted(engine):
    broker = Emulated(engine, "mqtt")
    load = constant(1, 3000, concurrency=3)
    run, _ = engine.begin(publishing(broker.address.port, load, qos=1))
    eventually(lambda: broker.read().counts.total)
    for down in (True, False):
        engine.call(EmulatorDown(broker.job.id, down))
    step = last_step(run.result(PATIENCE_S), "load")
    assert warnings(step)["mqtt.clients_dropped"] == {"dropped": 3}


def connected_ids(broker):
    return sorted(each.data["client"] for each in broker.read().events)


@pytest.mark.parametrize(
    ("qos", "client_id", "more"),
    [(0, "dev", {}), (1, "dev", {"processes": 2}), (0, "dev-{{counter}}", {"vary": True})],
)
def test_each_client_has_an_id_of_its_own(engine, qos, client_id, more):
    broker = Emulated(engine, "mqtt")
    node = publishing(broker.address.port, some(20, **more), qos=qos, client_id=client_id)
    assert outcome(engine, node).load.ok == 20
    assert connected_ids(broker) == ["dev-1", "dev-2", "dev-3", "dev-4"]


def test_a_journeys_users_are_devices_whose_steps_share_a_connection(engine):
    broker = Emulated(engine, "mqtt")
    step = {"type": "mqtt", "url": f"ws://{broker.address}/x", "client_id": "{{device.id}}"}
    steps = [step | {"topic": "fleet/{{device.id}}", "qos": qos} for qos in (0, 2)]
    journey = {
        "id": "load",
        "type": "journey",
        "data": {"device": {"rows": [{"id": name} for name in "abc"], "order": "per_user"}},
        "steps": [*steps, {"type": "delay", "ms": 20}],
        "load": {
            "profile": {"shape": "users", "users": 3, "duration_ms": 60_000},
            "count": 30,
            "subscribe": {"topic": "fleet/+", **PATIENT},
        },
    }
    load = outcome(engine, journey).load
    assert (load.ok, load.delivery.delivered, load.phases.connections) == (60, 60, 3)
    assert all(
        each.data["topic"] == f"fleet/{each.data['client']}" for each in broker.read().exchanges
    )


def test_users_named_by_their_number_connect_before_the_load(engine):
    broker = Emulated(engine, "mqtt")
    step = {"type": "mqtt", "url": f"mqtt://{broker.address}", "topic": "t", "qos": 1}
    load = {"profile": {"shape": "users", "users": 3, "duration_ms": 60_000}, "count": 1}
    steps = [step | {"client_id": "user-{{ journey.user }}"}]
    assert outcome(engine, {"id": "load", "type": "journey", "steps": steps, "load": load}).load.ok
    assert connected_ids(broker) == ["user-1", "user-2", "user-3"]


def test_a_user_whose_login_changes_connects_anew(engine):
    broker = Emulated(engine, "mqtt")
    step = {"type": "mqtt", "url": f"mqtt://{broker.address}", "topic": "t", "qos": 1}
    load = {"profile": {"shape": "users", "users": 1, "duration_ms": 60_000}, "count": 3}
    steps = [step | {"client_id": "pass-{{journey.pass}}"}]
    assert outcome(engine, {"id": "load", "type": "journey", "steps": steps, "load": load}).load.ok
    assert connected_ids(broker) == ["pass-1", "pass-2", "pass-3"]


@pytest.mark.parametrize(("scheme", "qos"), [("mqtts", 0), ("wss", 1)])
def test_a_load_runs_over_tls_and_websocket(engine, certificates, scheme, qos):
    with mosquitto_at(scheme, certificates) as (url, plain), witness(plain) as lines:
        node = {"id": "load", "type": "mqtt", "url": url, "topic": "fleet/a", "payload": "m"}
        load = some(50, subscribe={"topic": "#", **PATIENT})
        more = {"version": 5, "qos": qos, "properties": {"topic_alias": True}, "load": load}
        found = outcome(engine, node | more).load
        assert (found.ok, found.delivery.delivered, len(lines())) == (50, 50, 50)


def test_a_brokers_limit_fails_the_requests_and_is_named(engine):
    with mosquitto(config="max_qos 1") as port:
        step = outcome(engine, publishing(port, some(5), version=5, qos=2))
    assert (step.load.failed, step.load.phases.dropped) == (5, 0)
    assert warnings(step)["mqtt.over_limit"]["limit"] == "Maximum QoS"


@pytest.mark.parametrize(
    ("node", "more", "code"),
    [
        ({"type": "udp", "target": "127.0.0.1:9"}, {"subscribe": "#"}, "nothing_published"),
        (
            {"type": "mqtt", "host": "127.0.0.1", "topic": "t"},
            {"thresholds": [threshold("delivery_lost", "le", 0)]},
            "delivery_threshold",
        ),
    ],
)
def test_delivery_that_cannot_be_measured_is_refused_beforehand(engine, node, more, code):
    assert run_refusal(engine, node | {"load": flat_out(**more)}).code == f"mqtt_input.{code}"


def test_the_command_line_measures_delivery():
    with mosquitto(users={"lab": "right"}) as port:
        ended = signallab(
            *(
                "load",
                f"mqtt://127.0.0.1:{port}/fleet/a",
                "-u",
                "lab:right",
                "--max",
                "--count",
                20,
            ),
            *("--qos", 1, "--mqtt-version", 5, "--client-id", "dev", "--subscribe", "fleet/#"),
            *("--threshold", "delivery_lost<=0"),
        )
    assert ended.code == 0
    assert "Subscribers got 20 of 20: 0 lost, 0 duplicated." in ended.out
