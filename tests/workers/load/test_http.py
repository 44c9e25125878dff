import asyncio
import hashlib
import re

import pytest

from bench.peers import BODY, nginx
from signallab.errors import LabError
from tests.workers.load.targets import (
    OK,
    constant,
    flat_out,
    http,
    http_server,
    outcome,
    resets,
    says,
    threshold,
    warnings,
)

CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.fixture
def engine(either_engine):
    """Every test here runs with the accelerator and without it."""
    return either_engine[0]


@pytest.mark.parametrize("tls", [False, True])
def test_nginx_counts_what_we_count(engine, certificates, tls):
    with nginx(log=True, certificate=certificates.server if tls else None) as server:
        load = outcome(engine, http(server.url, constant(2000, 500))).load
        assert len(server.requests()) == load.sent == load.ok > 0
    assert load.planned == 1000 == load.sent + load.missed
    assert load.statuses == {"200": load.sent}
    assert load.received_bytes == load.sent * len(BODY)
    assert sum(bar.count for bar in load.histogram) == load.sent


def test_an_untrusted_certificate_is_named(engine, certificates):
    with nginx(host="127.0.0.2", certificate=certificates.server) as server:
        step = outcome(engine, http(server.url, flat_out(100)))
    assert step.load.statuses == {"tls": step.load.sent}
    assert "transport.tls" in warnings(step)


def test_one_request_gives_one_latency(engine):
    with http_server(says(OK, after=0.575)) as server:
        load = outcome(engine, http(server.url, flat_out(300))).load
    assert load.sent == 1
    assert load.min_ms >= 575
    figures = load.mean_ms, load.max_ms, load.p50_ms, load.p90_ms, load.p99_ms, load.p999_ms
    assert set(figures) == {load.min_ms}


def test_time_outs_are_counted_and_show_in_the_percentiles(engine):
    async def one_in_ten_never(number, _, writer):
        if number % 10 != 9:
            writer.write(OK)

    with http_server(one_in_ten_never) as server:
        load = outcome(engine, http(server.url, constant(100, 500), timeout_ms=700)).load
    assert load.statuses["timeout"] == load.failed == load.sent // 10 > 0
    assert load.p99_ms >= 700 > load.p50_ms


def test_quick_resets_do_not_pass_a_latency_threshold(engine):
    limit = [threshold("p99_ms", "lt", 200)]
    with http_server(resets) as server:
        step = outcome(engine, http(server.url, flat_out(thresholds=limit)))
    assert step.error.code == "load.threshold"
    assert step.load.statuses == {"reset": step.load.sent}
    assert step.load.error_rate == 100
    assert step.error.detail == f"{step.load.sent} × reset"


def test_a_closed_port_is_counted_as_refused(engine, closed_port):
    step = outcome(engine, http(f"http://127.0.0.1:{closed_port}/{{{{uuid}}}}", flat_out(100)))
    assert step.load.statuses == {"refused": step.load.failed}
    assert warnings(step).keys() >= {"load.all_failed", "load.not_varied"}
    assert (step.error.code, step.error.detail) == (
        "load.mostly_failed",
        f"{step.load.sent} × refused",
    )


@pytest.mark.parametrize(
    "answer",
    [
        b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.0 200 OK\r\nContent-Length: 2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\n\r\nok",
    ],
)
def test_a_server_that_closes_gets_new_connections(engine, answer):
    with http_server(says(answer, close=True)) as server:
        load = outcome(engine, http(server.url, flat_out(), method="POST")).load
    assert load.ok == load.sent == len(server.requests) == server.connections > 1
    assert load.received_bytes == 2 * load.sent


def test_an_idle_connection_may_be_closed(engine):
    with http_server(says(OK, close=True)) as server:
        load = outcome(engine, http(server.url, constant(5, 800, concurrency=1))).load
    assert load.ok == load.sent == len(server.requests) > 1


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_only_a_safe_request_is_sent_again_after_a_stale_connection(engine, method):
    async def hangs_up_on_the_second(number, _, writer):
        writer.close() if number == 1 else writer.write(OK)

    with http_server(hangs_up_on_the_second) as server:
        step = outcome(engine, http(server.url, flat_out(), method=method))
    again = method == "GET"
    assert step.load.failed == (not again)
    assert len(server.requests) == step.load.sent + again
    assert ("load.resent" in warnings(step)) == again


def test_a_request_is_sent_again_only_once(engine):
    async def answers_only_the_first(number, _, writer):
        writer.close() if number else writer.write(OK)

    with http_server(answers_only_the_first) as server:
        load = outcome(engine, http(server.url, flat_out())).load
    assert (load.ok, len(server.requests)) == (1, load.sent + 1)


@pytest.mark.parametrize(
    ("method", "parts", "status"),
    [
        ("HEAD", [b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n"], "200"),
        ("HEAD", [b"HTTP/1.1 200 OK\r\n", b"\r\n"], "200"),
        ("GET", [b"HTTP/1.1 204 No Content\r\n\r\n"], "204"),
        ("GET", [b"HTTP/1.1 304 Not Modified\r\nContent-Length: 99\r\n\r\n"], "304"),
        ("GET", [b"HTTP/1.1 103 Early Hints\r\n\r\n", OK], "200"),
        ("GET", [CHUNKED, b"2\r\nok\r\n", b"0\r\n\r\n"], "200"),
    ],
)
def test_an_answer_ends_where_http_says_and_the_connection_is_reused(engine, method, parts, status):
    with http_server(says(*parts)) as server:
        load = outcome(engine, http(server.url, flat_out(), method=method)).load
    assert load.statuses == {status: len(server.requests)}
    assert load.sent > server.connections == 1


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        (CHUNKED + b"2\r\nok\r\n", "reset"),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 9\r\n\r\nok", "reset"),
        (b"220 mail ready\r\n", "failed"),
    ],
)
def test_an_answer_that_is_cut_short_or_not_http_fails(engine, answer, status):
    with http_server(says(answer, close=True)) as server:
        load = outcome(engine, http(server.url, flat_out(100))).load
    assert load.statuses == {status: load.failed}


def test_redirects_are_counted_and_named(engine):
    moved = b"HTTP/1.1 301 Moved\r\nLocation: /new\r\nContent-Length: 0\r\n\r\n"
    with http_server(says(moved)) as server:
        step = outcome(engine, http(server.url, flat_out(100)))
    assert step.load.statuses == {"301": len(server.requests)}
    assert warnings(step)["load.redirected"] == {"location": f"{server.url}new"}


def test_expect_decides_what_is_ok(engine):
    async def in_turns(number, _, writer):
        status, body = [(404, b"gone"), (404, b"here"), (200, b"gone")][number % 3]
        await says(b"HTTP/1.1 %d X\r\nContent-Length: 4\r\n\r\n" % status + body[:2], body[2:])(
            number, _, writer
        )

    expect = {"status": [404], "contains": "gone"}
    with http_server(in_turns) as server:
        step = outcome(engine, http(server.url, flat_out(expect=expect)))
    assert step.load.ok == (step.load.sent + 2) // 3
    assert "load.body_unexpected" in warnings(step)


def test_the_request_has_its_headers_auth_and_the_runs_cookies(engine):
    cookie = b"HTTP/1.1 200 OK\r\nSet-Cookie: sid=7\r\nContent-Length: 0\r\n\r\n"
    with http_server(says(cookie)) as server:
        login = {"type": "http", "request": {"url": server.url}}
        auth = {"scheme": "bearer", "token": "abc"}
        request = {"method": "PUT", "headers": {"accept": "a/b"}, "body": "é", "auth": auth}
        outcome(engine, login, http(f"{server.url}a b/é?x=%20#top", flat_out(100), **request))
    head, body = server.requests[-1].decode().split("\r\n\r\n")
    line, *headers = head.split("\r\n")
    assert (line, body) == ("PUT /a%20b/%C3%A9?x=%20 HTTP/1.1", "é")
    assert {each for each in headers if not each.startswith("User-Agent")} == {
        f"Host: 127.0.0.1:{server.port}",
        "Cookie: sid=7",
        "accept: a/b",
        "Authorization: Bearer abc",
        "Content-Length: 2",
    }


def test_digest_auth_answers_the_challenge(engine):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    async def checks(_, request, writer):
        given = dict(re.findall(r'(\w+)="?([^",\r]+)', request.decode()))
        counted = given.get("nc", ""), given.get("cnonce", "")
        if given.get("response") == md5(md5("u:lab:p"), "n1", *counted, "auth", md5("GET:/")):
            writer.write(OK)
        else:
            writer.write(
                b"HTTP/1.1 401 No\r\nContent-Length: 0\r\n"
                b'WWW-Authenticate: Digest realm="lab", nonce="n1", qop="auth"\r\n\r\n'
            )

    with http_server(checks) as server:
        for password, status in (("p", "200"), ("wrong", "401")):
            auth = {"scheme": "digest", "username": "u", "password": password}
            load = outcome(engine, http(server.url, flat_out(), auth=auth)).load
            assert load.statuses == {status: load.sent}


def test_vary_renders_each_request_the_same_for_the_same_seed(engine):
    def bodies(**load):
        request = {"method": "POST", "headers": {"X-N": "{{counter}}"}, "body": "{{uuid}}"}
        with http_server() as server:
            node = http(server.url + "{{counter}}", constant(100, **load), **request)
            outcome(engine, node, seed=5)
        pattern = rb"(?s)POST /(\d+) .*X-N: \1\r\n.*\r\n\r\n(.*)"
        return dict(re.fullmatch(pattern, each).groups() for each in server.requests)

    one, three = bodies(vary=True), bodies(vary=True, processes=3)
    assert len(set(one.values())) == len(one) > 1
    shared = one.keys() & three.keys()
    assert shared
    assert all(one[counter] == three[counter] for counter in shared)
    assert list(bodies()) == [b"1"]


@pytest.mark.parametrize(
    ("host", "header"), [("127.0.0.{{counter}}", "X"), ("127.0.0.1", "X-{{counter}}")]
)
def test_vary_cannot_change_the_host_or_a_headers_name(engine, host, header):
    with http_server() as server, pytest.raises(LabError) as refusal:
        node = http(f"http://{host}:{server.port}/", flat_out(vary=True), headers={header: "1"})
        outcome(engine, node)
    assert refusal.value.code == "load.cannot_vary"


def test_warm_up_is_counted_but_not_timed(engine):
    async def slow_at_first(number, _, writer):
        await asyncio.sleep(0 if number else 0.6)
        writer.write(OK)

    with http_server(slow_at_first) as server:
        load = outcome(engine, http(server.url, flat_out(1200, warmup_ms=500))).load
    assert load.sent == len(server.requests) == sum(bar.count for bar in load.histogram) + 1
    assert load.max_ms < 600
