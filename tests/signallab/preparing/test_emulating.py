"""Emulators as a user of `Lab` meets them."""

import gzip
import json
import queue
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest

import signallab
from tests.engines import PATIENCE_S, eventually
from tests.workers.emulators.emulated import route

HTTP = {"protocol": "http", "bind": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with signallab.Lab(data_dir=folder, allow_targets=["127.0.0.1"]) as shared:
        yield shared


def client_of(url, **options):
    return httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE_S, **options)


@contextmanager
def app(answer):
    """A server of the standard library. `answer(request, body)` gives status, headers and body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, headers, body = answer(self, sent)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def test_a_payment_api_over_https_with_a_webhook_and_a_changed_route(lab):
    hooks = queue.SimpleQueue()

    def receive(_, body):
        hooks.put(json.loads(body))
        return 204, {}, b""

    paid = {"url": "{{item.notify}}", "body": {"type": "paid", "order": "{{item.id}}"}}
    orders = {"path": "/orders", "defaults": {"id": "ord_{{counter}}"}, "then": [{"http": paid}]}
    payments = HTTP | {"tls": True, "resources": [orders]}
    with (
        app(receive) as shop,
        lab.start_emulator(payments) as api,
        client_of(api.url, verify=api.ssl_context()) as client,
    ):
        assert api.url.startswith("https://")
        created = client.post("/orders", json={"amount": 12, "notify": shop})
        assert (created.status_code, created.json()["id"]) == (201, "ord_1")
        assert client.get(created.headers["location"]).json()["amount"] == 12
        assert hooks.get(timeout=PATIENCE_S) == {"type": "paid", "order": "ord_1"}

        api.update(payments | {"routes": [route("POST /orders", status=402)]})

        assert client.post("/orders", json={"amount": 99}).status_code == 402
        assert client.get("/orders/ord_1").status_code == 200
        posts = api.exchanges(where={"method": "POST"}).exchanges
        assert [(each.data["json"]["amount"], each.status) for each in posts] == [
            (12, 201),
            (99, 402),
        ]
        assert len({each.peer for each in api.exchanges().exchanges}) == 1
        assert eventually(lambda: api.exchanges().exchanges[0].then[0].status) == 204
        assert api.state().resources["/orders"].count == 1
        api.reset_state({"mode": "test"})
        assert (client.get("/orders").json(), api.state().values) == ([], {"mode": "test"})


def test_an_update_keeps_what_did_not_change_and_a_refused_one_keeps_all(lab):
    turns = {"path": "/turns", "responses": [{"body": "first"}, {"body": "later"}]}
    unique = route("GET /id", body="{{uuid}}")
    with (
        lab.start_emulator(HTTP | {"routes": [unique, turns]}) as api,
        client_of(api.url) as client,
    ):
        before = client.get("/id").text
        assert client.get("/turns").text == "first"
        changed = route("GET /id", body="{{uuid}}", status=201)
        api.update({"protocol": "http", "routes": [changed, route("GET /new"), turns]})
        assert client.get("/id").text != before
        for wrong, code in (
            ({"routes": [route("GET /", body="{{nobody}}")]}, "name.unknown"),
            ({"tls": True}, "emulator.needs_restart"),
            ({"protocol": "tcp"}, "emulator.needs_restart"),
            ({"proxy": "http://127.0.0.2:1", "state": {"new": 1}}, "target.not_allowed"),
        ):
            with pytest.raises(signallab.LabError) as refused:
                api.update(HTTP | wrong)
            assert refused.value.code == code
        assert (client.get("/turns").text, api.state().values) == ("later", {})
        seen = api.exchanges()
        assert (seen.counts.hits, [each.rule for each in seen.exchanges]) == (
            [1, 0, 2],
            [1, 2, 1, 3],
        )


def test_a_webhook_stays_within_the_fence(lab):
    hook = route("GET /", then=[{"http": {"url": "http://127.0.0.2:{{request.query.port}}"}}])
    with lab.start_emulator(HTTP | {"routes": [hook]}) as api, client_of(api.url) as client:
        with lab.start_emulator(HTTP, bind="127.0.0.2:0") as outside:
            client.get("/", params={"port": outside.local.split(":")[1]})
            error = eventually(lambda: api.exchanges().exchanges[0].then[0].error)
        assert (error.code, outside.exchanges().counts.total) == ("target.not_allowed", 0)


def test_an_unknown_key_is_a_warning_as_on_the_other_fronts(lab):
    with pytest.warns(signallab.LabWarning, match="delay_ms"):
        api = lab.start_emulator(HTTP | {"routes": [route("GET /", dealy_ms=5)]})
    with api, pytest.warns(signallab.LabWarning):
        assert [each.code for each in api.warnings] == ["doc.key_unknown"]
        assert [each.code for each in api.update(HTTP | {"bind": "127.0.0.1:1"})] == [
            "emulator.bind_kept"
        ]


def test_a_file_is_sent_as_it_is(lab, tmp_path):
    content = b"\x89PNG{{not a template}}\x80" * 20_000
    (tmp_path / "logo.png").write_bytes(content)
    document = HTTP | {"routes": [route("GET /logo", body_file="logo.png")]}
    (tmp_path / "site.json").write_text(json.dumps(document))
    with (
        lab.start_emulator(tmp_path / "site.json", bind="127.0.0.1:0") as api,
        client_of(api.url) as client,
    ):
        got = client.get("/logo")
    assert (got.content, got.headers["content-type"]) == (content, "image/png")


def test_a_recording_replays_with_the_app_stopped_and_without_credentials(lab, tmp_path):
    served = iter(range(9))  # Counts every request, so each answer to /visits differs.

    def answer(request, body):
        return {
            "/users?page=1": (200, {"Content-Type": "application/json"}, b'["{{ann}}"]'),
            "/users?page=2": (200, {"Content-Encoding": "gzip"}, gzip.compress(b'["bob"]')),
            "/logo": (200, {"Content-Length": "2"}, b"\x80\xfe"),
            "/visits": (201, {"Set-Cookie": "sid=cookie-value-1"}, b"%d" % next(served)),
        }.get(request.path, (404, {}, b"gone"))

    def browse(url):
        with client_of(url, headers={"Authorization": "Bearer token-value-1"}) as client:
            paths = ("/users?page=1", "/users?page=2", "/logo", "/a:b/c%20d")
            answers = [*map(client.get, paths), client.post("/visits"), client.post("/visits")]
        return [(each.status_code, each.content) for each in answers]

    with app(answer) as real, lab.start_emulator(HTTP | {"proxy": real}) as recorder:
        seen = browse(recorder.url)
        document = recorder.recording()
    assert seen[1:] == [
        (200, b'["bob"]'),
        (200, b"\x80\xfe"),
        (404, b"gone"),
        (201, b"4"),
        (201, b"5"),
    ]
    assert "-value-1" not in json.dumps(document)
    with lab.start_emulator(document, bind="127.0.0.1:0") as replay:
        assert browse(replay.url) == seen
        assert replay.exchanges().counts.unmatched == 0
