import base64
import gzip
import json

import pytest

from signallab.errors import LabError
from signallab.library.libraries import emulator_library
from tests.signallab.importing.conftest import imported, warned
from tests.workers.emulators.emulated import Decided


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
    assert result.kind == "emulator"
    assert warned(result) == [("wiremock.strict_json", "mappings", None)]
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


def decided(*mappings):
    result = imported({"mappings": mappings})
    assert {each.code for each in result.warnings} <= {"wiremock.strict_json"}
    return Decided(*result.document["routes"], state=result.document.get("state", {}))


def basic(password):
    return f"Basic {base64.b64encode(f'ann:{password}'.encode()).decode()}"


@pytest.mark.parametrize(
    ("pattern", "sent"),
    [
        (
            lambda word: {"bodyPatterns": [{"equalToJson": {"password": word}}]},
            lambda word: {"body": {"password": word}},
        ),
        (
            lambda word: {"bodyPatterns": [{"matchesJsonPath": f"$[?(@.password == '{word}')]"}]},
            lambda word: {"body": {"password": word}},
        ),
        (
            lambda word: {"formParameters": {"password": {"equalTo": word}}},
            lambda word: {
                "body": f"password={word}".encode(),
                "content_type": "application/x-www-form-urlencoded",
            },
        ),
        (
            lambda word: {"headers": {"Authorization": {"equalTo": f"Bearer {word}"}}},
            lambda word: {"authorization": f"Bearer {word}"},
        ),
        (
            lambda word: {"basicAuthCredentials": {"username": "ann", "password": word}},
            lambda word: {"authorization": basic(word)},
        ),
    ],
)
def test_each_login_gets_its_own_answer(pattern, sent):
    statuses = {"right-s3cret": 200, "wrong-s3cret": 401}
    api = decided(
        *({"request": pattern(k), "response": {"status": v}} for k, v in statuses.items())
    )
    found = [api.ask("POST /", **sent(word)).head.status for word in (*statuses, "other")]
    assert found == [200, 401, 404]


ANY_ORDER = {"bodyPatterns": [{"equalToJson": "[1, 2, 3]", "ignoreArrayOrder": True}]}
UTF8 = {"headers": {"Content-Type": {"equalTo": "application/json; charset=UTF-8"}}}


@pytest.mark.parametrize(
    ("pattern", "taken", "refused"),
    [
        (ANY_ORDER, {"body": [3, 1, 2]}, {"body": [3, 1, 2, 2]}),
        ({"headers": {"X": {"matches": ".*"}}}, {"x": ""}, {}),
        ({"queryParameters": {"x": {"equalTo": "1"}}}, "GET /?x=1", "GET /?x=01"),
        ({"queryParameters": {"x": {"absent": True}}}, "GET /", "GET /?x="),
        ({"bodyPatterns": [{"matchesJsonPath": "$.a"}]}, {"body": {"a": ""}}, {"body": {"a": []}}),
        ({"urlPath": "/p"}, "GET /p?x", "GET /p/"),
        ({"urlPath": "/a@b"}, "GET /a@b", "GET /a%40b"),
        ({"method": "GET"}, "GET /", "HEAD /"),
        (
            UTF8,
            {"content_type": "application/json; charset=utf-8"},
            {"content_type": "application/json"},
        ),
    ],
)
def test_what_wiremock_takes_and_refuses(pattern, taken, refused):
    api = decided(stub("ok", pattern))
    replies = [api.ask(e) if type(e) is str else api.ask("POST /", **e) for e in (taken, refused)]
    assert [each.head.status for each in replies] == [200, 404]


def test_a_compressed_body_keeps_its_header_and_is_not_compressed_again():
    packed = gzip.compress(b"hello")
    headers = {"Content-Encoding": "gzip"}
    response = {"base64Body": base64.b64encode(packed).decode(), "headers": headers}
    reply = decided({"request": {}, "response": response}).ask("GET /")
    assert (reply.head.headers, reply.body) == ([*headers.items()], packed)


COMMENTED = """/* A stub. */ {"request": {'url': '/a//b'}, // It's here.
"response": {"body": "/* kept */ // too"}}"""


def test_comments_are_read_in_text_in_a_file_and_in_a_folder(tmp_path):
    (tmp_path / "a.json").write_text(COMMENTED)
    bodies = [imported(COMMENTED).document["routes"][0]["responses"][0]["body"]]
    for source in (tmp_path, tmp_path / "a.json"):
        bodies.append(emulator_library(source).entries[0].emulator.routes[0].responses[0].body)
    assert bodies == ["/* kept */ // too"] * 3


def test_a_lost_matcher_is_named_and_its_route_yields_to_the_others():
    dated = stub("dated", order(headers={"X": {"not": {"before": "now"}}}), name="By date")
    result = imported({"mappings": [stub("plain", order()), dated]})
    assert [each["responses"][0]["body"] for each in result.document["routes"]] == [
        "plain",
        "dated",
    ]
    assert warned(result) == [("wiremock.wider", "[1] By date", "headers X before")]


@pytest.mark.parametrize(
    ("mapping", "code"),
    [
        ({"request": {"urlPattern": "/(?!a).*"}}, "wider"),
        ({"request": {"customMatcher": {"name": "mine"}}}, "wider"),
        ({"request": {"bodyPatterns": [{"matchesJsonSchema": "{}"}]}}, "wider"),
        ({"request": {"bodyPatterns": [{"equalToJson": "{"}]}}, "wider"),
        ({"request": {"bodyPatterns": [{"matchesJsonPath": "$.a[?(@.b"}]}}, "wider"),
        ({"request": {"bodyPatterns": [{"matchesXPath": "//a["}]}}, "wider"),
        ({"request": {"headers": {"Content-Type": {"contains": "utf-8"}}}}, "rough"),
        ({"request": {"urlPath": "/a?b=1"}}, "never"),
        ({"response": {"fault": "EMPTY_RESPONSE"}}, "fault"),
        ({"response": {"statusMessage": "Fine"}}, "other_answer"),
        ({"response": {"proxyBaseUrl": "http://127.0.0.1:1"}}, "not_sent"),
        ({"response": {"body": "{{math 1}}", "transformers": ["response-template"]}}, "unrendered"),
    ],
)
def test_what_is_not_carried_over_is_a_warning(mapping, code):
    result = imported({"mappings": [stub("plain", {}), mapping]})
    assert [each[:2] for each in warned(result)] == [(f"wiremock.{code}", "[1]")]


def test_a_template_reads_the_json_of_the_request():
    body = "{{jsonPath request.body '$.a[0].b'}}-{{jsonPath request.body '$.c'}}"
    mapping = {"request": {}, "response": {"body": body, "transformers": ["response-template"]}}
    api = Decided(*imported(mapping).document["routes"])
    assert [api.ask("PUT /", each).body for each in ({"a": [{"b": 7}]}, b"")] == [b"7-", b"-"]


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


def test_cdata_does_not_equal_plain_text(lab):
    def expecting(xml):
        return imported(stub("met", {"bodyPatterns": [{"equalToXml": xml}]}))

    plain, section = "<a>x</a>", "<a><![CDATA[x]]></a>"
    assert warned(expecting(section)) == [("wiremock.rough", "[0]", "equalToXml CDATA")]
    with lab.start_emulator(expecting(plain).document, bind="127.0.0.1:0") as mock:
        sent = [lab.send_http(mock.url, method="POST", body=each) for each in (plain, section)]
    assert [each.status for each in sent] == [200, 404]
