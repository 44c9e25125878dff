import json

import pytest

from signallab.errors import LabError
from signallab.library.libraries import emulator_library
from tests.signallab.importing.conftest import imported, warned


def stub(body, request, **more):
    return {"request": request, "response": {"body": body}, **more}


def order(**more):
    return {"method": "POST", "urlPath": "/orders", **more}


MAPPINGS = [
    stub("first", {"urlPathPattern": "/a/[0-9]+"}, priority=4),
    stub("older", {"urlPathTemplate": "/a/{name}"}),
    stub("newer", {"urlPathTemplate": "/a/{name}"}),
    stub("last", {}, priority=6),
    stub("exact", {"url": "/q?x=1"}),
    stub("json", order(bodyPatterns=[{"equalToJson": '{"a": 1, "b": [2]}'}])),
    stub("loose", order(bodyPatterns=[{"equalToJson": {"c": "d"}, "ignoreExtraElements": True}])),
    stub("path", order(bodyPatterns=[{"matchesJsonPath": "$[?(@.kind == 'book')]"}])),
    stub("header", order(headers={"X-A": {"equalTo": "Yes", "caseInsensitive": True}})),
    stub(
        "empty",
        {"url": "/cart"},
        scenarioName="v1.cart",
        requiredScenarioState="Started",
        newScenarioState="Full",
    ),
    stub("full", {"url": "/cart"}, scenarioName="v1.cart", requiredScenarioState="Full"),
    {"request": {"url": "/reset"}, "response": {"fault": "CONNECTION_RESET_BY_PEER"}},
]


def test_the_emulator_answers_as_wiremock_would(lab):
    result = imported({"mappings": MAPPINGS})
    assert (result.kind, result.warnings) == ("emulator", [])
    with lab.start_emulator(result.document, bind="127.0.0.1:0") as mock:
        paths = ("/a/12", "/a/12x", "/q?x=1", "/q?x=1&y=2", "/cart", "/cart")
        answers = [lab.send_http(mock.url + path).body for path in paths]
        assert answers == ["first", "newer", "exact", "last", "empty", "full"]
        for request, expected in [
            ({"body": {"b": [2], "a": 1}}, "json"),
            ({"body": {"b": [2], "a": 1, "z": 0}}, "last"),
            ({"body": {"c": "d", "z": 0}}, "loose"),
            ({"body": {"kind": "book"}}, "path"),
            ({"headers": {"X-A": "yES"}}, "header"),
        ]:
            assert lab.send_http(f"{mock.url}/orders", method="POST", **request).body == expected
        with pytest.raises(LabError):
            lab.send_http(f"{mock.url}/reset")


@pytest.mark.parametrize(
    ("given", "delays"),
    [
        ({"fixedDelayMilliseconds": 20}, {"delay_ms": 20}),
        ({"fixedDelayMilliseconds": "20"}, {"delay_ms": 20}),
        ({"delayDistribution": {"lower": 10, "upper": 25}}, {"delay_ms": 10, "jitter_ms": 15}),
        (
            {"delayDistribution": {"median": 100, "sigma": 0.1}},
            {"delay": {"p50_ms": 100, "p99_ms": 126.191}},
        ),
    ],
)
def test_delays(given, delays):
    (route,) = imported({"request": {}, "response": given}).document["routes"]
    assert route["responses"] == [{"status": 200, **delays}]


def test_an_unknown_matcher_is_named_and_its_route_yields_to_exact_ones():
    xpath = stub("xml", order(bodyPatterns=[{"matchesXPath": "//a"}]), name="By XPath")
    result = imported({"mappings": [stub("plain", order()), xpath]})
    assert [each["responses"][0]["body"] for each in result.document["routes"]] == ["plain", "xml"]
    assert warned(result) == [("import.left_out", "[1] By XPath", "matchesXPath")]


def test_emulate_takes_a_folder_and_reads_bodies_only_from_its_files(tmp_path):
    for folder in ("mappings", "__files"):
        (tmp_path / folder).mkdir()
    (tmp_path / "__files/hello.txt").write_text("{{hello}}")
    (tmp_path / "private.txt").write_text("private")
    for number, name in enumerate(("hello.txt", "../private.txt")):
        mapping = {"request": {"url": f"/{number}"}, "response": {"bodyFileName": name}}
        (tmp_path / f"mappings/{number}.json").write_text(json.dumps(mapping))
    library = emulator_library(tmp_path)
    routes = library.entries[0].emulator.routes
    assert [route.responses[0].body for route in routes] == ["", "\\{{hello}}"]
    assert [each.code for each in library.warnings] == ["import.file_missing"]
