import asyncio
import json

import pytest

from http_front import sharing
from signallab.commands.runs import RunEnded, RunGet
from signallab.errors import LabError
from signallab.problems import problem
from signallab.results.runs import RunResult, StepEvent
from signallab.runtime.tasks import Tasks


def result(job_id, seed=0):
    times = {"started_ms": 1, "ended_ms": 2}
    return RunResult(job_id=job_id, seed=seed, experiment="A", outcome="running", **times)


class CountingEngine:
    """Each answer's seed says how often it has been asked."""

    asked = 0

    async def call(self, command):
        self.asked += 1
        if command.job_id != 7:
            raise LabError("runs.job_unknown", job_id=command.job_id)
        return result(7, self.asked)


def test_watchers_share_an_answer_until_their_run_has_news(monkeypatch):
    monkeypatch.setattr(sharing, "FRESH_S", 3600)

    async def seeds():
        runs, seen = sharing.SharedRuns(CountingEngine(), Tasks()), []
        steps = [StepEvent(job_id=job_id, node_id="a", state="load") for job_id in (8, 7)]
        for news in (*steps, RunEnded(result(7)), problem("engine.lost"), steps[0]):
            answers = await asyncio.gather(*(runs.get(RunGet(7), None) for _ in range(10)))
            seen += {json.loads(answer)["seed"] for answer in answers}
            runs.take(news)
        return seen

    assert asyncio.run(seeds()) == [1, 1, 2, 3, 4]


def test_an_answer_expires_and_a_refusal_is_not_kept(monkeypatch):
    monkeypatch.setattr(sharing, "FRESH_S", 0.01)

    async def times_asked():
        engine = CountingEngine()
        runs = sharing.SharedRuns(engine, Tasks())
        for _ in range(2):
            with pytest.raises(LabError):
                await runs.get(RunGet(9), None)
            await runs.get(RunGet(7), None)
            await asyncio.sleep(0.02)
        return engine.asked

    assert asyncio.run(times_asked()) == 4
