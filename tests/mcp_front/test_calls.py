"""Cancelled calls, and progress."""

import asyncio
import time

import pytest

from mcp_front import progress
from mcp_front.calls import ToolCalls
from mcp_front.tool import Settings
from mcp_front.tools import LAB
from signallab.commands.jobs import JobsEnded, JobsList
from tests.engines import document, edges, eventually
from tests.hosts import EMULATOR


def test_each_cancelled_start_is_answered_or_stopped(lab, udp):
    load = {"url": f"udp://{udp[1]}", "body": "x", "rate": 20, "seconds": 60, "background": True}
    numbers = []
    for pause_ms in (0, 1, 2, 4, 8, 16, 40, 100):
        pair = [lab.begin("start_emulator", emulator=EMULATOR), lab.begin("run_load", **load)]
        time.sleep(pause_ms / 1000)  # The moment of the cancel is what varies.
        for number in pair:
            lab.notify("notifications/cancelled", requestId=number)
        numbers += pair

    def running_is_what_was_answered():
        running = {job["id"] for job in lab.call("list_jobs")["jobs"] if not job["parent"]}
        answers = [each["result"] for each in lab.unclaimed() if each.get("id") in numbers]
        return running == {each["structuredContent"]["job_id"] for each in answers}

    eventually(running_is_what_was_answered)


def call(engine, name, arguments, report=None, *, is_sent=True):
    async def answer():
        calls = ToolCalls(LAB, engine.client, Settings())
        result = await calls.answer(name, arguments, report, lambda: is_sent)
        await calls.finish()
        return result["structuredContent"]

    return asyncio.run_coroutine_threadsafe(answer(), engine.loop).result()


def test_a_job_whose_answer_is_not_sent_is_stopped(engine):
    started = call(engine, "start_emulator", {"emulator": EMULATOR}, is_sent=False)
    assert engine.call(JobsList()) == []
    assert {job.id: job.state for job in engine.call(JobsEnded())}[started["job_id"]] == "stopped"


DELAY = {"type": "delay", "ms": 400}
FORKED = document(
    *({"type": kind} for kind in ("start", "fork", "join", "end")),
    DELAY | {"id": "a"},
    DELAY | {"id": "b"},
    edges=edges("start>fork:branch1>a>join>end", "fork:branch2>b>join"),
)


@pytest.mark.parametrize(
    ("tool", "arguments", "total"),
    [
        ("run_experiment", {"document": document(DELAY, DELAY)}, 0.8),
        ("run_experiment", {"document": FORKED}, None),
        ("listen", {"bind": "127.0.0.1:0", "seconds": 0.5}, 0.5),
    ],
)
def test_a_quiet_step_still_sends_progress(engine, monkeypatch, tool, arguments, total):
    assert progress.REPEAT_S < 2
    monkeypatch.setattr(progress, "REPEAT_S", 0.05)
    notes = []

    async def report(*note):
        notes.append(progress.Note(*note))

    assert not call(engine, tool, arguments, report).get("error")
    messages = [note.message for note in notes]
    assert max(map(messages.count, messages)) >= 3
    values = [note.progress for note in notes]
    assert values == sorted(set(values))
    assert notes[-1].total == (total and max(total, notes[-1].progress))
