import asyncio
import os
import threading

import pytest

from signallab.command_types import Job
from signallab.commands.emulators import EmulatorStart
from signallab.commands.jobs import JobsList, JobStop
from signallab.commands.runs import ExperimentCheck
from signallab.errors import LabError
from signallab.experiments.validation import validate
from signallab.protocols.http.emulator import HttpEmulator
from signallab.runtime.abandoning import in_thread
from signallab.runtime.tasks import Tasks
from signallab.wire.link import Link, refuse
from tests.engines import PATIENCE_S, Engine, document, supervisor_of

START = EmulatorStart(HttpEmulator(bind="127.0.0.1:0"))


def test_stopping_all_also_stops_a_run_that_is_being_validated(engine):
    os.mkfifo(secret := engine.secrets_dir / "SLOW_TO_READ")
    running, _ = engine.begin({"type": "log", "message": "{{secret.SLOW_TO_READ}}"})
    with secret.open("w") as pipe:  # It opens once validation has begun to read it.
        secret.unlink()
        engine.stop_all()
        assert running.exception(PATIENCE_S)  # It does not wait for the validation's end.
        pipe.write("read after the stop")
    with pytest.raises(LabError) as refusal:
        running.result()
    assert refusal.value.code == "run.stopped"


def test_a_cancel_that_crosses_the_reply_to_a_start_stops_the_job():
    asked = []

    async def answer(command, _):
        asked.append(command)
        return Job(id=7, kind="emulator", label="", started_ms=0)

    async def cross():
        to_front, to_engine = asyncio.Queue(), asyncio.Queue()
        front, engine = Link(to_engine.put, refuse), Link(to_front.put, answer)
        async with Tasks() as tasks:
            starting = tasks.start("start", front.call(START))
            engine.feed(await to_engine.get())
            await to_front.get()  # The reply is on its way.
            starting.cancel()
            engine.feed(await to_engine.get())
            await asyncio.sleep(0)

    asyncio.run(cross())
    assert asked == [START, JobStop(7)]


def slow_to_validate():
    """1,000 large templated bodies under 20 profiles. It reads a secret as it begins."""
    requests = [
        {"url": "http://127.0.0.1:9/", "method": "POST", "body": f"{number} " + "{{a}} " * 500}
        for number in range(1000)
    ]
    return document(
        {"type": "log", "message": "{{secret.BEGUN}}"},
        *({"type": "http", "request": each} for each in requests),
        params=[{"name": "a", "value": "x"}],
        profiles=[{"name": f"p{number}", "values": {"a": str(number)}} for number in range(20)],
    )


def test_a_cancelled_validation_stops_working():
    begun, ended = threading.Event(), threading.Event()
    outcomes = []

    def validating():
        try:
            outcomes.append(validate(slow_to_validate(), secret=lambda _: begun.set() or "x"))
        finally:
            ended.set()

    async def cancel_it():
        async with Tasks() as tasks:
            tasks.start("validate", in_thread(validating))
            assert await asyncio.to_thread(begun.wait, PATIENCE_S)

    asyncio.run(cancel_it())
    assert ended.wait(PATIENCE_S) and outcomes == []


def test_the_engine_ends_without_waiting_for_a_validation(tmp_path):
    with Engine(tmp_path) as engine:
        supervisor = supervisor_of(engine.call(START))
        os.mkfifo(secret := engine.secrets_dir / "NEVER_READ")
        checking = engine.submit(
            ExperimentCheck(document({"type": "log", "message": "{{secret.NEVER_READ}}"}))
        )
        with secret.open("w"):
            supervisor.terminate()
            assert checking.exception(PATIENCE_S).problem.params == {"exit": 0}


def test_a_run_is_answered_at_sigterm_though_its_result_must_be_masked(tmp_path):
    with Engine(tmp_path) as engine:
        engine.set_secret("SAID", "\n".join(f"slow-to-mask-{n}" for n in range(100)))
        said = [{"type": "log", "message": f"{n} {{{{secret.SAID}}}}"} for n in range(300)]
        running, events = engine.begin(*said, {"type": "delay", "ms": 60_000})
        events.wait_for(node_id="delay")
        [job] = engine.call(JobsList())
        supervisor_of(job).terminate()
        assert running.result().outcome == "stopped"
