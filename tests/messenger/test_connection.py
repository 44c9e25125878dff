import asyncio

import pytest
import uvloop

from signallab.errors import LabError
from signallab.runtime.tasks import Tasks
from signallab.settings import MessengerSettings
from tests.engines import PATIENCE_S
from tests.messenger.signal_cli import ACCOUNT, FRIEND
from workers.messenger import connection as module
from workers.messenger.connection import SignalCliConnection
from workers.messenger.failures import refusal


@pytest.fixture
def failure_with(tmp_path):
    """The error of a send to a signal-cli that is this shell script."""

    async def send(program, after_an_arrival):
        arrivals = []
        connection = SignalCliConnection(MessengerSettings(program=str(program)), arrivals.append)
        async with asyncio.timeout(PATIENCE_S), Tasks() as tasks:
            tasks.start("keep", connection.keep())
            await connection.until(lambda: arrivals or not after_an_arrival)
            with pytest.raises(LabError) as caught:
                await connection.call("send", {})
        return caught.value.problem

    def run(script, after_an_arrival=False):
        program = tmp_path / "signal-cli"
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        return uvloop.run(send(program, after_an_arrival))

    return run


def test_an_earlier_complaint_does_not_hide_that_a_send_may_have_arrived(failure_with):
    error = failure_with(f"echo '{FRIEND} is not registered' >&2; echo {{}}; read line; exit 3")
    assert (error.code, error.params["exit"]) == ("messenger.exited", 3)


def test_a_subprocess_that_falls_silent_and_ignores_sigterm_is_killed(failure_with, monkeypatch):
    monkeypatch.setattr(module, "EXIT_S", 0.05)
    assert failure_with("trap '' TERM; read line; exec sleep 60 >&-").params["exit"] == -9


def test_a_call_without_an_answer_shows_what_the_subprocess_said(failure_with, monkeypatch):
    monkeypatch.setattr(module, "ANSWER_S", 0.1)
    script = 'echo waiting for the lock >&2; echo "$READY"; read line; read line'
    monkeypatch.setenv("READY", '{"method": "receive", "params": {}}')
    error = failure_with(script, after_an_arrival=True)
    assert (error.code, error.detail) == ("messenger.unanswered", "waiting for the lock")


def test_a_daemon_that_only_hangs_up_is_given_up(socket_path):
    async def wait():
        connection = SignalCliConnection(
            MessengerSettings(socket=socket_path, connect_s=0.1), print
        )
        tunnel = await asyncio.start_unix_server(lambda _, writer: writer.close(), socket_path)
        async with tunnel, Tasks() as tasks:
            tasks.start("keep", connection.keep())
            await connection.until(lambda: connection.is_hopeless, PATIENCE_S)
            connection.raise_if_hopeless()

    with pytest.raises(LabError) as caught:
        uvloop.run(wait())
    assert caught.value.code == "messenger.unreachable"


@pytest.mark.parametrize(
    ("who", "code"), [(ACCOUNT, "messenger.account"), (FRIEND, "messenger.refused")]
)
def test_only_our_own_number_not_being_registered_is_blamed_on_the_account(who, code):
    error = {"code": -1, "message": f"The user {who} is not registered."}
    assert refusal(error, ACCOUNT).code == code
