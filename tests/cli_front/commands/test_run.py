import json
import os
import pty
import socket
from contextlib import suppress
from xml.etree import ElementTree

import pytest

from signallab.results.runs import read_report
from tests.cli_front.terminal import running, signallab
from tests.engines import document

CHECK = {"id": "check", "type": "assert_value", "value": "{{a}}", "op": "eq", "expected": "1"}
AFTER = {"id": "after", "type": "delay", "ms": 1}


@pytest.fixture
def write(tmp_path):
    def written(*nodes, file="test.json", **more):
        (tmp_path / file).write_text(json.dumps(document(*nodes, **more)))
        return tmp_path / file

    return written


@pytest.fixture
def sink():
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        yield f"udp://127.0.0.1:{udp.getsockname()[1]}"


def cases(suite):
    """Each case's name, with the tag and type of what it holds."""
    return {
        case.get("name"): [(each.tag, each.get("type")) for each in case if each.get("message")]
        for case in suite.iter("testcase")
    }


def test_a_template_passes_and_is_listed(tmp_path):
    data = ("--data-dir", tmp_path / "data")
    ended = signallab("run", "empty", "--seed", 7, "--report", tmp_path / "copy.json", *data)
    assert ended.code == 0
    assert ended.out.startswith("Empty: passed")
    assert "start" in ended.err
    assert "\x1b" not in ended.out + ended.err
    (stored,) = (tmp_path / "data" / "runs").glob("*.json")
    assert read_report(tmp_path / "copy.json") == read_report(stored)
    assert read_report(stored).seed == 7
    assert signallab("runs", *data).out.splitlines()[1].startswith(stored.name)


def test_a_matrix_as_json_lines_with_fail_fast(write, tmp_path):
    file = write(CHECK, AFTER, params={"a": "0"})
    records = ("--junit", tmp_path / "new" / "junit.xml", "--report", tmp_path / "reports")
    ended = signallab("--json", "run", file, "-m", "a=1,2,1", "--fail-fast", *records)
    assert (ended.code, ended.err) == (1, "")
    kinds = [line["type"] for line in ended.lines if line["type"] != "step"]
    assert kinds == ["started", "ended", "started", "ended", "summary"]
    passed, failed = ended.of_type("ended")
    assert (passed["outcome"], passed["file"], passed["matrix"]) == (
        "passed",
        str(file),
        {"a": "1"},
    )
    assert len(ended.of_type("step")) == len(passed["steps"]) + len(failed["steps"])
    counts = {"total": 3, "passed": 1, "failed": 1, "not_started": 1, "exit_code": 1}
    assert ended.lines[-1] == {"type": "summary", **counts}
    copies = {path.name for path in (tmp_path / "reports").iterdir()}
    assert copies == {passed["name"], failed["name"]}

    root = ElementTree.parse(tmp_path / "new" / "junit.xml").getroot()
    assert [suite.get("name") for suite in root] == ["Test [a=1]", "Test [a=2]", "Test [a=1]"]
    assert cases(root[1]) == {
        "start": [],
        "check": [("failure", failed["error"]["code"])],
        "after": [("skipped", None)],
        "end": [("skipped", None)],
    }
    assert [root.get(key) for key in ("tests", "failures")] == ["12", "1"]
    assert sum(int(suite.get("skipped")) for suite in root) == 6


def test_a_failure_prints_its_seed_and_users_text_stays_text(write, tmp_path):
    name = "::warning::<a>&\x1b[2J\uffff\n::error::[/red]"
    file = write(CHECK, name=name, params={"a": "]]>\x01"}, seed=4242)
    junit = tmp_path / "junit.xml"
    ended = signallab("run", file, "--junit", junit, env={"GITHUB_ACTIONS": "true"})
    assert ended.code == 1
    assert "--seed 4242" in ended.err
    shown = ended.out + ended.err
    assert not set(shown) & {"\x1b", "\x01"}
    (annotation,) = [line for line in shown.splitlines() if line.lstrip().startswith("::")]
    assert annotation.startswith("::error title=%3A%3Awarning")
    assert "check" in annotation
    assert ElementTree.parse(junit).getroot()[0].get("name").startswith("::warning::<a>&\\x1b")


def test_nothing_runs_unless_everything_is_valid(write, tmp_path):
    wrong, junit = write({"type": "dealy"}), tmp_path / "junit.xml"
    ended = signallab("run", "empty", wrong, "emty", "--json", "--junit", junit)
    assert ended.code == 2
    *errors, summary = ended.lines
    counts = {"total": 3, "passed": 0, "failed": 0, "not_started": 3, "exit_code": 2}
    assert summary == {"type": "summary", **counts}
    assert [(line["type"], line["file"]) for line in errors] == [
        ("error", str(wrong)),
        ("error", "emty"),
    ]
    assert [line["error"]["params"]["nearest"] for line in errors] == ["delay", "empty"]
    assert ElementTree.parse(junit).getroot().get("errors") == "2"


def test_validate_goes_on_after_a_missing_secret(write):
    secret = write(CHECK | {"value": "{{secret.CLI_ABSENT}}"})
    ended = signallab("validate", secret, "empty")
    assert (ended.code, ended.out) == (2, "empty: valid\n")
    assert "CLI_ABSENT" in ended.err


def test_a_taken_port_is_not_started_and_outranks_a_failure(write, sink):
    wait = {"type": "wait_udp", "bind": sink.removeprefix("udp://")}
    slow = write({"id": "pause", "type": "delay", "ms": 900}, AFTER | {"ms": 60_000}, file="s.json")
    ended = signallab("run", write(wait), slow, "--timeout", 1, "--json")
    assert (ended.code, ended.error["code"]) == (3, "transport.address_in_use")
    assert ended.of_type("ended")[0]["error"]["code"] == "run.timeout"
    assert [ended.lines[-1][key] for key in ("passed", "failed", "not_started")] == [0, 1, 1]


def test_a_load_without_its_cluster_could_not_run(sink):
    line = ("load", sink, "--rate", 10, "--seconds", 1, "--cluster", "--json")
    ended = signallab(*line, env={"SIGNALLAB_RAY": ""})
    assert "cluster.no_address" in ended.out
    assert ended.code == ended.lines[-1]["exit_code"] == 3


def test_a_forgotten_path_does_not_overwrite_an_experiment(write):
    file = write(AFTER)
    before = file.read_bytes()
    ended = signallab("run", "--report", file, "empty", "--json")
    assert (ended.code, ended.error["code"]) == (2, "cli.would_overwrite")
    assert file.read_bytes() == before


def test_ctrl_c_prints_what_was_measured(sink, tmp_path):
    junit = tmp_path / "junit.xml"
    with running("load", sink, "--rate", 50, "--seconds", 60, "--json", "--junit", junit) as load:
        load.until(state="load")
        ended = load.end()
    (result,) = ended.of_type("ended")
    assert (ended.code, result["outcome"]) == (1, "stopped")
    assert read_report(result["report_path"]).loads["load"].sent > 0
    assert cases(ElementTree.parse(junit).getroot())["load"][0][0] == "failure"


def test_a_terminal_gets_a_bar_and_a_pipe_gets_the_result(sink):
    screen, terminal = pty.openpty()
    line = ("load", sink, "--rate", 20, "--seconds", 2.5, "--threshold", "error_rate<1")
    with running(*line, stderr=terminal, env={"TERM": "xterm", "COLUMNS": "100"}) as load:
        os.close(terminal)
        shown = b""
        with os.fdopen(screen, "rb", buffering=0) as reader, suppress(OSError):
            while chunk := reader.read(4096):
                shown += chunk
        result = load.stdout.read()
        assert load.wait() == 0
    assert "━" in shown.decode()
    assert "failed 0, " in shown.decode()
    assert "error_rate < 1 held: 0" in result
    assert "\x1b" not in result
