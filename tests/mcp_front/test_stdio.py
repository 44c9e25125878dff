"""The protocol on the wire, and how the server ends."""

import signal
import socket
import subprocess
import sys
import textwrap

import psutil
import pytest

from mcp_front.stdio import MAX_LINE
from tests.engines import PATIENCE_S, document, eventually, is_gone
from tests.hosts import SIGNALLAB
from tests.mcp_front.wire import Wire, lab_wire

LONG = document({"type": "delay", "ms": 60_000})
EMULATOR = {"protocol": "http", "bind": "127.0.0.1:0", "routes": []}


def is_batch(message):
    return isinstance(message, list)


@pytest.mark.parametrize(
    ("asked", "offered"),
    [("2024-11-05", "2024-11-05"), ("2025-03-26", "2025-03-26"), ("1999-01-01", "2025-11-25")],
)
def test_versions(tmp_path, asked, offered):
    with lab_wire(tmp_path, version=asked) as wire:
        assert wire.hello["protocolVersion"] == offered
        assert "describe_nodes" in wire.hello["instructions"]
        assert wire.call("list_templates")["templates"]


def test_a_batch_gets_one_array(embedded):
    ping, unknown = embedded.message("ping"), embedded.message("nothing")
    call = embedded.message("tools/call", name="list_jobs")
    embedded.write([ping, {"jsonrpc": "2.0", "method": "notifications/x"}, unknown, call, 5])
    answers = {each["id"]: each for each in embedded.take(is_batch)}
    assert len(answers) == 4
    assert answers[ping["id"]]["result"] == {}
    assert answers[unknown["id"]]["error"]["code"] == -32601
    assert answers[call["id"]]["result"]["structuredContent"]["jobs"] == []
    assert answers[None]["error"]["code"] == -32600


def test_a_cancelled_member_does_not_hold_its_batch_back(embedded):
    run = embedded.message("tools/call", name="run_experiment", arguments={"document": LONG})
    embedded.write([run, ping := embedded.message("ping")])
    embedded.notify("notifications/cancelled", requestId=run["id"])
    assert [each["id"] for each in embedded.take(is_batch)] == [ping["id"]]


DEEP = b"[" * 100_000 + b"]" * 100_000
BAD_LINES = {
    "not JSON": (b"{oops", None, -32700),
    "not UTF-8": (b'"\xff"', None, -32700),
    "empty batch": (b"[]", None, -32600),
    "no method": (b'{"jsonrpc":"2.0","id":"a"}', "a", -32600),
    "bad id": (b'{"jsonrpc":"2.0","id":[],"method":"ping"}', None, -32600),
    "deep": (b'{"jsonrpc":"2.0","id":"b","method":"ping","params":%b}' % DEEP, "b", -32700),
}


@pytest.mark.parametrize("name", BAD_LINES)
def test_a_bad_line_is_answered_and_the_next_is_served(embedded, name):
    line, number, code = BAD_LINES[name]
    embedded.write(line)
    assert embedded.answer(number)["error"]["code"] == code
    assert embedded.request("ping")["result"] == {}


def test_an_oversized_line_is_refused_under_its_id(embedded):
    embedded.write(b'{"method":"ping","params":{"a":"%b"},"id":"c"}' % (b"x" * MAX_LINE))
    assert "MiB" in embedded.answer("c")["error"]["message"]


def test_after_stdin_closes_calls_finish_and_then_jobs_stop(tmp_path):
    long_folder = tmp_path / ("t" * 150)
    long_folder.mkdir()
    with lab_wire(tmp_path, env={"TMPDIR": str(long_folder)}) as wire:
        wire.call("start_emulator", emulator=EMULATOR)
        started = psutil.Process(wire.process.pid).children(recursive=True)
        number = wire.begin("run_experiment", document=document({"type": "delay", "ms": 300}))
        wire.process.stdin.close()
        assert wire.result(number)["outcome"] == "passed"
        assert wire.process.wait(PATIENCE_S) == 0
    eventually(lambda: all(map(is_gone, started)))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_front_leaves_no_process_and_no_port(tmp_path, ending):
    with lab_wire(tmp_path) as wire:
        port = int(wire.call("start_emulator", emulator=EMULATOR)["local"].split(":")[1])
        wire.progress(wire.begin("run_experiment", document=LONG), "delay: running")
        front = psutil.Process(wire.process.pid)
        started = [front, *front.children(recursive=True)]
        front.send_signal(ending)
        eventually(lambda: all(map(is_gone, started)), seconds=10)
    with socket.socket() as client:
        assert client.connect_ex(("127.0.0.1", port))


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_run_on_a_lab_host_outlives_its_client(host, remote, ending):
    with Wire(SIGNALLAB, "mcp", *host.options) as wire:
        wire.progress(wire.begin("run_experiment", document=LONG), "delay: running")
        wire.process.send_signal(ending)
        wire.process.wait(PATIENCE_S)
    (job,) = remote.call("list_jobs")["jobs"]
    assert remote.call("get_run", job_id=job["id"], wait_seconds=0.2)["outcome"] == "running"


def test_stray_output_of_a_worker_or_a_tool_stays_off_the_wire(tmp_path):
    noisy = """
        import os
        if os.environ.get("NOISY"):
            os.register_at_fork(after_in_child=lambda: os.write(1, b"a worker's noise\\n"))
    """
    (tmp_path / "sitecustomize.py").write_text(textwrap.dedent(noisy))
    server = """
        from mcp_front.main import serve
        from mcp_front.tool import ToolResult, Arguments, ToolSet, Settings, tool
        from mcp_front.tools import LAB
        from signallab.client.embedded import EmbeddedClient
        from signallab.settings import engine_options

        @tool()
        async def shout(_: Arguments, call):
            print("a tool's noise", flush=True)
            raise RuntimeError("a bug")

        service = ToolSet("noisy", "", [shout, *LAB.tools])
        serve(lambda: EmbeddedClient(engine_options()), Settings(), service)
    """
    env = {"PYTHONPATH": str(tmp_path), "NOISY": "1"}
    with Wire(sys.executable, "-c", textwrap.dedent(server), env=env) as wire:
        assert wire.call("run_experiment", template="empty")["outcome"] == "passed"
        assert wire.fail("shout")["error"]["code"] == "engine.internal"


def test_stdin_may_be_empty():
    ended = subprocess.run([SIGNALLAB, "mcp"], stdin=subprocess.DEVNULL, capture_output=True)
    assert (ended.returncode, ended.stdout, ended.stderr) == (0, b"", b"")


def test_importing_the_entry_point_does_not_import_the_sdk():
    check = "import sys, cli_front.commands.mcp; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
