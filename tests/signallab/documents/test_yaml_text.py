import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from signallab.documents import yaml_text
from signallab.documents.files import parse_yaml
from signallab.errors import LabError
from signallab.experiments.validation import validate
from signallab.library.libraries import emulator_library
from signallab.preparing.sources import find_locally


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("on: header\nno: yes", {"on": "header", "no": "yes"}),
        (
            "[2024-01-02, 2024-01-02T03:04:05Z, 12:30]",
            ["2024-01-02", "2024-01-02T03:04:05Z", "12:30"],
        ),
        ("200: ok\ntrue: ~", {"200": "ok", "true": None}),
        (
            "[007, 7, '7', !!str 7, 1e3, -.5, 0x1f, .inf]",
            ["007", 7, "7", "7", 1e3, -0.5, 31, ".inf"],
        ),
        ("a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}", {"a": {"p": 1, "q": 2}, "b": {"p": 1, "q": 3}}),
        ("\ufeff---\r\na: |\r\n  1\r\n---\r\n", {"a": "1\n"}),
    ],
)
def test_values(text, value):
    assert parse_yaml(text.encode(), "a.yaml") == value


@pytest.mark.parametrize(
    ("text", "code", "line"),
    [
        ("a: 1\nurl: {{base}}/x", "file.yaml_invalid", 2),
        ("a: 1\ntoken: {{token}}", "file.yaml_invalid", 2),
        ("a: &a [*a]", "file.yaml_invalid", 1),
        ("a: 1\n---\nb: 2", "file.yaml_invalid", 2),
        ("a: 1\na: 2", "file.key_repeated", None),
        ("[" * 500 + "]" * 500, "file.too_deep", None),
        (
            "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)),
            "file.aliases",
            9,
        ),
    ],
    ids=range(7),
)
def test_refusals(text, code, line):
    with pytest.raises(LabError) as raised:
        parse_yaml(text, "a.yaml")
    assert (raised.value.code, raised.value.problem.params.get("line")) == (code, line)


@settings(max_examples=60)
@given(st.dictionaries(st.text(), st.text() | st.text("-+.017eox~", max_size=4) | st.none()))
def test_what_is_written_reads_back(value):
    assert parse_yaml(yaml_text.write(value), "a.yaml") == value


def test_an_experiment_may_be_yaml(tmp_path):
    path = tmp_path / "check.yml"
    path.write_text("name: Check\nnodes:\n  - {id: pause, type: delay, ms: 5}\n")
    assert validate(find_locally(str(path)).document).experiment.nodes[1].ms == 5


@pytest.mark.parametrize("text", ["+15550100", "1234e56", "0x1F", "1.10", "True", "-0", ".5"])
def test_text_stays_as_it_was_written_wherever_text_belongs(tmp_path, text):
    path = tmp_path / "check.yml"
    path.write_text(
        f"name: A\nparams: {{p: {text}}}\nprofiles: [{{name: a, values: {{p: {text}}}}}]\n"
        "nodes:\n- id: get\n  type: http\n  request:\n    url: http://127.0.0.1:1\n"
        f"    headers: {{X-P: {text}}}\n    timeout_ms: 1e3\n    body: {{price: 1.10}}\n"
    )
    experiment = validate(find_locally(str(path)).document).experiment
    request = experiment.nodes[1].request
    assert (experiment.params[0].value, experiment.profiles[0].values["p"]) == (text, text)
    assert request.headers[0] == ("X-P", text)
    assert (request.timeout_ms, request.body) == (1000, '{"price":1.1}')
    path.write_text(
        f"protocol: http\nbind: 127.0.0.1:0\nroutes: [{{path: /, responses: [{{body: {text}}}]}}]"
    )
    assert emulator_library(path).entries[0].emulator.routes[0].responses[0].body == text
