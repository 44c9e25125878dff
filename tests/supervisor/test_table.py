import asyncio

from signallab.commands.emulators import EmulatorStart
from signallab.commands.jobs import JobsList
from signallab.protocols.http.emulator import HttpEmulator
from signallab.settings import engine_options
from signallab.wire.link import calling_as
from supervisor import table
from supervisor.table import JobTable, Remains


def test_the_oldest_last_states_go_first_and_their_logs_stay(monkeypatch):
    monkeypatch.setattr(table, "MAX_LAST_STATES", 10)
    jobs = JobTable("", engine_options(), None, None, None, None)
    jobs.ended.update({number: Remains(None, ["ready"], bytes(4)) for number in range(4)})
    jobs._forget_the_oldest()
    assert [bool(each.last_state) for each in jobs.ended.values()] == [False, False, True, True]
    assert [each.output for each in jobs.ended.values()] == [["ready"]] * 4


def test_a_job_names_who_started_it(engine):
    start = EmulatorStart(HttpEmulator(bind="127.0.0.1:0"))

    async def start_as(caller):
        with calling_as(caller):
            await engine.client.call(start)

    asyncio.run_coroutine_threadsafe(start_as("ann"), engine.loop).result()
    engine.call(start)
    assert [job.started_by for job in engine.call(JobsList())] == ["ann", None]
