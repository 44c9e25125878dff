"""A HAR with a marked value in each place, as a journey and as an emulator."""

import json
from urllib.parse import quote

import pytest

from signallab.experiments.validation import validate
from signallab.importing import ImportOptions
from signallab.importing.formats import import_text
from signallab.templating import Scope, compile_template
from signallab.wording import wording

MARK = 'MARK7q2x9"/ z'
PLAIN = "MARK7q2x9Lk4"
JSON, FORM = "application/json", "application/x-www-form-urlencoded"


def imported(kind, *, query="", sent=(JSON, ""), headers=(), answer=(JSON, "")):
    request = {"method": "POST", "url": f"http://a.test/x?{query}page=2"}
    request["postData"] = {"mimeType": sent[0], "text": sent[1]}
    listed = [{"name": name, "value": value} for name, value in headers]
    response = {"status": 200, "headers": listed, "content": {"text": answer[1]}}
    response["headers"].append({"name": "Content-Type", "value": answer[0]})
    har = {"log": {"entries": [{"request": request, "response": response}]}}
    return import_text(json.dumps(har), ImportOptions(kind=kind))


@pytest.mark.parametrize(
    "sent",
    [
        (JSON, json.dumps({"query": f"mutation {{ login(password: {json.dumps(MARK)}) }}"})),
        (JSON, json.dumps({"variables": json.dumps({"passcode": MARK, "page": 2})})),
        (JSON, json.dumps({"credentials": {"user": "ann", "phrase": MARK}})),
        (FORM, "a=1&data=" + quote(json.dumps({"password": MARK}), safe="")),
        ("application/graphql", f"mutation {{ login(password: {json.dumps(MARK)}) }}"),
    ],
)
def test_a_journey_sends_the_same_body_from_a_secret(sent):
    made = imported("journey", sent=sent)
    assert "MARK" not in json.dumps(made.document) and len(made.secrets) == 1
    plan = validate(made.document, secret=lambda _: MARK)
    body = compile_template(plan.experiment.nodes[1].steps[0].request.body)
    assert body.render(Scope({}, secrets=plan.secrets)) == sent[1]


@pytest.mark.parametrize("name", ["key", "X-Amz-Signature", "passcode"])
def test_a_journey_says_what_it_replaced_in_a_query(name):
    made = imported("journey", query=f"{name}={PLAIN}&")
    assert "MARK" not in json.dumps(made.document) and "page=2" in json.dumps(made.document)
    [said] = made.sentences(wording("en"))
    assert f"SIGNALLAB_SECRET_{made.secrets[0]}" in said and "Others may remain" in said


@pytest.mark.parametrize(
    "recorded",
    [
        {"headers": [("Location", f"/next?page=2&code={PLAIN}")]},
        {"headers": [("Location", f"/next?page=2#access_token={PLAIN}")]},
        {"answer": (FORM, f"access_token={PLAIN}&page=2")},
        {"answer": ("text/xml", f"<r><Token>{PLAIN}</Token><a>page=2</a></r>")},
        {"answer": (JSON, json.dumps({"token": {"value": MARK}, "a": "page=2"}))},
        {"answer": (JSON, json.dumps({"api_keys": [PLAIN], "a": "page=2"}))},
        {"answer": ("text/html", f'<input type="hidden" name="state" value="{PLAIN}">page=2')},
        {"sent": (FORM, f"password={quote(MARK)}"), "answer": (JSON, json.dumps([MARK, "page=2"]))},
    ],
)
def test_an_emulator_answers_with_made_up_values(recorded):
    made = imported("emulator", **recorded)
    text = json.dumps(made.document)
    assert "MARK" not in text and "example-0001" in text and "page=2" in text
    assert made.replaced[0] in made.sentences(wording("en"))[0]


def test_an_emulators_json_and_scripts_stay_valid():
    def body(answer):
        return imported("emulator", answer=answer).document["routes"][0]["responses"][0]["body"]

    assert json.loads(body((JSON, '{"otp": 481516}'))) == {"otp": 100_001}
    script = 'let token=load;show({password:"Your password"})'
    assert body(("text/javascript", script)) == script
