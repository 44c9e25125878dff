import json
import re
from pathlib import Path

import pytest

from signallab.documents.reading import read
from signallab.experiments.emulators import Emulator
from signallab.experiments.validation import check_emulator
from tests.workers.emulators.emulated import Emulated

DOCS = Path(__file__).parents[3] / "docs"
EXAMPLES = [
    json.loads(block)
    for page in ("emulators.md", "http-emulator.md")
    for block in re.findall(r"```json\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
]


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_example_is_valid(example):
    emulator, warnings = read(example, Emulator)
    check_emulator(emulator, {})
    assert warnings == []


def test_the_modbus_example_answers_a_read(engine):
    (example,) = [each for each in EXAMPLES if "framing" in each]
    with Emulated(engine, **example | {"bind": "127.0.0.1:0"}).connect() as client:
        client.sendall(bytes.fromhex("0a80 0000 0006 11 03 006b 0001"))
        assert client.recv(99) == bytes.fromhex("0a80 0000 0005 11 03 02 002a")
