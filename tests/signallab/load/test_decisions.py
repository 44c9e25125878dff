from collections import Counter

import pytest

from signallab.errors import LabError
from signallab.experiments import nodes
from signallab.experiments.nodes.journeys import Option
from signallab.experiments.validation import validate
from signallab.load.decisions import chooser, pauser, rounds, status_asserted
from signallab.templating import Scope
from tests.engines import document


def test_options_are_taken_by_weight():
    options = [Option(weight=weight) for weight in (0, 8, 0, 2, 0)]
    choose, scope = chooser(nodes.Choose(id="c", options=options)), Scope({}, user=1)
    taken = Counter(choose(scope) for _ in range(10_000))
    assert set(taken) == {1, 3}
    assert 7850 < taken[1] < 8150


def test_jitter_adds_up_to_its_value():
    pause_ms, scope = pauser(nodes.Delay(id="d", ms=10, jitter_ms=3)), Scope({}, user=1)
    assert {pause_ms(scope) for _ in range(200)} == {10, 11, 12, 13}


def test_each_needs_a_list():
    group = rounds(nodes.Group(id="g", steps=[], each="{{x}}"))
    assert len(list(group(Scope({"x": "[1, 2]"})))) == 2
    with pytest.raises(LabError) as caught:
        list(group(Scope({"x": "1, 2"})))
    assert (caught.value.code, str(caught.value.problem.field)) == ("node.not_list", "each")


def test_an_assert_decides_for_each_request_that_it_can_read():
    def get(name):
        return {"id": name, "type": "http", "request": {"url": "http://a/"}}

    check = {"type": "assert_status", "status": 404}
    steps = [
        *(get("a"), get("b"), {"type": "choose", "options": [{"steps": [get("c")]}, {}]}, check),
        *(get("d"), {"type": "group", "times": 2, "steps": [get("e")]}, check),
        *(get("f"), {"type": "group", "when": {"value": "1"}, "steps": [get("g")]}, check),
        get("h"),
    ]
    plan = validate(document({"type": "journey", "setup": [get("s")], "steps": steps}))
    assert status_asserted(plan.experiment.nodes[1]) == set("bcefg")
