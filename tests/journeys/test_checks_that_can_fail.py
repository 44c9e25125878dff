"""Templates and documents that once gave a wrong request, or a check that could not fail."""

import hashlib
import re

import pytest

from signallab.errors import LabError
from signallab.experiments.validation import validate
from signallab.templating import Scope, compile_template
from signallab.wording import wording
from tests.engines import document
from tests.workers.load.targets import flat_out, http, http_server, says, threshold
from tests.workers.load.test_overload import answer

URL = "http://127.0.0.1:1/"


@pytest.mark.parametrize("way", ["step", "load", "journey"])
def test_now_is_one_moment_for_a_whole_request(engine, way):
    # Hashing this takes over a millisecond, so the clock moves on between the two readings.
    slow = "{{length(sha256(concat(counter" + ", filler" * 40 + ")))}}"
    headers = [["X-Time", "{{now}}"], ["X-Slow", slow], ["X-Signature", "{{sha256(now)}}"]]
    load = flat_out(20_000, count=20, vary=True)
    with http_server() as server:
        node = http(server.url, load if way == "load" else None, headers=headers)
        if way == "journey":
            node = {"type": "journey", "steps": [node], "load": load}
        assert engine.run(node, params={"filler": "x" * 60_000}).passed
    sent = [re.search(rb"X-Time: (\d+).*Signature: (\w+)", each, re.S) for each in server.requests]
    assert all(hashlib.sha256(each[1]).hexdigest() == each[2].decode() for each in sent)
    assert len({each[1] for each in sent}) == (1 if way == "step" else 20)


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (b'{"data": 1}', None),
        (b'{"errors": ["no"]}', "assert.value"),
        (b"<h1>Bad gateway</h1>", "template.no_field"),
    ],
)
def test_default_reads_json_text_and_does_not_hide_other_text(engine, body, code):
    keep = {"type": "extract", "from": "body", "variable": "b"}
    check = {"type": "assert_value", "value": '{{default(b.errors, "")}}', "op": "empty"}
    with http_server(says(answer(200, body))) as server:
        error = engine.run(http(server.url, None), keep, check).error
    assert (error and error.code) == code


def picking(template):
    keep = {"type": "extract", "from": "json", "expr": "$.items", "variable": "items"}
    steps = [http(URL, None), keep, {"type": "log", "message": template}]
    params = {"colours": "[1, 2]"}
    return document(*steps, params=params), document(
        {"type": "journey", "steps": steps}, params=params
    )


@pytest.mark.parametrize(
    "words", ["items", " vars.items ", "items.all", "colours", "items, colours"]
)
def test_pick_refuses_the_name_of_a_variable(words):
    for written in picking(f"{{{{pick({words})}}}}"):
        with pytest.raises(LabError) as raised:
            validate(written)
        assert raised.value.code == "template.pick_name"


def test_the_remedies_for_pick_work():
    remedy = "random_item(items)"
    with pytest.raises(LabError, match=re.escape(remedy)):
        validate(picking("{{pick(items)}}")[0])
    for right in (remedy, 'pick("items")', "pick(items, other)", "pick(word)"):
        assert validate(picking(f"{{{{{right}}}}}")[0]).warnings == []
    scope, template = Scope({}, variables={"items": ["a", "b"]}), f"{{{{{remedy}}}}}"
    assert {compile_template(template).render(scope) for _ in range(30)} == {"a", "b"}


def test_misplaced_thresholds_are_refused():
    misplaced, node = {"thresholds": [threshold("p95_ms", "lt", 50)]}, http(URL, flat_out())
    for written in (document(node | misplaced), document(node, **misplaced)):
        with pytest.raises(LabError) as raised:
            validate(written)
        assert raised.value.code == "doc.thresholds_misplaced"
        assert "inside the node's “load”" in wording().problem(raised.value.problem)
