import json
import re

import pytest

from signallab.errors import LabError
from signallab.importing.postman_variables import GENERATED
from signallab.templating import Scope, compile_template
from tests.signallab.importing.conftest import imported, requests_of, steps_of, warned
from tests.workers.protocols.servers import http_server


def pairs(**values):
    return [{"key": key, "value": value} for key, value in values.items()]


COLLECTION = {
    "info": {"name": "Shop"},
    "variable": pairs(host="https://shop.test/api", page="2", jwt="hunter1"),
    "auth": {"type": "bearer", "bearer": pairs(token="{{jwt}}")},
    "item": [
        {
            "name": "One item",
            "event": [{"listen": "test", "script": {"exec": ["pm.test()"]}}],
            "request": {
                "header": [*pairs(A="{{$guid}}"), {"key": "Off", "value": "1", "disabled": True}],
                "url": {
                    "host": ["{{host}}"],
                    "path": ["items", ":id"],
                    "query": [*pairs(page="{{page}}"), {"key": "off", "disabled": True}],
                    "variable": pairs(id="7"),
                },
            },
            "response": [
                {"name": "Gone", "code": 404},
                {"name": "Found", "code": 200, "body": '{"id": 7, "token": "hunter3"}'},
            ],
        },
        {
            "name": "Admin",
            "auth": {"type": "basic", "basic": {"username": "root", "password": "hunter2"}},
            "item": [
                {
                    "name": "Add",
                    "request": {
                        "method": "POST",
                        "url": "{{host}}/items",
                        "body": {"mode": "urlencoded", "urlencoded": pairs(name="a&b {{my-name}}")},
                    },
                },
                {
                    "name": "Open",
                    "request": {"url": "{{host}}/items/new", "auth": {"type": "noauth"}},
                },
            ],
        },
    ],
}


def test_requests_have_their_variables_and_inherited_auth():
    result = imported(COLLECTION)
    assert "hunter" not in str(result)
    params = {each["name"]: each["value"] for each in result.document["params"]}
    assert params == {"base": "https://shop.test", "page": "2", "my_name": ""}
    one, add, opened = requests_of(result)
    assert one == {
        "method": "GET",
        "url": "{{base}}/api/items/7?page={{page}}",
        "headers": {"A": "{{uuid}}"},
        "auth": {"scheme": "bearer", "token": "{{secret.JWT}}"},
    }
    assert add["auth"] == {"scheme": "basic", "username": "root", "password": "{{secret.PASSWORD}}"}
    assert add["body"] == "name=a%26b%20{{urlencode(my_name)}}"
    assert "auth" not in opened
    assert warned(result) == [
        ("import.script_lines", "One item", None),
        ("import.no_value", "Admin / Add", None),
    ]


def test_examples_become_routes():
    (route,) = imported(COLLECTION, kind="emulator").document["routes"]
    assert route["path"] == "/api/items/:id"
    assert route["responses"] == [{"status": 200, "body": '{"id": 7, "token": "example-0001"}'}]


def one(request, *, variables=None, scripts=None, after=(), **options):
    """A collection of this request with its scripts, and of plain requests after it."""
    events = [{"listen": key, "script": {"exec": code}} for key, code in (scripts or {}).items()]
    request = {"url": "http://shop.test/a"} | request
    items = [{"name": "It", "request": request, "event": events}]
    items += [{"request": url} for url in after]
    return imported({"item": items, "variable": pairs(**(variables or {}))}, **options)


def raw(text):
    body = {"mode": "raw", "raw": text, "options": {"raw": {"language": "json"}}}
    return {"method": "POST", "body": body}


def oauth2(**facts):
    return {"auth": {"type": "oauth2", "oauth2": pairs(**facts)}}


@pytest.mark.parametrize(
    ("given", "field", "sent"),
    [
        (raw('{"a": "//b", /* c */"d": 1 // e\n}'), "body", '{"a": "//b", "d": 1 \n}'),
        (raw("{}") | {"method": "GET"}, "body", None),
        ({"url": {"host": "h", "query": pairs(flag=None, a="&")}}, "url", "{{base}}?flag&a=%26"),
        ({"url": "h/?at={{at}}&sum={{sum}}"}, "url", "{{base}}/?at={{at}}&sum=1+2"),
        (raw("C:\\{{at}}"), "body", 'C:{{"\\\\"}}{{at}}'),
        (raw("\\\\{{at}}"), "body", r'{{"\\\\"}}{{at}}'),
        (raw("{{order}}"), "body", "o-{{now // 1000}}"),
        (
            oauth2(accessToken="t0k", addTokenTo="queryParams"),
            "url",
            "{{base}}/a?access_token={{secret.TOKEN}}",
        ),
        (
            oauth2(accessToken="t0k", headerPrefix="JWT "),
            "headers",
            {"Authorization": "JWT {{secret.TOKEN}}"},
        ),
    ],
)
def test_a_request_is_as_postman_sends_it(given, field, sent):
    result = one(given, variables={"at": "1%3A2", "sum": "1+2", "order": "o-{{$timestamp}}"})
    assert (requests_of(result)[0].get(field), result.warnings) == (sent, [])


def test_oauth2_without_a_token_gets_one():
    facts = {
        "accessTokenUrl": "https://id.test/token",
        "clientId": "app",
        "clientSecret": "hunter1",
    }
    result = one(oauth2(grant_type="client_credentials", **facts))
    assert requests_of(result)[0]["url"] == "{{base}}/a"
    assert requests_of(result)[0]["auth"] == {
        "scheme": "oauth2",
        "token_url": "{{base_2}}/token",
        "client_id": "app",
        "client_secret": "{{secret.CLIENT_SECRET}}",
    }
    assert warned(result)[-1][0] == "import.no_token"


def test_dynamic_variables_give_made_up_values():
    result = one(raw("|".join(f"{{{{{name}}}}}" for name in GENERATED)))
    body = compile_template(requests_of(result)[0]["body"]).render(Scope({}))
    values = dict(zip(GENERATED, body.split("|"), strict=True))
    assert all(values.values()) and not result.warnings
    assert re.fullmatch(r"[\w.]+@example\.\w+", values["$randomEmail"])
    assert -90 <= float(values["$randomLatitude"]) <= 90
    assert warned(one(raw("{{$randomBitcoin}}")))[0][0] == "import.sent_otherwise"


def test_an_environment_goes_before_the_collection(lab, tmp_path):
    values = [*pairs(host="https://live.test"), {"key": "k", "value": "hunter1", "type": "secret"}]
    (tmp_path / "env.json").write_text(json.dumps({"values": values}))
    collection = {"item": [{"request": "{{host}}/{{k}}"}], "variable": pairs(host="a.test")}
    result = lab.import_document(json.dumps(collection), env=tmp_path / "env.json")
    assert result.document["params"] == [{"name": "base", "value": "https://live.test"}]
    assert requests_of(result)[0]["url"] == "{{base}}/{{secret.K}}"
    with pytest.raises(LabError) as raised:
        imported(collection, env=json.dumps(collection))
    assert raised.value.code == "import.not_environment"


def test_a_variable_that_is_a_credential_later_is_no_parameter_before():
    result = one({"url": "h/{{x}}"}, variables={"x": "hunter1"}, after=["h/?password={{x}}"])
    assert "hunter" not in str(result)


def test_variables_that_multiply_are_cut_off():
    result = one(raw("{{a}}"), variables={"a": "{{a}}" * 50})
    assert warned(result)[0][0] == "import.no_value"


def json_check(expr, op, **expected):
    return {"type": "assert_json", "expr": expr, "op": op, **expected}


@pytest.mark.parametrize(
    ("code", "step"),
    [
        ("pm.response.to.have.status(201);", {"type": "assert_status", "status": 201}),
        (
            "pm.test('a', () => pm.response.to.be.notFound)",
            {"type": "assert_status", "status": 404},
        ),
        (
            "pm.expect(pm.response.code).to.be.oneOf([200, 204])",
            {"type": "assert_status", "status": [200, 204]},
        ),
        (
            'tests["a"] = responseCode.code === 200 || responseCode.code === 202;',
            {"type": "assert_status", "status": [200, 202]},
        ),
        (
            "pm.expect(pm.response.responseTime)\n  .to.be.below(200)",
            {"type": "assert_latency", "max_ms": 200},
        ),
        (
            "pm.expect(pm.response.text()).to.not.include('a; b')",
            {"type": "assert_body", "not_contains": "a; b"},
        ),
        (
            "const r = pm.response.json(); pm.expect(r.a[0]['b c'], 'why').to.eql(7)",
            json_check('$.a[0]["b c"]', "eq", expected="7"),
        ),
        ("pm.expect(pm.response.json()).to.have.property('id')", json_check("$.id", "present")),
    ],
)
def test_a_scripts_check_becomes_a_step(code, step):
    result = one({}, scripts={"test": code})
    assert (steps_of(result)[1:], result.warnings) == ([step], [])


@pytest.mark.parametrize(
    "code",
    [
        "if (pm.response.code === 401) { pm.environment.set('a', pm.response.json().a) }",
        "if (pm.response.code === 200) { pm.environment.set('a', 1) } else { postman.stop() }",
        "if (pm.response.code === 200) { pm.response.to.have.status(201) }",
        "pm.response.json().forEach(each => { pm.environment.set('a', each.id); })",
        "pm.environment.set('a', pm.response.json().n + 1)",
        "pm.environment.set('a', pm.response.json().items.length)",
        "pm.expect(pm.response.code).to.not.equal(500)",
        "postman.setNextRequest('other')",
    ],
)
def test_any_other_statement_is_a_warning_with_its_line(code):
    result = one({}, scripts={"test": ["// A comment.", "", code]})
    [warning] = result.warnings
    assert (len(steps_of(result)), warning.params["lines"]) == (1, "3")


def test_a_value_that_a_script_makes_up_is_the_same_in_every_request(lab):
    code = [
        "const n = Date.now();",
        "pm.variables.set('mail', `${pm.variables.replaceIn('{{$guid}}')}-${n}`)",
    ]
    with http_server() as server:
        url = server.url + "/{{mail}}"
        assert lab.run(one({"url": url}, scripts={"prerequest": code}, after=[url]).document).passed
    first, second = (each.path for each in server.seen)
    assert first == second and re.fullmatch("/[0-9a-f-]{36}-[0-9]{13}", first)


def test_examples_for_different_bodies_each_answer():
    examples = [
        {"code": code, "originalRequest": raw(body) | {"url": "h/a"}}
        for code, body in [(422, '{"n": 0}'), (201, '{"n": 1}')]
    ]
    routes = imported({"item": [{"request": "h/a", "response": examples}]}, kind="emulator")
    assert [(each.get("when"), each["responses"]) for each in routes.document["routes"]] == [
        ([{"on": "json", "name": "$.n", "value": "1"}], [{"status": 201}]),
        ([{"on": "json", "name": "$.n", "value": "0"}], [{"status": 422}]),
        (None, [{"status": 201}]),
    ]


@pytest.mark.parametrize(
    ("raw", "is_cut"),
    [('{"a": {{token}}}', True), ('{"a": "{{quoted}}"}', True), ('{"a": "{{token}}"}', False)],
)
def test_a_value_that_postman_would_cut_as_a_comment_is_a_warning(raw, is_cut):
    body = {"mode": "raw", "raw": raw, "options": {"raw": {"language": "json"}}}
    variables = [{"key": "token", "value": "ab//cd"}, {"key": "quoted", "value": '"http://x"'}]
    request = {"url": "http://h/a", "method": "POST", "body": body}
    result = imported({"item": [{"request": request}], "variable": variables})
    assert [each.code for each in result.warnings] == ["import.cut_as_comment"] * is_cut
