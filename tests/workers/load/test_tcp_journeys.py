"""A journey's tcp steps do under load what they do when run once."""

import pytest

from tests.engines import last_step
from tests.workers.emulators.emulated import Emulated
from tests.workers.protocols.calls import LONG

USERS = {"profile": {"shape": "users", "users": 3, "duration_ms": 600}}


def run(engine, device, load, *steps):
    where = {"type": "tcp", "host": device.address.host, "port": device.address.port}
    steps = [each if "type" in each else where | {"connection": "c"} | each for each in steps]
    return engine.run({"id": "load", "type": "journey", "steps": steps, "load": load})


@pytest.mark.parametrize("load", [None, USERS], ids=["once", "load"])
def test_a_named_connection_keeps_what_came_for_a_later_step(engine, load):
    rules = [{"mode": "contains", "pattern": "QUIT", "reply": "BYE", "close": True}]
    device = Emulated(engine, "tcp", greeting="HI", rules=[*rules, {"reply": "<{{request.text}}>"}])

    def line(pattern):
        return {"delimiter": "lf", "mode": "regex", "pattern": pattern, **LONG}

    result = run(
        engine,
        device,
        load,
        {"payload": "a\nb\nQUIT\n"},
        {"type": "delay", "ms": 20},
        {"reply": line("^HI$")},
        {"reply": line("<(b)>")},
        {"type": "assert_value", "value": "{{reply.match}}", "expected": "b"},
        {"reply": line("BYE"), "close": True},
    )

    assert result.passed, result.error
    passes = device.read().counts.hits[0]
    if load:
        measured = last_step(result, "load").load
        assert measured.failed == 0
        assert passes - 3 <= measured.steps[-1].ok <= passes  # The end cuts each user's last pass.
    assert passes


def test_a_connection_that_the_peer_has_closed_fails_the_next_write_under_load(engine):
    device = Emulated(engine, "tcp", rules=[{"reply": "BYE", "close": True}])
    ask = {"payload": "?\n", "reply": {"delimiter": "lf", **LONG}}
    result = run(engine, device, USERS, ask, ask)
    first, second = last_step(result, "load").load.steps
    assert (first.failed, second.ok) == (0, 0)
    assert list(second.statuses) == ["reset"]
