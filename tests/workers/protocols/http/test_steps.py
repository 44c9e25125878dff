import gzip
import hashlib
import re
import threading

import pytest
import trustme

from bench.peers import BODY, nginx
from tests.engines import last_step
from tests.workers.protocols.calls import http, refusal, request
from tests.workers.protocols.servers import http_server, tcp_server


def test_nginx_answers_over_tls_by_address_and_by_name(engine, certificates):
    names = 'location /names { return 200 "$ssl_server_name $http_host"; }'
    with nginx(certificate=certificates.server, server=names) as server:
        response = engine.call(request(server.url))
        named = engine.call(request(f"https://localhost:{server.port}/names"))
    assert (response.ok, response.status, response.status_text) == (True, 200, "OK")
    assert (response.body, response.body_bytes) == (BODY, len(BODY))
    assert dict(response.headers)["server"].startswith("nginx") and response.latency_ms > 0
    assert named.body == f"localhost localhost:{server.port}"


def test_a_certificate_from_a_stranger_or_for_another_host_is_refused(
    engine, certificates, tmp_path
):
    stranger = tmp_path / "stranger.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(stranger)
    for certificate, host in ((stranger, "127.0.0.1"), (certificates.server, "127.0.0.2")):
        with nginx(certificate=certificate, host=host) as server:
            assert engine.run(http(server.url)).error.code == "transport.tls"


def test_nginx_takes_our_basic_credentials(engine):
    guarded = "location /in { auth_basic lab; auth_basic_user_file users; empty_gif; }"
    with nginx(server=guarded) as server:
        (server.folder / "users").write_text("tester:{PLAIN}päss\n")
        statuses = [
            engine.call(request(f"{server.url}/in", auth=auth)).status
            for word in ("päss", "wrong")
            for auth in [{"scheme": "basic", "username": "tester", "password": word}]
        ]
    assert statuses == [200, 401]


def test_a_digest_challenge_is_answered_also_after_a_redirect(engine):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    def answer(seen):
        if seen.path == "/old":
            return 307, {"Location": "/new"}, ""
        said = dict(re.findall(r'(\w+)="?([^",]*)', seen.headers.get("Authorization", "")))
        middle = ("n0", said.get("nc", ""), said.get("cnonce", ""), "auth")
        if said.get("response") == md5(md5("me", "lab", "pw"), *middle, md5("PUT", "/new")):
            return 200, {}, seen.body
        return 401, {"WWW-Authenticate": 'Digest realm="lab", nonce="n0", qop="auth"'}, ""

    auth = {"scheme": "digest", "username": "me", "password": "pw"}
    with http_server(answer) as server:
        response = engine.call(request(f"{server.url}/old", method="PUT", body="b", auth=auth))
    assert (response.status, response.body) == (200, "b")


def test_a_request_arrives_as_written_and_any_status_passes(engine):
    headers = [["X-Twice", "1"], ["X-Twice", " 2 "], ["", "skipped"], ["X-Name", "é"]]
    auth = {"scheme": "bearer", "token": "t{{counter}}"}
    with http_server(lambda _: (503, {}, "")) as server:
        node = http(f"{server.url}/a b?q=é", method="post", headers=headers, body="ü", auth=auth)
        assert engine.run(node, {"type": "assert_status", "status": 503}).passed
    (seen,) = server.seen
    assert (seen.command, seen.path, seen.body) == ("POST", "/a%20b?q=%C3%A9", "ü")
    assert seen.headers.get_all("X-Twice") == ["1", "2"]
    assert seen.headers["X-Name"].encode("latin-1").decode() == "é"
    assert seen.headers["Authorization"] == "Bearer t1"


@pytest.mark.parametrize(("cookies", "sent"), [(True, "id=7"), (False, None)])
def test_cookies_are_kept_within_a_run_if_the_document_says_so(engine, cookies, sent):
    with http_server(lambda _: (200, {"Set-Cookie": "id=7"}, "")) as server:
        for _ in range(2):
            assert engine.run(http(server.url), http(server.url), cookies=cookies).passed
    assert [seen.headers["Cookie"] for seen in server.seen] == [None, sent] * 2


def test_a_cookie_that_is_not_ascii_comes_back_also_after_a_redirect(engine):
    cookie = "name=Zoë".encode().decode("latin-1")  # As http.server writes and reads its UTF-8.

    def answer(seen):
        if seen.path == "/login":
            return 302, {"Set-Cookie": cookie, "Location": "/home"}, ""
        return 200, {}, ""

    with http_server(answer) as server:
        assert engine.run(http(f"{server.url}/login"), http(server.url)).passed
    assert [seen.headers["Cookie"] for seen in server.seen] == [None, cookie, cookie]


def test_json_is_extracted_from_behind_a_byte_order_mark(engine):
    extract = {"type": "extract", "variable": "id", "from": "json", "expr": "id"}
    with http_server(lambda _: (200, {}, '\ufeff{"id": 7}')) as server:
        assert last_step(engine.run(http(server.url), extract), "extract").vars == {"id": 7}


def test_ten_redirects_are_followed_and_no_more(engine):
    def answer(seen):
        left = int(seen.path[1:])
        return (302, {"Location": f"/{left - 1}"}, "") if left else (200, {}, "there")

    with http_server(answer) as server:
        assert engine.call(request(f"{server.url}/10")).body == "there"
        assert engine.run(http(f"{server.url}/11")).error.code == "http.redirects"


def test_credentials_follow_a_redirect_on_their_own_server_only(engine):
    headers = {"Cookie": "a=1", "X-Api-Key": "k", "X-Trace": "t", "Content-Type": "text/plain"}
    with http_server(host="127.0.0.2") as other:
        onward = {"/": (307, "/next"), "/next": (303, other.url)}
        with http_server(
            lambda seen: (onward[seen.path][0], {"Location": onward[seen.path][1]}, "")
        ) as own:
            auth = {"scheme": "bearer", "token": "t"}
            engine.call(request(own.url, method="POST", body="b", headers=headers, auth=auth))
    second, (third,) = own.seen[1], other.seen
    assert (second.command, second.body) == ("POST", "b")
    assert {*headers, "Authorization"} <= set(second.headers)
    assert (third.command, third.body, third.headers["Host"]) == ("GET", "", other.target)
    assert set(third.headers) == {"Host", "Accept", "User-Agent", "X-Trace"}


def test_a_long_body_is_counted_whole_and_kept_in_part(engine):
    with http_server(lambda _: (200, {}, "x" * 1_000_000)) as server:
        response = engine.call(request(server.url))
    assert (len(response.body), response.body_bytes, response.truncated) == (2**18, 10**6, True)


def test_a_body_is_read_by_its_declared_encoding_and_charset(engine):
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/plain; charset=latin-1"}
    with http_server(lambda _: (200, headers, gzip.compress(b"caf\xe9"))) as server:
        assert engine.call(request(server.url)).body == "café"


def test_the_time_out_covers_a_body_that_trickles(engine):
    over = threading.Event()

    def trickle(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
        while not over.wait(0.02):
            connection.sendall(b".")

    with tcp_server(trickle) as server:
        try:
            response = engine.call(request(f"http://{server.target}", timeout_ms=200))
        finally:
            over.set()
    assert (response.status, response.cause) == (0, "timeout")


def test_no_answer_is_a_response_to_a_single_send_and_fails_a_step(engine, closed_port):
    url = f"http://127.0.0.1:{closed_port}"
    response = engine.call(request(url))
    assert (response.ok, response.status, response.cause) == (False, 0, "refused")
    assert str(closed_port) in response.error
    error = engine.run(http(url)).error
    assert (error.code, error.node, error.field.key) == ("transport.refused", "http", "url")


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        (b"", "transport.reset"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nshort", "transport.reset"),
        (b"SSH-2.0\r\n\r\n", "transport.failed"),
        (b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\nplain", "http.body_corrupt"),
        (b"HTTP/1.1 302 Go\r\nLocation: ftp://127.0.0.1/\r\n\r\n", "http.redirect_invalid"),
    ],
)
def test_a_broken_answer_has_a_code(engine, answer, code):
    with tcp_server(lambda peer: (peer.recv(4096), peer.sendall(answer))) as server:
        response = engine.call(request(f"http://{server.target}", auth={"scheme": "digest"}))
    assert (response.status, response.problem.code) == (0, code)


@pytest.mark.parametrize(
    "place",
    [
        {"headers": [["X-A", "{{v}}"]]},
        {"headers": [["X-{{v}}", "a"]]},
        {"auth": {"scheme": "bearer", "token": "{{v}}"}},
        {"auth": {"scheme": "digest", "username": "{{v}}"}},
        {"path": "/{{v}}"},
        {"path": "/", "headers": [["X-A", "{{v}}"]], "type": "ws_connect"},
        {"path": "/{{v}}", "type": "ws_connect"},
    ],
)
def test_a_rendered_value_cannot_add_a_line_to_a_head(engine, place):
    challenge = {"WWW-Authenticate": 'Digest realm="lab", nonce="n"'}
    with http_server(lambda _: (401, challenge, "a\r\nX-Added: yes")) as server:
        more = {key: value for key, value in place.items() if key != "path"}
        rest = server.target + place.get("path", "")
        node = {"url": f"ws://{rest}", **more} if "type" in more else http(f"http://{rest}", **more)
        extract = {"type": "extract", "variable": "v", "from": "body"}
        result = engine.run(http(server.url), extract, node | {"id": "second"})
    assert last_step(result, "second").state == "failed"
    assert not any("X-Added" in seen.headers for seen in server.seen)


def test_a_single_send_is_checked_but_is_no_template(engine):
    with http_server() as server:
        bad = refusal(engine, request(server.url, headers={"X-A": "a\r\nX-Added: yes"}))
        engine.call(request(server.url, method="POST", body="{{uuid}}"))
    assert (bad.code, bad.field.key, bad.field.index) == ("node.header_invalid", "headers", 1)
    assert [seen.body for seen in server.seen] == ["{{uuid}}"]
