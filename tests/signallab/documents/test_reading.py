import json

import pytest

from signallab.documents.files import read_json
from signallab.documents.reading import read
from signallab.documents.thresholds import Threshold
from signallab.errors import LabError
from signallab.experiments.validation import validate
from tests.engines import document, edges

CLEAN = document(
    {"type": "http", "request": {"method": "GET", "url": "http://a/é", "headers": [["N", "1"]]}},
    {"type": "tcp", "host": "a", "port": 8080, "payload": '{"on":true}'},
    {"type": "osc", "target": "a:1", "address": "/a", "args": [{"type": "long", "value": 2**40}]},
    params=[{"name": "n", "value": "5"}],
    cookies=False,
)


def refusal(action, *arguments):
    with pytest.raises(LabError) as caught:
        action(*arguments)
    return caught.value.problem


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_as_editors_save_them(tmp_path, encoding):
    text = json.dumps(CLEAN, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    (tmp_path / "a.json").write_bytes(text.encode(encoding))
    assert read_json(tmp_path / "a.json") == CLEAN


def test_values_as_people_type_them():
    typed = document(
        {"type": "http", "request": {"method": "get", "url": " http://a/é", "headers": {"N": 1}}},
        {"type": "tcp", "host": "a", "port": "8080", "payload": {"on": True}, "retry": None},
        {"type": "osc", "target": "a:1", "address": "/a", "args": [2**40]},
        params={"n": 5},
        cookies="false",
    )
    assert validate(typed) == validate(json.dumps(typed)) == validate(CLEAN)


@pytest.mark.parametrize(
    ("content", "code", "facts"),
    [
        (b'{\n "name": "hunter2",\n}', "file.json_invalid", {}),
        (b'{\n"name": "hunter2\xe9"}', "file.encoding", {"line": 2}),
        (b"", "file.json_invalid", {"line": 1, "column": 1}),
        (b'{"rate": 1, "rate": 2}', "file.key_repeated", {"key": "rate"}),
        (b"[" * 10_000 + b"]" * 10_000, "file.too_deep", {}),
        (b"[" * 100 + b"]" * 100, "file.too_deep", {}),
        (b"1" * 10_000, "file.number_too_long", {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_files_name_the_cause_and_none_of_the_content(tmp_path, content, code, facts):
    (tmp_path / "a.json").write_bytes(content)
    problem = refusal(read_json, tmp_path / "a.json")
    assert problem.code == code
    assert facts.items() <= problem.params.items()
    assert "hunter2" not in repr(problem)


def test_a_huge_file_is_refused_without_reading_it_all(tmp_path):
    with (tmp_path / "a.json").open("wb") as file:
        file.truncate(100 * 2**20)
    assert refusal(read_json, tmp_path / "a.json").code == "file.too_large"
    assert refusal(read_json, "/dev/zero").code == "file.too_large"
    assert refusal(validate, {"name": "x" * 5 * 2**20}).code == "file.too_large"


@pytest.mark.parametrize("version", range(1, 10))
def test_every_version_opens_and_cookies_began_with_8(version):
    plan = validate(document({"type": "log", "message": "", "x": 1, "y": 2.5}, version=version))
    assert (plan.experiment.cookies, plan.warnings) == (version >= 8, [])


def test_a_newer_version_is_refused():
    assert refusal(validate, {"version": 10, "nodes": "?"}).code == "doc.version_unsupported"


def test_without_edges_nodes_are_chained_between_a_start_and_an_end():
    plan = validate(
        document({"type": "wait_udp", "bind": "127.0.0.1:1"}, {"id": "end", "type": "join"})
    )
    chain = [(edge.source, edge.port, edge.to) for edge in plan.experiment.edges]
    assert chain == [
        ("start", "next", "wait_udp"),
        ("wait_udp", "matched", "end"),
        ("end", "next", "end_"),
    ]


def test_an_unknown_key_is_a_warning_with_the_nearest_name():
    plan = validate(document({"type": "http", "request": {"url": "http://a", "header": {}}}))
    [warning] = plan.warnings
    assert (warning.node, str(warning.field)) == ("http", "request.header")
    assert warning.params["nearest"] == "headers"


def test_an_unknown_key_in_a_load_is_an_error():
    load = {"profile": {"shape": "max", "duration_ms": 100}, "treshold": []}
    problem = refusal(
        validate, document({"type": "http", "request": {"url": "http://a"}, "load": load})
    )
    assert (problem.code, problem.params["nearest"]) == ("doc.key_refused", "thresholds")


def test_keys_beside_a_preset_override_it():
    relay = {"type": "impairment", "listen": "127.0.0.1:1", "target": "127.0.0.1:2"}
    profile = (
        validate(document(relay | {"profile": {"preset": "4g", "loss": 0}}))
        .experiment.nodes[1]
        .profile
    )
    assert (profile.latency_ms, profile.loss) == (60, 0)
    named = validate(document(relay | {"profile": {"name": "4g"}}))
    assert [warning.code for warning in named.warnings] == ["impair.name_only"]


def test_an_edge_needs_no_port_where_there_is_one_output():
    nodes = [{"type": "start"}, {"type": "wait_udp", "bind": "127.0.0.1:1"}, {"type": "end"}]
    plan = validate(document(*nodes, edges=edges("start>wait_udp>end")))
    assert plan.experiment.edges[1].port == "matched"


def test_an_object_sent_as_a_json_string_reads_the_same():
    def given(written):
        relay = {"type": "impairment", "listen": "127.0.0.1:1", "target": "127.0.0.1:2"}
        return document(
            {"type": "http", "request": {"url": "http://a", "headers": written({"N": "1"})}},
            relay | {"profile": written({"preset": "4g"})},
        )

    assert validate(given(json.dumps)) == validate(given(dict))


def test_a_threshold_in_text_takes_its_metric_in_any_case():
    assert read("P95_MS<50", Threshold)[0] == Threshold("p95_ms", "lt", 50)
