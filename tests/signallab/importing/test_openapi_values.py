"""What an OpenAPI import sends and answers, by the specification and by another's validator."""

import json

import pytest
from openapi_schema_validator import OAS30ReadValidator, OAS30WriteValidator

from tests.signallab.importing.conftest import imported, steps_of, warned

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
OK = {"responses": {"200": {}}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def having(**properties):
    return {"type": "object", "required": list(properties), "properties": properties}


TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
BY_TYPE = {"discriminator": {"propertyName": "type"}}
SCHEMAS = {
    "Cat": having(type=TEXT | {"enum": ["cat"]}),
    "Pet": having(type=TEXT)
    | {"discriminator": {"propertyName": "type", "mapping": {"dog": "Dog"}}},
    "Dog": {"allOf": [ref("Pet"), having(bark=NUMBER)]},
    "Account": having(id=NUMBER | {"readOnly": True}, pin=NUMBER | {"writeOnly": True}, name=TEXT)
    | {"example": {"id": 7, "pin": 1234, "name": "ann"}},
}


def described(paths, version="3.0.3"):
    servers = [{"url": "http://shop.test"}]
    return {
        "openapi": version,
        "servers": servers,
        "paths": paths,
        "components": {"schemas": SCHEMAS},
    }


def requests_in(paths, version="3.0.3"):
    result = imported(described(paths, version), writes=True)
    return [each["steps"][0]["request"] for each in steps_of(result)[0]["options"]], result


def request_for(path="/p", version="3.0.3", **operation):
    [request], result = requests_in({path: {"post": OK | operation}}, version)
    assert not result.warnings
    return request


def body_of(kind, **media):
    return {"content": {kind: media}}


@pytest.mark.parametrize(
    "schema",
    [
        ref("Account"),
        {"type": "array", "items": ref("Account")},
        having(size=NUMBER | {"example": "7"}, code=TEXT | {"example": 7}),
        having(state=TEXT | {"enum": ["open"], "default": "any", "example": "Open"}),
        having(size=NUMBER | {"minimum": 5, "default": 0}),
        having(name=TEXT) | {"example": {"title": "old"}},
        having(name=TEXT) | {"example": '{"name": "ann"}'},
        {
            "oneOf": [
                {"required": [name], "properties": {"a": NUMBER, "b": NUMBER}} for name in "ab"
            ]
        },
        {"oneOf": [{"type": "number"}, NUMBER, TEXT]},
    ],
    ids=range(9),
)
def test_a_body_fits_its_schema_in_the_direction_that_it_travels(schema):
    content = body_of(JSON, schema=schema)
    whole = schema | {"components": {"schemas": SCHEMAS}}
    sent = request_for(requestBody=content)["body"]
    if isinstance(sent, str):  # A pin has become a secret.
        sent = json.loads(sent.replace("{{secret.PIN}}", "1"))
    OAS30WriteValidator(whole).validate(sent)
    paths = {"/p": {"get": {"responses": {"200": content}}}}
    [route] = imported(described(paths), kind="emulator").document["routes"]
    OAS30ReadValidator(whole).validate(json.loads(route["responses"][0]["body"]))


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"oneOf": [ref("Cat")]} | BY_TYPE, {"type": "cat"}),
        ({"anyOf": [ref("Dog")]} | BY_TYPE, {"type": "Dog", "bark": 1}),
        (ref("Dog"), {"type": "dog", "bark": 1}),
        (ref("Pet"), {"type": "dog", "bark": 1}),
    ],
)
def test_a_discriminator_names_the_schema_that_was_taken(schema, value):
    assert request_for(requestBody=body_of(JSON, schema=schema))["body"] == value


def test_a_value_that_cannot_be_made_is_a_warning():
    body = body_of(JSON, schema=having(n=NUMBER | {"not": {"const": 1}}))
    result = requests_in({"/p": {"post": OK | {"requestBody": body}}})[1]
    assert warned(result) == [("import.no_example", "POST /p", "schema")]


LIST, OBJECT = ["a", "b"], {"R": 1, "G": 2}


@pytest.mark.parametrize(
    ("place", "style", "explode", "value", "url"),
    [
        ("path", "simple", True, OBJECT, "/R=1,G=2"),
        ("path", "simple", False, OBJECT, "/R,1,G,2"),
        ("path", "label", True, LIST, "/.a.b"),
        ("path", "matrix", True, LIST, "/;c=a;c=b"),
        ("path", "matrix", False, OBJECT, "/;c=R,1,G,2"),
        ("query", "form", True, OBJECT, "/1?R=1&G=2"),
        ("query", "pipeDelimited", False, LIST, "/1?c=a%7Cb"),
        ("query", "deepObject", True, {"n": LIST}, "/1?c%5Bn%5D%5B0%5D=a&c%5Bn%5D%5B1%5D=b"),
    ],
)
def test_the_styles_of_parameters(place, style, explode, value, url):
    given = {"in": place, "style": style, "explode": explode, "example": value}
    request = request_for("/{c}", parameters=[{"name": "c", "required": True} | given])
    assert request["url"] == "{{base}}" + url


def test_a_form_follows_its_encoding():
    value = {"address": {"city": "Rome"}, "tags": LIST, "ids": LIST, "note": {"a": 1}}
    encoding = {"address": {"style": "deepObject"}, "ids": {"explode": False}}
    form = request_for(requestBody=body_of(FORM, example=value, encoding=encoding))["body"]
    assert form == "address%5Bcity%5D=Rome&tags=a&tags=b&ids=a%2Cb&note=%7B%22a%22%3A1%7D"
    value = {"tags": LIST, "note": {"a": 1}, "text": "<b/>"}
    body = body_of(
        "multipart/form-data", example=value, encoding={"text": {"contentType": "text/html"}}
    )
    assert request_for(requestBody=body)["multipart"] == [
        {"name": "tags", "value": "a"},
        {"name": "tags", "value": "b"},
        {"name": "note", "value": '{"a":1}', "content_type": JSON},
        {"name": "text", "value": "<b/>", "content_type": "text/html"},
    ]


def test_headers_that_other_fields_set_are_ignored():
    names = ("accept", "Content-Type", "Authorization", "X-Shop")
    parameters = [
        {"name": name, "in": "header", "required": True, "example": "x"} for name in names
    ]
    request = request_for(parameters=parameters, requestBody=body_of(JSON, example={}))
    assert request["headers"] == {"X-Shop": "x", "Content-Type": JSON}
    assert "auth" not in request


def test_an_odd_operation_is_a_warning_and_the_rest_is_imported():
    bad_header = {"name": "no good", "in": "header", "required": True}
    paths = {
        "/a": {"get": OK | {"servers": [{"url": "https://"}]}},
        "/b": {"get": OK | {"parameters": [{"name": "q", "in": "querry", "required": True}]}},
        "/c": {"get": OK | {"parameters": [bad_header]}, "additionalOperations": {"NO GOOD": OK}},
    }
    requests, result = requests_in(paths)
    assert [each["url"] for each in requests] == ["{{base}}/a", "{{base}}/b"]
    assert warned(result) == [
        ("import.left_out", "GET /a", "server https://"),
        ("import.left_out", "GET /b", "parameter q (in: querry)"),
        ("import.unusable", "GET /c", None),
        ("import.unusable", "NO GOOD /c", None),
    ]
    assert len(imported(described(paths), kind="emulator").document["routes"]) == 3


def test_the_additions_of_3_2():
    whole = {"name": "q", "in": "querystring", "required": True}
    whole |= body_of(FORM, examples={"one": {"dataValue": {"a": "b c"}}})
    xml = body_of("application/xml", examples={"one": {"serializedValue": "<a/>"}})
    events = body_of("text/event-stream", itemSchema=having(data=TEXT | {"const": "hi"}))
    lines = body_of("application/jsonl", itemSchema=having(n=NUMBER))
    item = {
        "query": {"parameters": [whole], "requestBody": xml, "responses": {"200": events}},
        "additionalOperations": {"COPY": {"responses": {"200": lines}}},
    }
    (query, copy), result = requests_in({"/p": item}, "3.2.0")
    assert (query["method"], query["url"], query["body"]) == ("QUERY", "{{base}}/p?a=b+c", "<a/>")
    assert (copy["method"], result.warnings) == ("COPY", [])
    routes = imported(described({"/p": item}, "3.2.0"), kind="emulator").document["routes"]
    assert [each["responses"][0]["body"] for each in routes] == ["data: hi\n\n", '{"n":1}\n']
