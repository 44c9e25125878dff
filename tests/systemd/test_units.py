"""The unit files, as far as they can be tried without a running systemd."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from bench.peers import Missing, program
from signallab.commands.runs import ExperimentRun
from signallab.load.quick import load_document
from signallab.protocols.http.commands import HttpRequest
from signallab.protocols.http.request import Request
from tests.engines import eventually
from tests.hosts import EMULATOR, lab_host, start

UNITS = Path(__file__).parents[2] / "systemd"
SERVICES = sorted(path.name for path in UNITS.glob("*.service"))

#: Turns on what MemoryDenyWriteExecute uses, for this process and all that it starts.
DENY_WRITE_EXECUTE = """
import ctypes, os, sys
PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(PR_SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0):
    sys.exit("this kernel has no PR_SET_MDWE")
os.execvp(sys.argv[1], sys.argv[1:])
"""


#: As ProtectSystem=strict leaves it: all is read-only but /tmp and the folder in $0.
READ_ONLY = """
set -e
for apart in /tmp "$0" "$PWD"; do mount --bind "$apart" "$apart"; done
for locked in / "$PWD"; do mount -o remount,bind,ro "$locked"; done
exec "$@"
"""


def analyze(*arguments):
    command = [program("systemd-analyze"), *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def settings(name, unit="signallab.service"):
    return re.findall(rf"^{name}=(.*)$", (UNITS / unit).read_text(), re.MULTILINE)


def test_systemd_finds_nothing_wrong_with_them(tmp_path):
    """It wants the programs to exist, so the copies name this environment's."""
    for unit in UNITS.iterdir():
        text = unit.read_text().replace("/opt/signallab/bin", str(Path(sys.executable).parent))
        (tmp_path / unit.name).write_text(text)
    verified = analyze("verify", *tmp_path.iterdir())
    assert (verified.returncode, verified.stdout) == (0, "")


@pytest.mark.parametrize("service", SERVICES)
def test_exposure_is_2_or_lower(service):
    rated = analyze("security", "--offline=true", UNITS / service)
    assert float(re.search(r"exposure level for \S+ ([0-9.]+)", rated.stdout)[1]) <= 2.0


def system_calls(names):
    """The calls that these names stand for, where `@name` is one of systemd's groups."""
    calls = {name for name in names if not name.startswith("@")}
    for group in set(names) - calls:
        listed = re.findall(r"^ +([@\w-]+)$", analyze("syscall-filter", group).stdout, re.MULTILINE)
        calls |= system_calls(listed)
    return calls


def test_the_engine_works_within_what_the_sandbox_allows(tmp_path):
    """Imitates the file system, capability and memory rules, and traces for the two filters."""
    trace = tmp_path / "trace"
    sandbox = [program("unshare"), "-Urm", "sh", "-c", READ_ONLY, tmp_path]
    sandbox += [program("setpriv"), "--no-new-privs", "--bounding-set=-all", "--inh-caps=-all"]
    sandbox += [sys.executable, "-c", DENY_WRITE_EXECUTE, program("strace"), "-DfAo", trace]
    if (tried := subprocess.run([*sandbox, "true"], capture_output=True, text=True)).returncode:
        raise Missing(f"no sandbox can be made here: {tried.stderr}")
    assigned = " ".join(settings("Environment")).replace("%S", f"{tmp_path}/state")
    env = dict(each.split("=") for each in assigned.split()) | {"HOME": "/"}

    with lab_host(tmp_path, under=sandbox, env=env) as host, host.client() as client:
        emulator = start(client, "emulator_start", emulator=EMULATOR)
        config = {"listen": "127.0.0.1:0", "target": emulator.params["local"], "protocol": "tcp"}
        relay = start(client, "netsim_start", config=config)
        url = f"http://{relay.params['local']}/".replace("127.0.0.1", "localhost")
        assert client.call(HttpRequest(Request(url=url))).status == 200
        result = client.call(ExperimentRun(load_document(url, seconds=0.5, rate=20)))
        assert result.loads["load"].ok > 0
        assert result.report_path
    eventually(lambda: re.search(rf"^{host.process.pid} +\+\+\+ exited", trace.read_text(), re.M))

    traced = trace.read_text()
    allowed, denied = (
        system_calls(each.lstrip("~").split()) for each in settings("SystemCallFilter")
    )
    used = set(re.findall(r"^\d+ +(\w+)\(", traced, re.MULTILINE))
    assert {"bind", "fsync"} <= used
    assert used - (allowed - denied) == set()
    families = set(re.findall(r" socket(?:pair)?\((\w+)", traced))
    assert {"AF_UNIX", "AF_INET"} <= families <= set(settings("RestrictAddressFamilies")[0].split())
