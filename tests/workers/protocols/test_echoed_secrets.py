"""A peer gets the real secret and sends it back. Nothing that leaves the engine may show it."""

import base64
import json
from pathlib import Path
from urllib.parse import quote

import msgspec
import pytest

from signallab.commands.jobs import JobLogs
from signallab.commands.sends import Listen
from tests.engines import Engine, Events, fixed_port
from tests.workers.protocols.calls import LONG, http, request
from tests.workers.protocols.servers import (
    http_server,
    read_all,
    tcp_server,
    udp_server,
    ws_server,
)

SECRET = 'zq7Kx/Wv"9 é+Jp4mN'
BASIC = base64.b64encode(f"me:{SECRET}".encode()).decode()
TOKEN = "{{secret.ECHOED}}"
#: Pieces of its start and its end, in each form, so that a part left by a cut shows too.
TRACES = ["zq7K", "Jp4mN", b"zq7K".hex(), b"zq7K".hex(" "), BASIC[4:12]]


@pytest.fixture(scope="module")
def engine(tmp_path_factory, certificates):
    with Engine(tmp_path_factory.mktemp("secrets")) as own:
        own.set_secret("ECHOED", SECRET)
        yield own


def assert_hidden(*shown):
    text = msgspec.json.encode(shown).decode()
    assert "••••" in text
    assert not [trace for trace in TRACES if trace in text]


def run_hidden(engine, *nodes):
    running, events = engine.begin(*nodes)
    result = running.result()
    report = Path(result.report_path).read_text()
    assert_hidden(result, list(events.queue), engine.call(JobLogs(result.job_id)), report)
    return result


def extract(source, expr=""):
    return {"type": "extract", "variable": "seen", "from": source, "expr": expr}


def test_in_a_body_a_header_and_an_error(engine):
    def answer(seen):
        forms = [seen.body, quote(seen.body), seen.body.encode().hex(), seen.path]
        body = json.dumps({"forms": forms, "auth": seen.headers["Authorization"], seen.body: 1})
        return 500, {"X-Echo": seen.headers["X-Sent"]}, body

    auth = {"scheme": "basic", "username": "me", "password": TOKEN}
    with http_server(answer) as server:
        sent = {"method": "POST", "headers": {"X-Sent": TOKEN}, "body": TOKEN, "auth": auth}
        result = run_hidden(
            engine,
            http(f"{server.url}/?key={TOKEN}", **sent),
            extract("body"),
            extract("json", "$"),
            extract("header", "x-echo"),
            {"type": "log", "message": "{{seen}}"},
            {"type": "assert_status", "status": 200},
        )
    assert result.error.code == "assert.status"
    assert (server.seen[0].body, server.seen[0].headers["Authorization"][6:]) == (SECRET, BASIC)


@pytest.mark.parametrize("kind", ["http", "ws_connect"])
def test_in_an_answer_that_is_not_http(engine, kind):
    def answer(peer):
        sent = next(line for line in peer.recv(4096).split(b"\r\n") if line.startswith(b"X-Sent"))
        peer.sendall(sent + b"\r\n\r\n")

    with tcp_server(answer) as server:
        sent = {"headers": {"X-Sent": TOKEN}}
        socket = {"type": kind, "url": f"ws://{server.target}/{TOKEN}", **sent}
        node = http(f"http://{server.target}", **sent) if kind == "http" else socket
        log = {"type": "log", "message": TOKEN}
        assert run_hidden(engine, log, node).error.code == "transport.failed"


@pytest.mark.parametrize("limit", [200, 256 * 1024])
def test_split_by_the_cut_of_a_message_or_a_body(engine, limit):
    with http_server(lambda seen: (500, {}, "." * (limit - 9) + seen.body)) as server:
        nodes = [http(server.url, method="POST", body=TOKEN), extract("body")]
        assert not run_hidden(engine, *nodes, {"type": "assert_status", "status": 200}).passed


@pytest.mark.parametrize("before", ["é" * 507, "..." + TOKEN * 53], ids=["wide", "repeated"])
def test_split_by_the_cut_of_a_payload(engine, before):
    def echo(peer):
        peer.sendall(peer.recv(4096))
        read_all(peer)

    text = before + TOKEN * 2
    with udp_server(lambda data: [data]) as device, tcp_server(echo) as server:
        udp = {"type": "udp", "target": device.target, "text": text, "reply": LONG}
        tcp = {"type": "tcp", "host": server.host, "port": server.port, "payload": text}
        assert run_hidden(engine, udp, tcp | {"variable": "answer"}).passed


def test_in_osc_arguments_and_a_close_reason(engine):
    with (
        udp_server(lambda data: [data]) as device,
        ws_server(lambda peer: peer.close(4000, peer.recv())) as server,
    ):
        result = run_hidden(
            engine,
            {
                "type": "osc",
                "target": device.target,
                "address": "/a",
                "args": [TOKEN],
                "reply": LONG,
            },
            {"type": "ws_connect", "url": server.url},
            {"type": "ws_send", "connection": "ws_connect", "text": TOKEN},
            {"type": "wait_ws", "connection": "ws_connect", **LONG},
        )
    assert result.error.code == "ws.closed"


def test_in_what_a_listener_and_a_later_single_send_saw(engine):
    bind, events = f"127.0.0.1:{fixed_port()}", Events()
    listening = engine.submit(Listen(bind, "udp", seconds=60, max=1), events.put)
    events.wait_for()
    assert engine.run({"type": "udp", "target": bind, "text": TOKEN}).passed
    assert_hidden(listening.result())
    with http_server(lambda _: (200, {"X-Echo": quote(SECRET)}, SECRET)) as server:
        assert_hidden(engine.call(request(server.url)))
