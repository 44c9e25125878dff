"""`--allow-target` over all traffic: 127.0.0.1 is allowed, and 127.0.0.2 must hear nothing."""

import pytest

from signallab.commands.runs import ExperimentRun
from signallab.documents.messages import TextPayload
from signallab.protocols.mqtt.commands import MqttPublishOnce
from signallab.protocols.mqtt.parts import MqttConfig
from signallab.protocols.osc.commands import OscSend
from signallab.protocols.udp.commands import BroadcastConfig, BroadcastSend
from signallab.protocols.ws.commands import WsConfig, WsExchange
from tests.engines import Engine, document
from tests.workers.protocols.calls import http, refusal, request
from tests.workers.protocols.servers import http_server, tcp_server, udp_server, ws_server

OUTSIDE = "127.0.0.2"


@pytest.fixture(scope="module")
def proxy():
    with tcp_server() as server:
        yield server


@pytest.fixture(scope="module")
def fenced(tmp_path_factory, certificates, proxy):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("http_proxy", "https_proxy", "all_proxy", "ws_proxy"):
            patch.setenv(name, f"http://{proxy.target}")
        patch.setenv("no_proxy", "")
        with Engine(tmp_path_factory.mktemp("fenced"), allow_targets=["127.0.0.1"]) as engine:
            yield engine


def assert_fenced(engine, nodes, commands):
    problems = [engine.run(node).error for node in nodes]
    problems += [refusal(engine, command) for command in commands]
    assert [each.code for each in problems] == ["target.not_allowed"] * len(problems)
    assert all(each.params["address"].endswith((OUTSIDE, "7f00:2")) for each in problems)


def test_what_is_allowed_is_reached_directly_whatever_proxy_the_environment_names(fenced, proxy):
    with http_server() as web, ws_server() as sockets:
        assert fenced.call(request(f"http://localhost:{web.port}")).body == "ok"
        assert fenced.call(WsExchange(WsConfig(sockets.url))).closed.code == 1000
    assert not proxy.seen


def test_no_connection_is_made(fenced):
    with tcp_server(host=OUTSIDE) as server:
        place = {"host": OUTSIDE, "port": server.port}
        nodes = [
            http(f"http://{server.target}"),
            http(f"https://[::ffff:{OUTSIDE}]:{server.port}"),
            {"type": "tcp", **place},
            {"type": "mqtt", "topic": "a", **place},
            {"type": "ws_connect", "url": f"ws://{server.target}"},
        ]
        commands = [
            request(f"http://{server.target}"),
            WsExchange(WsConfig(f"ws://{server.target}")),
            MqttPublishOnce(MqttConfig(**place), "a"),
            ExperimentRun(document({"type": "wait_mqtt", "topic": "a", **place})),
        ]
        assert_fenced(fenced, nodes, commands)
    assert not server.seen


def test_no_datagram_is_sent_not_even_to_the_allowed_targets_of_a_list(fenced):
    with udp_server() as inside, udp_server(host=OUTSIDE) as outside:
        both = f"{inside.target},{outside.target}"
        nodes = [
            {"type": "osc", "target": outside.target, "address": "/a"},
            {"type": "udp", "target": both, "reply": {}},
        ]
        commands = [
            OscSend(outside.target, "/a"),
            BroadcastSend(BroadcastConfig(target=both, payload=TextPayload("x"))),
        ]
        assert_fenced(fenced, nodes, commands)
    assert inside.seen.empty() and outside.seen.empty()


def test_a_redirect_does_not_lead_out(fenced):
    with (
        tcp_server(host=OUTSIDE) as outside,
        http_server(lambda _: (302, {"Location": f"http://{outside.target}"}, "")) as inside,
    ):
        nodes = [http(inside.url), {"type": "ws_connect", "url": f"ws://{inside.target}"}]
        assert_fenced(fenced, nodes, [request(inside.url)])
    assert len(inside.seen) == 3 and not outside.seen


def test_a_load_goes_only_where_it_is_allowed(fenced):
    load = {"load": {"profile": {"shape": "max", "duration_ms": 100}}}
    with http_server() as inside, tcp_server(host=OUTSIDE) as outside:
        assert fenced.run(http(inside.url) | load).passed and inside.seen
        error = fenced.run(http(f"http://{outside.target}") | load).error
    assert (error.code, str(error.field)) == ("target.not_allowed", "request.url")
    assert not outside.seen
