"""Journeys that run once."""

import json

import pytest

from tests.engines import last_step
from tests.shop import open_shop, password_of, shopping

ANN = {"rows": [{"name": "ann", "password": password_of("ann")}]}


@pytest.fixture
def shop():
    with open_shop() as opened:
        yield opened


def journey(*steps, **more):
    return {"id": "j", "type": "journey", "steps": list(steps), **more}


def get(url, **more):
    return {"type": "http", "request": {"url": url}, **more}


def ended(result):
    return [(each.node_id, each.state) for each in result.steps if each.state != "running"][1:]


def test_a_user_logs_in_and_every_step_is_reported(engine, shop):
    node = shopping(shop.url, ANN)
    node["steps"][1]["options"][1]["weight"] = 0
    result = engine.run(node)
    assert [name for name, state in ended(result) if state == "passed"] == [
        *("login", "shop.extract1", "browse", "pay", "shop.assert_status1"),
        *("shop.choose1", "shop", "end"),
    ]
    assert (shop.counts, shop.mix_ups) == ({"login": 1, "browse": 1, "pay": 1}, [])
    assert last_step(result, "shop.choose1").detail == "Took option 1 of 2"


def test_a_user_shares_no_cookie_with_the_run(engine, shop):
    login = {"method": "POST", "url": f"{shop.url}/login", "body": ANN["rows"][0]}
    echo = get(f"{shop.url}/echo/")
    assert engine.run({"type": "http", "request": login}, journey(echo), echo).passed
    assert ["cookie" in headers for *_, headers, _ in shop.seen] == [False, True]


def test_a_request_must_get_2xx_unless_an_assert_decides(engine, shop):
    missing = get(f"{shop.url}/echo/?status=404", id="missing")
    body = {"type": "assert_body", "contains": "count"}
    assert engine.run(journey(missing, body, {"type": "assert_status", "status": 404})).passed
    result = engine.run(journey({"id": "g", "type": "group", "steps": [missing, body]}))
    assert (result.error.code, result.error.node) == ("journey.status", "missing")
    assert ended(result) == [("missing", "failed"), ("g", "failed"), ("j", "failed")]


def test_groups_repeat_and_skip(engine, shop):
    def group(path, *more, **how):
        return {"type": "group", "steps": [get(f"{shop.url}/echo/{path}"), *more], **how}

    count = {"type": "extract", "from": "json", "expr": "count", "variable": "n"}
    result = engine.run(
        journey(
            group("t{{counter}}", times="{{row.times}}"),
            group(
                "e{{fruit}}", each=["fig", "{{journey.user}}-{{journey.pass}}"], variable="fruit"
            ),
            group("never", when={"value": "{{row.times}}", "op": "gt", "expected": "2"}),
            group("u", count, until={"value": "{{n}}", "expected": "6"}, max=2),
            group("x", until={"value": "{{n}}", "expected": "0"}, max=1, id="endless"),
            data={"row": {"rows": [{"times": "2"}]}},
        )
    )
    paths = [path.removeprefix("/echo/") for _, path, *_ in shop.seen]
    assert paths == ["t1", "t2", "efig", "e1-1", "u", "u", "x"]
    assert (result.error.code, result.error.node) == ("journey.until_limit", "endless")


def test_a_body_that_is_an_object_stays_json(engine, shop):
    body = {"n": "{{x}}", "typed": "{{json(number(size))}}"}
    put = {"type": "http", "request": {"method": "PUT", "url": f"{shop.url}/echo/", "body": body}}
    assert engine.run(put, params={"x": '5" x\n', "size": "3"}).passed
    *_, headers, sent = shop.seen[0]
    assert json.loads(sent) == {"n": '5" x\n', "typed": 3}
    assert headers["content-type"] == "application/json"


def test_a_port_may_come_from_an_emulator_on_port_0(engine):
    device = {"protocol": "tcp", "bind": "127.0.0.1:0"}
    send = {"type": "tcp", "host": "127.0.0.1", "port": "{{device.port}}", "payload": "hi"}
    result = engine.run({"type": "emulator", "emulator": device, "variable": "device"}, send)
    address = last_step(result, "emulator").vars["device"]["address"]
    assert last_step(result, "tcp").message_params["target"] == address


def test_a_run_stops_in_a_group_that_never_waits(engine):
    steps = {"type": "log", "message": "."}
    for _ in range(3):
        steps = {"type": "group", "times": 100_000, "steps": [steps]}
    assert engine.run(journey(steps), timeout=1).error.code == "run.timeout"
