import json

import pytest

from signallab.credentials import MASK
from signallab.credentials.flows import credentials_in, with_credentials_changed
from signallab.errors import LabError
from signallab.experiments.credential_flows import flows_of
from signallab.experiments.credentials import shareable
from signallab.experiments.validation import validate
from tests.engines import document

URL = "http://127.0.0.1/"


def http(**request):
    return {"type": "http", "request": {"url": URL} | request}


def secrets(*names):
    return [f"{{{{secret.{name}}}}}" for name in names]


def test_a_reports_document_names_its_credentials_and_keeps_its_templates():
    def with_values(password, key, token):
        return document(
            http(
                url=f"http://ann:{password}@a.test/?api_key={key}&q=1",
                headers={"X-Api-Key": key, "Cookie": "{{cookie}}", "Accept": "*/*"},
                auth={"scheme": "bearer", "token": token},
                form=[["password", password], ["page", "2"]],
            )
        )

    named = with_values(*secrets("PASSWORD", "API_KEY", "TOKEN"))
    assert shareable(with_values("one", "two", "three")).document == named
    assert shareable(named).document == named


@pytest.mark.parametrize(
    "node",
    [
        http(body={"user": {"password": "§"}, "page": 2}),
        http(body='{"query": "{ login(password: \\"§\\", n: {{counter}}) }"}'),
        http(body="user=ann&password=§"),
        http(body={"password": "§{{counter}}"}),
        http(multipart=[{"name": "password", "value": "§"}]),
        http(multipart={"password": "§"}),
        {"type": "mqtt", "host": "a", "topic": "t", "password": "§"},
        {"type": "grpc", "metadata": [["authorization", "Bearer §"]]},
        {"type": "tcp", "payload": "GET / HTTP/1.1\r\nX-Password: §\r\n"},
        {"type": "assert_header", "name": "X-Password", "contains": "§"},
    ],
)
def test_a_secret_takes_the_place_of_a_typed_credential(node):
    def with_value(value):
        return json.loads(json.dumps(document(node)).replace("\\u00a7", value))

    shared = shareable(with_value("typed-value"))
    assert shared.document == with_value(*secrets(*shared.secrets))
    assert shared.values == ["typed-value"]


def test_what_is_no_template_or_only_a_mock_stays():
    route = {"path": "/", "responses": [{"body": {"token": "made-up-token-1"}}]}
    written = document(
        {"type": "emulator", "emulator": {"protocol": "http", "routes": [route]}},
        {"type": "extract", "variable": "token", "from": "regex", "expr": "token=(\\w+)"},
        {"type": "assert_value", "value": "{{a}}", "op": "matches", "expected": "token=\\w+"},
    )
    assert shareable(written).document == written


def test_a_new_secret_never_takes_the_name_of_one_in_use():
    written = document(http(url=URL + "?token={{secret.TOKEN}}", headers={"Token": "typed"}))
    assert shareable(written).secrets == ["TOKEN_2"]


def test_values_are_credentials_by_where_they_are_sent():
    steps = [
        http(auth={"scheme": "basic", "username": "{{row.who}}", "password": "{{row.word}}"}),
        {"type": "extract", "variable": "got", "from": "json", "expr": "$.data.access_token"},
        http(url=URL + "?page={{page}}&api_key={{urlencode(k)}}&token={{keys[turn]}}"),
        http(headers={"Cookie": "lang={{lang}}; id={{visitor}}", "X-Token": "{{login.data.t}}"}),
        {"type": "group", "each": "{{people}}", "steps": [http(form={"pwd": "{{item.p}}"})]},
        http(headers={"X-Check": "{{hmac_sha256(shared, text)}}"}, body={"otp": "{{config.n}}"}),
    ]
    flows = flows_of(document({"type": "journey", "steps": steps}))

    def variables(hidden):
        return {
            **dict.fromkeys(("got", "k", "visitor", "shared", "password"), hidden),
            **dict.fromkeys(("page", "lang", "turn", "text", "tokens_used"), "2"),
            "row": {"who": "ann", "word": hidden},
            "keys": [hidden],
            "login": {"data": {"t": hidden, "plan": "gold"}},
            "people": [{"p": hidden, "age": 30}],
            "config": f'{{"n":"{hidden}","m":1}}',
        }

    masked = with_credentials_changed(variables("a value"), flows, lambda *_: MASK)
    assert masked == variables(MASK)
    assert set(credentials_in(variables("a value"), flows)) == {"a value"}


def test_parameters_and_rows_name_secrets_and_get_their_values_back():
    journey = {
        "type": "journey",
        "data": {"row": {"rows": [{"user": "ann", "password": "first"}]}},
        "steps": [http(url="{{base}}?token={{k}}", body={"pin": 4711})],
    }
    written = document(
        journey,
        params={"k": "second", "base": "http://ann:third@127.0.0.1/", "page": "2"},
        profiles=[{"name": "live", "values": {"k": "unused"}}],
        profile="live",
    )
    shared = shareable(written, {"k": "fourth"})
    values = {"TOKEN": "fourth", "PASSWORD": "third", "PIN": "4711", "PASSWORD_4": "first"}
    assert shared.secrets == list(values)
    plan = validate(shared.document, secret=values.get)
    assert plan.params == {"k": "fourth", "base": "http://ann:third@127.0.0.1/", "page": "2"}
    assert plan.experiment.nodes[1].data["row"].rows == journey["data"]["row"]["rows"]
    assert journey["data"]["row"]["rows"][0]["password"] == "first"
    with pytest.raises(LabError) as refused:
        validate(shared.document)
    assert {each.code for each in refused.value.problems} == {"secret.missing"}


def test_an_override_cannot_name_a_secret():
    written = document(http(), params={"title": ""})
    plan = validate(written, overrides={"title": "{{secret.A}}"}, secret=lambda _: "value")
    assert (plan.params, plan.secrets) == ({"title": "{{secret.A}}"}, {})


def test_an_emulator_reads_its_password_through_a_parameter():
    broker = {"protocol": "mqtt", "bind": "127.0.0.1:0", "username": "ann", "password": "typed"}
    shared = shareable(document({"type": "emulator", "emulator": broker}))
    assert "typed" not in json.dumps(shared.document)
    assert validate(shared.document, secret=lambda _: "set").params == {"secret_PASSWORD": "set"}
