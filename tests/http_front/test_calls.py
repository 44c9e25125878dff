import asyncio
import json

import pytest

from http_front import calls
from http_front.events import MAX_BEHIND, MAX_BYTES_BEHIND, Broadcast
from signallab.commands.jobs import JobEnded, JobsList, JobStarted
from signallab.commands.runs import ExperimentRun
from signallab.errors import LabError
from signallab.results.runs import RunResult, StepEvent
from signallab.runtime.tasks import Tasks

RESULT = RunResult(experiment="Test", outcome="passed", started_ms=1, ended_ms=2)


class SlowHost:
    """Answers when the test says so."""

    def __init__(self):
        self.calls = Tasks()
        self.answer = asyncio.get_running_loop().create_future()

    async def answers_within(self, seconds):
        return True

    async def call(self, command, on_event):
        on_event(JobStarted(1))
        return await self.answer


def chunks_of(command, outcome, *, as_lines):
    """What a client gets of a call that ends after the third chunk."""

    async def read():
        host, chunks = SlowHost(), []
        response = await calls.HostedCall(host, command, as_lines=as_lines).response()
        async for chunk in response.body_iterator:
            chunks.append(chunk)
            if len(chunks) == 3:
                failed = isinstance(outcome, Exception)
                (host.answer.set_exception if failed else host.answer.set_result)(outcome)
        return chunks

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(calls, "HEARTBEAT_S", 0.01)
        return asyncio.run(read())


@pytest.mark.parametrize(
    ("command", "outcome", "last"),
    [
        (ExperimentRun({}), RESULT, "ended"),
        (JobsList(), [], "result"),
        (ExperimentRun({}), LabError("engine.lost"), "error"),
    ],
)
def test_a_quiet_call_sends_heartbeats(command, outcome, last):
    kinds = [json.loads(line)["type"] for line in chunks_of(command, outcome, as_lines=True)]
    assert (kinds[:3], kinds[-1]) == (["started", "heartbeat", "heartbeat"], last)


@pytest.mark.parametrize(
    ("outcome", "word"), [(RESULT, "passed"), (LabError("engine.lost"), "failed")]
)
def test_a_plain_run_sends_spaces_and_is_still_json(outcome, word):
    body = b"".join(chunks_of(ExperimentRun({}), outcome, as_lines=False))
    assert body.startswith(b"   ")
    assert json.loads(body)["outcome"] == word


def test_no_heartbeat_hides_a_supervisor_that_hangs(monkeypatch):
    monkeypatch.setattr(calls, "HEARTBEAT_S", 0.01)

    class HungHost(SlowHost):
        asked = 0

        async def answers_within(self, seconds):
            self.asked += 1
            if self.asked == 3:
                self.answer.set_exception(LabError("engine.lost"))
            return False

    async def read():
        call = calls.HostedCall(HungHost(), ExperimentRun({}), as_lines=True)
        return [json.loads(line)["type"] async for line in (await call.response()).body_iterator]

    assert asyncio.run(read()) == ["started", "error"]


def test_a_reader_that_falls_behind_is_told_and_holds_up_nobody():
    async def read():
        events = Broadcast()
        with events.subscribed() as slow, events.subscribed() as quick:
            for number in range(MAX_BEHIND + 3):
                events.take(JobEnded(number, "emulator", None))
                assert json.loads(await quick.next())["payload"]["job_id"] == number
            return [json.loads(await slow.next()) for _ in range(2)]

    lagged, oldest = asyncio.run(read())
    assert lagged == {"event": "server://lagged", "payload": {"skipped": 3}}
    assert oldest["payload"]["job_id"] == 3


def large_step(number):
    return StepEvent(node_id=str(number), state="passed", detail="x" * 2**20)


def test_a_websockets_backlog_is_limited_in_bytes():
    async def read():
        events = Broadcast()
        with events.subscribed() as slow:
            for number in range(50):
                events.take(large_step(number))
            return [json.loads(await slow.next())["payload"] for _ in range(2)]

    lagged, oldest = asyncio.run(read())
    assert lagged["skipped"] == int(oldest["node_id"]) == 50 - MAX_BYTES_BEHIND // 2**20


def test_a_streams_backlog_is_limited_in_bytes_and_the_result_still_comes():
    class Talkative(SlowHost):
        async def call(self, command, on_event):
            for number in range(50):
                on_event(large_step(number))
            return RESULT

    async def read():
        call = calls.HostedCall(Talkative(), ExperimentRun({}), as_lines=True)
        return b"".join([chunk async for chunk in (await call.response()).body_iterator])

    kinds = [json.loads(line)["type"] for line in asyncio.run(read()).splitlines()]
    assert kinds == ["step"] * (calls.MAX_UNSENT_BYTES // 2**20) + ["ended"]
