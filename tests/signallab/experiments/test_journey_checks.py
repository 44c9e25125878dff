import msgspec
import pytest

from signallab.documents.attaching import attach, without_contents
from signallab.errors import LabError
from signallab.experiments.experiment import Experiment
from signallab.experiments.nodes.journeys import nested_steps
from signallab.experiments.validation import fitting_timeout, validate
from signallab.wording import wording
from tests.engines import document

GET = {"type": "http", "request": {"url": "http://127.0.0.1/"}}
CHECK = {"type": "assert_status", "status": 200}
SET = {"type": "tcp", "host": "a", "port": 1, "variable": "v"}
USE = {"type": "log", "message": "{{v}}"}
CONNECT = {"id": "ws", "type": "ws_connect", "url": "ws://a/"}
SEND = {"type": "ws_send", "connection": "ws"}
LOAD = {"profile": {"shape": "constant", "rate": 10, "duration_ms": 1000}}
PEOPLE = {"people": {"rows": [{"name": "ann"}]}}


def journey(*steps, **more):
    return {"id": "j", "type": "journey", "steps": list(steps), **more}


def group(*steps, **more):
    return {"type": "group", "steps": list(steps), **more}


def choose(*options):
    return {"type": "choose", "options": [{"steps": steps} for steps in options]}


def log(message):
    return {"type": "log", "message": message}


def problems(*nodes, **more):
    try:
        validate(document(*nodes, **more))
    except LabError as error:
        assert all(wording().knows(each.code) for each in error.problems)
        return [(each.code, str(each.field)) for each in error.problems]
    return []


@pytest.mark.parametrize(
    "nodes",
    [
        [SET, journey(USE)],
        [journey(USE, SEND, setup=[SET, CONNECT])],
        [journey(choose([SET], [SET]), USE)],
        [journey(group(SET, until={"value": "{{v}}"}, max=2), USE)],
        [journey(group(USE, each="[1]", variable="v"))],
        [journey(log("{{default(v, 0)}} {{journey.user}} {{default(secret.NONE, 1)}}"), SET)],
        [journey(log("{{people.name}} {{default(people.age, 1)}}"), data=PEOPLE)],
    ],
)
def test_valid(nodes):
    assert problems(*nodes) == []


@pytest.mark.parametrize(
    ("nodes", "code", "field"),
    [
        ([journey(USE, SET)], "name.unknown", "steps[0].message"),
        ([journey(SET), USE], "name.unknown", "message"),
        ([journey(log("{{default(typo, 1)}}"))], "name.unknown", "steps[0].message"),
        ([log("{{journey.user}}")], "name.unknown", "message"),
        ([journey(choose([SET], []), USE)], "name.not_on_every_path", "steps[1].message"),
        ([journey(group(SET, each="[]"), USE)], "name.not_on_every_path", "steps[1].message"),
        ([journey(group(SET, when={"value": "{{v}}"}))], "name.unknown", "steps[0].when.value"),
        ([GET, journey(CHECK)], "graph.needs_http", "steps[0]"),
        ([journey(CHECK, setup=[GET])], "graph.needs_http", "steps[0]"),
        ([CONNECT, journey(SEND)], "journey.connection_unknown", "steps[0].connection"),
        ([journey(SEND, CONNECT)], "ws.connection_after", "steps[0].connection"),
        ([journey(GET | {"load": LOAD})], "journey.step_load", "steps[0].load"),
        ([journey(GET | {"repeat": {}})], "journey.step_repeat", "steps[0].repeat"),
        ([journey(GET | {"id": "j"})], "doc.node_id_duplicate", "id"),
        ([journey({"type": "fork"})], "node.choice", "steps[0].type"),
        ([group(GET)], "node.choice", "type"),
        ([journey(group(GET, each="items"))], "journey.each_not_list", "steps[0].each"),
        ([journey(group(GET, until={"value": ""}))], "journey.until_and_max", "steps[0].max"),
        ([journey(group(GET, times=1, each="[]"))], "journey.one_repetition", "steps[0].each"),
        ([journey(log("{{people.nmae}}"), data=PEOPLE)], "template.no_field", "steps[0].message"),
        ([journey(GET, data={"a b": {"rows": [1]}})], "name.invalid", "data.a b"),
        ([journey(GET, data={"t": {}})], "table.file_or_rows", "data.t"),
        ([journey(GET, data={"t": {"file": "/etc/hostname"}})], "file.not_attached", "data.t.file"),
        (
            [journey(GET, data={"t": {"file": {"name": "t", "base64": "AAAA"}}})],
            "table.damaged",
            "data.t",
        ),
        (
            [journey(choose([], [GET, log("{{secret.NONE}}")]))],
            "secret.missing",
            "steps[0].options[1].steps[1].message",
        ),
        ([journey(*[group(*[GET] * 600)] * 2)], "doc.node_count", "nodes"),
    ],
)
def test_invalid(nodes, code, field):
    assert problems(*nodes) == [(code, field)]


def test_steps_without_an_id_get_a_readable_one_that_is_free():
    plan = validate(document(journey(GET, group(GET, CHECK), GET | {"id": "j.http2"})))
    ids = [step.id for _, step in nested_steps(plan.experiment.nodes[1])]
    assert ids == ["j.http1", "j.group1", "j.http3", "j.assert_status1", "j.http2"]


def test_secrets_are_found_in_nested_steps_and_a_misspelt_one_is_suggested():
    store = {"secret": {"API_TOKEN": "t"}.get, "secret_names": lambda: ["API_TOKEN"]}
    plan = validate(document(journey(group(log("{{secret.API_TOKEN}}")))), **store)
    assert plan.secrets == {"API_TOKEN": "t"}
    with pytest.raises(LabError, match="Did you mean “API_TOKEN”"):
        validate(document(log("{{secret.API_TOKN}}")), **store)


def test_once_takes_the_load_off_a_journey():
    written = document(journey(GET, load=LOAD))
    loads = [validate(written, once=once).experiment.nodes[1].load for once in (False, True)]
    assert [load is None for load in loads] == [False, True]


def test_numbers_take_templates_of_parameters():
    profile = {"shape": "constant", "rate": "{{rate * 2}}", "duration_ms": "{{s * 1000}}"}
    settings = {
        "params": {"rate": "5", "s": "1"},
        "profiles": [{"name": "bad", "values": {"rate": "-1"}}],
    }
    written = document(GET | {"load": {"profile": profile}}, **settings)
    plan = validate(written, overrides={"s": "600"})
    read = plan.experiment.nodes[1].load.profile
    assert (read.rate, read.duration_ms) == (10, 600_000)
    assert [(name, issue.code) for name, issue in plan.profile_issues] == [("bad", "node.range")]
    assert fitting_timeout(written, None, {"s": "600"}) == 900
    assert problems(SET, GET | {"retry": {"attempts": "{{v}}"}}) == [
        ("node.number_params_only", "retry.attempts")
    ]
    assert problems(SET | {"port": "{{p}}"}, params={"p": "70000"}) == [("node.range", "port")]


def test_files_are_attached_on_the_client_and_may_outgrow_the_document(tmp_path):
    (tmp_path / "people.csv").write_text("name\nann\nbob\n")
    (tmp_path / "big.bin").write_bytes(bytes(5 * 2**20))
    upload = {"type": "http", "request": {"url": "http://a/", "body_file": "big.bin"}}
    lookalike = {
        "type": "http",
        "request": {"url": "http://a/", "body": {"name": "n", "base64": ""}},
    }
    written = document(journey(group(upload), lookalike, data={"people": {"file": "people.csv"}}))
    attached = attach(written, Experiment, tmp_path)
    assert without_contents(attached, Experiment) == written
    over_http = msgspec.json.decode(msgspec.json.encode(attached))
    node = validate(over_http).experiment.nodes[1]
    assert list(node.data["people"].file.unpacked()) == [{"name": "ann"}, {"name": "bob"}]
    assert len(node.steps[0].steps[0].request.body_file.content) == 5 * 2**20
    with pytest.raises(LabError) as caught:
        attach(written, Experiment, tmp_path / "elsewhere")
    assert (caught.value.code, str(caught.value.problem.field)) == (
        "file.not_found",
        "nodes[0].data.people.file",
    )
