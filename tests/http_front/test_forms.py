"""How the page's forms are read, without a browser."""

import pytest

from http_front.page import typed
from http_front.page.forms import LoadForm, SteerForm
from signallab.errors import LabError
from signallab.wording import wording
from tests.made_up_runs import report_of, store

SOUND = {"url": "127.0.0.1:9/", "rate": "1", "seconds": "1"}


def node_of(language="en", **fields):
    return LoadForm(**SOUND | fields).document(language)["nodes"][-1]


def refusals(read):
    """Each refused field, with its messages."""
    with pytest.raises(LabError) as refused:
        read()
    return [(each.field.key, wording().problem(each)) for each in refused.value.problems]


@pytest.mark.parametrize(
    ("text", "language", "value"),
    [
        *[("2,5", "de", 2.5), ("2,5", "en", 2.5), (" 2.5 ", "de", 2.5), (",5", "fr", 0.5)],
        *[("1,500", "de", 1.5), ("1.500", "en", 1.5), ("0,125", "en", 0.125)],
        *[("٢٫٥", "ar", 2.5), ("２．５", "ja", 2.5), ("२५", "hi", 25)],
        *[("1,500", "en", None), ("1.500", "de", None), ("1 500", "fr", None)],
        *[("1,2,3", "de", None), ("1.000,5", "de", None), ("nan", "en", None), ("1_0", "en", None)],
    ],
)
def test_a_number_means_one_thing_or_is_refused(text, language, value):
    if value is None:
        with pytest.raises(LabError, match="not a plain number"):
            typed.number(text, language)
    else:
        assert typed.number(text, language) == value


def test_lists_have_decimal_commas_too():
    stages = "1,5s:2,5/s, 2m:10/s\n1s:0/s"
    load = node_of("de", pace="stages", stages=stages, thresholds="error_rate<0,5,p95_ms<20; rps>1")
    assert [each["value"] for each in load["load"]["thresholds"]] == [0.5, 20, 1]
    read = [tuple(each.values()) for each in load["load"]["profile"]["stages"]]
    assert read == [(2.5, 1500), (10, 120_000), (0, 1000)]


def test_only_the_chosen_pace_counts():
    assert node_of(pace="users", users="3", rate="x")["load"]["profile"]["users"] == 3
    assert node_of(pace="max", rate="x")["load"]["profile"]["shape"] == "max"


@pytest.mark.parametrize(
    ("fields", "types"),
    [
        ({"body": ' {"a": 1.10}'}, ["application/json"]),
        ({"body": '[{{counter}}, "{{uuid}}"]'}, ["application/json"]),
        ({"body": "[no JSON", "headers": "content-type: text/plain"}, ["text/plain"]),
        ({"body": "{{uuid}}"}, []),
        ({"body": "a=1"}, []),
    ],
)
def test_json_gets_its_type_and_keeps_its_spelling(fields, types):
    request = node_of(method="POST", **fields)["request"]
    assert request["body"] == fields["body"]
    assert [value for _, value in request.get("headers", [])] == types


def test_every_field_is_refused_at_once_in_its_own_terms():
    fields = {"url": "gopher://x", "headers": "no colon", "body": '{"a": }', "rate": "-1"}
    said = refusals(lambda: node_of(**fields, seconds="0", thresholds="p95<1, p99_ms=3"))
    assert [name for name, _ in said] == [*fields, "seconds", "thresholds", "thresholds"]
    assert "line 1, column 7" in said[2][1]
    assert said[3][1].endswith("-1 is out of range. Use 0.1 to 10000000.")
    assert said[4][1].endswith("0 is out of range. Use 0.1 to 86400.")
    assert said[5][1].endswith("rps>100. Did you mean “p95_ms”?")
    assert said[6][1].endswith("rps>100.")


@pytest.mark.parametrize(
    ("fields", "name", "message"),
    [
        ({"url": " "}, "url", "needs a value"),
        ({"pace": "users", "users": "2,5"}, "users", "whole number, not 2,5"),
        ({"pace": "stages", "stages": "30h:5"}, "stages", "at most 86400 s"),
        ({"pace": "stages", "stages": "soon"}, "stages", "is not a stage"),
        ({"url": "tcp://127.0.0.1:9", "headers": "A: b"}, "headers", "no such thing"),
        ({"body": "{{nobody}}"}, "body", "nobody"),
    ],
)
def test_a_refusal_names_its_field(fields, name, message):
    [(field, said)] = refusals(lambda: node_of(**fields))
    assert field == name
    assert message in said


def test_steering_is_read_in_the_same_way():
    assert SteerForm(job_id=1, rate="2,5").command("de").rate == 2.5
    said = refusals(lambda: SteerForm(job_id=1, rate="fast", seconds="0").command("en"))
    assert [name for name, _ in said] == ["rate", "seconds"]


def test_no_start_opens_a_file_that_its_client_names(api, host, tmp_path):
    script = tmp_path / "script.py"
    script.write_text("async def journey(user): pass")
    request = {"url": "http://127.0.0.1:9/", "body_file": str(script)}
    document = {"nodes": [{"id": "send", "type": "http", "request": request}]}
    store(host.data_dir, "run-3-3.json", report_of(document=document))
    answers = [
        api.post("/api/start", json={"load": {"url": str(script), "rate": 1}}),
        api.post("/api/start", json={"template": "run-3-3.json"}),
    ]
    assert [each.json()["code"] for each in answers] == ["file.on_host"] * 2


def test_a_refusal_is_worded_for_its_reader(api):
    wrong = SOUND | {"url": "gopher://x", "seconds": "0"}
    german = api.post("/forms/load?lang=de", json=wrong).json()["problems"]
    assert [each["field"] for each in german] == ["url", "seconds"]
    assert german[1]["message"] == wording("de").text("node.range", value=0, min="0,1", max=86400)
    arabic = api.post("/forms/load?lang=ar", json=wrong).json()
    assert "\u2066gopher://x\u2069" in arabic["message"]
