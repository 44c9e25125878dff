"""The user's own phone, arrivals that are not ordinary, and a daemon that is not as configured."""

import asyncio
import socket

import pytest

from mcp_front.calls import ToolCalls
from mcp_front.messenger import tools
from mcp_front.tool import Settings
from signallab.client.signal_recipients import may_be_to_self
from signallab.commands.messenger import MessengerCall, MessengerRead, MessengerStart
from signallab.errors import LabError
from signallab.settings import MessengerSettings, messenger_settings
from tests.engines import PATIENCE_S, eventually
from tests.messenger.signal_cli import ACCOUNT, FRIEND, GROUP, OTHER_ACCOUNT, Daemon, envelope
from workers.messenger.inbox import Mailbox, rings

UUID = "0b2f7c1e-1111-4222-8333-444455556666"
REACTION = {"message": None, "reaction": {"emoji": "👍", "isRemove": False}}
TIMER = {"message": None, "expiresInSeconds": 60, "isExpirationUpdate": True}


def from_the_phone(**sent):
    to_self = {"destinationNumber": ACCOUNT, "destinationUuid": UUID}
    source = {"sourceNumber": ACCOUNT, "sourceUuid": UUID}
    return source | {"syncMessage": {"sentMessage": to_self | sent}}


@pytest.mark.parametrize(
    ("arrival", "expected"),
    [
        (from_the_phone(message="go on"), True),
        (from_the_phone(message="go on", destinationNumber=None), True),
        (from_the_phone(editMessage={"dataMessage": {"message": "stop"}}), True),
        (from_the_phone(message="hi", destinationNumber=FRIEND, destinationUuid=None), False),
        (from_the_phone(message="all", destinationNumber=None, destinationUuid=None), False),
        (from_the_phone(**REACTION), False),
        (from_the_phone(**TIMER), False),
        ({"dataMessage": REACTION}, False),
        ({"dataMessage": TIMER}, False),
        ({"dataMessage": {"message": None, "attachments": [{"id": "a"}]}}, True),
    ],
)
def test_what_rings_the_doorbell(arrival, expected):
    assert rings(arrival) is expected


@pytest.mark.parametrize(
    ("account", "params", "expected"),
    [
        (ACCOUNT, {"recipient": [FRIEND, ACCOUNT]}, True),
        (ACCOUNT, {"recipient": UUID}, True),
        (ACCOUNT, {"username": ["me.01"]}, True),
        (None, {"recipient": [FRIEND]}, True),
        (ACCOUNT, {"recipient": [FRIEND]}, False),
        (None, {"groupId": [GROUP]}, False),
    ],
)
def test_which_sends_may_be_to_oneself(account, params, expected):
    assert may_be_to_self(MessengerSettings(account=account), params) is expected


def test_the_reason_why_a_message_could_not_be_decrypted_is_passed_on():
    inbox, reason = Mailbox(ACCOUNT, 10), {"type": "UntrustedIdentityException", "message": "no"}
    inbox.put({"account": ACCOUNT, "envelope": {"source": FRIEND}, "exception": reason})
    inbox.put({"subscription": 0, "result": {"account": ACCOUNT, "exception": reason}})
    expected = [{"source": FRIEND, "exception": reason}, {"exception": reason}]
    assert inbox.read(0).envelopes == expected


def connect(engine, daemon):
    """The messenger's job, and a function that calls signal-cli through it."""
    job = engine.call(MessengerStart(messenger_settings(daemon.env)))
    eventually(lambda: daemon.sessions)
    return job, lambda method, **params: engine.call(MessengerCall(job.id, method, params))


def test_a_message_to_ones_own_number_makes_the_phone_ring(engine):
    with Daemon() as daemon:
        _, call = connect(engine, daemon)
        call("send", recipient=[ACCOUNT], message="done")
        call("send", recipient=[ACCOUNT], message="quietly", notifySelf=False)
        assert [each["notifySelf"] for each in daemon.sent()] == [True, False]


def test_a_daemon_for_another_account_is_named_and_not_sent_through(engine):
    with Daemon(has_several=False) as daemon:
        job, call = connect(engine, daemon)
        waiting = engine.submit(MessengerRead(job.id, 0, PATIENCE_S))
        daemon.deliver(envelope(), account=OTHER_ACCOUNT)
        for attempt in (waiting.result, lambda: call("send", recipient=[FRIEND], message="x")):
            with pytest.raises(LabError) as refusal:
                attempt()
            assert refusal.value.code == "messenger.other_account"
            assert refusal.value.problem.params == {"account": ACCOUNT, "dropped": 1}
        assert daemon.sent() == []


def test_a_subscriptions_id_stays_good_over_a_reconnect(engine):
    def subscriptions():
        return [n for each in list(daemon.sessions.values()) for n in each.subscriptions]

    with Daemon() as daemon:
        _, call = connect(engine, daemon)
        first, second = call("subscribeReceive"), call("subscribeReceive")
        next(iter(daemon.sessions)).shutdown(socket.SHUT_RDWR)
        eventually(lambda: len(set(subscriptions()) - {first, second}) == 2)
        renewed = subscriptions()
        call("unsubscribeReceive", subscription=first)
        assert subscriptions() == renewed[1:]
        call("unsubscribeReceive", subscription=second)
        assert subscriptions() == []


def test_a_cancel_that_crosses_a_finished_receive_loses_nothing(engine, monkeypatch):
    async def receive(calls, *, is_sent):
        result = await calls.answer("receive_messages", {"wait_seconds": 5}, None, lambda: is_sent)
        await calls.finish()
        return result["structuredContent"]["messages"]

    async def twice():
        calls = ToolCalls(tools.MESSENGER, engine.client, Settings())
        return [await receive(calls, is_sent=False), await receive(calls, is_sent=True)]

    with Daemon() as daemon:
        for name, value in daemon.env.items():
            monkeypatch.setenv(name, value)
        receiving = asyncio.run_coroutine_threadsafe(twice(), engine.loop)
        eventually(lambda: daemon.sessions)
        daemon.deliver(envelope())
        assert receiving.result() == [[envelope()], [envelope()]]
