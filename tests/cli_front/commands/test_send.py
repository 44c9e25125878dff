import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from pythonosc.osc_message import OscMessage
from websockets.sync.server import serve

from tests.cli_front.terminal import running, signallab
from tests.engines import PATIENCE_S

BINARY = bytes(range(256))


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.heard = self.headers
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(418)
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(BINARY)

    def log_message(self, *_):
        pass


def test_osc_arguments_get_their_types(udp):
    receiver, target = udp
    words = ["-5", "-.5", "3000000000", "i:7", "f:2", "d:0.1", "h:1", "s:8", "b:dead", "T", "F"]
    ended = signallab("send", "osc", target, "/a", *words, "--json", "N", "nan", "x:y")
    data = receiver.recv(1024)
    assert ended.lines == [{"type": "sent", "sent": True, "bytes": len(data)}]
    assert b",ifhifdhsbTFNss\0" in data
    values = [-5, -0.5, 3_000_000_000, 7, 2, 0.1, 1, "8", b"\xde\xad", True, False, None]
    assert OscMessage(data).params == [*values, "nan", "x:y"]


def test_an_options_value_may_look_like_an_option(udp):
    receiver, target = udp
    ended = signallab("send", "udp", target, "--text", "--json")
    assert receiver.recv(99) == b"--json"
    assert (ended.code, ended.out) == (0, f"Sent 6 bytes to {target}\n")


def test_fire_finds_a_signal_by_name(udp, tmp_path):
    receiver, target = udp
    body = {"transport": "udp", "target": target, "payload": {"kind": "hex", "hex": "01 ff"}}
    library = tmp_path / "signals.json"
    content = {"version": 2, "signals": [{"id": "go", "name": "Go Now", "body": body}]}
    library.write_text(json.dumps(content), "utf-16")
    (line,) = signallab("fire", "go now", "--library", library, "--json").lines
    assert (line["fired"], receiver.recv(99)) == ("go", b"\x01\xff")


def test_http_body_goes_to_stdout_and_a_wrong_status_fails(tmp_path):
    (tmp_path / "body").write_text("é\x1b\nend")
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        line = ("send", "http", "post", f"http://127.0.0.1:{server.server_port}/", "-H", "X-A: b:c")
        options = ("--body", "@body", "-u", "me:a:b", "--expect-status", 200)
        ended = signallab(*line, *options, cwd=tmp_path)
    assert (ended.code, ended.out) == (1, "é\x1b\nend")
    assert "418, not 200" in ended.err
    assert server.heard["X-A"] == "b:c"
    assert server.heard["Authorization"] == f"Basic {base64.b64encode(b'me:a:b').decode()}"


def test_a_binary_body_reaches_a_file_unchanged(tmp_path):
    with HTTPServer(("127.0.0.1", 0), Echo) as server, (tmp_path / "saved").open("wb") as saved:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        with running("send", "http", "GET", url, stdout=saved) as send:
            assert send.wait(PATIENCE_S) == 0
    assert (tmp_path / "saved").read_bytes() == BINARY


def test_no_answer_is_exit_1(closed_port):
    ended = signallab("send", "http", "GET", f"http://127.0.0.1:{closed_port}", "--json")
    assert (ended.code, ended.error["code"]) == (1, "transport.refused")
    assert "detail" not in ended.error


def test_ws_waits_for_the_matching_message():
    def answer(connection):
        asked = connection.recv()
        connection.send("noise")
        connection.send(f"got {asked}")
        list(connection)

    with serve(answer, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{server.socket.getsockname()[1]}"
        ended = signallab("send", "ws", url, "--text", "hi", "--expect", "got", "--timeout", 30_000)
    assert (ended.code, ended.out) == (0, "got hi\n")


def test_mqtt_reaches_an_emulated_broker():
    with running("emulate", "mqtt-broker", "--bind", "127.0.0.1:0", "--json") as broker:
        local = broker.until(type="started")["local"]
        assert signallab("send", "mqtt", local, "a/b", "on", "--qos", 1).code == 0
        heard = broker.until(type="exchange")["data"]
        assert broker.end().code == 0
    assert (heard["topic"], heard["payload"], heard["qos"]) == ("a/b", "on", 1)
