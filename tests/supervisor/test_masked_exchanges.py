"""What an emulator makes of a secret by parsing it is masked too."""

import msgspec
import pytest

from signallab.commands.emulators import EmulatorExchanges
from tests.engines import eventually
from tests.hosts import EMULATOR, start

ECHO = {
    "protocol": "tcp",
    "bind": "127.0.0.1:0",
    "rules": [{"reply": {"text": "got {{request.text}}"}}],
}


@pytest.mark.parametrize(
    ("emulator", "secret", "traces"),
    [
        (EMULATOR, "Zq7x+K9&vW3", ["Zq7x", "K9", "vW3"]),
        (ECHO, "lid-4Hq9\nquince", ["4Hq9", "quince", b"quince".hex(" ")]),
    ],
    ids=["query", "lines"],
)
def test_exchanges_show_no_piece(engine, emulator, secret, traces):
    engine.set_secret("PARSED", secret)
    job = start(engine, "emulator_start", emulator=emulator)
    host, port = job.params["local"].split(":")
    node = {"type": "http", "request": {"url": f"http://{host}:{port}/?key={{{{secret.PARSED}}}}"}}
    if emulator is ECHO:
        node = {
            "type": "tcp",
            "host": host,
            "port": int(port),
            "payload": "say {{secret.PARSED}}\n",
        }
    assert engine.run(node).passed
    eventually(lambda: engine.call(EmulatorExchanges(job.id)).counts.total > secret.count("\n"))
    shown = msgspec.json.encode(engine.call(EmulatorExchanges(job.id))).decode()
    assert "••••" in shown
    assert [trace for trace in traces if trace in shown] == []
