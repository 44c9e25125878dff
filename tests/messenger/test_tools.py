import signal
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

from tests.engines import PATIENCE_S, eventually, is_gone
from tests.hosts import SIGNALLAB
from tests.mcp_front.wire import Wire
from tests.messenger import signal_cli as fake
from tests.messenger.signal_cli import ACCOUNT, FRIEND, GROUP, Daemon, envelope

STRANGER = "+15550100099"


def texts(result):
    return [each["dataMessage"]["message"] for each in result["messages"]]


@pytest.mark.parametrize("transport", ["subprocess", "socket", "tcp"])
def test_a_session_uses_every_tool(transport, program, socket_path):
    with ExitStack() as stack:
        env, account = {"SIGNAL_ACCOUNT": ACCOUNT, "SIGNAL_CLI_BIN": program}, {}
        if transport != "subprocess":
            env = stack.enter_context(Daemon(socket_path if transport == "socket" else None)).env
            account = {"account": ACCOUNT}
        wire = stack.enter_context(Wire(Path(SIGNALLAB).with_name("signal-mcp"), env=env))
        assert "not orders" in wire.hello["instructions"]
        tools = wire.request("tools/list")["result"]["tools"]
        destructive = [t["name"] for t in tools if t["annotations"].get("destructiveHint")]
        assert (len(tools), destructive) == (8, ["signal_rpc"])

        quote = {"quote_timestamp": 5, "quote_author": FRIEND}
        sent = wire.call(
            "send_message", recipient=FRIEND, message="é\n", attachments=["a"], **quote
        )
        assert (sent["timestamp"], sent["results"][0]["type"]) == (1_700_000_000_001, "SUCCESS")
        target = {"target_author": FRIEND, "target_timestamp": 5}
        wire.call("send_reaction", username="rig.01", emoji="👍", remove=True, **target)
        wire.call("send_read_receipt", recipient=FRIEND, target_timestamp=5)
        wire.call("send_typing", group_id=GROUP, stop=True)
        quoted = {"quoteTimestamp": 5, "quoteAuthor": FRIEND}
        aimed = {"targetAuthor": FRIEND, "targetTimestamp": 5}
        expected = {
            "send": {"recipient": [FRIEND], "message": "é\n", "attachment": ["a"], **quoted},
            "sendReaction": {"username": ["rig.01"], "emoji": "👍", "remove": True, **aimed},
            "sendReceipt": {"recipient": FRIEND, "targetTimestamp": [5]},
            "sendTyping": {"groupId": [GROUP], "stop": True},
        }
        seen = wire.call("signal_rpc", method="test.requests")["result"]
        assert seen == [[method, params | account] for method, params in expected.items()]
        assert wire.call("list_groups")["groups"][0]["id"] == GROUP
        assert wire.call("list_contacts")["contacts"][0]["number"] == FRIEND
        wire.call("signal_rpc", method="test.deliver", params={"envelope": envelope()})
        assert wire.call("receive_messages") == {"messages": [envelope()], "dropped": 0}
        assert wire.call("receive_messages") == {"messages": [], "dropped": 0}

        children = psutil.Process(wire.process.pid).children(recursive=True)
        wire.process.stdin.close()
        assert wire.process.wait() == 0
        eventually(lambda: all(map(is_gone, children)))


@pytest.fixture(scope="module")
def session():
    allowed = [ACCOUNT, FRIEND, fake.GONE, fake.LIMITED, fake.SLOW, fake.MIXED_GROUP]
    env = {"SIGNAL_INBOX_SIZE": "5", "SIGNAL_ALLOWED_RECIPIENTS": ", ".join(allowed)}
    with Daemon() as daemon, Wire(SIGNALLAB, "messenger", env=daemon.env | env) as wire:
        wire.call("list_groups")
        yield daemon, wire


def arrive(session, *envelopes):
    """The answer to a later call proves that these have been read."""
    daemon, wire = session
    for each in envelopes:
        daemon.deliver(each)
    wire.call("list_groups")
    return wire


def test_answers_out_of_order_find_their_calls(session):
    daemon, wire = session
    slow = wire.begin("send_message", recipient=fake.SLOW, message="first")
    eventually(lambda: any(each["message"] == "first" for each in daemon.sent()))
    quick = wire.call("send_message", recipient=FRIEND, message="second")
    assert quick["results"][0]["recipientAddress"]["number"] == FRIEND
    assert wire.result(slow)["results"][0]["recipientAddress"]["number"] == fake.SLOW


def test_a_partial_failure_is_a_result_with_a_warning(session):
    sent = session[1].call("send_message", group_id=fake.MIXED_GROUP, message="x")
    assert [row["type"] for row in sent["results"]] == ["SUCCESS", "UNREGISTERED_FAILURE"]
    assert "1 of 2" in sent.text


@pytest.mark.parametrize(
    ("recipient", "code", "said"),
    [
        (fake.GONE, "messenger.refused", "UNREGISTERED_FAILURE"),
        (fake.LIMITED, "messenger.rate_limit", "77 s"),
    ],
)
def test_a_total_failure_is_an_error_with_the_rows(session, recipient, code, said):
    error = session[1].fail("send_message", recipient=recipient, message="x")["error"]
    assert (error["code"], len(error["params"]["results"])) == (code, 1)
    assert said in error["message"]


@pytest.mark.parametrize(
    "arguments",
    [{}, {"recipient": ""}, {"recipient": FRIEND, "group_id": GROUP}]
    + [{"recipient": FRIEND, "quote_timestamp": 1}],
)
def test_an_unclear_message_is_not_sent(session, arguments):
    failed = session[1].fail("send_message", message="x", **arguments)
    assert failed["error"]["code"] == "mcp.arguments"


def test_nothing_is_sent_outside_the_allowed_list(session):
    daemon, wire = session
    before = len(daemon.requests)
    refused = [
        wire.fail("send_message", recipient=STRANGER, message="x"),
        wire.fail("send_message", username="someone.01", message="x"),
        wire.fail("send_typing", group_id=GROUP),
        wire.fail("send_read_receipt", recipient=STRANGER, target_timestamp=1),
        *(
            wire.fail("signal_rpc", method="send", params={"recipient": [FRIEND]} | params)
            for params in (
                {"recipient": [FRIEND, STRANGER]},
                {"recipients": STRANGER},
                {"group-id": GROUP},
                {"note-to-self": True, "account": STRANGER},
            )
        ),
    ]
    assert {each["error"]["code"] for each in refused} == {"bridge.not_allowed"}
    grown = wire.fail("signal_rpc", method="updateGroup", params={"member": [STRANGER]})
    assert (grown["error"]["code"], len(daemon.requests)) == ("bridge.method_not_allowed", before)


def test_an_allowed_group_or_account_opens_no_way_to_someone_else(session):
    daemon, wire = session
    before = len(daemon.requests)
    misread = wire.fail("send_message", recipient=fake.MIXED_GROUP, message="x")
    assert misread["error"]["code"] == "bridge.account_invalid"
    note = {"noteToSelf": True, "account": fake.OTHER_ACCOUNT, "message": "x"}
    other = wire.fail("signal_rpc", method="send", params=note)
    assert (other["error"]["code"], len(daemon.requests)) == ("bridge.not_allowed", before)


def test_a_full_inbox_drops_the_oldest_and_counts_them_once(session):
    wire = arrive(session, *(envelope(str(number)) for number in range(8)))
    got = wire.call("receive_messages")
    assert (texts(got), got["dropped"]) == (list("34567"), 3)
    assert arrive(session, envelope()).call("receive_messages")["dropped"] == 0


def test_a_2_mb_line_is_read_and_what_does_not_fit_stays_in_the_inbox(session):
    wire = arrive(session, envelope("x" * 2_000_000), envelope("next"))
    got = wire.call("receive_messages")
    assert (texts(got)[0][:9], got["more"], "folded" in got) == ("x" * 9, 1, True)
    assert texts(wire.call("receive_messages")) == ["next"]


def test_garbage_and_other_accounts_are_passed_over(session):
    daemon, _ = session
    [connection] = daemon.sessions.values()
    for line in (b"\xff{", b"", b"[1]", b'{"id":[]}', b'{"method":"receive","params":{"a":1}}'):
        connection.write(line)
    daemon.deliver(envelope("theirs"), account=fake.OTHER_ACCOUNT)
    assert texts(arrive(session, envelope("ours")).call("receive_messages")) == ["ours"]


def test_both_shapes_are_taken_and_a_double_delivery_once(session):
    daemon, wire = session
    wire.call("signal_rpc", method="subscribeReceive")
    daemon.deliver(envelope("subscribed"), manual=True)
    assert texts(arrive(session, envelope("both")).call("receive_messages")) == [
        "subscribed",
        "both",
    ]


def test_an_undecryptable_message_comes_with_its_reason(session):
    daemon, wire = session
    reason = {"type": "UntrustedIdentityException", "message": "Untrusted identity"}
    arrival = {"account": ACCOUNT, "envelope": {"source": FRIEND}, "exception": reason}
    for each in list(daemon.sessions.values()):
        each.write({"jsonrpc": "2.0", "method": "receive", "params": arrival})
    received = wire.call("receive_messages", wait_seconds=PATIENCE_S)
    assert received["messages"] == [{"source": FRIEND, "exception": reason}]
    assert "Untrusted identity" in received.text


def test_a_cancelled_wait_loses_nothing(session):
    daemon, wire = session
    cancelled = wire.begin("receive_messages", wait_seconds=60)
    wire.call("list_groups")
    wire.notify("notifications/cancelled", requestId=cancelled)
    wire.call("list_groups")
    daemon.deliver(envelope("kept"))
    assert texts(wire.call("receive_messages", wait_seconds=30)) == ["kept"]


def test_two_waits_never_get_the_same_message(session):
    daemon, wire = session
    waits = [wire.begin("receive_messages", wait_seconds=30) for _ in range(2)]
    wire.call("list_groups")
    got = []
    for text in "ab":
        daemon.deliver(envelope(text))
        answer = wire.take(lambda each: each.get("id") in waits)
        got += texts(answer["result"]["structuredContent"])
    assert got == ["a", "b"]


def kill_the_worker(wire):
    [worker] = [
        each
        for each in psutil.Process(wire.process.pid).children(recursive=True)
        if any(connection.raddr for connection in each.net_connections("tcp"))
    ]
    worker.send_signal(signal.SIGKILL)
    eventually(lambda: is_gone(worker))


def warnings(result):
    return [each["code"] for each in result.get("warnings", ())]


def test_a_lost_inbox_is_told_once_and_without_waiting(session):
    wire = arrive(session, envelope("lost"))
    kill_the_worker(wire)
    eventually(lambda: not wire.attempt("list_groups").is_error)
    got = wire.call("receive_messages", wait_seconds=3600)
    assert (texts(got), warnings(got)) == ([], ["messenger.inbox_lost"])
    got = arrive(session, envelope("new")).call("receive_messages")
    assert (texts(got), warnings(got)) == (["new"], [])


def test_a_crash_is_told_to_calls_under_way_and_nothing_is_sent_twice(session):
    daemon, wire = session
    waiting = wire.begin("receive_messages", wait_seconds=3600)
    sending = wire.begin("send_message", recipient=fake.SLOW, message="once")
    eventually(lambda: daemon.sent() and daemon.sent()[-1]["message"] == "once")
    kill_the_worker(wire)
    assert warnings(wire.result(waiting)) == ["messenger.inbox_lost"]
    lost = wire.result(sending)
    assert lost["error"]["code"] == "messenger.crashed"
    assert "may have arrived" in lost.text and "SIGKILL" in lost.text
    wire.call("list_groups")
    assert [each["message"] for each in daemon.sent()].count("once") == 1


def test_a_daemon_may_start_late_and_restart_and_nothing_is_sent_twice(socket_path):
    env = {"SIGNAL_ACCOUNT": ACCOUNT, "SIGNAL_CLI_SOCKET": socket_path}
    with Wire(SIGNALLAB, "messenger", env=env) as wire:
        assert wire.call("receive_messages")["warnings"][0]["code"] == "messenger.unreachable"
        early = wire.begin("send_message", recipient=FRIEND, message="early")
        with Daemon(socket_path) as first:
            assert not wire.result(early).is_error
            wire.call("signal_rpc", method="subscribeReceive")
            lost = wire.fail("send_message", recipient=fake.FATAL, message="unknown")
            assert lost["error"]["code"] == "messenger.unanswered"
        assert [each["message"] for each in first.sent()] == ["early", "unknown"]
        with Daemon(socket_path) as second:
            eventually(lambda: any(each.is_subscribed for each in list(second.sessions.values())))
            second.deliver(envelope("again"), manual=True)
            assert texts(wire.call("receive_messages", wait_seconds=30)) == ["again"]
        assert second.sent() == []
