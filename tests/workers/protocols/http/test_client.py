import asyncio
import email
import gzip
import json
import os
import sys
import threading
import time

import pytest

from bench.peers import nginx
from signallab.protocols.http.commands import HttpRequest
from signallab.protocols.http.request import Request
from signallab.settings import engine_options
from tests.cli_front.terminal import signallab
from tests.engines import PATIENCE_S, last_step
from tests.workers.protocols.calls import http, request
from tests.workers.protocols.servers import http_server, tcp_server
from workers.protocols.http.sends import send

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


@pytest.mark.parametrize(("reuse", "connections"), [(True, 1), (False, 3)])
def test_steps_share_a_connection_unless_told_not_to(engine, reuse, connections):
    with http_server() as server:
        assert engine.run(*[http(server.url, reuse=reuse)] * 3).passed
    assert len({seen.client_address for seen in server.seen}) == connections


@pytest.mark.parametrize(("method", "passes"), [("GET", True), ("POST", False)])
def test_only_a_safe_request_is_sent_again_when_a_kept_connection_dies(engine, method, passes):
    def answer_once(peer):
        peer.recv(4096), peer.sendall(OK), peer.recv(4096)

    with tcp_server(answer_once) as server:
        result = engine.run(*[http(f"http://{server.target}", method=method)] * 2)
    assert result.passed == passes
    assert [each.code for each in result.warnings] == ["http.resent"] * passes


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux stamps a connection's packets")
@pytest.mark.parametrize("version", ["1.1", "2"])
def test_a_busy_process_does_not_make_the_server_slow(version):
    """The loop is held for a second once the request has left, as by hundreds of branches."""

    async def while_busy(url):
        sent = HttpRequest(Request(url=url, version=version, timeout_ms=PATIENCE_S * 1000))
        await send(sent, engine_options())
        asyncio.get_running_loop().call_later(0.02, time.sleep, 1)
        return await send(sent, engine_options())

    slow = "limit_req_zone $server_port zone=z:64k rate=10r/s;"
    limited = "location /slow { limit_req zone=z burst=5; empty_gif; }"
    with nginx(listen="http2" * (version == "2"), http=slow, server=limited) as server:
        assert asyncio.run(while_busy(f"{server.url}/slow")).latency_ms < 800


def test_steps_outlast_goaway_and_carry_megabytes_each_way(engine, tmp_path):
    store = (
        "keepalive_requests 3; location /f { root store; dav_methods PUT; client_max_body_size 0; }"
    )
    data = os.urandom(5_000_000)
    with nginx(listen="http2", server=store, log=True) as server:
        (server.folder / "store").mkdir()
        (server.folder / "store").chmod(0o777)
        assert engine.run(*[http(server.url, version="2")] * 8).passed
        (tmp_path / "up").write_bytes(data)
        url = f"127.0.0.1:{server.port}/f"
        signallab("send", "http", "PUT", url, "--http2", "--body", f"@{tmp_path}/up")
        signallab("send", "http", "GET", url, "--http2", "-o", f"{tmp_path}/down")
        assert len(server.requests()) == 10
    assert (tmp_path / "down").read_bytes() == data


def test_the_command_uploads_a_form(tmp_path):
    (tmp_path / "note.txt").write_text("é\r\n")
    with http_server() as server:
        parts = ("-F", "who=a;b", "-F", f"note=@{tmp_path}/note.txt;type=text/x;filename=n")
        assert signallab("send", "http", "POST", server.url, *parts).code == 0
    (seen,) = server.seen
    message = email.message_from_string(
        f"Content-Type: {seen.headers['Content-Type']}\n\n{seen.body}"
    )
    found = [(p.get_filename(), p["Content-Type"], p.get_payload()) for p in message.get_payload()]
    assert found == [(None, None, "a;b"), ("n", "text/x", "é\r\n")]


def token(text):
    return f"data: {json.dumps({'choices': [{'delta': {'content': text}}]})}\n\n"


def test_checks_read_the_text_of_an_openai_stream(engine):
    body = gzip.compress((token("") + token("Hel") + token("lo") + "data: [DONE]\n\n").encode())
    with http_server(lambda _: (200, {"Content-Encoding": "gzip"}, body)) as server:
        check = {"type": "assert_body", "contains": "Hello"}
        result = engine.run(http(server.url, stream="openai"), check)
    assert result.passed and last_step(result, "http").message_params["events"] == 2


def test_a_refusal_is_no_stream_and_an_error_event_fails_the_request(engine):
    def answer(seen):
        return int(seen.path[1:]), {}, token("a") + 'data: {"error": "busy"}\n\n'

    with http_server(answer) as server:
        refused, failed = (
            engine.call(request(f"{server.url}/{n}", stream="openai")) for n in (429, 200)
        )
    assert refused.status == 429 and "busy" in refused.body and not refused.stream
    assert failed.problem.code == "http.stream_error" and "busy" in failed.error


def test_an_endless_stream_is_cut_off_or_times_out(engine):
    over = threading.Event()

    def endless(peer):
        peer.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while not over.wait(0.005):
            peer.sendall(b": alive\n\ndata: x\n\n")

    def send(**more):
        return engine.call(request(f"http://{server.target}", stream="sse", **more))

    with tcp_server(endless) as server:
        try:
            by_count, by_time = send(stream_max_events=5), send(stream_max_ms=100)
            uncut = send(timeout_ms=1000)
        finally:
            over.set()
    assert (by_count.stream.events, by_count.stream.cut_off) == (5, True)
    assert 0 <= by_count.stream.first_event_ms <= by_count.latency_ms
    assert (by_time.status, by_time.stream.cut_off) == (200, True)
    assert uncut.problem.code == "http.stream_open"
