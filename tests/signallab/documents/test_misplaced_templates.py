"""Thresholds that are written as text, and templates in fields that take none."""

import pytest

from signallab.documents.attaching import attach
from signallab.errors import LabError
from signallab.experiments.experiment import Experiment
from signallab.experiments.validation import validate

URL = "http://127.0.0.1:8080/"
GET = {"type": "http", "request": {"url": URL}}


def document(*steps, **journey):
    node = {"id": "trip", "type": "journey", "steps": [GET | {"id": "get"}, *steps], **journey}
    return {"name": "x", "params": {"v": "2"}, "nodes": [node]}


def http(**request):
    return {"type": "http", "request": {"url": URL, **request}}


def extract(source, expr, variable="x"):
    return {"type": "extract", "from": source, "expr": expr, "variable": variable}


def thresholds_of(written):
    load = {"profile": {"shape": "max", "duration_ms": 100}, "thresholds": written}
    nodes = validate(document(load=load)).experiment.nodes
    found = next(node for node in nodes if node.id == "trip").load.thresholds
    return [(each.step, each.metric, each.op, each.value) for each in found]


def test_a_documents_thresholds_may_be_text():
    written = ["p95_ms<50", "get: error_rate <= {{v}} %", {"metric": "rps", "op": "gt", "value": 1}]
    assert thresholds_of(written) == [
        (None, "p95_ms", "lt", 50),
        ("get", "error_rate", "le", 2),
        (None, "rps", "gt", 1),
    ]
    assert thresholds_of("p95_ms<50") == [(None, "p95_ms", "lt", 50)]
    with pytest.raises(LabError) as refused:
        thresholds_of(["p95_ms=50"])
    assert [each.code for each in refused.value.problems] == ["load.threshold_invalid"]


@pytest.mark.parametrize(
    ("step", "field"),
    [
        (http(version="{{v}}"), "version"),
        (http(reuse="{{v}}"), "reuse"),
        (http(headers="{{v}}"), "headers"),
        (http(body_file="{{v}}.png"), "body_file"),
        (extract("regex", "id={{v}}"), "expr"),
        (extract("json", "$.id", variable="{{other}}"), "variable"),
    ],
)
def test_a_field_that_takes_no_template_says_so(step, field):
    with pytest.raises(LabError) as refused:
        validate(attach(document(step), Experiment))
    (found,) = refused.value.problems
    assert found.code == "node.no_template"
    assert str(found.field).endswith(field)


def test_braces_that_are_meant_as_text_stay():
    assert validate(document(extract("regex", "<b>{{title}}(.*)"))).warnings == []


def test_a_name_with_a_template_gets_a_warning():
    warnings = validate(document(GET | {"id": "get_{{v}}"})).warnings
    assert [each.code for each in warnings] == ["node.no_template"]
