"""Importing, saving, repeating and gating from the command line."""

import json
import re
import socket
from xml.etree import ElementTree

from bench.peers import nginx
from tests.cli_front.terminal import signallab


def test_an_imported_yaml_document_runs_and_its_report_repeats_it(tmp_path):
    env = {"SIGNALLAB_DATA_DIR": str(tmp_path), "SIGNALLAB_SECRET_TOKEN": "the-real-token"}
    line = "curl https://shop.test/ -H 'Authorization: Bearer hunter1'"
    made = signallab("import", line, "-o", "shop.yaml", cwd=tmp_path)
    assert (made.code, "SIGNALLAB_SECRET_TOKEN" in made.err) == (0, True)
    with nginx() as server:
        assert (
            signallab("run", tmp_path / "shop.yaml", "-p", f"base={server.url}", env=env).code == 0
        )
        (first,) = (tmp_path / "runs").glob("*.json")
        assert signallab("run", first, env=env).code == 0
    one, other = (json.loads(path.read_text()) for path in (tmp_path / "runs").glob("*.json"))
    assert (one["seed"], one["params"]) == (other["seed"], other["params"])
    assert "{{secret.TOKEN}}" in str(one["document"])


def test_the_gate_exits_1_and_writes_junit_and_markdown(tmp_path):
    options = ("--rate", 100, "--seconds", 0.1, "--junit", "gate.xml", "--markdown", "gate.md")
    with nginx(server="location /broken { return 503; }") as server:
        ended = signallab("gate", server.url, f"{server.url}/broken", *options, cwd=tmp_path)
    assert ended.code == 1
    failed = ElementTree.parse(tmp_path / "gate.xml").findall(".//testcase[failure]")
    assert [case.get("name") for case in failed] == ["error_rate"]
    assert (tmp_path / "gate.md").read_text().startswith("**Regression")


def test_a_hung_candidate_fails_the_gate_in_two_rounds_and_the_gate_is_kept(tmp_path):
    env = {"SIGNALLAB_DATA_DIR": str(tmp_path)}
    with nginx() as server, socket.create_server(("127.0.0.1", 0)) as deaf:
        hung = f"http://127.0.0.1:{deaf.getsockname()[1]}/"
        ended = signallab("gate", server.url, hung, "--max-seconds", 1, "--json", env=env)
    (result,) = ended.lines
    assert (ended.code, result["verdict"], result["rounds"]) == (1, "regression", 2)
    assert "gate.timed_out" in [each["code"] for each in result["warnings"]]
    assert re.search(rf"{result['name']}.*failed \(regression\)", signallab("runs", env=env).out)
    assert signallab("report", result["name"], "-o", tmp_path / "gate.md", env=env).code == 0
    assert "error_rate 0 → 100" in (tmp_path / "gate.md").read_text()


def test_a_gate_that_cannot_measure_exits_3_and_says_so_in_junit(tmp_path, closed_port):
    url = f"http://127.0.0.1:{closed_port}/"
    ended = signallab(
        "gate", url, url, "--rate", 50, "--seconds", 0.1, "--junit", tmp_path / "gate.xml"
    )
    assert ended.code == 3
    assert ElementTree.parse(tmp_path / "gate.xml").getroot().get("errors") == "1"
