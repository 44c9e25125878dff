"""`signallab schema`, judged by the jsonschema library and by the documents' own reader."""

import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator
from jsonschema.exceptions import best_match

from cli_front.commands.schema import file_schema
from signallab.documents.files import parse_yaml
from signallab.documents.reading import Reader
from signallab.experiments.describe import describe
from signallab.experiments.experiment import read_experiment
from signallab.library.bundle import BUNDLED
from tests.cli_front.terminal import signallab

ROOT = Path(__file__).parents[3]
FILES = [
    *sorted((BUNDLED / "templates").glob("*.json")),
    BUNDLED / "emulators.json",
    *sorted((ROOT / "examples").glob("*.json")),
    *sorted((ROOT / "examples").glob("*.yaml")),
    ROOT / "tests/stored/experiment-9.json",
    ROOT / "tests/stored/emulators-1.json",
]
EITHER = Draft7Validator(file_schema(None))
EXPERIMENT = Draft7Validator(file_schema("experiment"))
EMULATOR = Draft7Validator(file_schema("emulator"))
URL = "http://127.0.0.1:8080"


def experiment(node):
    return {"name": "Test", "params": {"n": 5}, "nodes": [{"id": "node", **node}]}


def http(**request):
    return {"type": "http", "request": {"url": URL, **request}}


def load(**profile):
    return http() | {"load": {"profile": {"shape": "constant", "duration_ms": 1000, **profile}}}


def relay(profile):
    ends = {"listen": "127.0.0.1:1", "target": "127.0.0.1:2"}
    return {"type": "impairment", **ends, "profile": profile}


def device(**keys):
    return {"type": "emulator", "emulator": {"protocol": "tcp", "bind": "127.0.0.1:0", **keys}}


def objections_of_the_reader(document):
    reader = Reader()
    read_experiment(document, reader)
    # A front attaches the files that a document names, and these documents pass through none.
    return [each for each in reader.problems + reader.warnings if each.code != "file.not_attached"]


def test_the_command_prints_a_valid_schema():
    ended = signallab("schema")
    assert ended.code == 0
    assert json.loads(ended.out) == EITHER.schema
    Draft7Validator.check_schema(EITHER.schema)


def test_an_unknown_kind_is_refused_with_the_nearest():
    ended = signallab("schema", "emulatr", "--json")
    assert (ended.code, ended.error["code"]) == (2, "node.choice")
    assert ended.error["params"]["nearest"] == "emulator"


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_file_fits_its_own_kind_and_not_the_other(path):
    document = parse_yaml(path.read_text(), path.name)
    own, other = (EXPERIMENT, EMULATOR) if "nodes" in document else (EMULATOR, EXPERIMENT)
    own.validate(document)
    EITHER.validate(document)
    assert not other.is_valid(document)


def test_a_file_may_hold_a_list_of_emulators():
    emulator = device()["emulator"]
    assert EITHER.is_valid([emulator, emulator])
    assert not EITHER.is_valid([emulator, {"protocol": "tcp"}])


def test_the_example_of_every_node_fits():
    for described in describe(None)["nodes"]:
        node = described["example"]
        as_step = {"id": "journey", "type": "journey", "steps": [node]}
        assert any(EXPERIMENT.is_valid(experiment(each)) for each in (node, as_step)), node


def test_the_whole_documents_in_the_manual_fit():
    checked = 0
    for page in (ROOT / "docs").rglob("*.md"):
        for block in re.findall(r"^```(?:json|yaml)\n(.*?)^```", page.read_text(), re.M | re.S):
            if re.search(r'^\s*\{?"?(nodes|protocol)"?:', block, re.M):
                EITHER.validate(parse_yaml(block, page.name))
                checked += 1
    assert checked >= 10


@pytest.mark.parametrize(
    "node",
    [
        http(method="post", headers={"X-Count": 3}, body={"a": [1]}),
        http(headers=[["Accept", "*/*"]], body_file="cat.png", version=2),
        http(form={"tag": ["a", "b"]}, tls=None),
        http(multipart={"title": "Cat", "photo": {"file": "cat.png"}}),
        load(rate="{{n * 100}}"),
        load(rate="2.5"),
        http() | {"load": {"profile": {"shape": "max", "duration_ms": 100}, "concurrency": 4}},
        {"type": "journey", "steps": [{"type": "group", "steps": [{"type": "delay", "ms": 1}]}]},
        {
            "type": "osc",
            "target": "127.0.0.1:1",
            "address": "/a",
            "args": [1, 0.5, "x", True, None],
        },
        {"type": "mqtt", "url": "mqtt://127.0.0.1", "topic": "a", "version": 5, "qos": "1"},
        relay("4g"),
        relay({"latency_ms": 5, "up": "wifi", "down": {"preset": "lan"}}),
        device(tls=True, framing="slip"),
        device(greeting="READY", rules=[{"reply": {"hex": "06"}}, {"reply": {"text": "OK"}}]),
    ],
)
def test_a_shorthand_that_the_reader_takes_fits(node):
    assert objections_of_the_reader(experiment(node)) == []
    EITHER.validate(experiment(node))


@pytest.mark.parametrize(
    ("node", "place"),
    [
        ({"type": "dealy"}, "type"),
        ({"ms": 5}, ""),
        ({"type": "delay", "ms": 5, "jiter_ms": 5}, ""),
        ({"type": "delay", "ms": "soon"}, "ms"),
        ({"type": "delay", "ms": -1}, "ms"),
        ({"type": "delay", "ms": 1.5}, "ms"),
        ({"type": "delay", "ms": 5, "retry": {}}, ""),
        ({"type": "http", "request": {"method": "GET"}}, "request"),
        ({"type": "http", "request": URL}, "request"),
        (http(url=["a"]), "request.url"),
        (http(headers=[["Accept"]]), "request.headers.0"),
        (http(reuse="sometimes"), "request.reuse"),
        (load(), "load.profile"),
        (load(shape="constnat", rate=1), "load.profile.shape"),
        ({"type": "journey", "steps": [{"type": "delay", "ms": []}]}, "steps.0.ms"),
        (relay("5g"), "profile"),
        (relay({"loss": 10}), "profile.loss"),
        (device(framing="slap"), "emulator.framing"),
        (device(routes=[]), "emulator"),
        (device(greeting={"txt": "READY"}), "emulator.greeting"),
    ],
)
def test_a_mistake_is_found_where_it_stands(node, place):
    assert objections_of_the_reader(experiment(node))
    error = best_match(EITHER.iter_errors(experiment(node)))
    assert ".".join(map(str, error.absolute_path)) == f"nodes.0.{place}".rstrip(".")


@pytest.mark.parametrize(
    "document",
    [
        {"name": "No nodes"},
        {"nodes": [{"id": "pause", "type": "delay", "ms": 1}]},
        {"name": "No id", "nodes": [{"type": "delay", "ms": 1}]},
        "text",
    ],
)
def test_what_is_no_whole_document_is_refused(document):
    assert not EITHER.is_valid(document)
