"""After a crash, the error's job id leads through list_jobs to the last output."""

import pytest

from tests.engines import eventually
from tests.mcp_front.wire import lab_wire


@pytest.fixture(scope="module")
def fixture(tmp_path_factory):
    with lab_wire(tmp_path_factory.mktemp("crasher"), "--fixture", "crasher") as wire:
        yield wire


def follow(wire, error):
    assert (error["code"], error["params"]["exit"]) == ("worker.crashed", 7)
    job_id = error["params"]["job_id"]
    assert f"job_logs on {job_id}" in error["message"]
    (job,) = (job for job in wire.call("list_jobs")["ended"] if job["id"] == job_id)
    assert (job["state"], job["exit"], job["error"]["code"]) == ("crashed", 7, "worker.crashed")
    log = wire.call("job_logs", id=job_id)
    assert log["lines"][-1].startswith("FATAL") and log["lines"][-1] in log.text
    return job_id


def test_a_service_that_dies_while_starting(fixture):
    follow(fixture, fixture.fail("startDoomed")["error"])


def test_a_service_that_dies_later(fixture):
    started = fixture.call("startCrasher", delaySeconds=0.3)
    dead = eventually(
        lambda: "job_id" in (said := fixture.call("poke", url=started["url"])) and said
    )
    assert dead["alive"] is False
    assert follow(fixture, dead["error"]) == started["job_id"]


def test_until_then_it_is_a_healthy_job_like_any_other(fixture):
    started = fixture.call("startCrasher")
    assert fixture.call("poke", url=started["url"]) == {"alive": True, "status": 200}
    fixture.call("stop_job", id=started["job_id"])
    assert fixture.call("job_logs", id=started["job_id"])["state"] == "stopped"
    assert fixture.call("poke", url=started["url"])["alive"] is False
