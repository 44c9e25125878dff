"""`signallab doctor`. It is here because its last two checks need a lab host."""

import json
import os
import subprocess

import pytest

from cli_front.commands.doctor import judge_limits
from signallab.wording import wording
from tests.engines import PATIENCE_S
from tests.hosts import SIGNALLAB


def doctor(*flags, **env):
    command = [SIGNALLAB, "doctor", "--json", *flags]
    ended = subprocess.run(command, capture_output=True, env=os.environ | env, timeout=PATIENCE_S)
    checks = {line["check"]: line for line in map(json.loads, ended.stdout.splitlines())}
    assert all(wording().knows(line["code"]) for line in checks.values())
    return ended.returncode, checks


def test_it_checks_the_machine_the_server_and_the_token_and_makes_no_folder(host, tmp_path):
    status, checks = doctor(*host.options, SIGNALLAB_DATA_DIR=str(tmp_path / "new"))
    local = ["data_folder", "addresses", "descriptors", "ports", "buffers", "firewall"]
    assert (status, list(checks)) == (0, [*local, "accelerator", "server", "token"])
    assert "127.0.0.1" in checks["addresses"]["message"]
    assert list(tmp_path.iterdir()) == []


def test_a_wrong_token_and_an_unusable_folder_are_both_reported(host):
    status, checks = doctor(
        "--server", host.url, SIGNALLAB_TOKEN="wrong", SIGNALLAB_DATA_DIR=f"{__file__}/data"
    )
    failed = {name: line["code"] for name, line in checks.items() if line["state"] == "failed"}
    assert (status, failed) == (3, {"data_folder": "file.unwritable", "token": "auth.required"})


def test_an_unreachable_server_fails(closed_port):
    status, checks = doctor("--server", f"http://127.0.0.1:{closed_port}")
    assert (status, checks["server"]["code"]) == (3, "server.unreachable")


@pytest.mark.parametrize(
    ("limits", "low"),
    [
        ((20_000, (49_152, 65_535), 4096), []),
        ((1024, (32_768, 60_999), 208), ["descriptors", "buffers"]),
        ((2**20, (60_000, 60_999), 4096), ["ports"]),
    ],
)
def test_each_low_limit_has_a_remedy(limits, low):
    findings = list(judge_limits(*limits))
    assert [each.check for each in findings if each.state == "warning"] == low
    assert [each.check for each in findings if each.remedy] == low
