import json
import re
import subprocess
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from os import environ
from pathlib import Path

import pytest

from signallab.runtime.clock import now_ms
from tests.cli_front.terminal import signallab
from tests.engines import PATIENCE_S, eventually
from tests.hosts import SIGNALLAB
from tests.messenger.signal_cli import OTHER_ACCOUNT, Daemon, envelope
from tests.messenger.test_own_account import REACTION, TIMER, from_the_phone


@pytest.fixture(scope="module")
def bell():
    """The daemon, and a function that sends a GET and gives its connection."""
    program = Path(SIGNALLAB).with_name("signal-notify")
    with Daemon() as daemon, ExitStack() as stack:
        env = environ | daemon.env | {"SIGNAL_NOTIFY_LISTEN": "127.0.0.1:0"}
        process = stack.enter_context(
            subprocess.Popen([program], env=env, stderr=subprocess.PIPE, text=True)
        )
        stack.callback(process.terminate)
        said = process.stderr.readline()
        assert "Listening on" in said, said
        address = re.search(r"http://(.+)/doorbell", said)[1]
        eventually(lambda: daemon.sessions)

        def get(path):
            connection = stack.enter_context(closing(HTTPConnection(address, timeout=PATIENCE_S)))
            connection.request("GET", f"/doorbell{path}")
            return connection

        yield daemon, get


def answer(connection):
    with closing(connection):
        return json.load(connection.getresponse())


def test_it_rings_for_messages_and_edits_only_and_says_nothing_else(bell):
    daemon, get = bell
    cursor = answer(get("/wait"))["cursor"]
    with get("").getresponse() as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        assert stream.readline() + stream.readline() == b": connected\n\n"
        for kind in ("sync", "receipt", "typing", "story", "call"):
            daemon.deliver(envelope(kind=f"{kind}Message"))
        daemon.deliver(envelope(), account=OTHER_ACCOUNT)
        assert answer(get(f"/wait?since={cursor}&timeout=0.4")) == {"new": False, "cursor": cursor}
        daemon.deliver(envelope("private"))
        daemon.deliver(envelope("private", "editMessage"))
        assert b"".join(stream.readline() for _ in range(6)) == b"event: message\ndata:\n\n" * 2


def test_a_reply_from_ones_own_phone_rings_and_a_reaction_or_a_timer_does_not(bell):
    daemon, get = bell
    cursor = answer(get("/wait"))["cursor"]
    for quiet in (REACTION, TIMER):
        daemon.deliver(from_the_phone(**quiet))
        daemon.deliver(envelope() | {"dataMessage": quiet})
    assert answer(get(f"/wait?since={cursor}&timeout=0.4")) == {"new": False, "cursor": cursor}
    daemon.deliver(from_the_phone(message="go on"))
    assert answer(get(f"/wait?since={cursor}&timeout={PATIENCE_S}"))["new"]


def test_no_arrival_between_two_polls_is_missed(bell):
    daemon, get = bell
    first = answer(get("/wait"))
    assert first["new"] is False
    cursor = first["cursor"]
    for _ in range(20):
        before = now_ms()
        daemon.deliver(envelope())
        eventually(lambda: answer(get("/wait"))["cursor"] != cursor)  # noqa: B023
        polled = answer(get(f"/wait?since={cursor}"))
        assert polled == {"new": True, "cursor": polled["cursor"]}
        assert polled["cursor"] >= max(before, cursor + 1)
        cursor = polled["cursor"]


def test_500_waiting_clients_are_all_told(bell):
    daemon, get = bell
    cursor = answer(get("/wait"))["cursor"]
    waiting = [get(f"/wait?since={cursor}&timeout=9999") for _ in range(500)]
    assert answer(get("/wait"))["cursor"] == cursor
    daemon.deliver(envelope())
    assert [answer(each)["new"] for each in waiting] == [True] * 500


@pytest.mark.parametrize("query", ["since=x", "since=1&timeout=nan", "since=1&timeout=-1"])
def test_a_wrong_query_is_refused(bell, query):
    assert answer(bell[1](f"/wait?{query}"))["error"]["code"] == "command.args_invalid"


def test_without_a_daemon_it_ends_and_says_why(socket_path):
    unset = signallab("doorbell")
    assert (unset.code, "SIGNAL_CLI_SOCKET" in unset.err) == (2, True)
    env = {"SIGNAL_CLI_SOCKET": socket_path, "SIGNAL_CONNECT_TIMEOUT": "0"}
    away = signallab("doorbell", "--listen", "127.0.0.1:0", env=env)
    assert (away.code, socket_path in away.err) == (1, True)
