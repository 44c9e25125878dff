"""RemoteClient against a real lab host."""

import asyncio

import pytest

from signallab.client.remote import RemoteClient
from signallab.commands.jobs import JobsEnded, JobsList, JobStarted
from signallab.commands.runs import (
    ExperimentCheck,
    ExperimentRun,
    ExperimentStart,
    RunReport,
    SecretStatus,
)
from signallab.commands.sends import Listen
from signallab.errors import LabError
from signallab.runtime.tasks import Tasks
from tests.engines import PATIENCE_S, Events, document, eventually
from tests.hosts import LONG, QUICK


def test_a_run_gives_the_events_and_result_that_it_stored(remote):
    events = []
    awkward = QUICK | {"name": "line\u2028breaks\x85that JSON\nkeeps"}
    result = remote.call(ExperimentRun(awkward, seed=5), events.append)
    assert events == [
        JobStarted(result.job_id, awkward["name"], 5, started_ms=result.started_ms),
        *result.steps,
    ]
    assert remote.call(RunReport(result.name)).steps == result.steps != []


def test_every_problem_survives_the_trip(remote, engine):
    broken = document({"type": "delay", "ms": -1}, {"type": "delya"}, {"type": "http"})
    for command in (ExperimentCheck(broken), ExperimentRun(broken)):
        errors = [client.submit(command).exception(PATIENCE_S) for client in (remote, engine)]
        assert errors[0].problems == errors[1].problems
        assert len(errors[0].problems) == 3


def test_secrets_are_the_hosts(remote, host):
    host.set_secret("ON_THE_HOST", "a value of the host's")
    found = remote.call(SecretStatus(["ON_THE_HOST", "ELSEWHERE"]))
    assert found == {"ON_THE_HOST": True, "ELSEWHERE": False}


def test_listen_is_refused(remote):
    assert remote.submit(Listen("127.0.0.1:0")).exception(PATIENCE_S).code == "listen.remote"


def test_cancelling_stops_the_run_even_if_the_client_closes_at_once(remote, host):
    events = Events()
    with host.client() as client:
        run = client.submit(ExperimentRun(LONG), events.put)
        number = events.wait_for(node_id="delay").job_id
        run.cancel()
    assert remote.call(JobsList()) == []
    assert [job.state for job in remote.call(JobsEnded()) if job.id == number] == ["stopped"]


@pytest.mark.parametrize("kind", [ExperimentRun, ExperimentStart])
def test_cancelling_before_the_job_is_known_stops_it_too(remote, host, kind):
    name = f"Cancelled {kind.command_name()}"

    async def cancel_early():
        async with RemoteClient(host.url, host.token) as client, Tasks() as tasks:
            tasks.start("run", client.call(kind(LONG | {"name": name})))
            await asyncio.sleep(0)

    asyncio.run(cancel_early())
    ended = eventually(lambda: [job for job in remote.call(JobsEnded()) if job.label == name])
    assert ended[0].state == "stopped"


def test_an_error_in_the_callback_reaches_the_caller_and_stops_the_run(remote):
    with pytest.raises(ZeroDivisionError):
        remote.call(ExperimentRun(LONG), lambda _: 1 / 0)
    eventually(lambda: remote.call(JobsList()) == [])


def test_a_client_that_only_disconnects_leaves_the_run_going(remote, host):
    events = Events()

    async def disconnect():
        async with Tasks() as tasks:
            client = RemoteClient(host.url, host.token)
            run = tasks.start("run", client.call(ExperimentRun(LONG), events.put))
            started = await asyncio.to_thread(events.wait_for, node_id="delay")
            await client.close()
            with pytest.raises(LabError, match="may still be running"):
                await run
        return started.job_id

    number = asyncio.run(disconnect())
    assert remote.call(ExperimentRun(QUICK)).passed
    assert [job.id for job in remote.call(JobsList())] == [number]
