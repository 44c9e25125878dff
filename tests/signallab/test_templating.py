import re
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signallab.errors import LabError
from signallab.templating import Scope, compile_template, parse_path
from signallab.wording import wording


def render(text, counter=1, seed=7, node_id="n"):
    scope = Scope(
        {"host": "lamp", "room": '{"lights": [3, 4]}', "both": "parameter", "raw": "{{host}}"},
        variables={"reply": {"args": [1.5, True], "x-id": None, "a b": "é/"}, "both": "variable"},
        secrets={"KEY": "hunter2"},
        run_id=12,
        seed=seed,
        node_id=node_id,
    )
    scope.begin(counter)
    return compile_template(text).render(scope)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("{{host}}:{{ params.host }}", "lamp:lamp"),
        ("{{both}} {{vars.both}} {{params.both}}", "variable variable parameter"),
        ("{{reply.args}} {{reply.args[1]}} {{reply.x-id}}", "[1.5,true] true null"),
        ('{{reply["a b"]}} {{room.lights[1]}}', "é/ 4"),
        ("{{raw}}", "{{host}}"),
        (r"\{{host}}", "{{host}}"),
        ('{"a":{"b":{{counter}}}}', '{"a":{"b":1}}'),
        ("{{{host}}}", "{lamp}"),
        ("{{run.id}} {{run.seed}} {{node.id}} {{secret.KEY}}", "12 7 n hunter2"),
        ("{{json(room)}}", r'"{\"lights\": [3, 4]}"'),
        ('{{urlencode(reply["a b"])}}', "%C3%A9%2F"),
        ('{{pick("a}}b")}} {{pick(one two)}} {{random_int(-3, -3)}}', "a}}b one two -3"),
    ],
)
def test_renders(text, expected):
    assert render(text) == expected


def test_now():
    assert re.fullmatch(
        r"\d{13} \d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", render("{{now}} {{now.iso}}")
    )


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("{{hots}}", "name.unknown"),
        ("{{vars.host}}", "name.unknown"),
        ("{{params.reply}}", "param.unknown"),
        ("{{secret.NONE}}", "secret.missing"),
        ("{{reply.args[2]}}", "template.no_field"),
        ("{{host.name}}", "template.no_field"),
        ("{{host", "template.unclosed"),
        ("{{}}", "template.syntax"),
        ("{{a + b}}", "template.syntax"),
        ("{{run.name}}", "template.reserved"),
        ("{{rand_int(1, 2)}}", "template.function_unknown"),
        ("{{random_int(5, 1)}}", "template.arguments"),
        ("{{random_int(1, host)}}", "template.arguments"),
        ("{{pick()}}", "template.arguments"),
        ("{{" + "json(" * 5000, "template.syntax"),
    ],
)
def test_refuses(text, code):
    with pytest.raises(LabError) as caught:
        render(text)
    assert caught.value.code == code


def test_generators_depend_on_seed_node_and_counter_alone():
    text = "{{uuid}} {{uuid}}"
    first, second = render(text).split()
    assert first != second
    assert uuid.UUID(first).version == 4
    assert render(text) == f"{first} {second}"
    variants = [
        render(text),
        render(text, counter=2),
        render(text, seed=8),
        render(text, node_id="m"),
    ]
    assert len(set(variants)) == 4


def test_generators_cover_their_range_evenly():
    dice = [render("{{random_int(1, 6)}}", counter) for counter in range(6000)]
    assert sorted(set(dice)) == list("123456")
    assert all(880 < dice.count(face) < 1120 for face in "123456")
    tenths = {render("{{random_float(1, 2, digits=1)}}", counter) for counter in range(500)}
    assert tenths == {str(tenth / 10) for tenth in range(10, 21)}


@pytest.mark.parametrize("path", ['$.a[0]["b c"]', 'a[0]["b c"]', "$['a'][0]['b c']"])
def test_json_paths(path):
    assert parse_path(path) == ("a", 0, "b c")


PIECES = "{{ }} \\ ( ) , . [ ] \" ' 0 -1 1e9 "
PIECES += "host reply args pick json uuid random_float digits= é \\ud800"


@given(st.lists(st.sampled_from(PIECES.split()) | st.text(max_size=2), max_size=12).map("".join))
def test_any_template_gives_text_or_a_worded_error(body):
    for text in (body, "{{" + body + "}}"):
        try:
            render(text).encode()
        except LabError as error:
            assert wording().knows(error.code)


def test_a_parameter_that_spells_half_a_character_is_not_json():
    with pytest.raises(LabError) as caught:
        compile_template("{{p.a}}").render(Scope({"p": r'{"a": "\ud800"}'}))
    assert caught.value.code == "template.no_field"


def test_only_a_few_large_templates_stay_compiled():
    short, *large = [compile_template("x" * size) for size in (10, *range(100_000, 100_100))]
    assert compile_template("x" * 10) is short
    assert compile_template("x" * 100_099) is large[-1]
    assert compile_template("x" * 100_000) is not large[0]
