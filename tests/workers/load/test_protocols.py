import subprocess
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from types import SimpleNamespace

import pytest
from websockets.asyncio.server import serve

from bench.peers import mosquitto, program
from signallab.commands.runs import ExperimentRun
from signallab.load.quick import load_document
from tests.engines import PATIENCE_S, eventually
from tests.workers.load.targets import (
    Streams,
    constant,
    flat_out,
    http_server,
    line_server,
    outcome,
    says,
    serving,
    threshold,
    udp_server,
    warnings,
)
from workers.protocols.osc import packets as osc


async def echo_line(_, line, writer):
    writer.write(line)


@asynccontextmanager
async def ws_echo():
    seen = []

    async def echo(connection):
        async for message in connection:
            seen.append(message)
            await connection.ping()
            await connection.send([message[:1], message[1:]])

    async with serve(echo, "127.0.0.1", 0) as server:
        yield SimpleNamespace(port=server.sockets[0].getsockname()[1], requests=seen)


@contextmanager
def receiver(scheme, folder):
    """A URL, and a function that gives the counters that have arrived there."""
    if scheme == "http":
        with http_server() as server:
            yield server.url, lambda: [each.split(b"\r\n")[-1] for each in server.requests]
    elif scheme == "tcp":
        with line_server(echo_line) as server:
            yield f"tcp://127.0.0.1:{server.port}", lambda: server.requests
    elif scheme == "ws":
        with serving(ws_echo) as server:
            yield f"ws://127.0.0.1:{server.port}", lambda: server.requests
    elif scheme == "udp":
        with udp_server() as server:
            yield f"udp://{server.target}", lambda: server.requests
    elif scheme == "osc":
        with udp_server() as server:
            yield (
                f"osc://{server.target}/n",
                lambda: [osc.decode(each)[0].args[0] for each in server.requests],
            )
    else:
        with mosquitto() as port, subscribed(port, folder) as lines:
            yield f"mqtt://127.0.0.1:{port}/lab/n", lines


@contextmanager
def subscribed(port, folder):
    """The retained message shows that the subscription is in place."""
    where, log = ["-h", "127.0.0.1", "-p", str(port), "-t"], folder / "received"
    subprocess.run([program("mosquitto_pub"), *where, "lab/up", "-r", "-m", "up"], check=True)
    with (
        log.open("w") as output,
        subprocess.Popen([program("mosquitto_sub"), *where, "lab/#"], stdout=output) as process,
    ):
        try:
            eventually(log.read_text)
            yield lambda: log.read_text().split()[1:]
        finally:
            process.terminate()


@pytest.mark.parametrize("processes", [1, 2, 3])
@pytest.mark.parametrize("scheme", ["http", "tcp", "ws", "udp", "osc", "mqtt"])
def test_the_receiver_counts_what_we_count(engine, tmp_path, scheme, processes):
    with receiver(scheme, tmp_path) as (url, arrived):
        options = {"body": "{{counter}}", "vary": True, "processes": processes, "concurrency": 9}
        document = load_document(url, seconds=0.3, rate=500, **options)
        if scheme == "mqtt":
            document["nodes"][-1]["qos"] = processes - 1
        result = engine.call(ExperimentRun(document))
        assert result.passed, result.error
        load = result.loads["load"]
        eventually(lambda: len(arrived()) >= load.sent)
        counters = list(map(int, arrived()))
    assert load.planned == 150 == load.sent + load.missed
    assert len(counters) == len(set(counters)) == load.sent == load.ok > 0
    assert set(counters) <= set(range(1, 151))
    assert load.generator.processes == processes
    one_way = scheme in ("udp", "osc") or (scheme, processes) == ("mqtt", 1)
    assert (load.p50_ms is None) == one_way


def udp(target, load, **more):
    return {"id": "load", "type": "udp", "target": target, "text": "x", "load": load, **more}


def test_a_datagram_goes_to_every_target(engine):
    with udp_server() as one, udp_server() as other:
        load = outcome(engine, udp(f"{one.target},{other.target}", constant(200))).load
        eventually(lambda: len(one.requests) == len(other.requests) == load.sent > 0)


def test_send_errors_count_as_failed(engine):
    with udp_server() as server:
        pass
    limit = [threshold("error_rate", "lt", 1)]
    step = outcome(engine, udp(server.target, flat_out(100, thresholds=limit)))
    load = step.load
    assert warnings(step).keys() >= {"load.port_closed", "load.only_sending"}
    assert load.statuses["refused"] == load.failed > 0
    assert load.planned == load.sent == load.ok + load.failed


def test_a_late_reply_is_never_credited_to_a_later_request(engine):
    with udp_server(lambda _, data: [(0.15, data)]) as server:
        load = outcome(engine, udp(server.target, flat_out(600), reply={"timeout_ms": 100})).load
    assert load.statuses == {"timeout": load.sent}
    assert load.sent > 1


def test_only_the_matching_reply_ends_a_request(engine):
    reply = {"mode": "contains", "pattern": "<{{counter}}>", "bind": "127.0.0.1:9"}
    with udp_server(lambda _, data: [(0, b"<0>"), (0.02, data)]) as server:
        node = udp(server.target, flat_out(vary=True), text="<{{counter}}>", reply=reply)
        step = outcome(engine, node)
    assert step.load.ok == step.load.sent == len(server.requests) > 1
    assert step.load.min_ms >= 20
    assert "load.own_ports" in warnings(step)


def test_an_osc_reply_is_matched_by_its_address(engine):
    replies = [(0, osc.encode("/other")), (0.02, osc.encode("/pong"))]
    with udp_server(lambda *_: replies) as server:
        node = {"id": "load", "type": "osc", "target": server.target, "address": "/ping"}
        load = outcome(engine, node | {"reply": {"address": "/pong"}, "load": flat_out()}).load
    assert load.ok == load.sent == len(server.requests)
    assert load.min_ms >= 20


def test_a_tcp_answer_ends_with_its_line(engine):
    with line_server(says(b"PO", b"NG\r", b"\n")) as server:
        node = {"id": "load", "type": "tcp", "host": "127.0.0.1", "port": server.port}
        load = flat_out(expect={"contains": "PONG"})
        load = outcome(engine, node | {"payload": "PING\n", "load": load}).load
    assert load.statuses == {"ok": load.sent}
    assert load.min_ms >= 5


@pytest.mark.parametrize("qos", [0, 1])
def test_a_refused_mqtt_login_is_named(engine, qos):
    with mosquitto(users={"lab": "right"}) as port:
        node = {"id": "load", "type": "mqtt", "host": "127.0.0.1", "port": port, "topic": "a"}
        login = {"username": "lab", "password": "wrong", "qos": qos}
        step = outcome(engine, node | login | {"load": flat_out(100)})
    assert step.load.failed == step.load.sent > 0
    assert "mqtt.login_refused" in warnings(step)


def test_messages_that_a_broker_does_not_read_are_not_counted_as_sent(engine):
    async def accepts_and_no_more(number, _, writer):
        writer.write(b"" if number else b"\x20\x02\x00\x00")

    deaf = partial(Streams, accepts_and_no_more, lambda reader: reader.readexactly(8), "127.0.0.1")
    with serving(deaf) as broker:
        node = {"id": "load", "type": "mqtt", "host": "127.0.0.1", "port": broker.port}
        run, events = engine.begin(node | {"topic": "a", "load": flat_out(60_000)})
        assert events.wait_for(state="load").load.sent <= 256
        engine.stop_all()
        assert run.result(PATIENCE_S).loads["load"].sent == 256
