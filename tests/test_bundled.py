"""Every bundled template runs, against the starter emulators where it needs a peer.

Each fixed port of a template is moved to a free one, so that a test meets only its own servers.
"""

import json
import re
import threading
from collections import defaultdict

import pytest
from msgspec.structs import replace
from websockets.sync.server import serve

from signallab.commands.emulators import EmulatorStart
from signallab.commands.runs import ExperimentRun
from signallab.library.bundle import template, template_names
from signallab.library.libraries import emulator_library
from tests.engines import fixed_port

PEERS = {
    "http-check": {"8080": "demo-api"},
    "status-branch": {"8080": "demo-api", "9000": "osc-device"},
    "parallel-flows": {"8080": "demo-api"},
    "osc-ping-reply": {"9000": "osc-device"},
    "poll-until-ready": {"9000": "osc-device"},
    "llm-load": {"8000": "llm-api"},
}
SHORTER = {"llm-load": {"users": "1,2", "seconds": "1"}}


@pytest.fixture
def echo_port():
    def echo(connection):
        for message in connection:
            connection.send(message)

    with serve(echo, "127.0.0.1", 0) as server:
        thread = threading.Thread(target=server.serve_forever)
        thread.start()
        yield server.socket.getsockname()[1]
    thread.join()


@pytest.mark.parametrize("name", template_names())
def test_a_template_passes(engine, tmp_path, request, name):
    ports = defaultdict(fixed_port)
    if name == "websocket-echo":
        ports["9001"] = request.getfixturevalue("echo_port")
    for port, peer in PEERS.get(name, {}).items():
        emulator = replace(
            emulator_library(data_dir=tmp_path).find(peer).emulator, bind="127.0.0.1:0"
        )
        if name == "osc-ping-reply":  # This device answers to a port of its own choosing.
            emulator.rules[0].to = f"127.0.0.1:{ports['9001']}"
        ports[port] = engine.call(EmulatorStart(emulator)).params["local"].rpartition(":")[2]
    text = json.dumps(template(name))
    text = re.sub(r"(?<=127\.0\.0\.1:)\d{4,5}", lambda port: str(ports[port[0]]), text)
    document = json.loads(text)
    for node in document["nodes"]:  # Whether a latency or a high rate holds is the machine's doing.
        if load := node.get("load"):
            if name == "load-demo":
                load["profile"]["to"] = 200
            load["thresholds"] = [
                each for each in load["thresholds"] if "_ms" not in each["metric"]
            ]
    result = engine.call(ExperimentRun(document, SHORTER.get(name, {})))
    assert result.passed, result.error
    if name == "fault-phases":
        phases = result.impairments[0].phases
        assert [phase.profile for phase in phases] == ["clean", "lossy", "offline", "clean"]
        assert phases[2].counts["dropped"] > 0
    if name == "flaky-api":
        assert result.emulators[0].counts.total == 3
    if name == "dependency-outage":
        assert result.emulators[0].counts.down > 0
