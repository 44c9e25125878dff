"""Requests through tinyproxy, and through proxies that misbehave."""

import shutil
import socket
import subprocess
from base64 import b64encode
from pathlib import Path
from types import SimpleNamespace

import pytest

from bench.peers import nginx
from signallab.errors import LabError
from signallab.load.quick import load_document
from signallab.network.proxies import parse_proxy
from tests.engines import Engine, eventually, fixed_port
from tests.workers.load.targets import flat_out, outcome
from tests.workers.protocols.calls import http, refusal, request
from tests.workers.protocols.http2_servers import http2_server, says_ok
from tests.workers.protocols.servers import http_server, tcp_server

PASSWORD = "tiny-s3same.42"


@pytest.fixture(scope="module")
def proxy(tmp_path_factory):
    if not shutil.which("tinyproxy"):
        pytest.skip("tinyproxy is not installed")
    folder, port = tmp_path_factory.mktemp("tinyproxy"), fixed_port()
    settings = f'Listen 127.0.0.1\nPort {port}\nBasicAuth ann {PASSWORD}\nLogFile "{folder}/log"\n'
    (folder / "conf").write_text(settings + "LogLevel Connect\nTimeout 30\nMaxClients 50\n")

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(["tinyproxy", "-d", "-c", folder / "conf"]) as process:
        try:
            eventually(listens)
            address = f"127.0.0.1:{port}"
            url = f"http://ann:{PASSWORD}@{address}"
            yield SimpleNamespace(address=address, url=url, log=(folder / "log").read_text)
        finally:
            process.kill()


def test_a_plain_request_and_its_redirect_go_through_with_their_whole_urls(engine, proxy):
    with (
        http_server() as other,
        http_server(lambda _: (307, {"Location": f"{other.url}/b"}, "")) as first,
    ):
        sent = request(f"{first.url}/a?q=1", proxy=proxy.url, method="POST", body="x")
        assert engine.call(sent).body == "ok"
    assert f"POST {first.url}/a?q=1 HTTP/1.1" in proxy.log()
    assert f"POST {other.url}/b HTTP/1.1" in proxy.log()
    assert other.seen[0].body == "x"


@pytest.mark.parametrize("version", ["1.1", "2"])
def test_tls_goes_through_a_tunnel_once_and_under_load(engine, proxy, certificates, version):
    config = 'location /who { return 200 "$server_protocol [$http_proxy_authorization]"; }'
    with nginx(certificate=certificates.server, listen="http2", server=config, log=True) as server:
        url, way = f"https://127.0.0.1:{server.port}/who", {"proxy": proxy.url, "version": version}
        answer = engine.call(request(url, **way))
        load = flat_out(30_000, count=40, concurrency=2)
        measured = outcome(engine, http(url, **way) | {"id": "load", "load": load}).load
        assert len(server.requests()) == 41
    assert (answer.version, answer.body[-2:], measured.ok) == (version, "[]", 40)
    tunnels = proxy.log().count(f"CONNECT 127.0.0.1:{server.port} ")
    assert tunnels == 1 + (2 if version == "1.1" else 1)


def test_posts_survive_a_proxy_that_closes_after_each_answer(engine, proxy):
    with http_server() as server:
        node = http(server.url, proxy=proxy.url, method="POST", body="x")
        load = engine.run(node | {"load": flat_out(30_000, count=30)}).loads["http"]
    assert (load.statuses, len(server.seen)) == ({"200": 30}, 30)


def test_a_connection_to_a_proxy_that_keeps_it_alive_is_reused(engine):
    with http_server(lambda _: (200, {"Connection": "Keep-Alive"}, "ok")) as own:
        node = http(own.url, proxy=own.target) | {"load": flat_out(30_000, count=5)}
        assert engine.run(node).loads["http"].ok == 5
    assert len({each.client_address for each in own.seen}) == 1
    assert own.seen[0].path == f"{own.url}/"


def test_http2_without_tls_and_connect_to_take_a_tunnel(engine, proxy):
    with http2_server(says_ok) as second, http_server() as first:
        assert engine.call(request(second.url, proxy=proxy.url, version="2")).body == "ok"
        elsewhere = request("http://shop.test/", proxy=proxy.url, connect_to=first.target)
        assert engine.call(elsewhere).body == "ok"
    assert first.seen[0].headers["Host"] == "shop.test"
    assert "Proxy-Authorization" not in first.seen[0].headers
    assert all(f"CONNECT {each.target} " in proxy.log() for each in (first, second))


def test_the_proxys_password_is_in_no_result_or_report(engine, proxy):
    with http_server(lambda _: (500, {}, "no")) as server:
        node = http(server.url, proxy=proxy.url) | {"load": flat_out(30_000, count=5)}
        result = engine.run(node)
    assert result.loads["http"].statuses == {"500": len(server.seen)} == {"500": 5}
    kept = repr(result) + Path(result.report_path).read_text()
    assert PASSWORD not in kept
    assert b64encode(f"ann:{PASSWORD}".encode()).decode() not in kept
    assert f"@{proxy.address}" in kept


def test_errors_name_the_proxy(engine, proxy, closed_port):
    def failure(through):
        answer = engine.call(request(f"https://127.0.0.1:{closed_port}/", proxy=through))
        return answer.problem.code, answer.problem.params

    refused = "http.proxy_refused", {"proxy": proxy.address, "status": 407}
    assert failure(proxy.address) == refused
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        gone = f"127.0.0.1:{holder.getsockname()[1]}"
        assert failure(gone) == ("transport.refused", {"target": gone})
    with tcp_server(lambda peer: (peer.recv(999), peer.sendall(b"SSH-2.0\r\n"))) as other:
        assert failure(other.target) == ("http.proxy_not_http", {"proxy": other.target})


def test_what_follows_the_tunnels_head_is_the_targets(engine):
    def talk(peer):
        peer.recv(999)
        peer.sendall(b"HTTP/1.1 100 Wait\r\n\r\nHTTP/1.0 200 OK\r\n\r")
        peer.sendall(b"\nHTTP/1.1 201 Early\r\nContent-Length: 0\r\n\r\n")
        peer.recv(999)

    with tcp_server(talk) as own:
        sent = request("http://shop.test/", proxy=own.target, connect_to=own.target)
        assert engine.call(sent).status == 201


def test_a_load_that_cannot_use_the_proxy_does_not_go_around_it():
    with pytest.raises(LabError) as refused:
        load_document("ws://127.0.0.1:8080/", max=True, request={"proxy": "127.0.0.1:3128"})
    assert refused.value.code == "load.proxy_unsupported"


def test_the_proxy_and_the_target_must_both_be_inside_the_fence(tmp_path):
    with (
        Engine(tmp_path, allow_targets=["127.0.0.1"]) as fenced,
        http_server() as inside,
        http_server(host="127.0.0.2") as outside,
    ):
        for target, through in ((inside, outside), (outside, inside)):
            problem = refusal(fenced, request(target.url, proxy=through.target))
            assert (problem.code, problem.params["address"]) == ("target.not_allowed", "127.0.0.2")
    assert inside.seen == outside.seen == []


@pytest.mark.parametrize(
    ("text", "address", "login"),
    [
        ("proxy.test:3128", "proxy.test:3128", None),
        ("HTTP://[::1]/", "[::1]:80", None),
        ("http://ann:a%2Fb@c@proxy.test:1", "proxy.test:1", b"ann:a/b@c"),
        ("http://ann@proxy.test:1", "proxy.test:1", b"ann:"),
    ],
)
def test_how_a_proxy_is_written(text, address, login):
    assert (str(parse_proxy(text).address), parse_proxy(text).login) == (address, login)


@pytest.mark.parametrize(
    "text", ["ann:hush@proxy.test:1", "socks5://ann:hush@proxy.test", "https://hush.test", "hush/x"]
)
def test_a_wrong_proxy_is_not_quoted(text):
    with pytest.raises(LabError) as refused:
        parse_proxy(text)
    assert refused.value.code == "node.proxy_invalid"
    assert "hush" not in str(refused.value)
