import json
import re
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from signallab.errors import LabError
from signallab.templating import Scope, compile_template, json_template, parse_path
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
        ("{{1 + 2 * 3}} {{(1 + 2) * -3}} {{7 / 2}} {{7 // 2}} {{7 % 4}}", "7 -9 3.5 3 3"),
        ("{{10 - 2 - 3}} {{counter-1}} {{-counter}} {{6 / 3}} {{0.1 + 0.2}}", "5 0 -1 2 0.3"),
        ('{{"007" + 1}} {{"19.99" * 3}} {{9007199254740993 * 2 / 2}}', "8 59.97 9007199254740993"),
        ("{{pick(1+1)}} {{pick(a=b)}}", "1+1 a=b"),
        ("{{round(2.675, 2)}} {{round(2.5)}} {{json(number('42'))}}", "2.68 3 42"),
        ('{{room.lights[counter]}} {{room.lights[-2]}} {{room.lights["0" + 0]}}', "4 3 3"),
        ('{{room[concat("li", "ghts")][length(room.lights) - 1]}}', "4"),
        (
            "{{default(nope, 1)}} {{default(reply.x-id, 2)}} {{default(reply.a.b, host)}}",
            "1 2 lamp",
        ),
        ('{{default("", 1)}} {{default(0, 1)}} {{default(secret.NONE, "-")}}', "1 0 -"),
        ('{{urldecode("a%3D+%C3%A9")}}', "a=+é"),
        ('{{base64("é?>")}} {{base64url("é?>")}}', "w6k/Pg== w6k_Pg"),
        # The first example of FIPS 180, and test case 2 of RFC 4231.
        ('{{sha256("abc")}}', "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"),
        ('{{sha256("abc", "base64")}}', "ungWv48Bz+pBQUDeXa4iI7ADYaOWF3qctBD/YfIAFa0="),
        (
            '{{hmac_sha256("Jefe", "what do ya want for nothing?")}}',
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843",
        ),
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
        ("{{a ^ b}}", "template.syntax"),
        ("{{host + 1}}", "template.not_number"),
        ("{{1 / 0}}", "template.no_result"),
        ("{{1" + " * 9999999999" * 5000 + "}}", "template.no_result"),
        ("{{" + "-(" * 5000, "template.syntax"),
        ("{{room.lights[1 + 1]}}", "template.no_field"),
        ("{{secret[host]}}", "template.reserved"),
        ("{{default(1 / 0, 2)}}", "template.no_result"),
        ("{{length(1)}}", "template.no_length"),
        ('{{sha256(host, "base32")}}', "template.arguments"),
        ("{{wave(saw)}}", "template.arguments"),
        ("{{wave(sine, hz=0)}}", "template.arguments"),
        ("{{wave(sine, rate=2)}}", "template.arguments"),
        ("{{journey.user}}", "name.unknown"),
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
PIECES += " + - * / % default round wave sine hz= length sha256 concat"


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


def test_a_seed_gives_the_values_that_it_gave_in_the_first_release():
    assert (
        render("{{uuid}} {{random_int(1, 1000000)}}", counter=3)
        == "f860afe6-91c6-42f1-a491-21c8d3a75b73 254065"
    )


def test_each_user_and_pass_has_its_own_stream_whatever_came_before():
    def draws(user, *passes):
        scope = Scope({}, seed=1, node_id="shop", user=user)
        for number in passes:
            scope.begin_pass(number)
            drawn = [scope.draw() for _ in range(50)]
        return drawn

    assert draws(2, 1, 2, 3) == draws(2, 3)
    every = [bits for user in range(1, 9) for number in range(8) for bits in draws(user, number)]
    assert len(set(every)) == len(every)


def test_a_document_keeps_its_own_name_journey():
    template = compile_template("{{journey.user}}/{{journey.pass}}")
    scope = Scope({}, user=4)
    scope.begin_pass(9)
    assert template.render(scope) == "4/9"
    scope.variables["journey"] = {"user": "ann", "pass": "gold"}
    assert template.render(scope) == "ann/gold"


@pytest.mark.parametrize(
    ("shape", "values"),
    [
        ("sine", [0, 10, 0, -10, 0]),
        ("ramp", [-10, -5, 0, 5, -10]),
        ("triangle", [-10, 0, 10, 0, -10]),
        ("square", [10, 10, -10, -10, 10]),
    ],
)
def test_a_wave_is_taken_when_the_send_is_due(shape, values):
    template, scope = compile_template(f"{{{{wave({shape}, hz=0.5, min=-10, max=10)}}}}"), Scope({})
    for scope.due_s, value in zip((0, 0.5, 1, 1.5, 2), values, strict=True):
        assert template.render(scope) == f"{value}.0"


def test_noise_holds_for_a_period_if_it_has_one():
    held, fresh, scope = [], set(), Scope({})
    for send in range(12):
        scope.begin(send + 1)
        scope.due_s = send / 6
        held.append(compile_template("{{wave(noise, hz=2)}}").value(scope))
        fresh.add(compile_template("{{wave(noise)}}").value(scope))
    assert held == [value for value in dict.fromkeys(held) for _ in range(3)]
    assert len(fresh) == 12
    assert all(0 <= value <= 1 for value in (*held, *fresh))


def test_bytes_stay_whole_where_bytes_are_asked_for():
    scope = Scope({}, variables={"raw": b"\xff\x00"})
    template = compile_template("é{{raw}}{{base64(concat(raw, 1))}}{{urlencode(raw)}}")
    assert template.render_bytes(scope) == b"\xc3\xa9\xff\x00/wAx%FF%00"
    assert template.render(scope) == "é\ufffd\x00/wAx%FF%00"


@given(st.text(), st.text(alphabet='{}\\"a\n'))
def test_a_json_body_stays_json(value, plain):
    """Each string is what the same template would give by itself."""
    scope = Scope({}, variables={"x": value, "list": [1, None]})
    text = plain.replace("{{", "\\{{") + '<{{x}}|{{concat("q", list)}}'
    body = {"{{x}}!": [text, "{{json(list)}}", "{{ json(x) }}", " {{json(1)}}", {"n": 1.5}]}
    expected = [compile_template(text).render(scope), [1, None], value, " 1", {"n": 1.5}]
    assert json.loads(compile_template(json_template(body)).render(scope)) == {
        f"{value}!": expected
    }
