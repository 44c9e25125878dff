import json
import subprocess

from signallab import Lab
from tests.hosts import EMULATOR, SIGNALLAB


def test_the_command_line_reads_and_resets_an_emulators_state(host):
    def state(*words):
        command = [SIGNALLAB, "state", *words, *host.options]
        return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)

    document = EMULATOR | {"name": "Shop", "routes": [], "resources": [{"path": "/orders"}]}
    with Lab(server=host.url, token=host.token) as lab, lab.start_emulator(document) as shop:
        lab.send_http(f"{shop.url}/orders", method="POST", body={"item": 2})
        assert state("shop")["resources"]["/orders"]["items"] == [{"id": 1, "item": 2}]
        reset = state(str(shop.job.id), "--set", "level=3", "--set", "mode=loud")
        assert (reset["values"], reset["resources"]) == ({"level": 3, "mode": "loud"}, {})
