import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from bench.peers import program
from tests.cli_front.probe import odd_server
from tests.cli_front.terminal import running, signallab
from tests.engines import document, eventually, is_gone
from tests.hosts import lab_host
from tests.mcp_front.wire import TOOL_NAMES
from tests.node import package

ODD = ("--", sys.executable, odd_server.__file__)


@pytest.fixture(autouse=True)
def runtime(tmp_path, monkeypatch):
    """A session of the test's own, in a folder too long for a socket's path."""
    folder = tmp_path / ("r" * 120)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(folder))
    yield folder
    probe("stop")


def probe(*args, **options):
    return signallab("probe", *args, **options)


def call(name, **arguments):
    ended = probe("call", name, json.dumps(arguments))
    assert ended.code == 0, ended.err
    return json.loads(ended.out.removeprefix("[isError]\n"))


def test_our_own_server_keeps_its_jobs_and_is_clean():
    assert probe("start", "--fixture", "crasher").code == 0
    started = call("startCrasher", delaySeconds=600)["structuredContent"]
    assert call("poke", url=started["url"])["structuredContent"]["alive"] is True
    doomed = probe("call", "startDoomed")
    assert (doomed.code, doomed.out.splitlines()[0]) == (0, "[isError]")
    linted = probe("lint")
    # The fixture adds three tools.
    assert linted.code == 0 and f"{len(TOOL_NAMES) + 3} tools" in linted.out

    long = json.dumps({"document": document({"type": "delay", "ms": 60_000})})
    with running("probe", "call", "run_experiment", long) as waiting:
        eventually(lambda: "delay: running" in probe("logs").out)
        waiting.end()
    jobs = eventually(lambda: call("list_jobs")["structuredContent"]["ended"][1:2])
    assert jobs[0]["label"] == "doomed"  # Ctrl+C cancelled the run, which ended after it.

    (job,) = call("list_jobs")["structuredContent"]["jobs"]
    crasher = psutil.Process(job["pid"])
    assert probe("stop").code == 0
    eventually(lambda: is_gone(crasher))
    assert probe("tools", "--json").error["code"] == "probe.no_session"


def test_a_lab_host_through_engine(tmp_path):
    with lab_host(tmp_path / "host") as host:
        probe("start", "--engine", host.url, env={"SIGNALLAB_TOKEN": host.token})
        run = call("run_experiment", template="empty")["structuredContent"]
    assert Path(run["report_path"]).parent == host.data_dir / "runs"


def test_a_server_of_the_mcp_project(tmp_path):
    server = package("@modelcontextprotocol/server-memory") / "dist" / "index.js"
    env = {"MEMORY_FILE_PATH": str(tmp_path / "memory.jsonl")}
    probe("start", "--", program("node"), server, env=env)
    assert "read_graph" in [tool["name"] for tool in json.loads(probe("tools").out)["tools"]]
    call("create_entities", entities=[{"name": "desk", "entityType": "osc", "observations": []}])
    assert "desk" in call("read_graph")["content"][0]["text"]
    assert "stdio" in probe("logs").out


def test_a_call_waits_for_a_slow_server_and_gets_every_page_verbatim(tmp_path):
    probe("start", *ODD, "slow", tmp_path / "go")
    with ThreadPoolExecutor() as pool:
        listing = pool.submit(probe, "tools", "--json")
        assert probe("logs").code == 0
        assert not listing.done()
        (tmp_path / "go").touch()
    assert listing.result().lines == list(odd_server.PAGES.values())
    linted = probe("lint", "--json")
    assert linted.code == 1
    assert [each["code"] for each in linted.lines[0]["problems"]] == ["lint.stdout", "lint.name"]


@pytest.mark.parametrize(
    ("manner", "said"), [("dead", ("exit 4", "no configuration")), ("refusing", ("not today",))]
)
def test_a_failed_initialisation_is_told_to_later_calls(manner, said):
    probe("start", *ODD, manner)
    ended = probe("call", "fine")
    assert ended.code == 3
    assert all(part in ended.err for part in said)
    assert probe("logs").code == 0


def test_a_server_that_dies_half_way():
    probe("start", *ODD, "prompt")
    assert "Unknown tool" in probe("call", "nothing").err
    for ended in (probe("call", "die", "--json"), probe("tools", "--json")):
        assert (ended.error["code"], ended.error["params"]["exit"]) == ("probe.died", 5)
        assert "out of cheese" in ended.error["message"]
    assert "out of cheese" in probe("logs").out


def test_odd_answers_and_an_odd_death_leave_no_call_waiting():
    probe("start", *ODD, "prompt")
    assert call("halve")["content"][0]["text"] == "cut \ud83d"
    assert "Parse error" in probe("call", "garble").err
    assert probe("call", "flood", "--json").error["code"] == "probe.too_long"
    error = probe("call", "orphan", "--json").error
    assert error["code"] == "probe.died"
    with suppress(psutil.NoSuchProcess):
        orphan = psutil.Process(int(error["detail"]))
        eventually(lambda: is_gone(orphan))


def test_a_new_session_ends_all_that_a_deaf_one_started():
    probe("start", *ODD, "prompt")
    started = list(map(psutil.Process, call("spawn")["pids"]))
    started.append(started[0].parent())
    probe("start", *ODD, "prompt")
    eventually(lambda: all(map(is_gone, started)))
    assert probe("tools").code == 0


def test_mistakes(runtime):
    assert probe("call", "fine", "[1]").code == 2
    assert "line 1" in probe("call", "fine", "{oops").err
    assert "no-such-program" in probe("start", "--", "no-such-program").err
    (runtime / f"signallab-probe-{os.getuid()}").mkdir(parents=True, exist_ok=True)
    (runtime / f"signallab-probe-{os.getuid()}").chmod(0o755)
    assert probe("tools", "--json").error["code"] == "probe.folder_unsafe"
