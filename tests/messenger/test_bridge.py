import pytest

from signallab.commands.messenger import MessengerCall, MessengerRead, MessengerStart
from signallab.errors import LabError
from signallab.settings import messenger_settings
from tests.messenger.signal_cli import FATAL, Daemon


def start(engine, **env):
    return engine.call(MessengerStart(messenger_settings(env))).id


def failure(engine, command):
    with pytest.raises(LabError) as caught:
        engine.call(command)
    return caught.value


def test_the_usual_failures_are_explained_to_callers_and_to_waiters(engine, program, socket_path):
    cases = {
        "SIGNAL_CLI_BIN": {"SIGNAL_CLI_BIN": f"{program}-absent"},
        "listAccounts": {"SIGNAL_CLI_BIN": program, "SIGNAL_ACCOUNT": "+105550100001"},
        socket_path: {"SIGNAL_CLI_SOCKET": socket_path, "SIGNAL_CONNECT_TIMEOUT": "0.2"},
    }
    for remedy, env in cases.items():
        job = start(engine, **env)
        assert remedy in str(failure(engine, MessengerCall(job, "listGroups", {})))
        assert remedy in str(failure(engine, MessengerRead(job, 0, 30)))
    with Daemon(socket_path):
        assert engine.call(MessengerCall(job, "version", {})) == {"version": "0.14.0"}
        assert failure(engine, MessengerCall(job, "listGroups", {})).code == "messenger.account"


def test_a_subprocess_that_ends_is_started_again_and_gets_no_second_copy(engine, program):
    job = start(engine, SIGNAL_CLI_BIN=program)
    fatal = MessengerCall(job, "send", {"recipient": [FATAL], "message": "x"})
    assert failure(engine, fatal).code == "messenger.exited"
    assert engine.call(MessengerCall(job, "test.requests", {})) == []


def test_an_envelope_stays_until_a_later_read_says_that_it_was_taken(engine, program):
    job = start(engine, SIGNAL_CLI_BIN=program)
    engine.call(MessengerCall(job, "test.deliver", {"envelope": {"timestamp": 1}}))
    counts = [len(engine.call(MessengerRead(job, taken, 0)).envelopes) for taken in (0, 0, 1, 0)]
    assert counts == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("env", "said"),
    [
        ({"SIGNAL_ACCOUNT": "0555 0100"}, "country code"),
        ({"SIGNAL_INBOX_SIZE": "many"}, "SIGNAL_INBOX_SIZE"),
        ({"SIGNAL_CONNECT_TIMEOUT": "nan"}, "SIGNAL_CONNECT_TIMEOUT"),
        ({"SIGNAL_CLI_TCP": "a b"}, "SIGNAL_CLI_TCP"),
        ({"SIGNAL_CLI_TCP": "127.0.0.1:1", "SIGNAL_CLI_SOCKET": "s"}, "SIGNAL_CLI_SOCKET"),
    ],
)
def test_a_wrong_variable_is_refused(env, said):
    with pytest.raises(LabError) as caught:
        messenger_settings(env)
    assert said in str(caught.value)
