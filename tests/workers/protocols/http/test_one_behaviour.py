"""A single send, a step and a load send the same request, and accept what curl accepts."""

import asyncio
import gzip
import hashlib
import socket
import subprocess
import threading
import time
import zlib
from urllib.request import parse_http_list, parse_keqv_list

import pytest
from websockets.server import ServerProtocol

from bench.peers import program
from signallab.commands.loads import LoadPlan
from signallab.documents.loads import Load
from signallab.documents.reading import read
from signallab.protocols.http.commands import HttpRequest
from signallab.protocols.http.nodes import Http
from signallab.protocols.http.request import Request
from signallab.settings import engine_options
from tests.cli_front.terminal import signallab
from tests.engines import PATIENCE_S, last_step
from tests.workers.load.targets import OK, flat_out, http_server, outcome, says, warnings
from tests.workers.protocols import servers
from tests.workers.protocols.calls import http
from workers.load.shard import Shard

USERS = {"profile": {"shape": "users", "users": 1, "duration_ms": 30_000}, "count": 1}


def as_send(engine, node, contains):
    response = engine.call(HttpRequest(read(node["request"], Request)[0]))
    assert contains in response.body, response
    return response.status


def as_step(engine, node, contains):
    result = engine.run(node, {"type": "assert_body", "contains": contains})
    assert result.passed and not result.warnings, result.error
    return last_step(result, "http").message_params["status"]


def as_load(engine, node, contains):
    load = flat_out(30_000, count=1, expect={"contains": contains, "status": [200, 413]})
    return only_status(outcome(engine, node | {"id": "load", "load": load}))


def as_journey(engine, node, contains):
    checks = [{"type": "assert_body", "contains": contains}]
    journey = {"id": "load", "type": "journey", "steps": [node, *checks], "load": USERS}
    return only_status(outcome(engine, journey))


def only_status(step):
    (status,) = step.load.statuses
    assert step.load.ok == 1 or status == "413", step.load.failures
    assert "load.body_unexpected" not in warnings(step)
    return int(status)


WAYS = as_send, as_step, as_load, as_journey


def answer(*headers, body=b"found", ends=b"\r\n"):
    return ends.join((b"HTTP/1.1 200 OK", *headers, b"Content-Length: %d" % len(body), b"", body))


ANSWERS = {
    "gzip": answer(b"Content-Encoding: gzip", body=gzip.compress(b"found " * 9)),
    "deflate": answer(b"Content-Encoding: deflate", body=zlib.compress(b"found " * 9)),
    "folded line": answer(b"X-A: one\r\n two"),
    "bare LF": answer(b"X-A: 1", ends=b"\n"),
    "control byte in a cookie": answer(b"Set-Cookie: a=\x01b"),
    "two equal lengths": answer(b"Content-Length: 5"),
    "space after a chunk size": (
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5 \r\nfound\r\n0\r\n\r\n"
    ),
    "long head": answer(*[b"X-A: " + b"a" * 50_000] * 4),
    "no reason": answer().replace(b" OK", b""),
    "early hints": b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" + answer(),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_what_curl_accepts_is_accepted(engine, name):
    with http_server(says(ANSWERS[name])) as server:
        curl = [program("curl"), "-sS", "--noproxy", "*", "--compressed", server.url]
        assert subprocess.check_output(curl).startswith(b"found")
        assert [way(engine, http(server.url), "found") for way in WAYS] == [200] * len(WAYS)


@pytest.mark.parametrize(
    "fields",
    [
        {
            "headers": {"X-Name": " é ", "accept": "a/b"},
            "auth": {"scheme": "basic", "username": "ü"},
        },
        {"method": "POST", "form": {"a": ["1 2", "&"]}},
        {
            "method": "PUT",
            "multipart": {"a": "1", "f": {"file": {"name": "x.png", "base64": "AP8="}}},
        },
    ],
)
def test_all_send_the_same_bytes(engine, fields):
    with http_server() as server:
        for way in WAYS:
            way(engine, http(f"{server.url}a/../b c?q=é", **fields), "ok")
    assert len(server.requests) == len(WAYS) and len(set(server.requests)) == 1
    assert b" /b%20c?q=%C3%A9 HTTP/1.1\r\n" in server.requests[0]


@pytest.mark.parametrize("closes", [True, False])
@pytest.mark.parametrize("way", WAYS)
def test_a_refusal_during_an_upload_is_the_answer(engine, way, closes):
    over = threading.Event()

    def refuse(peer):
        peer.recv(1000)
        peer.sendall(b"HTTP/1.1 413 Too Large\r\nConnection: close\r\nContent-Length: 3\r\n\r\nbig")
        if not closes:
            over.wait(PATIENCE_S)

    upload = {
        "method": "POST",
        "body_file": {"name": "f", "base64": bytes(3_500_000 if closes else 2**24)},
    }
    with servers.tcp_server(refuse) as server:
        try:
            assert way(engine, http(f"http://{server.target}", **upload), "big") == 413
        finally:
            over.set()


@pytest.mark.parametrize(("method", "status"), [("PUT", 301), ("PATCH", 302), ("DELETE", 302)])
@pytest.mark.parametrize("way", [as_send, as_step, as_journey])
def test_a_redirect_keeps_method_and_body_and_a_local_host_gets_its_secure_cookie(
    engine, way, method, status
):
    def respond(seen):
        if seen.path == "/old":
            return status, {"Location": "/new", "Set-Cookie": "sid=1; Secure"}, ""
        return 200, {}, f"{seen.command} {seen.body} {seen.headers['Cookie']}"

    with servers.http_server(respond) as server:
        node = http(f"http://localhost:{server.port}/old", method=method, body="b")
        assert way(engine, node, f"{method} b sid=1") == 200


def test_a_load_sends_a_local_host_the_secure_cookie_that_an_earlier_step_got(engine):
    with servers.http_server(lambda _: (200, {"Set-Cookie": "sid=1; Secure"}, "")) as server:
        node = http(f"http://localhost:{server.port}/")
        outcome(engine, node, node | {"id": "load", "load": flat_out(30_000, count=2)})
    assert [seen.headers["Cookie"] for seen in server.seen] == [None, "sid=1", "sid=1"]


@pytest.mark.parametrize("between", [b", ", b"\r\nWWW-Authenticate: "])
def test_digest_is_found_beside_basic_and_may_use_sha_512_256(engine, between):
    def sha(*parts):
        return hashlib.new("sha512_256", ":".join(parts).encode()).hexdigest()

    async def guard(_, request, writer):
        signature = request.decode().partition("Authorization: Digest ")[2].partition("\r")[0]
        said = parse_keqv_list(parse_http_list(signature))
        middle = "n", said.get("nc", ""), said.get("cnonce", ""), "auth"
        if said.get("response") == sha(sha("me", "lab", "pw"), *middle, sha("GET", "/")):
            return writer.write(OK)
        offers = (
            b'Basic realm="lab"',
            b'Digest realm="lab", nonce="n", qop="auth", algorithm=SHA-512-256',
        )
        head = b"HTTP/1.1 401 No\r\nContent-Length: 0\r\nWWW-Authenticate: "
        return writer.write(head + between.join(offers) + b"\r\n\r\n")

    auth = {"scheme": "digest", "username": "me", "password": "pw"}
    with http_server(guard) as server:
        assert [way(engine, http(server.url, auth=auth), "ok") for way in WAYS] == [200] * len(WAYS)


def test_a_loads_connections_use_every_address_that_works(monkeypatch):
    """The shard runs in this process, where the resolver can be told what to say."""

    async def load(port):
        node = read({"id": "load", **http(f"http://lamp.test:{port}")}, Http)[0]
        sixteen = read(flat_out(30_000, count=64, concurrency=16), Load)[0]
        plan = LoadPlan(node=node, load=sixteen, seed=1, target="")
        shard = Shard(plan, 0, engine_options(), lambda _: None)
        await shard.prepare()
        return (await shard.run(time.time()))[0].steps["load"].statuses

    found = [(socket.AF_INET, 0, 0, "", (f"127.0.0.{last}", 0)) for last in (1, 2, 3)]
    with http_server() as first:
        second_server = servers.http_server(host="127.0.0.3", port=first.port)
        with second_server as second, monkeypatch.context() as patch:
            patch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
            assert asyncio.run(load(first.port)) == {"200": 64}
    assert first.requests and second.seen and 4 <= first.connections <= 12


def test_a_websocket_load_masks_each_frame_anew(engine):
    keys = []

    def echo(peer):
        protocol = ServerProtocol()
        protocol.receive_data(peer.recv(4096))
        protocol.send_response(protocol.accept(protocol.events_received()[0]))
        peer.sendall(b"".join(protocol.data_to_send()))
        while (frame := peer.recv(8, socket.MSG_WAITALL)).startswith(b"\x81\x82"):
            keys.append(frame[2:6])
            peer.sendall(b"\x81\x02hi")

    with servers.tcp_server(echo) as server:
        connect = {"id": "socket", "type": "ws_connect", "url": f"ws://{server.target}"}
        send = {"id": "load", "type": "ws_send", "connection": "socket", "text": "hi"}
        assert outcome(engine, connect, send | {"load": flat_out(30_000, count=20)}).load.ok == 20
    assert len(set(keys)) == 20


def test_a_load_assumes_http_and_warns_of_a_body_without_a_method():
    with http_server() as server:
        url = f"127.0.0.1:{server.port}/health"
        ended = signallab("load", url, "--body", "X", "--rate", "5", "--seconds", "0.2")
    assert server.requests[0].startswith(b"GET /health ") and "POST" in ended.err
