import subprocess
import sys

USERS_TESTS = """
def test_each_single_send(lab):
    def start(protocol, **more):
        return lab.start_emulator({"protocol": protocol, "bind": "127.0.0.1:0", **more})

    api = start("http", routes=[{"path": "/", "responses": [{"body": "{{request.json.a}}"}]}])
    assert lab.send_http(api.local, method="POST", body={"a": "é"}).body == "é"
    assert lab.send_udp(start("udp").local, b"\\xff\\0").bytes == 2
    assert lab.send_osc(start("osc").local, "/a", [1, b"x"]) == 20
    socket = start("ws", rules=[{"reply": {"kind": "text", "text": "pong"}}])
    assert lab.send_ws(f"ws://{socket.local}/", "ping", expect="po").reply.text == "pong"
    broker = start("mqtt")
    lab.send_mqtt(broker.local, "lamp", {"on": True}, qos=1)
    assert "lamp" in broker.exchanges().exchanges[-1].request


def test_what_the_first_started_has_been_stopped(lab):
    assert lab.jobs() == []
"""


def test_a_users_tests_get_a_lab(tmp_path, monkeypatch):
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "signallab.pytest_plugin"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert "2 passed" in done.stdout, done.stdout
