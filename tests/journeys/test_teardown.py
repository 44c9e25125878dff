"""However a journey ends, each setup is followed by a teardown."""

import threading

import pytest

from signallab.commands.jobs import JobStop
from tests.engines import PATIENCE_S, eventually, fixed_port
from tests.journeys.rentals import open_rentals, sent_by_step, users

HOUR = {"type": "delay", "ms": 3_600_000}
once_and_under_load = pytest.mark.parametrize(
    "load", [None, users(3, count=3)], ids=["once", "load"]
)


@pytest.fixture
def rentals():
    with open_rentals() as server:
        yield server


def stop(engine, running, events):
    engine.call(JobStop(events.get(timeout=PATIENCE_S).job_id))
    return running.result(PATIENCE_S)


def test_each_user_of_each_process_tears_down_and_that_is_counted(engine, rentals):
    result = engine.run(rentals.journey(rentals.use(), load=users(40, count=200, processes=2)))
    load = result.loads["app"]
    assert result.passed and not rentals.taken
    assert sent_by_step(load) == rentals.counts == {"take": 40, "use": 200, "give_back": 40}
    assert (load.sent, load.journeys.teardowns, load.journeys.teardowns_failed) == (280, 40, 0)
    assert sum(bar.count for bar in load.histogram) == 240


@pytest.mark.parametrize("load", [None, users(6, processes=2)], ids=["once", "load"])
def test_a_stop_waits_for_the_room_that_is_being_taken_and_gives_it_back(engine, rentals, load):
    rentals.may_answer.clear()
    running, events = engine.begin(rentals.journey(HOUR, load=load))
    eventually(lambda: len(rentals.taken) == (6 if load else 1))
    threading.Timer(1.5, rentals.may_answer.set).start()  # Other jobs have been killed by then.
    assert stop(engine, running, events).outcome == "stopped"
    assert not rentals.taken
    assert rentals.counts["give_back"] == rentals.counts["take"]


@pytest.mark.parametrize("load", [None, users(2)], ids=["once", "load"])
def test_stopping_all_jobs_leaves_a_relay_up_for_the_teardown(engine, rentals, load):
    listen, target = f"127.0.0.1:{fixed_port()}", rentals.url.removeprefix("http://")
    relay = {"type": "impairment", "protocol": "tcp", "listen": listen, "target": target}
    rentals.url = f"http://{listen}"
    engine.begin(relay, rentals.journey(rentals.use(), HOUR, load=load))
    eventually(lambda: rentals.counts["use"] == (2 if load else 1))
    engine.stop_all()
    assert not rentals.taken


def test_a_threshold_that_aborts_the_load_leaves_nothing(engine, rentals):
    threshold = {"metric": "error_rate", "op": "lt", "value": 1, "abort_window_ms": 200}
    steps = rentals.use(status=500), {"type": "delay", "ms": 10}
    result = engine.run(rentals.journey(*steps, load=users(4, thresholds=[threshold])))
    assert result.error.code == "load.threshold"
    assert sent_by_step(result.loads["app"]) == rentals.counts
    assert (rentals.counts["give_back"], rentals.taken) == (4, set())


def test_a_journey_that_runs_once_tears_down_after_a_failure(engine, rentals):
    result = engine.run(rentals.journey(rentals.use(status=500), rentals.use("never")))
    assert (result.error.code, result.error.node) == ("journey.status", "use")
    assert rentals.counts == {"take": 1, "use": 1, "give_back": 1}


def test_a_run_that_times_out_tears_down(engine, rentals):
    assert engine.run(rentals.journey(HOUR), timeout=1).error.code == "run.timeout"
    assert rentals.counts == {"take": 1, "give_back": 1}


def test_a_setup_that_fails_halfway_is_torn_down_before_it_is_tried_again(engine, rentals):
    node = rentals.journey(rentals.use(), load=users(2, 800))
    node["setup"].append(rentals.use("login", 403))
    assert not engine.run(node).passed
    assert rentals.counts["take"] == rentals.counts["give_back"] > 2
    assert not rentals.taken


@once_and_under_load
def test_a_step_is_skipped_if_its_variable_or_connection_was_never_made(engine, rentals, load):
    node = rentals.journey(rentals.use(), load=load)
    connect = {"id": "ws", "type": "ws_connect", "url": "ws://127.0.0.1:9"}
    node["setup"] = [rentals.use("login", 403), *node["setup"], connect]
    node["teardown"] += [
        {"id": "close", "type": "ws_close", "connection": "ws"},
        rentals.use("bye"),
    ]
    result = engine.run(node)
    assert not result.passed
    assert rentals.counts["bye"] == rentals.counts["login"] == rentals.counts.total() / 2
    assert not {"close", "give_back"} & {each.node_id for each in result.steps}
    assert not load or result.loads["app"].journeys.teardowns_failed == 0


@once_and_under_load
def test_a_failed_step_of_the_teardown_is_told_and_the_rest_still_run(engine, rentals, load):
    node = rentals.journey(rentals.use(), load=load)
    node["teardown"].insert(0, rentals.use("logout", 500))
    result = engine.run(node)
    assert not rentals.taken
    if load:
        (warning,) = (each for each in result.warnings if each.code == "load.teardown_failed")
        assert warning.params == {"failed": 3, "total": 3}
    else:
        assert result.error.node == "logout"


@once_and_under_load
def test_a_teardown_ends_when_its_time_is_up(engine, rentals, load):
    result = engine.run(rentals.journey(rentals.use(), teardown=[HOUR], teardown_ms=100, load=load))
    if load:
        assert result.loads["app"].journeys.teardowns_failed == 3
    else:
        assert result.error.code == "journey.teardown_timeout"


def test_users_who_leave_tear_down_and_set_up_again_when_they_return(engine, rentals):
    levels = (1, 100), (1, 200), (3, 100), (3, 200)
    stages = [{"to": to, "duration_ms": ms} for to, ms in levels]
    load = {"profile": {"shape": "users", "users": 3, "stages": stages}}
    assert engine.run(rentals.journey(rentals.use(), {"type": "delay", "ms": 5}, load=load)).passed
    assert rentals.counts["take"] == rentals.counts["give_back"] == 5
