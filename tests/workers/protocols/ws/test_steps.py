import socket
import time

import pytest

from signallab.documents.messages import Expectation
from signallab.protocols.ws.commands import WsConfig, WsExchange, WsMessage
from tests.engines import PATIENCE_S, edges, last_step
from tests.workers.protocols.calls import LONG, kept, refusal
from tests.workers.protocols.servers import http_server, ws_server


def connect(url, **more):
    return {"type": "ws_connect", "id": "socket", "url": url, **LONG, **more}


def on_socket(kind, **more):
    return {"type": kind, "connection": "socket", **more}


def test_a_run_connects_sends_waits_and_closes(engine, certificates):
    with ws_server(certificate=certificates.server, subprotocols=["b"]) as server:
        result = engine.run(
            connect(f"{server.url}/a b", headers={"X-Run": "{{node.id}}"}, protocols=["a", "b"]),
            on_socket("ws_send", text='{"n": 1}'),
            on_socket("wait_ws", id="text", **LONG),
            on_socket("ws_send", text="de ad", binary=True),
            on_socket("wait_ws", id="binary", mode="hex", pattern="AD", **LONG),
            on_socket("ws_close", code=4000, reason="n={{reply.bytes}}"),
        )
        text, binary = kept(result, "text"), kept(result, "binary")
        assert server.closes.get(timeout=PATIENCE_S) == (4000, "n=2")
    assert (text["kind"], text["json"]) == ("text", {"n": 1})
    assert (binary["kind"], binary["hex"], binary["json"]) == ("binary", "de ad", None)
    assert (server.seen[0].path, server.seen[0].headers["X-Run"]) == ("/a%20b", "socket")


def test_a_given_host_is_the_only_one_and_a_fragment_is_not_sent(engine):
    with ws_server() as server:
        assert engine.run(connect(f"{server.url}/a#top", headers={"host": "lamp.test"})).passed
    assert (server.seen[0].path, server.seen[0].headers.get_all("Host")) == ("/a", ["lamp.test"])


def test_run_again_it_reconnects_and_the_end_of_the_run_closes(engine):
    wires = edges("start>loop:body>socket>loop:done>end")
    with ws_server() as server:
        nodes = [{"type": "start"}, {"type": "loop", "max": 2}, connect(server.url)]
        assert engine.run(*nodes, {"type": "end"}, edges=wires).passed
        assert [server.closes.get(timeout=PATIENCE_S)[0] for _ in range(2)] == [1000, 1000]


def test_a_greeting_is_seen_and_then_the_servers_close(engine):
    with ws_server(lambda peer: (peer.send("hello"), peer.close(4001, "bye"))) as server:
        wait = on_socket("wait_ws", **LONG)
        error = engine.run(connect(server.url), wait, wait | {"id": "more"}).error
    assert (error.node, error.code, error.detail) == ("more", "ws.closed", "bye")
    assert error.params["close_code"] == 4001


def test_sending_after_closing_fails(engine):
    with ws_server() as server:
        result = engine.run(connect(server.url), on_socket("ws_close"), on_socket("ws_send"))
    assert (result.error.node, result.error.code) == ("ws_send", "ws.closed")


def test_a_single_exchange_tells_all_that_happened(engine):
    with ws_server(subprotocols=["chat"]) as server:
        config = WsConfig(server.url, protocols=["chat"], **LONG)
        result = engine.call(WsExchange(config, WsMessage("[1]"), Expectation(**LONG)))
        bare = engine.call(WsExchange(config))
        unmet = WsExchange(config, WsMessage(hex="00"), Expectation("contains", "never", 20))
        assert refusal(engine, unmet).code == "wait.timeout"
    assert (f"ws://{result.handshake.peer}", result.handshake.protocol) == (server.url, "chat")
    assert (result.sent, result.reply.json, result.reply.kind) == (3, [1], "text")
    assert (result.closed.code, result.closed.by, result.closed.error) == (1000, "client", None)
    assert (bare.sent, bare.reply) == (None, None)


def test_the_largest_message_goes_both_ways_and_a_larger_is_refused(engine):
    with ws_server() as server:
        config, text = WsConfig(server.url, **LONG), "x" * 2**24
        result = engine.call(WsExchange(config, WsMessage(text), Expectation(**LONG)))
        assert refusal(engine, WsExchange(config, WsMessage(text + "x"))).code == "node.too_long"
    assert result.reply.bytes == 2**24


def test_a_lost_connection_ends_a_wait(engine):
    with ws_server(lambda peer: (peer.recv(), peer.socket.shutdown(socket.SHUT_RDWR))) as server:
        command = WsExchange(WsConfig(server.url, **LONG), WsMessage("x"), Expectation(**LONG))
        error = refusal(engine, command)
    assert (error.code, error.params["close_code"]) == ("ws.closed", 1006)


def test_a_redirect_is_followed_without_credentials(engine):
    headers = [("Authorization", "Bearer t"), ("X-Trace", "t")]
    with (
        ws_server(host="127.0.0.2") as other,
        http_server(lambda _: (302, {"Location": other.url}, "")) as first,
    ):
        result = engine.call(WsExchange(WsConfig(f"ws://{first.target}", headers, **LONG)))
    assert result.handshake.url == other.url and "Authorization" in first.seen[0].headers
    assert "X-Trace" in other.seen[0].headers and "Authorization" not in other.seen[0].headers


def test_a_server_that_refuses_or_is_absent_gives_a_code(engine, closed_port):
    with http_server(lambda _: (403, {}, "members only")) as server:
        error = engine.run(connect(f"ws://{server.target}")).error
    assert (error.code, error.params["status"], error.detail) == ("ws.refused", 403, "members only")
    assert engine.run(connect(f"ws://127.0.0.1:{closed_port}")).error.code == "transport.refused"


START, FORK, JOIN, END = ({"type": each} for each in ("start", "fork", "join", "end"))
ONE_USER = {"profile": {"shape": "users", "users": 1, "duration_ms": 900}}


def test_parallel_branches_wait_on_one_connection_at_the_same_time(engine):
    def answer_in_reverse(peer):
        for message in reversed([peer.recv(), peer.recv()]):
            peer.send(message)
        peer.recv()

    def ask(name):
        reply = {"mode": "contains", "pattern": name, **LONG}
        return on_socket("ws_send", id=name, text=name, reply=reply)

    wires = edges("start>socket>fork:branch1>a>join>end", "fork:branch2>b>join")
    with ws_server(answer_in_reverse) as server:
        nodes = START, connect(server.url), FORK, ask("a"), ask("b"), JOIN, END
        result = engine.run(*nodes, edges=wires)
    assert ([kept(result, name)["text"] for name in "ab"], len(server.seen)) == (["a", "b"], 1)


def test_a_wait_that_times_out_takes_that_output_and_leaves_the_connection_open(engine):
    never = on_socket("wait_ws", id="never", mode="contains", pattern="b", timeout_ms=20)
    nodes = on_socket("ws_send", text="a"), never, on_socket("wait_ws", **LONG)
    wires = edges("start>socket>ws_send>never:timeout>wait_ws:matched>end", "never:matched>end")
    with ws_server() as server:
        result = engine.run(START, connect(server.url), *nodes, END, edges=wires)
    assert last_step(result, "never").message_key == "wait.timeout"
    assert kept(result, "wait_ws")["text"] == "a"


@pytest.mark.parametrize("load", [None, ONE_USER], ids=["once", "load"])
def test_a_wait_takes_what_came_before_it_began_however_long_after_the_action(engine, load):
    def slow_echo(peer):
        message = peer.recv()
        time.sleep(0.05)
        peer.send(message)
        peer.recv()

    steps = on_socket("ws_send"), {"type": "delay", "ms": 500}, on_socket("wait_ws", timeout_ms=40)
    with ws_server(slow_echo) as server:
        journey = {"type": "journey", "steps": [connect(server.url), *steps], "load": load}
        result = engine.run(journey)
    assert result.passed, result.error
    if load:
        waits = last_step(result, "journey").load.steps[-1]
        assert waits.ok and not waits.failed


def test_a_failure_elsewhere_gives_up_a_wait_and_the_run_closes_its_connection(engine):
    failing = {"type": "assert_value", "value": "a", "expected": "b"}
    nodes = on_socket("wait_ws", **LONG), {"type": "delay", "ms": 50}, failing
    wires = edges(
        "start>socket>fork:branch1>wait_ws:matched>end", "fork:branch2>delay>assert_value>end"
    )
    with ws_server() as server:
        result = engine.run(START, connect(server.url), FORK, *nodes, END, edges=wires)
        assert server.closes.get(timeout=PATIENCE_S)[0] == 1000
    assert (result.error.node, last_step(result, "wait_ws").state) == ("assert_value", "running")


def test_a_stopped_run_closes_its_connection(engine):
    with ws_server() as server:
        running, events = engine.begin(connect(server.url), on_socket("wait_ws", **LONG))
        events.wait_for(node_id="wait_ws")
        engine.stop_all()
        assert server.closes.get(timeout=PATIENCE_S)[0] == 1000
        assert not running.result(PATIENCE_S).passed


def test_a_text_that_is_not_utf8_closes_the_connection(engine):
    with ws_server(lambda peer: (peer.send(b"\xff", text=True), peer.recv())) as server:
        error = engine.run(connect(server.url), on_socket("wait_ws", **LONG)).error
    assert (error.code, error.params["close_code"]) == ("ws.closed", 1007)
