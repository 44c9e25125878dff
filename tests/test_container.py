"""The image, the compose file and the workflow, as far as they can be tried without Docker."""

import json
import os
import re
import shlex
import signal
import tomllib
from pathlib import Path
from types import SimpleNamespace

import httpx
import psutil
import pytest
import yaml

from cli_front.commands.gate import gate
from cli_front.commands.serve import serve
from cli_front.declaring import declare
from cli_front.output import Output
from container import health
from signallab.settings import DEFAULT_SECRETS_DIR
from tests.hosts import lab_host

ROOT = Path(__file__).parent.parent
DOCKERFILE = (ROOT / "Dockerfile").read_text()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def instruction(name):
    return re.findall(rf"^{name} (.*)$", DOCKERFILE, re.MULTILINE)[-1]


def example(path):
    return yaml.safe_load((ROOT / "examples" / path).read_text())


def parsed(function, words):
    """The options as the real command reads them. It raises for one that it does not have."""
    name, *arguments = words
    assert name == function.__name__
    return declare(name, function, "").make_context(name, arguments, obj=Output()).params


@pytest.fixture
def image_environment(monkeypatch):
    variables = dict(each.split("=") for each in instruction("ENV").split())
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return variables


def test_the_build_gets_all_that_the_package_is_made_of():
    included = set(re.findall(r"^!(.*)$", (ROOT / ".dockerignore").read_text(), re.MULTILINE))
    packages = PROJECT["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {*packages, PROJECT["project"]["readme"]} <= included
    assert [name for name in included if not (ROOT / name).exists()] == []
    assert (
        re.search(r"ARG EXTRAS=(\w+)", DOCKERFILE)[1] in PROJECT["project"]["optional-dependencies"]
    )


def test_the_image_serves_on_its_port_and_keeps_its_data_in_the_volume(image_environment):
    options = parsed(serve, json.loads(instruction("CMD")))
    assert options["generate_token"]
    assert options["listen"] == f"0.0.0.0:{instruction('EXPOSE')}"
    assert image_environment["SIGNALLAB_DATA_DIR"] == instruction("VOLUME")


def test_prometheus_is_given_the_hosts_address_and_token():
    lab, prometheus = map(example("compose/compose.yaml")["services"].get, ("lab", "prometheus"))
    [scrape] = example("compose/prometheus.yaml")["scrape_configs"]
    assert parsed(serve, lab["command"])["generate_token"]
    assert scrape["static_configs"] == [{"targets": [f"lab:{instruction('EXPOSE')}"]}]
    token = Path(scrape["authorization"]["credentials_file"])
    assert token.name == "token"
    assert f"data:{instruction('VOLUME')}" in lab["volumes"]
    assert f"data:{token.parent}:ro" in prometheus["volumes"]
    assert f":{DEFAULT_SECRETS_DIR}:" in (ROOT / "examples/compose/compose.yaml").read_text()


def test_the_workflow_gives_the_gate_options_that_it_has():
    workflow = example("github/gate.yaml")
    [line] = [each["run"] for each in workflow["jobs"]["gate"]["steps"] if each["name"] == "Gate"]
    filled = re.sub(r"\$(\w+)", lambda name: str(workflow["env"].get(name[1])), line)
    options = parsed(gate, shlex.split(filled.replace("\\\n", ""))[1:])
    assert (options["rate"], options["tolerance"]) == (100, 10)


def test_the_health_check_follows_the_host_to_its_port(tmp_path, certificates, monkeypatch):
    flags = ("--generate-token", "--tls-cert", certificates.server, "--allowed-host", "lab")
    # Under `env` it is a real process, with the command line that the check looks for.
    with lab_host(tmp_path, *flags, token=None, under=["env"]) as host:
        processes = [psutil.Process(), psutil.Process(host.process.pid)]
        assert health.check(processes) is None

        token = (host.data_dir / "token").read_text().strip()
        assert f"The token is in {host.data_dir / 'token'}" in host.log
        assert token not in host.log
        scraped = httpx.get(f"{host.url}/metrics", headers={"Authorization": f"Bearer {token}"})
        assert scraped.status_code == 200

        monkeypatch.setattr(health, "PATIENCE_S", 0.1)
        host.process.send_signal(signal.SIGSTOP)
        try:
            assert "does not answer" in health.check(processes)
            monkeypatch.setattr(health, "os", SimpleNamespace(getuid=lambda: os.getuid() + 1))
            assert health.check(processes) is None  # To another user, it is not the container's.
        finally:
            host.process.send_signal(signal.SIGCONT)


def test_a_container_without_a_host_is_healthy():
    assert health.check([psutil.Process()]) is None
