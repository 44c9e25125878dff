import json
import os
import subprocess
import sys

import pytest

from cli_front import main
from signallab.version import __version__
from tests.cli_front.terminal import Ended, running, signallab


@pytest.fixture
def here(monkeypatch, capfd):
    """The command in this process, for lines that end before an engine is needed."""
    # An unused early supervisor would go to a later test's engine, with this test's environment.
    monkeypatch.setattr(main, "give_head_start", lambda *_: None)

    def call(*args):
        monkeypatch.setattr(sys, "argv", ["signallab", *map(str, args)])
        with pytest.raises(SystemExit) as ending:
            main.main()
        return Ended(ending.value.code, *capfd.readouterr())

    return call


def test_help_lists_every_command_without_importing_any():
    ended = signallab("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert ended.code == 0
    assert all(f"\n  {name} " in ended.out for name in main.COMMANDS)
    imported = {line.rpartition("|")[2].strip() for line in ended.err.splitlines()}
    assert "typer" in imported
    assert not imported & {"rich", "zmq", "asyncio", "babel", "numpy", "signallab.commands"}


@pytest.mark.parametrize("name", main.COMMANDS)
def test_every_command_has_help(here, name):
    ended = here(name, "--help")
    assert (ended.code, ended.err) == (0, "")
    assert f"signallab {name}" in ended.out


@pytest.mark.parametrize("line", ["--json version", "version --json", "--version --json"])
def test_json_fits_anywhere(here, line):
    assert here(*line.split()).lines == [{"version": __version__}]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("rnu empty", "cli.command_unknown"),
        ("run", "cli.usage"),
        ("run empty --sed 1", "cli.usage"),
        ("run empty --seed x", "cli.usage"),
        ("send", "cli.usage"),
        ("version --lang xx", "lang.unknown"),
        pytest.param("templates emty", "templates.not_found", marks=pytest.mark.process),
        ("send udp 127.0.0.1:9", "command.one_of"),
        ("send osc 127.0.0.1:9 /a --sever x", "cli.usage"),
        ("send http GET http://127.0.0.1:9 --digest", "cli.needs"),
        ("send http GET http://127.0.0.1:9 -H nocolon", "cli.pair"),
        ("send http GET http://127.0.0.1:9 --body @missing", "file.not_found"),
        ("send ws ws://127.0.0.1:9 --wait --expect a", "cli.exclusive"),
        ("send mqtt 127.0.0.1:9 a --qos 3", "node.range"),
        ("load http://127.0.0.1:9 --rate 1 --max", "command.one_of"),
        ("load http://127.0.0.1:9 --rate 1 --threshold fast", "load.threshold_invalid"),
        ("fire no-such-signal", "signals.not_found"),
        ("jobs", "cli.server_required"),
        ("run empty --server http://127.0.0.1:9 --data-dir x", "option.not_with_server"),
        ("run empty --server http://127.0.0.1:9 --allow-target ::1", "option.not_with_server"),
    ],
)
def test_a_wrong_line_is_exit_2_and_json(here, line, code):
    ended = here(*line.split(), "--json")
    (error,) = ended.lines
    assert (ended.code, error["exit_code"], error["type"]) == (2, 2, "error")
    assert error["error"]["code"] == code
    assert error["error"]["message"] != code


def test_a_misspelt_command_names_the_nearest_on_stderr(here):
    ended = here("validat")
    assert (ended.code, ended.out) == (2, "")
    assert "“validate”" in ended.err


def test_an_unknown_language_in_the_environment_is_refused(here, monkeypatch):
    monkeypatch.setenv("SIGNALLAB_LANG", "xx")
    ended = here("emulators", "--json")
    assert (ended.code, ended.error["code"]) == (2, "lang.unknown")


def test_listings(here):
    names = [each["name"] for each in here("templates", "--json").lines[0]["templates"]]
    assert "empty" in names
    assert [line.split()[0] for line in here("templates").out.splitlines()[1:]] == names
    assert json.loads(here("templates", "empty").out)["name"] == "Empty"
    assert "http" in [node["type"] for node in json.loads(here("nodes").out)["nodes"]]
    assert "demo-api" in [each["id"] for each in here("emulators", "--json").lines[0]["emulators"]]


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    for line in (["nodes"], ["--help"]):
        with running(*line, stdout=writer) as process:
            assert process.stderr.read() == ""
    os.close(writer)


def test_an_ascii_terminal_gets_escapes():
    ended = signallab("templates", "пусто", env={"PYTHONIOENCODING": "ascii"})
    assert ended.code == 2
    assert ended.err.isascii()
    assert "\\u043f" in ended.err


def test_bytes_that_are_no_text_in_an_argument():
    name = os.fsdecode(b"caf\xe9")
    with running("templates", name, "--json", stderr=subprocess.STDOUT) as process:
        assert process.until(type="error")["error"]["params"]["name"] == name
