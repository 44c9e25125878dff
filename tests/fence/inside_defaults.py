"""Without --allow-target: loads stay in the private ranges, and runs send little beyond them."""

import pytest

from signallab.commands.emulators import EmulatorExchanges
from signallab.network.fence import MAX_OUTSIDE_PER_S
from tests.engines import PATIENCE_S, Engine, eventually, fixed_port
from tests.fence.addresses import PUBLIC, PUBLIC_V6
from tests.hosts import start
from tests.workers.protocols.servers import http_server, read_all, tcp_server, udp_server, ws_server


@pytest.fixture
def outside():
    with http_server(host=PUBLIC) as server:
        yield server


def http(url, **more):
    return {"type": "http", "request": {"url": url}, **more}


def load(duration_ms=200):
    return {"profile": {"shape": "constant", "rate": 100, "duration_ms": duration_ms}}


def relay(engine, target, listen="127.0.0.1:0", protocol="tcp"):
    config = {"listen": listen, "target": target, "protocol": protocol}
    return start(engine, "netsim_start", config=config).params["local"]


def api(**fields):
    return {"protocol": "http", "bind": "127.0.0.1:0", **fields}


def with_webhook(url):
    return api(routes=[{"path": "/", "responses": [{}], "then": [{"http": {"url": url}}]}])


def emulator(engine, document, **more):
    return start(engine, "emulator_start", emulator=document, **more)


@pytest.mark.parametrize("host", [PUBLIC, PUBLIC_V6])
def test_a_load_does_not_go_there(engine, host):
    with udp_server(host=host) as server:
        error = engine.run({"type": "udp", "target": server.target, "load": load()}).error
    assert error.code == "target.not_allowed" and server.seen.empty()


def test_nor_does_its_scrape(engine, outside):
    with http_server() as inside:
        result = engine.run(http(inside.url, load=load() | {"scrape": outside.url}))
    assert result.passed and not outside.seen
    assert "scrape.failed" in [each.code for each in result.warnings]


WAYS_OUT = {
    "relay": lambda engine, server: relay(engine, server.target),
    "two relays": lambda engine, server: relay(engine, relay(engine, server.target)),
    "any address": lambda engine, server: relay(engine, server.target, "0.0.0.0:0").replace(
        "0.0.0.0", "127.0.0.9"
    ),
    "by name": lambda engine, server: relay(engine, server.target).replace(
        "127.0.0.1", "localhost"
    ),
    "proxy": lambda engine, server: emulator(
        engine, api(proxy="{{real}}"), params={"real": server.url}
    ).params["local"],
    "webhook": lambda engine, server: emulator(
        engine, with_webhook(server.url + "/{{request.method}}")
    ).params["local"],
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_nor_through_one_of_the_engines_services(engine, outside, way):
    url = f"http://{WAYS_OUT[way](engine, outside)}/"
    error = engine.run(http(url, load=load())).error
    assert (error.code, error.params["onward"]) == ("target.leads_outside", outside.target)
    assert not outside.seen
    assert engine.run(http(url)).passed and eventually(lambda: outside.seen)


def test_nor_through_the_runs_own_relay(engine):
    with udp_server(host=PUBLIC) as server:
        listen = f"127.0.0.1:{fixed_port()}"
        own = {"type": "impairment", "listen": listen, "target": server.target}
        error = engine.run(own, {"type": "udp", "target": listen, "load": load()}).error
    assert error.code == "target.leads_outside" and server.seen.empty()


def test_nor_through_a_device_that_replies_to_there(engine):
    with udp_server(host=PUBLIC) as server:
        rule = {"reply": {"kind": "text", "text": "a"}, "to": server.target}
        job = emulator(engine, {"protocol": "udp", "bind": "127.0.0.1:0", "rules": [rule]})
        error = engine.run({"type": "udp", "target": job.params["local"], "load": load()}).error
    assert error.code == "target.leads_outside" and server.seen.empty()


def test_nor_by_an_address_that_each_user_works_out(engine, outside):
    rows = {"row": {"rows": [{"at": relay(engine, outside.target)}]}}
    journey = {"type": "journey", "data": rows, "steps": [http("http://{{row.at}}/")]}
    [result] = engine.run(journey | {"load": load()}).loads.values()
    assert result.failed and not result.ok and not outside.seen


def test_a_load_ends_when_its_emulator_begins_to_lead_outside(engine, outside):
    job = emulator(engine, api())
    run, _ = engine.begin(http(f"http://{job.params['local']}/", load=load(60_000)))
    eventually(lambda: engine.call(EmulatorExchanges(job.id)).counts.total)
    start(engine, "emulator_update", jobId=job.id, emulator=api(proxy=outside.url))
    assert run.result(PATIENCE_S).error.code == "target.leads_outside"


def test_a_service_that_stays_inside_takes_a_load_beside_one_that_does_not(engine, outside):
    relay(engine, outside.target)
    with http_server() as inside:
        assert engine.run(http(f"http://{relay(engine, inside.target)}/", load=load())).passed


def test_webhooks_to_where_requests_say_are_held_to_the_runs_rate(engine, outside):
    job = emulator(engine, with_webhook("{{request.query.to}}"))
    flat_out = {"profile": {"shape": "max", "duration_ms": 5000}, "count": 300, "concurrency": 8}
    engine.run(http(f"http://{job.params['local']}/?to={outside.url}", load=flat_out))

    def counts():
        return engine.call(EmulatorExchanges(job.id)).counts

    eventually(lambda: counts().then_done + counts().then_failed == 300)
    assert counts().then_failed and len(outside.seen) == counts().then_done


def repeated(node, rate_hz, count):
    return node | {"repeat": {"rate_hz": rate_hz, "count": count}}


FLOODS = {
    "repeat": lambda send: repeated(send, 1000, 2000),
    "group": lambda send: {
        "type": "journey",
        "steps": [{"type": "group", "times": 2000, "steps": [send]}],
    },
}


@pytest.mark.parametrize("flood", FLOODS)
@pytest.mark.parametrize("kind", ["udp", "osc", "relayed"])
def test_a_run_that_sends_there_too_fast_is_ended(engine, flood, kind):
    with udp_server(host=PUBLIC) as server:
        target = (
            relay(engine, server.target, protocol="udp") if kind == "relayed" else server.target
        )
        send = {"type": "osc", "address": "/a"} if kind == "osc" else {"type": "udp"}
        error = engine.run(FLOODS[flood](send | {"target": target})).error
        server.seen.get(timeout=PATIENCE_S)
    assert error.code == "target.too_fast" and server.seen.qsize() < MAX_OUTSIDE_PER_S


def test_requests_count_as_datagrams_do(engine):
    with http_server(lambda _: (204, {}, ""), host=PUBLIC) as server:
        error = engine.run(FLOODS["group"](http(server.url))).error
    assert error.code == "target.too_fast" and len(server.seen) < 2000


def test_so_do_redirects_and_the_messages_of_connections(engine):
    def flood(*steps):
        *before, send = steps
        journey = FLOODS["group"](send) | {"setup": before}
        return engine.run(journey).error.code

    with (
        http_server(lambda _: (204, {}, ""), host=PUBLIC) as web,
        http_server(lambda _: (302, {"Location": web.url}, "")) as inside,
    ):
        assert flood(http(inside.url)) == "target.too_fast"
    with tcp_server(read_all, host=PUBLIC) as server:
        line = {"type": "tcp", "host": PUBLIC, "port": server.port, "connection": "line"}
        assert flood(line | {"payload": "a"}) == "target.too_fast"
    broker = emulator(engine, {"protocol": "mqtt", "bind": f"{PUBLIC}:0"}).params["local"]
    assert flood({"type": "mqtt", "url": f"mqtt://{broker}", "topic": "a"}) == "target.too_fast"
    with ws_server(host=PUBLIC) as sockets:
        connect = {"id": "socket", "type": "ws_connect", "url": sockets.url}
        assert flood(connect, {"type": "ws_send", "connection": "socket"}) == "target.too_fast"


def test_the_limit_itself_is_allowed_and_private_addresses_have_none(engine):
    with udp_server(host=PUBLIC) as public, udp_server() as private:
        for server, rate_hz in ((public, MAX_OUTSIDE_PER_S), (private, 1000)):
            assert engine.run(
                repeated({"type": "udp", "target": server.target}, rate_hz, 150)
            ).passed


def test_allowing_the_address_lifts_all_of_this(tmp_path, outside):
    with Engine(tmp_path, allow_targets=[PUBLIC, "127.0.0.1"]) as engine:
        assert engine.run(http(f"http://{relay(engine, outside.target)}/", load=load())).passed
        with udp_server(host=PUBLIC) as server:
            assert engine.run(repeated({"type": "udp", "target": server.target}, 1000, 300)).passed
