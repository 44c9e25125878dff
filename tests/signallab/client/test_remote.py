"""RemoteClient against servers that are not a healthy lab host."""

import json
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

import pytest

from signallab.client.blocking import BlockingClient
from signallab.client.remote import RemoteClient
from signallab.commands.jobs import JobLogs, JobsEnded, JobsList
from signallab.commands.runs import ExperimentCheck, ExperimentRun, RunReport, RunsList, Validity
from signallab.errors import LabError
from signallab.problems import Exit, exit_code
from tests.engines import PATIENCE_S
from tests.hosts import QUICK, SIGNALLAB

UNKNOWN = (422, "application/json", '{"code": "command.unknown"}')


@contextmanager
def scripted(answers):
    """A client of a server that knows these paths only, and the list of what it was asked."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            asked.append((unquote(self.path), json.loads(body or "null")))
            answer = answers.get(asked[-1][0], UNKNOWN)
            if not isinstance(answer, tuple):
                answer = (200, "application/json", json.dumps(answer))
            head = f"HTTP/1.0 {answer[0]} -\r\nContent-Type: {answer[1]}\r\n\r\n"
            self.wfile.write(f"{head}{answer[2]}".encode())

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/"
            with BlockingClient(RemoteClient(url, None)) as client:
                yield client, asked
        finally:
            server.shutdown()


def failure(client, command):
    error = client.submit(command).exception(PATIENCE_S)
    assert exit_code(error.problem) == Exit.BLOCKED
    assert error.code not in str(error)
    return error.code


def test_our_own_commands_fall_back_on_signal_labs():
    run = {"experiment": "Old", "outcome": "passed", "started_ms": 1, "ended_ms": 2, "seed": 3}
    facts = dict.fromkeys(("version", "mode", "os", "arch"), "") | {"secrets_writable": False}
    answers = {
        "/api/invoke/experiment_validate": [],
        "/api/invoke/experiment_runs": [run | {"name": "r.json", "profile": None, "loads": []}],
        "/api/invoke/app_info": facts | {"data_dir": "/data"},
        "/api/files?path=/data/runs/r.json": run | {"version": 5},
    }
    with scripted(answers) as (client, asked):
        assert client.call(ExperimentCheck(QUICK, profile="lab")) == Validity("Test", [], [])
        assert asked[-1][1] == {"document": QUICK | {"profile": "lab"}}
        assert [each.name for each in client.call(RunsList("Old")).runs] == ["r.json"]
        assert asked[-1][1] == {"name": "Old"}
        assert client.call(RunReport("r")).experiment == "Old"
        assert client.call(JobsEnded()) == []
        with pytest.raises(LabError, match=r"cannot do that.*job_logs"):
            client.call(JobLogs(1))


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ((200, "text/html", "<h1>Welcome</h1>"), "server.unexpected"),
        ((502, "text/html", "<h1>Bad gateway</h1>"), "server.unexpected"),
        ((404, "application/json", '{"detail": "Not Found"}'), "server.unexpected"),
        ((200, "application/json", "[1]"), "server.unexpected"),
        ((200, "application/x-ndjson", '{"type": "new"}\n{"type": "ende'), "server.lost"),
    ],
)
def test_a_strange_answer_is_a_clear_error(answer, code):
    with scripted({"/api/run": answer}) as (client, _):
        assert failure(client, ExperimentRun(QUICK)) == code


def test_a_silent_server_is_lost():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"http://127.0.0.1:{mute.getsockname()[1]}"
        with BlockingClient(RemoteClient(url, None, silence_s=0.2)) as client:
            assert failure(client, JobsList()) == "server.silent"


def test_an_unreachable_server_is_exit_code_3(closed_port):
    command = [SIGNALLAB, "jobs", "--server", f"http://me:hidden@127.0.0.1:{closed_port}"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S)
    assert ended.returncode == 3
    assert f"http://127.0.0.1:{closed_port} cannot be reached" in ended.stderr
    assert "hidden" not in ended.stderr


def test_proxy_variables_are_ignored(closed_port, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "")
    with scripted({"/api/invoke/jobs_list": []}) as (client, _):
        assert client.call(JobsList()) == []


def test_httpx_is_imported_by_the_first_call_only():
    script = "import sys, signallab.client.remote; sys.exit('httpx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
