"""A recording's bodies: their bytes, their charsets, and requests that differ only in them."""

import base64
import gzip
import json

import httpx
import pytest

from tests.signallab.importing.conftest import requests_of, warned
from tests.signallab.importing.test_har import entry, har

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
LATIN = "text/plain; charset=ISO-8859-1"
BYTES = b"\xa4&7\x13\xff"


def encoded(data):
    return base64.b64encode(data).decode()


def answered(path, content, **headers):
    made = entry(path, headers={name.replace("_", "-"): value for name, value in headers.items()})
    made["response"]["content"] = content
    return made


def test_requests_to_one_url_get_their_own_answers_in_any_order(lab):
    def graphql(name, nonce, **variables):
        return json.dumps({"nonce": nonce, "variables": variables, "query": f"{{ {name} }}"})

    recorded = [
        (JSON, graphql("cart", 1), "empty"),
        (JSON, graphql("item", 2, id=1), "tea"),
        (JSON, graphql("item", 3, id=2), "coffee"),
        (JSON, graphql("cart", 4), "full"),
        (FORM, "action=a+b&password=hunter11", "form 1"),
        (FORM, "action=c&password=hunter22", "form 2"),
        ("text/xml", "<a/>", "xml 1"),
        ("text/xml", "<b/>", "xml 2"),
    ]
    entries = [entry("POST /api", answer, body=(kind, sent)) for kind, sent, answer in recorded]
    result = har(*entries, kind="emulator")
    assert "hunter" not in str(result)
    asked = {
        "<b/>": "xml 2",
        graphql("item", 9, id=2): "coffee",
        "password=other&action=c": "form 2",
        graphql("cart", 8): "empty",
        graphql("item", 7, id=1): "tea",
        graphql("cart", 6): "full",
        graphql("item", 5, id=3): "tea",
    }
    with lab.start_emulator(result.document, bind="127.0.0.1:0") as mock, httpx.Client() as client:
        assert {each: client.post(f"{mock.url}/api", content=each).text for each in asked} == asked


def test_an_emulator_answers_with_the_recorded_bytes(lab):
    page = '<meta charset="windows-1251">чай'
    cases = [
        ({"text": "café"}, {"Content_Type": LATIN}, b"caf\xe9"),
        ({"text": "5 €"}, {"Content_Type": LATIN}, b"5 \x80"),
        ({"text": "é" * 300_000, "mimeType": LATIN}, {}, b"\xe9" * 300_000),
        ({"text": encoded(b"\xc3\xa9"), "encoding": "base64", "mimeType": LATIN}, {}, b"\xc3\xa9"),
        ({"text": page}, {"Content_Type": "text/html"}, page.encode("cp1251")),
        (
            {"text": encoded(gzip.compress(b"tea")), "encoding": "base64"},
            {"Content_Encoding": "gzip"},
            b"tea",
        ),
    ]
    entries = [answered(f"/{at}", case[0], **case[1]) for at, case in enumerate(cases)]
    document = har(*entries, kind="emulator").document
    with lab.start_emulator(document, bind="127.0.0.1:0") as mock, httpx.Client() as client:
        answers = [client.get(f"{mock.url}/{at}").content for at in range(len(cases))]
    assert answers == [case[2] for case in cases]


def test_a_credential_is_replaced_in_any_charset():
    content = {"text": '{"token": "hunter12"}', "mimeType": f"{JSON}; charset=utf-16le"}
    [route] = har(answered("/", content), kind="emulator").document["routes"]
    assert route["responses"][0]["body"] == '{"token": "example-0001"}'


@pytest.mark.parametrize("kind", ["journey", "emulator"])
@pytest.mark.parametrize("content", [{"size": 12}, {"size": 5000, "text": "cut short"}])
def test_an_answer_that_was_not_recorded_whole_is_a_warning(content, kind):
    result = har(answered("/a", content), kind=kind)
    assert warned(result) == [("import.answer_missing", "entries[0] GET /a", None)]


@pytest.mark.parametrize(
    ("fields", "sent"),
    [
        ({"postData": {"text": encoded(BYTES), "encoding": "base64"}}, BYTES),
        ({"postData": {"text": encoded(BYTES), "_encoding": "base64"}}, BYTES),
        ({"_content": {"text": encoded(BYTES), "encoding": "base64"}}, BYTES),
        ({"postData": {"text": BYTES.decode("latin-1")}, "bodySize": len(BYTES)}, BYTES),
        ({"postData": {"text": encoded(b"a=1"), "encoding": "base64"}}, b"a=1"),
        ({"postData": {"text": "café", "mimeType": LATIN}}, b"caf\xe9"),
    ],
)
def test_a_request_has_the_bytes_that_were_sent(fields, sent):
    result = har(entry("POST /", **fields))
    [request] = requests_of(result)
    file = request.get("body_file")
    assert (base64.b64decode(file["base64"]) if file else request["body"].encode()) == sent
    assert not result.warnings


def test_a_compressed_request_keeps_its_header_only_with_its_bytes():
    def request(**post):
        result = har(entry("POST /", sent={"Content-Encoding": "gzip"}, postData=post))
        return requests_of(result)[0].get("headers"), len(result.warnings)

    packed = encoded(gzip.compress(b"{}"))
    assert request(text=packed, encoding="base64") == ({"Content-Encoding": "gzip"}, 0)
    assert request(text="{}") == (None, 1)


@pytest.mark.parametrize(
    "fields",
    [
        {"bodySize": 9},
        {"postData": {"text": "\ufffd&7"}},
        {"postData": {"_file": "1f.bin"}},
        {"_requestBodyStatus": "discarded:too-large"},
    ],
)
def test_a_request_whose_bytes_are_lost_is_a_warning(fields):
    assert warned(har(entry("POST /", **fields)))[0][0] == "import.body_missing"
