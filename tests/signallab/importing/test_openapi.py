import json

import pytest
from openapi_schema_validator import OAS30Validator, OAS31Validator, oas31_format_checker

from signallab.importing import ImportOptions
from signallab.importing.formats import import_file
from tests.signallab.importing.conftest import imported, steps_of, warned

SHOP = """
openapi: 3.0.3
info: {title: Shop}
servers:
  - url: https://{region}.shop.test/{version}
    variables: {region: {default: eu}, version: {default: v2}}
security: [{key: []}]
paths:
  /users/{user-id}:
    parameters: [{name: user-id, in: path, required: true, schema: {type: integer, minimum: 7}}]
    get:
      operationId: user
      parameters:
        - {name: tag, in: query, required: true, example: [a b, c]}
        - {name: page, in: query, schema: {type: integer}}
      responses:
        404: {description: none}
        200: {content: {application/json: {schema: {$ref: '#/components/schemas/User'}}}}
    put:
      security: [{token: []}]
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/User'}}}}
      responses: {204: {description: done}}
  /users/me:
    get:
      security: []
      responses:
        200: {content: {application/json: {example: {born: 2001-02-03, note: '{{me}}'}}}}
  /users/{id}:block:
    post: {responses: {303: {headers: {Location: {example: /v2/users/me}}}}}
components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-Shop}
    token: {type: http, scheme: bearer}
  schemas:
    User:
      required: [id, friends]
      properties:
        id: {type: integer, readOnly: true}
        password: {type: string, writeOnly: true}
        boss: {$ref: '#/components/schemas/User'}
        friends: {type: array, items: {$ref: '#/components/schemas/User'}}
"""


def options_of(result):
    return [option["steps"] for option in steps_of(result)[0]["options"]]


def test_a_journey_reads_unless_writes_are_asked_for():
    result = imported(SHOP)
    assert result.document["params"] == [{"name": "base", "value": "https://eu.shop.test"}]
    user, me = (steps[0]["request"] for steps in options_of(result))
    assert user["url"] == "{{base}}/v2/users/7?tag=a%20b&tag=c"
    assert (user["headers"]["X-Shop"], me["headers"].get("X-Shop")) == ("{{secret.KEY}}", None)
    assert result.warnings[0].params["size"] == 2
    put = options_of(imported(SHOP, writes=True))[1][0]["request"]
    assert put["body"] == '{"password":"{{json_escape(secret.PASSWORD)}}","friends":[]}'
    assert put["auth"] == {"scheme": "bearer", "token": "{{secret.TOKEN}}"}


@pytest.mark.parametrize("base_url", ["localhost:1/", "http://localhost:1/v2"])
def test_a_base_url_gets_the_prefix_once(base_url):
    result = imported(SHOP, base_url=base_url)
    url = options_of(result)[1][0]["request"]["url"]
    base = result.document["params"][0]["value"]
    assert url.replace("{{base}}", base) == "http://localhost:1/v2/users/me"


def test_the_journey_passes_against_the_emulator(lab, secrets_dir, tmp_path):
    (tmp_path / "shop.yaml").write_text(SHOP)
    document = lab.import_document(tmp_path / "shop.yaml", kind="emulator").document
    with lab.start_emulator(document, bind="127.0.0.1:0") as shop:
        result = lab.import_document(tmp_path / "shop.yaml", writes=True, base_url=shop.url)
        for name in result.secrets:
            (secrets_dir / name).write_text(f"the-{name}-secret")
        result.document["nodes"][0]["steps"] = [s for steps in options_of(result) for s in steps]
        assert lab.run(result.document).error is None
        me = lab.send_http(f"{shop.url}/v2/users/me")
        assert json.loads(me.body) == {"born": "2001-02-03", "note": "{{me}}"}
        assert json.loads(lab.send_http(f"{shop.url}/v2/users/8").body) == {"id": 1, "friends": []}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


COMPONENTS = {
    "schemas": {
        "Node": {
            "required": ["next"],
            "properties": {"next": {"anyOf": [ref("Node"), {"type": "null"}]}},
        },
        "Named": {
            "required": ["name"],
            "properties": {"name": {"type": "string"}},
            "example": {"name": "x"},
        },
        **{
            f"Wide{n}": {"properties": {k: ref(f"Wide{n + 1}") for k in "abcdefghij"}}
            for n in range(30)
        },
        "Wide30": {"type": "string"},
    }
}


def answer_for(schema, version="3.1.0"):
    content = {"application/json": {"schema": schema}}
    paths = {"/": {"get": {"responses": {"200": {"content": content}}}}}
    result = imported(
        {"openapi": version, "paths": paths, "components": COMPONENTS}, kind="emulator"
    )
    assert not result.warnings
    return json.loads(result.document["routes"][0]["responses"][0]["body"])


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "integer", "exclusiveMinimum": 10, "multipleOf": 5},
        {"type": "integer", "maximum": -3.5},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1},
        {"type": "number", "minimum": 2.25, "multipleOf": 0.5},
        {"type": ["null", "string"], "minLength": 12},
        {"type": "string", "maxLength": 2},
        {"type": "string", "pattern": r"^[A-Z]{2}-\d+(\.[^a-z]|x)?$", "minLength": 9},
        *(
            {"type": "string", "format": kind}
            for kind in ("uuid", "date", "date-time", "email", "ipv6")
        ),
        {"type": "array", "minItems": 3, "uniqueItems": True, "items": {"type": "string"}},
        {"type": "array", "prefixItems": [{"const": 4}, {"enum": ["a", "b"]}], "items": False},
        {"type": "object", "minProperties": 2, "additionalProperties": {"type": "boolean"}},
        {"allOf": [ref("Named"), {"required": ["age"], "properties": {"age": {"minimum": 18}}}]},
        {"oneOf": [{"type": "null"}, ref("Named")], "type": "object"},
        ref("Node"),
        ref("Wide0"),
    ],
    ids=lambda schema: json.dumps(schema)[:50],
)
def test_a_made_up_answer_fits_its_schema(schema):
    validator = OAS31Validator(
        schema | {"components": COMPONENTS}, format_checker=oas31_format_checker
    )
    validator.validate(answer_for(schema))


def test_an_exclusive_bound_was_a_flag_before_3_1():
    schema = {"type": "integer", "minimum": 1, "exclusiveMinimum": True}
    OAS30Validator(schema).validate(answer_for(schema, "3.0.0"))


def test_swagger_2_has_a_base_path_forms_and_basic_auth():
    field = {"name": "title", "in": "formData", "type": "string", "default": "a b"}
    photo = {"name": "photo", "in": "formData", "type": "file"}
    methods = {"post": {"parameters": [field]}, "put": {"parameters": [field, photo]}}
    description = {
        "swagger": "2.0",
        "host": "pets.test",
        "basePath": "/v1/",
        "paths": {"/pets": methods},
        "security": [{"login": []}],
        "securityDefinitions": {"login": {"type": "basic"}},
    }
    put, post = (steps[0]["request"] for steps in options_of(imported(description, writes=True)))
    assert (post["url"], post["body"]) == ("{{base}}/v1/pets", "title=a+b")
    assert post["auth"]["username"] == "{{secret.USERNAME}}"
    assert ["file" in part for part in put["multipart"]] == [False, True]


def test_references_lead_only_into_the_descriptions_folder(tmp_path):
    (tmp_path / "api/parts").mkdir(parents=True)
    (tmp_path / "outside.yaml").write_text("example: private")
    (tmp_path / "api/parts/a.yaml").write_text("A: {$ref: 'b.yaml'}")
    (tmp_path / "api/parts/b.yaml").write_text("example: 42")
    targets = {"/a": "parts/a.yaml#/A", "/b": "../outside.yaml", "/c": "http://127.0.0.1:1/c.yaml"}
    paths = {
        path: {"get": {"responses": {"200": {"content": {"*/*": {"schema": {"$ref": target}}}}}}}
        for path, target in targets.items()
    }
    (tmp_path / "api/main.json").write_text(json.dumps({"openapi": "3.0.0", "paths": paths}))
    result = import_file(tmp_path / "api/main.json", ImportOptions(kind="emulator"))
    assert result.document["routes"][0]["responses"][0]["body"] == "42"
    assert warned(result) == [("import.ref_unfollowed", f"GET /{each}", None) for each in "bc"]


def test_a_thousand_operations_are_equally_likely():
    paths = {f"/p{n}": {"get": {"responses": {"200": {}}}} for n in range(1000)}
    groups = steps_of(imported({"openapi": "3.0.0", "paths": paths}))[0]["options"]
    assert [each["weight"] for each in groups] == [len(g["steps"][0]["options"]) for g in groups]
    assert sum(each["weight"] for each in groups) == 1000
