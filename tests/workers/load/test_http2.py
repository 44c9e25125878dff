import os

import pytest

from bench.peers import BODY, nginx
from tests.workers.load.targets import flat_out, http, outcome, warnings

SECONDS_30 = {"timeout_ms": 30_000}


def counted(count, **more):
    return flat_out(30_000, count=count, **more)


def h2(server, load, path="", **more):
    return http(server.url + path, load, **{"version": "2", **SECONDS_30, **more})


@pytest.mark.parametrize("tls", [False, True])
def test_nginx_counts_what_we_count_although_it_keeps_going_away(engine, certificates, tls):
    config = "keepalive_requests 100; http2_max_concurrent_streams 8;"
    certificate = certificates.server if tls else None
    with nginx(log=True, listen="http2", server=config, certificate=certificate) as server:
        load = counted(2000, concurrency=32, vary=True)
        result = outcome(engine, h2(server, load, "/{{counter}}", method="POST", body="b")).load
        paths = [line.split()[2] for line in server.requests()]
    assert sorted(paths) == sorted(f"/{number}" for number in range(1, 2001))
    assert (result.statuses, result.failed) == ({"200": 2000}, 0)
    assert result.received_bytes == 2000 * len(BODY) and result.phases.connections >= 20


@pytest.mark.parametrize(("asked", "opened"), [(None, 4), (2, 2), (8, 8)])
def test_connections_carry_the_slots_within_the_stream_limit(engine, asked, opened):
    logged = "log_format own $connection; "
    config = (
        "http2_max_concurrent_streams 8; location /c { return 200; access_log access.log own; }"
    )
    with nginx(listen="http2", http=logged, server=config) as server:
        step = outcome(engine, h2(server, counted(500, concurrency=32, connections=asked), "/c"))
        used = server.requests()
    assert (step.load.ok, len(used), len(set(used))) == (500, 500, opened)
    assert ("load.streams_limited" in warnings(step)) == (asked == 2)


def test_megabytes_pass_each_way(engine):
    store = "location /f { root store; dav_methods PUT; client_max_body_size 0; }"
    data = os.urandom(5_000_000)
    with nginx(listen="http2", server=store) as server:
        (server.folder / "store").mkdir()
        (server.folder / "store").chmod(0o777)
        load, file = counted(4, concurrency=2), {"name": "f", "base64": data}
        up = outcome(engine, h2(server, load, "/f", method="PUT", body_file=file)).load
        down = outcome(engine, h2(server, load, "/f")).load
        assert (server.folder / "store/f").read_bytes() == data
    assert (up.ok, down.ok, down.received_bytes) == (4, 4, 20_000_000)


def test_a_time_out_resets_only_its_stream(engine):
    zone = "limit_req_zone $server_port zone=z:64k rate=1r/m;"
    held = "location /held { limit_req zone=z burst=99; empty_gif; }"
    with nginx(listen="http2", http=zone, server=held) as server:
        result = outcome(
            engine, h2(server, counted(5, concurrency=2), "/held", timeout_ms=700)
        ).load
    assert (result.statuses, result.phases.connections) == ({"timeout": 4, "200": 1}, 1)


def test_without_reuse_each_request_has_a_connection(engine):
    with nginx(listen="http2") as server:
        result = outcome(engine, h2(server, counted(20, concurrency=4), reuse=False)).load
    assert (result.ok, result.phases.connections) == (20, 20)


@pytest.mark.parametrize("listen", ["", "http2"])
def test_auto_takes_what_the_server_has_and_2_says_what_it_lacks(engine, certificates, listen):
    says = "location /v { return 200 $server_protocol; }"
    expect = {"contains": "HTTP/2" if listen else "HTTP/1.1"}
    with nginx(listen=listen, server=says, certificate=certificates.server) as server:
        load = counted(20, concurrency=4, expect=expect)
        assert outcome(engine, h2(server, load, "/v", version="auto")).load.ok == 20
        assert ("http.not_http2" in warnings(outcome(engine, h2(server, counted(2))))) != bool(
            listen
        )


def test_a_refused_connection_is_counted(engine, closed_port):
    node = http(f"http://127.0.0.1:{closed_port}", counted(9, concurrency=3), version="2")
    assert outcome(engine, node).load.statuses == {"refused": 9}


def test_a_journeys_users_share_connections_but_not_cookies(engine):
    config = """location /in { add_header Set-Cookie "who=$arg_u; Path=/"; return 302 /me; }
        location /me { return 200 "$server_protocol <$cookie_who>"; }"""
    with nginx(listen="http2", server=config) as server:
        steps = [
            {
                "type": "http",
                "request": {"url": server.url + "/in?u={{journey.user}}", "version": "2"},
            },
            {"type": "assert_body", "contains": "HTTP/2.0 <{{journey.user}}>"},
        ]
        profile = {"shape": "users", "users": 10, "duration_ms": 30_000}
        load = {"profile": profile, "count": 100}
        result = outcome(
            engine, {"id": "load", "type": "journey", "steps": steps, "load": load}
        ).load
    assert (result.journeys.completed, result.failed, result.phases.connections) == (100, 0, 1)
