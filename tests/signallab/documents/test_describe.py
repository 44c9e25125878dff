import json

import pytest

from signallab.documents import nodes
from signallab.documents.describe import NODE_TYPES, describe
from signallab.documents.validation import validate
from signallab.errors import LabError
from tests.engines import document, edges
from workers.run.context import STEPS
from workers.run.job import OPENERS  # noqa: F401  (Importing the worker registers the steps.)

GUIDE = describe()
EXAMPLES = {node["type"]: node["example"] for node in GUIDE["nodes"]}


def test_the_guide_covers_every_node_that_has_a_step_within_its_budget():
    assert set(STEPS) == set(NODE_TYPES.values())
    assert list(EXAMPLES) == list(NODE_TYPES)
    assert all(node["description"] for node in GUIDE["nodes"])
    assert len(json.dumps(GUIDE)) < 30_000


@pytest.mark.parametrize("node", GUIDE["nodes"], ids=list(EXAMPLES))
def test_each_example_is_valid(node):
    name = node["type"]
    needed = {"socket": "ws_connect", "api": "emulator", "link": "impairment", "get": "http"}
    needed = {key: kind for key, kind in needed.items() if kind != name}
    chosen = {key: EXAMPLES[kind] | {"id": key} for key, kind in needed.items()}
    chosen |= {key: EXAMPLES[key] for key in ("start", "end", name)}
    wires = [">".join(["start", *needed, "end" if name == "start" else name])]
    if name == "loop":
        chosen["delay"] = EXAMPLES["delay"]
        wires += ["loop:body>delay>loop:done>end"]
    elif name != "start":
        wires += [f"{name}:{port}>end" for port in node["outputs"]]
    assert validate(document(*chosen.values(), edges=edges(*wires))).warnings == []


def test_the_other_examples_are_valid():
    assert validate(GUIDE["document"]["example"]).warnings == []
    assert validate(document(EXAMPLES["http"] | {"load": GUIDE["load"]["example"]})).warnings == []


def test_a_topic_brings_what_its_node_refers_to():
    assert list(describe("http")) == ["document", "nodes", "load"]
    assert list(describe("emulators")) == ["emulators"]
    assert set(describe("delay")["nodes"][0]["fields"]) == set(nodes.Delay.example)
    with pytest.raises(LabError, match="Did you mean “wait_osc”"):
        describe("waitosc")
