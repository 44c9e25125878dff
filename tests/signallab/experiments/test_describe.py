import re

import pytest

from mcp_front.results import BUDGET
from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.experiments.describe import NODE_TYPES, TOPICS, describe, overview
from signallab.experiments.validation import validate
from signallab.text import compact_json
from tests.engines import document, edges
from workers.run.context import STEPS
from workers.run.job import OPENERS  # noqa: F401  (Importing the worker registers the steps.)

GUIDE = describe()
EXAMPLES = {node["type"]: node["example"] for node in GUIDE["nodes"]}


def test_the_guide_covers_every_node_that_has_a_step():
    assert set(STEPS) <= set(NODE_TYPES.values())
    assert list(EXAMPLES) == list(NODE_TYPES)
    assert all(node["description"] for node in GUIDE["nodes"])


@pytest.mark.parametrize("topic", ["", *TOPICS, *NODE_TYPES])
def test_each_topic_fits_a_result_and_holds_the_parts_that_it_points_to(topic):
    found = describe(topic) if topic else overview()
    written = compact_json(found)
    assert len(written) < (5000 if topic == "index" else BUDGET)
    assert set(re.findall(r"see document\.(\w+)", written)) <= set(found.get("document", ()))


@pytest.mark.parametrize("node", GUIDE["nodes"], ids=list(EXAMPLES))
def test_each_example_is_valid(node):
    name = node["type"]
    needed = {"socket": "ws_connect", "api": "emulator", "link": "impairment", "get": "http"}
    needed = {key: kind for key, kind in needed.items() if kind != name}
    chosen = {key: EXAMPLES[kind] | {"id": key} for key, kind in needed.items()}
    chosen |= {key: EXAMPLES[key] for key in ("start", "end", name)}
    if not NODE_TYPES[name].in_graph:
        chosen[name] = {"id": name, "type": "journey", "steps": [EXAMPLES[name] | {"id": "step"}]}
    wires = [">".join(["start", *needed, "end" if name == "start" else name])]
    if name == "impairment_cut":
        chosen["link"] |= {"protocol": "tcp", "profile": {}}
    if name == "loop":
        chosen["delay"] = EXAMPLES["delay"]
        wires += ["loop:body>delay>loop:done>end"]
    elif name != "start":
        wires += [f"{name}:{port}>end" for port in node["outputs"]]
    assert validate(document(*chosen.values(), edges=edges(*wires)), allow_code=True).warnings == []


def test_the_other_examples_are_valid():
    assert validate(GUIDE["document"]["example"]).warnings == []
    assert validate(document(EXAMPLES["http"] | {"load": GUIDE["load"]["example"]})).warnings == []


@pytest.mark.parametrize("name", describe("recipes")["recipes"])
def test_each_recipe_is_valid(name):
    assert f"recipes.{name}" in describe("index")["topics"]
    ((found, recipe),) = describe(f"recipes.{name}")["recipes"].items()
    assert found == name and recipe.pop("description")
    assert (
        validate({"name": name, **recipe}, secret=lambda _: "a secret", allow_code=True).warnings
        == []
    )


def test_only_its_own_topic_has_what_is_said_of_every_document():
    assert "example" in describe("document, delay")["document"]
    assert list(describe("delay")) == ["nodes"]
    assert "example" not in describe("http")["document"]


def test_a_topic_brings_what_its_node_refers_to():
    assert list(describe("http")) == ["nodes", "load", "document"]
    assert "url" in describe("http")["nodes"][0]["fields"]["request"]
    assert {"choose", "group"} < {node["type"] for node in describe("journeys")["nodes"]}
    assert describe("emulators.udp")["emulators"].keys() & {"udp", "http"} == {"udp"}
    assert set(describe("delay")["nodes"][0]["fields"]) == set(nodes.Delay.example)
    with pytest.raises(LabError, match="Did you mean “wait_osc”"):
        describe("waitosc")
