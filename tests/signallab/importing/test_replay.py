"""A log is replayed to real nginx, whose own log is the judge."""

import json
import re
import socket
import subprocess

import pytest

from bench.logs import arrivals, logging_nginx
from signallab.commands.runs import ExperimentRun
from signallab.documents.attaching import attach
from signallab.experiments.experiment import Experiment
from signallab.gate.fitting import fitted
from tests.hosts import SIGNALLAB, lab_host
from tests.mcp_front.wire import Wire
from tests.signallab.importing.test_access_log import get, line, profile_of

SERVER = """
location /gone { return 404; }
location /moved { return 301 /; }
location /broken { return 500; }
"""
ODD = ['/q?a="b"\\', "/{{base}}/{{counter}}", "//other.example/x", "/a/../café?%2F", "/gone/1"]
TOKEN = "Zk3v9QpL2mXw8RtY"


def send_raw(port, targets):
    for target in targets:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(f"GET {target} HTTP/1.0\r\n\r\n".encode())
            while connection.recv(4096):
                pass


def requests_in(folder):
    return [request for _, request in arrivals(folder)]


@pytest.fixture
def replay(lab, tmp_path):
    """Gives the result, and what nginx has got."""
    folders = (tmp_path / f"replay{n}" for n in range(9))

    def run(log, *, path="", request=(), speed=20, writes=False, **load):
        if isinstance(log, list):
            (tmp_path / "access.log").write_text("\n".join(log))
            log = tmp_path / "access.log"
        folder = next(folders)
        with logging_nginx(folder, SERVER) as server:
            options = {"base_url": server.url + path, "speed": speed, "writes": writes}
            document = lab.import_document(log, **options).document
            document["nodes"][0]["load"] |= load
            document["nodes"][0]["request"] |= request
            result = lab.run(document)
        done = result.loads["replay"]
        assert done.planned == done.sent + done.missed
        assert done.sent == sum(each.sent for each in done.steps)
        if done.missed and not load.get("goal"):  # The machine stood still for 50 ms.
            return run(log, path=path, request=request, speed=speed, writes=writes, **load)
        return result, requests_in(folder)

    return run


def test_nginx_s_own_log_at_twice_the_speed_gives_nginx_the_same_requests(lab, replay, tmp_path):
    first = tmp_path / "first"
    with logging_nginx(first, SERVER) as server:
        send_raw(server.port, ODD)
        url = server.url + "/items/{{counter}}"
        lab.load(url, rate=50, seconds=1, vary=True, concurrency=1)
    logged = requests_in(first)
    assert r"\x22" in (first / "combined.log").read_text() and len(logged) > 25

    result, again = replay(first / "combined.log", speed=2, concurrency=1)
    assert result.passed and again == logged
    load = result.loads["replay"]
    assert (load.planned, load.failed, load.statuses["404"]) == (len(logged), 0, 1)
    assert (load.steps[0].step, load.steps[0].sent) == ("GET /items/{id}", len(logged) - len(ODD))

    result, again = replay(first / "json.log", speed=2, processes=2)
    assert result.passed and sorted(again) == sorted(logged)
    assert result.loads["replay"].generator.processes == 2
    span_ms = 1000 * (arrivals(first)[-1][0] - arrivals(first)[0][0])
    assert result.loads["replay"].profile["duration_ms"] == pytest.approx(span_ms / 2, rel=0.1)


def test_a_status_is_no_failure_only_where_the_log_has_the_same(replay):
    lines = [get("/gone/1", status=404), get("/gone/2"), get("/moved", status=301)]
    lines += [get("/cached", status=304), get(f"/broken?token={TOKEN}", status=500), "garbage"]
    result, got = replay(lines * 10, thresholds=["GET /cached:error_rate<1"])
    load = result.loads["replay"]
    assert {each.step: each.failed for each in load.steps} == {
        "GET /gone/{id}": 10,
        "GET /moved": 0,
        "GET /cached": 0,
        "GET /broken": 10,
    }
    assert load.thresholds[0].held and len(got) == 50
    assert (result.error.code, result.error.params["step"]) == ("load.step_failed", "GET /broken")
    samples = {each.step: each.samples[0].request for each in load.failures}
    assert samples["GET /broken"].endswith("/broken?token=••••")
    assert f"500 GET /broken?token={TOKEN}" in got and TOKEN not in repr(result)
    assert "replay.bad_lines" in repr(result)


def test_the_node_s_request_and_the_load_s_settings_apply(replay):
    lines = [get("/a?b"), get("/api/c"), line("POST /d HTTP/1.1"), get("/never")]
    request = {"headers": {"X-Count": "{{counter}}"}}
    options = {"vary": True, "count": 3, "concurrency": 1, "goal": {"latency_ms": 9000}}
    result, got = replay(lines, path="/api?k=1", request=request, writes=True, **options)
    wanted = ["200 GET /api/a?b&k=1", "200 GET /api/c?k=1", "200 POST /api/d?k=1"]
    load = result.loads["replay"]
    assert load.planned == 3 and got == [each for each in wanted if each in got]
    assert len(got) == load.goodput.met == 3 - load.missed > 0
    assert load.goodput.share == pytest.approx(100 * len(got) / 3, abs=0.1)


def test_routes_that_are_binned_in_turns_are_all_counted_at_the_end(replay):
    result, got = replay([get(f"/v{n % 40}") for n in range(80)])
    load = result.loads["replay"]
    assert (load.sent, len(got), len(load.steps)) == (80, 80, 33)
    assert (load.steps[-1].step, load.steps[-1].sent) == ("other", 16)


def test_a_gate_shortens_a_replay_without_changing_its_speed(lab):
    document = lab.import_document("\n".join(get("/", n) for n in range(20)), speed=2).document
    command = ExperimentRun(attach(document, Experiment))
    for seconds, planned in ((1.8, 4), (60, 20)):
        profile = profile_of(fitted(command, seconds, None, may_lengthen=True).document)
        assert (profile.speed, profile.planned) == (2, planned)


def test_the_command_line_and_the_tools_replay_through_a_lab_host(tmp_path):
    (tmp_path / "host").mkdir()
    log = tmp_path / "access.log"
    log.write_text("\n".join(get(f"/{n % 2 * 'v1/'}items/{n}", n) for n in range(10)))
    with lab_host(tmp_path / "host") as host, logging_nginx(tmp_path / "nginx") as server:
        options = ["--base-url", server.url, "--speed", "20", "-o", "out/replay.yaml"]
        subprocess.run([SIGNALLAB, "import", log.name, *options], cwd=tmp_path, check=True)
        command = [SIGNALLAB, "run", tmp_path / "out/replay.yaml", *host.options]
        printed = subprocess.check_output(command, text=True)
        with Wire(SIGNALLAB, "mcp", *host.options) as wire:
            arguments = {"file": str(log), "base_url": server.url, "speed": 20}
            document = wire.call("import_document", **arguments)["document"]
            answer = wire.call("run_experiment", document=document)
    assert re.search(r"GET /items/\{id\} +[1-5] ", printed)
    assert "GET /items/{id}" in json.dumps(answer)
    assert len(set(requests_in(tmp_path / "nginx"))) == 10
