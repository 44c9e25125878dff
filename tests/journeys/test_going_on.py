"""`on_failure`, `pace_ms` and `clear_cookies`."""

from itertools import pairwise

import pytest

from signallab.errors import LabError
from signallab.experiments.validation import validate
from tests.engines import document
from tests.journeys.rentals import journey, open_rentals, sent_by_step, users

GO_ON = {"on_failure": "continue"}
WRONG = {"type": "assert_body", "contains": "absent"}
once_and_under_load = pytest.mark.parametrize(
    "load", [None, users(1, count=3)], ids=["once", "load"]
)


@pytest.fixture
def rentals():
    with open_rentals() as server:
        yield server


@once_and_under_load
def test_a_failure_that_continues_still_fails_its_pass(engine, rentals, load):
    steps = rentals.use("bad", 500, **GO_ON), WRONG, rentals.use("b"), rentals.use("c")
    result = engine.run(journey(*steps, load=load))
    assert not result.passed
    assert rentals.counts == dict.fromkeys(("bad", "b", "c"), 3 if load else 1)
    if load:
        measured = result.loads["app"]
        assert (measured.failed, measured.journeys.failed, measured.journeys.completed) == (3, 3, 0)
    else:
        assert result.error.node == "bad"


@once_and_under_load
def test_checks_that_continue_fail_their_request_once(engine, rentals, load):
    keep = {"type": "extract", "from": "json", "expr": "$.fine", "variable": "fine"}
    later = {"id": "later", "type": "assert_value", "value": "{{fine}}", "expected": "no", **GO_ON}
    steps = rentals.use(), WRONG | GO_ON, WRONG | GO_ON, keep, {"type": "delay", "ms": 0}, later
    result = engine.run(journey(*steps, rentals.use("{{fine}}", id="last"), load=load))
    assert not result.passed
    assert rentals.counts["true"] == rentals.counts["use"]
    if load:
        failed = {each.step: each.failed for each in result.loads["app"].steps}
        assert failed == {"use": 3, "later": 3, "last": 0}


@once_and_under_load
def test_a_group_that_continues_is_left_and_the_one_around_it_goes_on(engine, rentals, load):
    inner = {"type": "group", "times": 5, "steps": [rentals.use("bad", 500), rentals.use("no")]}
    outer = {"type": "group", "times": 2, "steps": [inner | GO_ON, rentals.use("after")]}
    assert not engine.run(journey(outer, load=load)).passed
    assert rentals.counts == dict.fromkeys(("bad", "after"), 6 if load else 2)


@once_and_under_load
def test_a_later_check_does_not_pass_on_the_answer_before_a_failed_one(engine, rentals, load):
    fine = {"type": "assert_body", "contains": "fine"}
    steps = rentals.use(), rentals.use("bad", 500, **GO_ON), {"type": "delay", "ms": 0}, fine
    engine.run(journey(*steps, rentals.use("never"), load=load))
    assert set(rentals.counts) == {"use", "bad"}


@pytest.mark.parametrize("has_teardown", [True, False])
def test_a_failed_pass_can_lead_back_to_the_setup(engine, rentals, has_teardown):
    third_fails = rentals.use(status="{{200 + 201 * (journey.pass % 3 // 2)}}")
    node = rentals.journey(third_fails, on_failure="setup", load=users(1, count=7))
    node["setup"].insert(0, rentals.use("arrive"))
    load = engine.run(node if has_teardown else node | {"teardown": []}).loads["app"]
    assert [room for _, step, room in rentals.uses if step == "use"] == list("1122233")
    assert [room for _, step, room in rentals.uses if step == "arrive"] == [None] * 3
    assert (load.journeys.completed, load.journeys.failed) == (5, 2)
    assert sent_by_step(load) == rentals.counts
    assert bool(rentals.taken) != has_teardown


def test_pace_counts_from_the_start_of_a_pass_and_does_not_outlast_the_load(engine, rentals):
    work = {"type": "delay", "ms": 150}
    engine.run(journey(rentals.use(), work, pace_ms=250, load=users(1, 900)))
    assert rentals.counts["use"] == 4
    assert all(later[0] - first[0] > 0.15 for first, later in pairwise(rentals.uses))
    assert engine.run(journey(rentals.use(), pace_ms=3_600_000, load=users(2, count=2))).passed


def test_a_pass_that_outlasts_its_pace_is_told(engine):
    result = engine.run(journey({"type": "delay", "ms": 20}, pace_ms=5, load=users(1, count=2)))
    assert "load.pace_missed" in [each.code for each in result.warnings]


@once_and_under_load
def test_a_step_clears_the_cookies(engine, rentals, load):
    node = rentals.journey(rentals.use(), {"type": "clear_cookies"}, rentals.use("new"), load=load)
    assert engine.run(node).passed
    assert [room for *_, room in rentals.uses[:2]] == ["1", None]


@pytest.mark.parametrize(
    ("node", "code"),
    [
        ({"type": "delay", "ms": 1, **GO_ON}, "journey.on_failure_outside"),
        (journey({"type": "delay", "ms": 1}, **GO_ON), "node.choice"),
        (journey({"type": "delay", "ms": 1, "on_failure": "setup"}), "node.choice"),
        (
            journey(
                {"type": "delay", "ms": 1},
                pace_ms=10,
                load={"profile": {"shape": "constant", "rate": 1, "duration_ms": 1000}},
            ),
            "journey.pace_with_rate",
        ),
        (journey({"type": "delay", "ms": 1}, teardown=[WRONG]), "graph.needs_http"),
    ],
)
def test_what_cannot_work_is_refused(node, code):
    with pytest.raises(LabError) as refused:
        validate(document(node))
    assert refused.value.code == code
