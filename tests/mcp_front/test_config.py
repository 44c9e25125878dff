import json
import shlex
import subprocess

import pytest

from tests.hosts import SIGNALLAB


def mcp(*flags, **options):
    command = [SIGNALLAB, "mcp", *flags]
    return subprocess.run(command, input="", capture_output=True, text=True, **options)


@pytest.mark.parametrize(
    ("client", "key", "more"),
    [
        ("claude-desktop", "mcpServers", {}),
        ("cursor", "mcpServers", {}),
        ("vscode", "servers", {"type": "stdio"}),
    ],
)
def test_json_set_ups(client, key, more):
    entry = {"command": SIGNALLAB, "args": ["mcp"], "env": {}, **more}
    assert json.loads(mcp("--print-config", client).stdout) == {key: {"signallab": entry}}


def test_the_shell_line_is_quoted_and_keeps_the_options(tmp_path):
    flags = ["--data-dir", "my lab", "--allow-target", "127.0.0.1"]
    words = shlex.split(mcp("--print-config", "claude-code", *flags, cwd=tmp_path).stdout)
    assert words[:7] == ["claude", "mcp", "add", "signallab", "--", SIGNALLAB, "mcp"]
    assert words[7:] == ["--data-dir", str(tmp_path / "my lab"), *flags[2:]]


def test_a_lab_host_is_named_but_never_its_token(monkeypatch):
    monkeypatch.setenv("SIGNALLAB_TOKEN", "the-real-token-0123456789abcdef")
    printed = mcp("--print-config", "cursor", "--server", "http://127.0.0.1:1430").stdout
    entry = json.loads(printed)["mcpServers"]["signallab"]
    assert entry["args"] == ["mcp", "--server", "http://127.0.0.1:1430"]
    assert list(entry["env"]) == ["SIGNALLAB_TOKEN"]
    assert "real-token" not in printed


def test_local_options_are_refused_with_a_lab_host():
    ended = mcp("--server", "http://127.0.0.1:1430", "--data-dir", "lab")
    assert (ended.returncode, ended.stdout) == (2, "")
    assert "--data-dir" in ended.stderr
