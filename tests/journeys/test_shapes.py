"""Journeys under each shape of load, and what a failure does to a pass."""

from collections import Counter

import pytest

from tests.shop import open_shop, shopping


@pytest.fixture(scope="module")
def _shop():
    with open_shop() as shop:
        yield shop


@pytest.fixture
def shop(_shop):
    _shop.seen.clear()
    _shop.counts.clear()
    return _shop


def get(shop, name, rest=""):
    return {"id": name, "type": "http", "request": {"url": f"{shop.url}/echo/{name}/{rest}"}}


def paths(shop):
    return [path.removeprefix("/echo/") for _, path, *_ in shop.seen]


def run(engine, steps, profile, *, seed=None, **load):
    node = {"id": "trip", "type": "journey", "steps": steps, "load": {"profile": profile, **load}}
    result = engine.run(node, seed=seed)
    return result, result.loads["trip"]


def users(number, duration_ms=30_000):
    return {"shape": "users", "users": number, "duration_ms": duration_ms}


@pytest.mark.parametrize("processes", [1, 2])
def test_users_come_and_go_in_stages(engine, shop, processes):
    stages = [(2, 0), (2, 1000), (6, 0), (6, 1000), (1, 0), (1, 1000)]
    profile = {"shape": "users", "stages": [{"to": to, "duration_ms": ms} for to, ms in stages]}
    steps = [get(shop, "a", "{{journey.user}}"), {"type": "delay", "ms": 50}]
    _, load = run(engine, steps, profile, processes=processes)
    assert [second.users for second in load.seconds[:3]] == [2, 6, 1]
    assert set(paths(shop)) == {f"a/{user}" for user in range(1, 7)}
    assert paths(shop)[-3:] == ["a/1"] * 3
    assert load.sent == len(shop.seen)
    passes = load.journeys
    assert passes.started == passes.completed + passes.unfinished


@pytest.mark.parametrize("processes", [1, 2])
def test_a_rate_in_stages_starts_that_many_passes(engine, shop, processes):
    stages = [{"to": 40, "duration_ms": 500}, {"to": 40, "duration_ms": 250}]
    profile = {"shape": "stages", "from": 0, "stages": stages}
    _, load = run(engine, [get(shop, "a"), get(shop, "b")], profile, processes=processes)
    assert load.journeys.completed + load.journeys.missed == 20
    assert load.sent == len(shop.seen) == 2 * load.journeys.completed > 0
    assert load.planned == load.sent + load.missed


def test_a_failed_check_ends_its_pass_and_counts_against_its_step(engine, shop):
    status = "?status={{200 + 303 * (journey.pass % 2)}}"
    steps = [get(shop, "first"), get(shop, "second", status), get(shop, "third")]
    limits = [
        {"step": step, "metric": "error_rate", "op": "lt", "value": value}
        for step, value in (("first", 1), ("second", 1), ("trip", 60))
    ]
    result, load = run(engine, steps, users(1), count=10, thresholds=limits)
    by_step = {each.step: (each.sent, each.failed) for each in load.steps}
    assert by_step == {"first": (10, 0), "second": (10, 5), "third": (5, 0)}
    assert (load.journeys.completed, load.journeys.failed) == (5, 5)
    assert [(each.step, each.status, each.count) for each in load.failures] == [
        ("second", "503", 5)
    ]
    assert [(each.actual, each.held) for each in load.thresholds] == [
        (0, True),
        (50, False),
        (50, True),
    ]
    assert result.error.params["metric"] == "second:error_rate"


def test_an_assert_on_the_status_decides_in_place_of_any_2xx(engine, shop):
    steps = [get(shop, "gone", "?status=404"), {"type": "assert_status", "status": 404}]
    steps += [get(shop, "made"), {"type": "assert_status", "status": 201}]
    _, load = run(engine, steps, users(1), count=3)
    assert {each.step: each.failed for each in load.steps} == {"gone": 0, "made": 3}


def test_a_retry_names_its_statuses_and_each_attempt_is_a_request(engine, shop):
    step = get(shop, "a", "?status={{503 - 303 * (counter // 3)}}")
    retry = {"attempts": 4, "delay_ms": 0, "statuses": [503]}
    _, load = run(engine, [step | {"retry": retry}], users(1), count=1)
    assert (load.statuses, load.journeys.completed) == ({"200": 1, "503": 2}, 1)


@pytest.mark.parametrize("under_load", [False, True])
def test_a_retry_repeats_the_values_that_its_first_attempt_drew(engine, shop, under_load):
    step = get(shop, "a", "{{uuid}}?status=503")
    step["retry"] = {"attempts": 3, "delay_ms": 0, "statuses": [503]}
    load = {"load": {"profile": users(1), "count": 1}} if under_load else {}
    engine.run({"type": "journey", "steps": [step], **load})
    paths = [path for _, path, *_ in shop.seen]
    assert paths == paths[:1] * 3


def test_a_failing_login_is_no_busy_loop(engine, shop):
    wrong = {"rows": [{"name": "ann", "password": "guess"}]}
    result = engine.run(shopping(shop.url, wrong, load={"profile": users(2, 1000)}))
    assert 2 <= shop.counts["login"] <= 4
    assert result.loads["shop"].journeys.setups_failed == shop.counts["login"]
    assert "load.setup_failed" in [each.code for each in result.warnings]


def test_the_seed_gives_each_user_the_same_choices_on_any_number_of_processes(engine, shop):
    options = [{"steps": [get(shop, f"o{n}", "{{journey.user}}/{{journey.pass}}")]} for n in "abcd"]

    def choices(seed, processes):
        shop.seen.clear()
        steps = [{"type": "choose", "options": options}]
        run(engine, steps, users(2), seed=seed, count=60, processes=processes)
        return {tuple(path.split("/")[1:]): path.split("/")[0] for path in paths(shop)}

    one, two, other = choices(7, 1), choices(7, 2), choices(8, 1)
    assert len(one.keys() & two.keys()) > 30
    assert all(one[key] == two[key] for key in one.keys() & two.keys())
    assert any(one[key] != other[key] for key in one.keys() & other.keys())


def test_groups_repeat_skip_and_go_through_a_list_under_load(engine, shop):
    never = {"value": "{{journey.user}}", "op": "eq", "expected": "0"}
    steps = [
        {"type": "group", "times": 3, "steps": [get(shop, "thrice")]},
        {"type": "group", "when": never, "steps": [get(shop, "never")]},
        {"type": "group", "each": '["x", "y"]', "steps": [get(shop, "each", "{{item}}")]},
    ]
    run(engine, steps, users(2), count=4)
    assert Counter(paths(shop)) == {"thrice/": 12, "each/x": 4, "each/y": 4}


def test_a_capacity_search_runs_a_journey(engine, shop):
    profile = {"shape": "capacity", "max_rate": 10, "trial_ms": 200}
    limit = {"step": "b", "metric": "error_rate", "op": "lt", "value": 1}
    _, load = run(engine, [get(shop, "a"), get(shop, "b")], profile, thresholds=[limit])
    assert (load.capacity.capacity_rps, load.capacity.limited_by) == (10, "max_rate")
    assert [(each.step, each.sent) for each in load.steps] == [("a", 2), ("b", 2)]
